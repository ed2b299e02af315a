<mujoco>
  <option timestep="0.004" integrator="implicitfast"/>
  <asset>
    <mesh name="wedge" vertex="-.05 -.04 -.03  .06 -.04 -.03  -.05 .05 -.03  .06 .05 -.03  -.05 -.04 .05  -.05 .05 .05"/>
    <mesh name="tool_spike" vertex="-.03 -.05 -.03  .09 -.02 -.03  0 .07 -.03  .02 .01 .12"/>
    <mesh name="tool_slab" vertex="-.1 -.03 -.03  .07 -.04 -.03  .08 .05 -.03  -.09 .03 -.03  -.05 0 .01  .04 .01 .02"/>
  </asset>
  <worldbody>
    <light directional="true" dir="0.3 0.3 -1"/>
    <camera name="track" pos="0.25 -0.9 0.6" xyaxes="1 0 0 0 0.5 0.87"/>
    <geom name="floor" type="plane" size="2 2 1" friction="0.3" contype="1" conaffinity="0"/>
    <geom name="target" pos="0.25 0 0.12" size="0.05" contype="2" conaffinity="0"/>
    <site name="goal" pos="0.1 0 0.3"/>
    <body name="upper" pos="0 0 0.3">
      <joint name="arm_shoulder" axis="0 1 0" range="-60 60" frictionloss="0.05" damping="0.05"/>
      <geom name="upper" type="capsule" fromto="0 0 0 0.2 0 0" size="0.02" contype="0" conaffinity="0"/>
      <body name="lower" pos="0.2 0 0">
        <joint name="arm_elbow" axis="0 1 0" ref="10" stiffness="0.2" damping="0.02"/>
        <geom name="hand" pos="0.05 0 -0.1" size="0.04" contype="0" conaffinity="2"/>
        <site name="tip" pos="0.05 0 -0.1"/>
      </body>
    </body>
    <body name="object" pos="0.5 0 0.028">
      <freejoint name="object"/>
      <geom name="object" type="mesh" mesh="wedge" pos="0.01 0 0" euler="0 0 20" density="600" contype="0"/>
    </body>
  </worldbody>
  <tendon>
    <spatial range="0 0.2"><site site="goal"/><site site="tip"/></spatial>
  </tendon>
  <actuator>
    <position name="shoulder" joint="arm_shoulder" kp="8" kv="0.3"/>
    <velocity name="elbow" joint="arm_elbow" kv="0.2"/>
    <motor name="helper" joint="arm_elbow" gear="0.1"/>
  </actuator>
  <sensor>
    <framepos objtype="site" objname="tip" reftype="site" refname="goal"/>
    <framepos objtype="body" objname="lower" reftype="geom" refname="target"/>
    <framepos objtype="body" objname="object"/>
  </sensor>
</mujoco>
