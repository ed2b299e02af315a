<mujoco>
  <asset><hfield name="hills" nrow="9" ncol="9" size="1 1 .2 .1"/></asset>
  <worldbody>
    <light pos="0 0 3"/>
    <camera name="track" pos="0 -2 1.5" xyaxes="1 0 0 0 .6 .8"/>
    <geom type="hfield" hfield="hills"/>
    <body name="goal" mocap="true"><geom size=".05" contype="0" conaffinity="0"/></body>
    <body name="ball">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint type="slide" axis="0 0 1"/>
      <geom size=".15" mass="1"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" gear="20"/><motor joint="y" gear="20"/></actuator>
</mujoco>
