<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="mark" mocap="true" pos="0 0 1"/>
    <body name="puck" pos="0 0 .099">
      <joint name="x" type="slide" axis="1 0 0" damping="1"/>
      <joint name="z" type="slide"/>
      <geom name="puck" size=".1" mass="1" friction=".3" priority="1"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" gear="8" ctrlrange="-1 1"/><position joint="z" kp="5" timeconst=".05" ctrlrange="-1 1"/></actuator>
</mujoco>
