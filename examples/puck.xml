<mujoco>
  <option timestep="0.02" integrator="implicitfast"/>
  <worldbody>
    <light directional="true"/>
    <body name="goal" mocap="true">
      <geom size="0.05" rgba="0 0.8 0 0.5" contype="0" conaffinity="0"/>
    </body>
    <body name="puck">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <geom type="cylinder" size="0.04 0.01" mass="0.1" rgba="0.9 0.2 0.1 1"/>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="x" kv="20" ctrlrange="-1 1"/>
    <velocity joint="y" kv="20" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
