<mujoco>
  <option timestep="0.004" tolerance="0"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="cup" pos="0 0 .2">
      <joint name="lift" type="slide" range="-.1 .05" damping="5"/>
      <geom name="cup" size=".04"/>
    </body>
    <body name="ball" pos="0 0 .0499">
      <joint type="slide"/>
      <geom name="ball" size=".05"/>
    </body>
  </worldbody>
  <equality><weld name="grasp" body1="cup" body2="ball" active="false"/></equality>
  <actuator><motor joint="lift" gear="15" ctrlrange="-1 1"/></actuator>
  <sensor>
    <contact name="cup on ball" geom1="cup" geom2="ball" data="found dist"/>
    <contact name="load" body2="ball" data="force" reduce="netforce"/>
    <jointlimitpos name="overshoot" joint="lift"/>
    <jointlimitfrc name="stop" joint="lift"/>
  </sensor>
</mujoco>
