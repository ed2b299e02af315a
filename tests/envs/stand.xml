<mujoco>
  <option timestep="0.003" tolerance="1e-14" density="50"/>
  <asset>
    <mesh name="wedge" vertex="-.05 -.04 -.03  .06 -.04 -.03  -.05 .05 -.03  .06 .05 -.03  -.05 -.04 .05  -.05 .05 .05"/>
    <mesh name="slab" vertex="-.1 -.03 -.03  .07 -.04 -.03  .08 .05 -.03  -.09 .03 -.03  -.05 0 .01  .04 .01 .02"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 1" friction="0.2"/>
    <site name="lookout" pos="1 0 0.3" zaxis="0.02 0 -1"/>
    <body name="stand" pos="0 0 0.05">
      <body name="table" pos="0.01 0 0.05">
        <geom name="top" type="box" size="0.3 0.3 0.02"/>
        <geom name="post" type="cylinder" size="0.03 0.1" pos="0.05 0 0.3" euler="90 0 0" contype="0" conaffinity="0"/>
        <site name="hook" pos="-0.2 0 0.25"/>
      </body>
    </body>
    <body name="ball" pos="0 0 0.165" simple="false">
      <freejoint/>
      <inertial pos="0 0 0" mass="0.3" diaginertia="0.001 0.002 0.0025"/>
      <geom name="ball" size="0.05" friction="0.2"/>
      <site name="eye" euler="180 0 0"/>
    </body>
    <body name="object" pos="1 0 0.027">
      <freejoint/>
      <geom name="object" type="mesh" mesh="wedge" conaffinity="0" friction="0.2"/>
    </body>
    <body name="arm" pos="1 0 0.5">
      <joint name="turn" axis="0 1 0" range="-5 5"/>
      <inertial pos="0.1 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>
      <site name="end" pos="0.2 0 0"/>
      <body name="fore" pos="0.2 0 0">
        <joint name="slide" type="slide" axis="1 0 0"/>
        <inertial pos="0.1 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>
      </body>
    </body>
  </worldbody>
  <tendon>
    <spatial stiffness="3" springlength="0.2" range="0 1.4"><site site="hook"/><geom geom="post"/><site site="end"/></spatial>
  </tendon>
  <equality>
    <joint joint1="turn" joint2="slide" polycoef="0 0.5 0 0 0"/>
  </equality>
  <actuator>
    <position joint="turn" kp="10" kv="1"/>
  </actuator>
  <sensor>
    <rangefinder site="eye"/>
    <rangefinder site="lookout"/>
    <framequat objtype="geom" objname="top"/>
    <framepos objtype="site" objname="eye"/>
    <framepos objtype="geom" objname="ball"/>
    <subtreecom body="ball"/>
  </sensor>
</mujoco>
