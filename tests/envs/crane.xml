<mujoco>
  <option timestep="0.005" integrator="implicitfast" tolerance="1e-14"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="mark" mocap="true"/>
    <body pos="0 0 0.35">
      <joint axis="0 1 0" damping="0.05" armature="0.01"/>
      <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0" contype="0" conaffinity="0"/>
      <body name="forearm" pos="0.3 0 0">
        <joint axis="0 1 0" damping="0.05" armature="0.01"/>
        <geom name="hand" size="0.05" pos="0.2 0 0"/>
        <site name="hand" pos="0.2 0 0"/>
      </body>
    </body>
  </worldbody>
</mujoco>
