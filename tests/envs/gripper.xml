<mujoco>
  <option timestep="0.004" tolerance="0"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="hand" pos="0 0 1">
      <joint name="swing" axis="0 1 0" damping="1"/>
      <joint name="lift" type="slide" stiffness="200" damping="10"/>
      <geom size=".1"/>
      <site name="palm"/>
    </body>
    <body name="cube" pos=".2 0 1" euler="10 20 30">
      <freejoint name="cube"/>
      <geom type="box" size=".05 .04 .03"/>
      <site name="corner" pos=".05 .04 .03"/>
    </body>
  </worldbody>
  <equality>
    <joint name="unused" joint1="lift" active="false"/>
    <weld name="grasp" body1="hand" body2="cube" anchor=".02 0 .01" solimp=".99 .99" active="false"/>
    <connect name="pin" body1="cube" anchor=".05 0 0" active="false"/>
    <joint name="brake" joint1="swing"/>
  </equality>
  <actuator><motor joint="swing" ctrlrange="-1 1"/><motor joint="lift" ctrlrange="-1 1" gear="10"/></actuator>
  <sensor><accelerometer site="corner"/></sensor>
</mujoco>
