<mujoco>
  <option timestep="0.004" tolerance="1e-14"/>
  <default><geom contype="1" conaffinity="0"/></default>
  <asset>
    <hfield name="hills" nrow="3" ncol="4" size="1 0.8 0.3 0.1" elevation="0 2 1 3  4 1 0 2  1 3 4 0"/>
    <mesh name="wedge" vertex="0 0 0  0.6 0 0  0 0.6 0  0 0 0.5"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="0" conaffinity="1"/>
    <geom name="hills" type="hfield" hfield="hills" pos="2 0.3 0.2" euler="0 0 25" contype="0"/>
    <geom name="wedge" type="mesh" mesh="wedge" pos="-1.2 -0.5 0" contype="0"/>
    <geom name="ghost" type="box" size="3 3 0.01" pos="0 0 0.9" rgba="1 1 1 0" contype="0"/>
    <body name="trunk" pos="0 0 0.1">
      <freejoint/>
      <geom name="belly" size="0.1" contype="3"/>
      <geom name="trunk" type="box" size="0.05 0.1 0.02" pos="0 0 0.1" contype="0"/>
      <body name="thigh" pos="0.15 0 0">
        <joint name="hip" type="ball" armature="0.01"/>
        <geom type="capsule" size="0.03" fromto="0 0 0 0.1 0 0" contype="0"/>
        <body name="shin" pos="0.1 0 0">
          <joint name="knee" type="slide" axis="1 0.2 0" armature="0.02"/>
          <geom name="foot" size="0.09" conaffinity="2" margin="0.01" gap="0.02"/>
          <site name="toe" pos="0.05 0.02 0" euler="10 20 30"/>
        </body>
      </body>
    </body>
    <body name="cart" pos="0 1 0.5">
      <joint type="slide" axis="1 0 1"/>
      <joint axis="0 1 1" pos="0.1 0 0"/>
      <geom name="drum" type="cylinder" size="0.3 0.1" pos="0 0.1 0" contype="0"/>
    </body>
  </worldbody>
  <actuator><motor joint="knee" ctrlrange="-1 1"/></actuator>
</mujoco>
