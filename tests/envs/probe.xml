<mujoco>
  <option timestep="0.004"/>
  <asset><hfield name="ground" nrow="6" ncol="5" size="2 2 .05 .1"/></asset>
  <worldbody>
    <light pos="0 0 3"/>
    <camera name="track" pos="0 0 2"/>
    <geom name="ground" type="hfield" hfield="ground" pos=".1 0 -.5" euler="0 0 20" contype="0" conaffinity="0"/>
    <geom type="plane" size="2 2 1" rgba="0 0 0 0"/>
    <body name="goal" mocap="true" pos=".3 0 .3"><geom name="goal" size=".08" contype="0" conaffinity="0"/></body>
    <body name="ball" pos="0 0 .1">
      <freejoint name="ball"/>
      <geom name="ball" size=".1" mass="1"/>
      <site name="skin" size=".11"/>
      <body name="arm" pos="0 0 .15">
        <joint name="swing" axis="0 1 0" damping=".05" armature=".01"/>
        <geom name="arm" type="capsule" size=".01" fromto="0 0 0 .1 0 0" contype="0" conaffinity="0"/>
        <site name="tip" pos=".1 0 0" euler="10 20 30"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="swing" kp="1" timeconst=".05" ctrlrange="-1 1"/></actuator>
  <sensor>
    <touch name="touch" site="skin"/>
    <gyro name="gyro" site="tip"/>
    <rangefinder name="range" site="tip"/>
  </sensor>
  <keyframe><key name="start" qpos="0 0 .099 1 0 0 0 .2" ctrl=".3" act=".1" mpos=".2 .1 .3"/></keyframe>
</mujoco>
