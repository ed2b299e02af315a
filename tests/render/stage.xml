<!-- One of everything that is drawn. stage.png is MuJoCo's own picture of it; running test_stage.py redraws that. -->
<mujoco>
  <visual><headlight ambient=".4 .4 .4" diffuse=".8 .8 .8" specular=".1 .1 .1"/></visual>
  <asset>
    <texture name="sky" type="skybox" builtin="gradient" rgb1=".4 .6 .8" rgb2="0 0 0" mark="random" random=".1"
             markrgb=".7 .7 .7" width="16" height="16"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".1 .2 .3" rgb2=".4 .5 .6" width="64" height="64"/>
    <texture name="dice" type="cube" builtin="flat" mark="random" random=".3" rgb1="1 1 0" rgb2="1 1 0" markrgb="0 0 1"
             width="4" height="4"/>
    <material name="floor" texture="tiles" texrepeat="2 3" texuniform="true" reflectance=".2"/>
    <material name="dice" texture="dice"/>
    <material name="string" rgba="1 1 1 1"/>
  </asset>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <light name="sun" directional="true" dir=".3 .2 -1" pos="0 0 3" diffuse=".5 .5 .5"/>
    <camera name="front" pos=".2 -2.4 1.3" xyaxes="1 0 0 0 .3 1"/>
    <geom name="floor" type="plane" size="1.7 .9 .05" material="floor"/>
    <geom name="die" type="box" size=".2 .2 .2" pos="-.9 0 .3" euler="25 30 40" material="dice"/>
    <geom name="pulley" type="cylinder" size=".15 .05" pos=".9 0 1" euler="90 0 0" rgba="1 0 1 1"/>
    <geom name="glass" size=".22" pos=".3 -.6 .45" rgba="1 0 0 .4"/>
    <site name="target" type="box" size=".1 .1 .15" pos="-.35 -.5 .15" rgba="0 1 0 1"/>
    <site name="hidden" size=".5" group="3"/>
    <site name="hook" pos="-1 0 1.3"/>
    <site name="over" pos=".9 0 1.4"/>
    <site name="peg" pos="1.15 0 .2"/>
    <body name="arm" pos="0 0 .9" euler="0 0 20">
      <joint name="swing" axis="0 1 0"/>
      <camera name="chase" mode="trackcom" pos="-1.5 -1.5 .5" xyaxes="1 -1 0 .2 .2 1"/>
      <light name="spot" mode="track" pos="0 -.5 1.5" diffuse=".3 .3 .3" castshadow="false"/>
      <geom name="arm" type="capsule" fromto="0 0 0 .3 0 -.5" size=".07" rgba=".7 .5 .3 1"/>
      <site name="elbow" pos="0 0 .1"/>
      <site name="tip" pos=".3 0 -.5" size=".1" rgba="0 1 1 1"/>
    </body>
  </worldbody>
  <deformable>
    <skin rgba="0 .4 0 1" vertex="-.1 0 1.05 -.1 0 1.3 .4 0 1.3" face="0 2 1">
      <bone body="arm" bindpos="0 0 .9" bindquat="1 0 0 .1" vertid="0 1 2" vertweight="1 1 1"/>
    </skin>
  </deformable>
  <tendon>
    <spatial width=".025" limited="true" range="0 1.5" material="string"><site site="hook"/><site site="elbow"/></spatial>
    <spatial width=".025" rgba="1 .5 0 1">
      <site site="elbow"/><geom geom="pulley" sidesite="over"/><site site="peg"/><site site="tip"/>
    </spatial>
  </tendon>
  <actuator><motor joint="swing" ctrlrange="-1 1"/></actuator>
</mujoco>
