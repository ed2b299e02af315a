<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body>
      <joint name="x" type="slide" axis="1 0 0" damping="2"/>
      <geom size="0.05" mass="1"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="push" joint="x" ctrlrange="-3 5"/>
    <motor name="trim" joint="x" ctrlrange="0.1 0.7"/>
  </actuator>
</mujoco>
