<mujoco>
  <option timestep="0.004"/>
  <worldbody>
    <geom type="plane" size="2 2 1"/>
    <body name="goal" mocap="true" pos=".3 0 .3"><geom size=".05" contype="0" conaffinity="0"/></body>
    <body name="post" mocap="true" pos="-.3 0 .1"><geom size=".1"/></body>
    <body name="ball" pos="0 0 .099">
      <freejoint name="ball"/>
      <geom size=".1" mass="1"/>
      <site name="skin" size=".11"/>
      <body name="arm" pos="0 0 .15">
        <joint name="swing" axis="0 1 0" damping=".05" armature=".01"/>
        <geom type="capsule" size=".01" fromto="0 0 0 .1 0 0" contype="0" conaffinity="0"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="swing" kp="1" timeconst=".05" ctrlrange="-1 1"/></actuator>
  <sensor><touch name="touch" site="skin"/></sensor>
</mujoco>
