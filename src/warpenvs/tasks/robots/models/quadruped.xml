<!-- A 12 kg quadruped. Only its feet, knees and belly collide, and only with the floor. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom type="capsule" contype="0" conaffinity="0" friction="0.8" rgba="0.2 0.22 0.25 1"/>
    <joint axis="0 1 0" armature="0.01" damping="0.1"/>
    <position kp="35" kv="0.7" forcerange="-25 25" inheritrange="1"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.7 0.7"/>
      <geom size="0.04" mass="0.6"/>
    </default>
    <default class="thigh">
      <joint range="-0.6 2.2"/>
      <geom size="0.022" fromto="0 0 0 0 0 -0.2" mass="0.8" rgba="0.95 0.6 0.15 1"/>
    </default>
    <default class="shin">
      <joint range="-2.6 -0.6"/>
      <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.14"/>
    </default>
    <default class="knee">
      <geom type="sphere" size="0.026" mass="0.05" contype="1"/>
    </default>
    <default class="foot">
      <geom type="sphere" size="0.024" pos="0 0 -0.2" mass="0.06" contype="1"/>
    </default>
  </default>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.55 0.7 0.9" rgb2="0.95 0.95 0.95" width="64" height="384"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.5 0.52 0.5" rgb2="0.6 0.62 0.58" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="2 2"/>
  </asset>
  <worldbody>
    <light directional="true" pos="0 0 3" dir="0.5 0.4 -0.8"/>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" material="tiles" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 0.43">
      <freejoint name="trunk"/>
      <geom type="box" size="0.22 0.075 0.045" mass="5" rgba="0.95 0.6 0.15 1"/>
      <geom name="belly" size="0.055" fromto="-0.17 0 0 0.22 0 0" mass="0.4" contype="1"/>
      <body name="front_left_hip" pos="0.19 0.06 0">
        <joint name="front_left_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 0.05 0"/>
        <body name="front_left_thigh" pos="0 0.07 0">
          <joint name="front_left_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="front_left_shin" pos="0 0 -0.2">
            <joint name="front_left_knee" class="shin"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.19 -0.06 0">
        <joint name="front_right_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 -0.05 0"/>
        <body name="front_right_thigh" pos="0 -0.07 0">
          <joint name="front_right_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="front_right_shin" pos="0 0 -0.2">
            <joint name="front_right_knee" class="shin"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_left_hip" pos="-0.19 0.06 0">
        <joint name="rear_left_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 0.05 0"/>
        <body name="rear_left_thigh" pos="0 0.07 0">
          <joint name="rear_left_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="rear_left_shin" pos="0 0 -0.2">
            <joint name="rear_left_knee" class="shin"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom name="rear_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_right_hip" pos="-0.19 -0.06 0">
        <joint name="rear_right_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 -0.05 0"/>
        <body name="rear_right_thigh" pos="0 -0.07 0">
          <joint name="rear_right_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="rear_right_shin" pos="0 0 -0.2">
            <joint name="rear_right_knee" class="shin"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom name="rear_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="front_left_hip" joint="front_left_hip"/>
    <position name="front_left_thigh" joint="front_left_thigh"/>
    <position name="front_left_knee" joint="front_left_knee"/>
    <position name="front_right_hip" joint="front_right_hip"/>
    <position name="front_right_thigh" joint="front_right_thigh"/>
    <position name="front_right_knee" joint="front_right_knee"/>
    <position name="rear_left_hip" joint="rear_left_hip"/>
    <position name="rear_left_thigh" joint="rear_left_thigh"/>
    <position name="rear_left_knee" joint="rear_left_knee"/>
    <position name="rear_right_hip" joint="rear_right_hip"/>
    <position name="rear_right_thigh" joint="rear_right_thigh"/>
    <position name="rear_right_knee" joint="rear_right_knee"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0.305 1 0 0 0 0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6"
         ctrl="0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6 0 0.8 -1.6"/>
  </keyframe>
</mujoco>
