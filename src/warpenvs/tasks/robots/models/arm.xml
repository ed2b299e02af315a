<!-- An arm with five joints and a parallel gripper. Only its palm and fingers collide, and not with each other. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <default class="arm">
      <geom type="capsule" contype="0" conaffinity="0" density="500" rgba="0.9 0.9 0.92 1"/>
      <joint axis="0 1 0" armature="0.05" damping="0.5"/>
      <position kp="150" dampratio="1" forcerange="-30 30" inheritrange="1"/>
      <default class="finger">
        <geom type="box" size="0.012 0.005 0.03" contype="1" friction="1.2" rgba="0.2 0.22 0.25 1"/>
        <joint type="slide" range="0 0.04" armature="0.2" damping="5"/>
      </default>
    </default>
  </default>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.55 0.7 0.9" rgb2="0.95 0.95 0.95" width="64" height="384"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.5 0.52 0.5" rgb2="0.6 0.62 0.58" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="8 8"/>
  </asset>
  <worldbody>
    <light directional="true" pos="0 0 3" dir="-0.3 0.4 -1"/>
    <geom name="floor" type="plane" size="0 0 1" material="tiles"/>
    <body name="turret" pos="0 0 0.2" childclass="arm" gravcomp="1">
      <joint name="turn" axis="0 0 1" range="-1.5 1.5"/>
      <geom type="cylinder" size="0.06 0.11" pos="0 0 -0.09" rgba="0.2 0.4 0.7 1"/>
      <body name="upper_arm" gravcomp="1">
        <joint name="shoulder" range="-0.5 1.5"/>
        <geom size="0.035" fromto="0 0 0 0 0 0.35"/>
        <body name="forearm" pos="0 0 0.35" gravcomp="1">
          <joint name="elbow" range="0.3 2.6"/>
          <geom size="0.028" fromto="0 0 0 0 0 0.35" rgba="0.2 0.4 0.7 1"/>
          <body name="hand" pos="0 0 0.35" gravcomp="1">
            <joint name="wrist" range="-0.5 2"/>
            <joint name="roll" axis="0 0 1" range="-1.5 1.5"/>
            <geom size="0.03" fromto="0 0 0 0 0 0.02"/>
            <geom name="palm" size="0.015" fromto="0 -0.045 0.045 0 0.045 0.045" contype="1"/>
            <body name="left_finger" pos="0 0.005 0.085" childclass="finger">
              <joint name="left_finger"/>
              <geom/>
            </body>
            <body name="right_finger" pos="0 -0.005 0.085" childclass="finger">
              <joint name="right_finger" axis="0 -1 0"/>
              <geom/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="left_finger" joint2="right_finger"/>
  </equality>
  <actuator>
    <position class="arm" name="turn" joint="turn"/>
    <position class="arm" name="shoulder" joint="shoulder"/>
    <position class="arm" name="elbow" joint="elbow"/>
    <position class="arm" name="wrist" joint="wrist"/>
    <position class="arm" name="roll" joint="roll"/>
    <position class="arm" name="gripper" joint="left_finger" kp="500"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0.7 1.6 0.84 0 0.04 0.04" ctrl="0 0.7 1.6 0.84 0 0.04"/>
  </keyframe>
</mujoco>
