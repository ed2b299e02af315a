<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <asset><hfield name="hills" nrow="5" ncol="5" size="2 2 .1 .1"/></asset>
  <worldbody>
    <geom name="hills" type="hfield" hfield="hills" rgba=".6 .6 .6 1"/>
    <body name="goal" mocap="true"><geom name="goal" type="box" size=".05 .05 .05" rgba="0 1 0 1" contype="0" conaffinity="0"/></body>
    <body name="&lt;img src=x id=injected&gt;" pos="0 0 .3">
      <joint name="x" type="slide" axis="1 0 0" damping="5"/>
      <joint name="y" type="slide" axis="0 1 0" damping="5"/>
      <joint name="z" type="slide" axis="0 0 1" damping="5"/>
      <geom name="ball" size=".15" mass="1" rgba="1 0 0 1"/>
      <body name="arm" pos="0 0 .2">
        <joint name="arm" axis="0 1 0" damping=".1" stiffness="1" armature=".01"/>
        <geom name="arm" pos="0 0 .1" size=".04" mass=".1" rgba="0 0 1 1" contype="0" conaffinity="0"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="arm" kp="2" ctrlrange="-1 1"/></actuator>
</mujoco>
