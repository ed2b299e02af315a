"""Tiny models that each show a few features, for the tests of their steps and of their gradients."""

import numpy as np
from mujoco_oracle import load


def thrown(geom='size=".1"', x=0):
    return f'<body pos="{x} 0 .15" euler="20 30 0"><freejoint/><geom conaffinity="0" {geom}/></body>'


def arm(joint="", geom="", body=""):
    shape = f'<geom name="rod" type="capsule" fromto="0 0 0 .3 0 0" size=".04" {geom}/><site name="tip" pos=".3 0 0"/>'
    return f'<body name="arm" pos="0 0 .1" {body}><joint name="elbow" axis="0 1 0" {joint}/>{shape}</body>'


def pile(lower, upper):
    return "".join(
        f'<body pos="0 0 {z}"><freejoint/><geom {geom}/></body>' for z, geom in ((0.15, lower), (0.45, upper))
    )


def driven(actuators):
    return arm(), f"<actuator>{actuators}</actuator>"


TWO_ARMS = """<site name="hook" pos="0 0 .6"/>
<body pos="0 0 .1"><joint name="a" axis="0 1 0" damping=".01"/><geom size=".05" pos=".2 0 0" conaffinity="0"/>
  <body pos=".2 0 0"><joint name="b" axis="0 .6 .8"/><geom size=".05" pos=".1 0 0" conaffinity="0"/>
    <site name="end" pos=".1 0 0" euler="10 0 0"/></body></body>
<body pos=".5 0 .1"><joint name="c" axis="0 1 0"/><geom size=".05" pos="-.2 0 0" conaffinity="0"/>
  <site name="other" pos="-.2 0 0"/></body>"""

SUPPORTED = {
    "each primitive on a plane": [
        "".join(
            thrown(f'type="{kind}" size=".08 .11 .05"', x=x)
            for x, kind in enumerate(["sphere", "capsule", "ellipsoid", "cylinder", "box"])
        )
    ],
    "each condim, in several trees": [
        "".join(thrown(f'size=".1" priority="1" condim="{dim}" friction=".7 .02 .01"', x=dim) for dim in (1, 3, 4, 6))
    ],
    "impratio, gravity, margin and gap, under another solver": [
        thrown('size=".1" margin=".03" gap=".02"'),
        '<option impratio="5" gravity="1 -2 -5" solver="PGS" iterations="1"><flag warmstart="disable"/></option>',
    ],
    "mixed softness, direct stiffness, and a time constant under two steps": [
        thrown('size=".1" solref=".05 .6" solimp=".5 .9 .02 .3 3"')
        + thrown('size=".1" solref="-3000 -40"', x=1)
        + thrown('size=".1" priority="1" solref=".001 1" solimp="0 1 0"', x=2)
    ],
    "tilted and upright planes": [
        '<body pos="0 0 .02" euler="10 5 0"><geom type="plane" size="0 0 1"/></body>'
        '<geom type="plane" size="0 0 1" pos="0 .1 0" zaxis="0 -1 0"/>' + thrown()
    ],
    "trees on a fixed base": [
        '<body pos="1 0 0" euler="0 0 40"><geom size=".05" contype="0" conaffinity="0"/>'
        + arm(geom='conaffinity="0"')
        + '<body pos="0 1 .1"><joint type="slide" axis="0 .6 .8"/><geom size=".08" conaffinity="0"/></body></body>'
    ],
    "free joint with armature and damping": [
        '<body pos="0 0 .1"><joint type="free" armature=".3" damping="2"/><geom size=".1" pos=".05 0 0"/></body>'
    ],
    "limits, motors and servos": [
        arm('range="-5 8" solreflimit=".03 .8" solimplimit=".2 .9 .1 .5 1"'),
        '<actuator><motor joint="elbow" gear="3" ctrlrange="-.5 1"/><motor joint="elbow" forcerange="-.2 .4"/>'
        '<position joint="elbow" kp="5" kv=".2" gear="2"/><velocity joint="elbow" kv=".3"/></actuator>',
    ],
    "both limits at once, a spring and a damper": [
        arm('range="3 7" margin=".2" stiffness="3" springref="20" ref="5" damping=".4" armature=".1"')
    ],
    "excluded pair": [
        arm() + '<body name="ball" pos=".1 0 .1"><freejoint/><geom size=".1"/></body>',
        '<contact><exclude body1="arm" body2="ball"/></contact>',
    ],
    "spheres, in several trees": [pile('size=".1"', 'size=".12"')],
    "sphere and capsule, without friction": [pile('size=".1" condim="1"', 'type="capsule" size=".1 .2" condim="1"')],
    "capsules": [pile('type="capsule" size=".05 .3" euler="90 0 0"', 'type="capsule" size=".06 .3" euler="0 90 0"')],
    "sphere and cylinder": [pile('type="cylinder" size=".12 .1"', 'size=".1"')],
    "a fixed capsule and a fixed sphere": [
        '<geom type="capsule" size=".1 1" euler="90 0 0"/><geom size=".15" pos="1 0 -.1"/>'
        + thrown()
        + thrown('type="capsule" size=".05 .2" euler="0 90 0"', x=1)
    ],
    "parallel capsules": [
        '<geom type="capsule" size=".1 .2" euler="90 0 0"/><body pos="0 .1 .25"><joint type="slide" damping="20"/>'
        '<joint type="slide" axis="0 1 0" damping="50"/><geom type="capsule" size=".1 .3" euler="90 0 0"/></body>'
    ],
    "fluid": [
        thrown('type="box" size=".1 .15 .05" pos=".1 0 0"'),
        '<option density="300" viscosity="2" wind="1 2 0"/>',
    ],
    "fixed tendon": [
        arm() + '<body pos="1 0 .1"><joint name="lift" type="slide"/><geom size=".1"/></body>',
        '<tendon><fixed stiffness="30" damping="2" springlength="-.02 .03">'
        '<joint joint="elbow" coef=".5"/><joint joint="lift" coef="-2"/></fixed></tendon>',
    ],
    "ball joints": [
        '<body pos="0 0 .3"><joint name="hip" type="ball" range="0 25" stiffness="1" damping=".05" frictionloss=".1"/>'
        '<geom size=".05" pos=".2 0 0"/><body pos=".2 0 0"><joint type="slide"/><joint type="ball" pos="0 .1 0"/>'
        '<geom size=".05" pos=".1 0 0"/></body></body>',
        '<actuator><motor joint="hip" gear="1 2 3"/></actuator><option integrator="RK4"/>',
    ],
    "free joint with a spring, a motor and a thruster": [
        '<body pos="0 0 .1"><joint name="f" type="free" stiffness="5" frictionloss=".5"/><geom size=".1"/>'
        '<site name="s" pos=".1 0 0" euler="10 20 30"/></body>',
        '<actuator><motor joint="f" gear="5 0 2 0 1 0"/><velocity site="s" gear="0 0 3 0 0 .1"/></actuator>',
    ],
    "elliptic cones of each condim": [
        "".join(thrown(f'size=".1" priority="1" condim="{dim}" friction=".7 .02 .01"', x=dim) for dim in (1, 3, 4, 6)),
        '<option cone="elliptic" impratio="10"/>',
    ],
    "elliptic cones between bodies": [pile('size=".1"', 'size=".12" condim="4"'), '<option cone="elliptic"/>'],
    **{
        f"explicit pair, {cone}": [
            thrown('name="g" type="capsule" size=".05 .1"'),
            f'<option cone="{cone}"/><contact><pair geom1="floor" geom2="g" condim="6" margin=".01" solref=".03 .9" '
            'friction=".3 .9 .01 .002 .004" solreffriction=".05 1"/></contact>',
        ]
        for cone in ("pyramidal", "elliptic")
    },
    "activations and force ranges": (
        arm('actuatorfrcrange="-1 2" frictionloss=".1"'),
        '<option integrator="RK4"/><actuator><general joint="elbow" dyntype="filter" dynprm=".05"/>'
        '<position joint="elbow" timeconst=".01" kp="2"/><intvelocity joint="elbow" actrange="-.01 .02" kp="20"/>'
        '<general joint="elbow" dyntype="filter" dynprm=".1" actearly="true" gaintype="affine" gainprm="1 2 .3"/>'
        "</actuator>",
    ),
    "implicitfast": [
        TWO_ARMS.replace('name="c"', 'name="c" actuatorfrcrange="-.3 .3"')
        + thrown('type="box" size=".05 .1 .15" pos=".03 .02 0"', x=2),
        '<option integrator="implicitfast" timestep=".004"/><tendon>'
        '<fixed name="chain" damping=".3" actuatorfrclimited="true" actuatorfrcrange="-1 1">'
        '<joint joint="a" coef="1"/><joint joint="b" coef="-.5"/></fixed>'
        '<fixed name="across" damping=".1"><joint joint="a" coef="1"/><joint joint="c" coef="1"/></fixed></tendon>'
        '<actuator><position joint="a" kp="5" kv="1" forcerange="-2 2"/><velocity tendon="across" kv=".1"/>'
        '<damper joint="c" kv="1" ctrlrange="0 1"/><velocity tendon="chain" kv="1"/></actuator>',
    ],
    "gravity compensation": [
        arm('actuatorgravcomp="true" actuatorfrcrange="-1 1"', body='gravcomp="1.2"')
        + '<body pos="1 0 .1" gravcomp=".5"><freejoint/><geom size=".1" pos=".1 0 0"/></body>',
        '<actuator><motor joint="elbow"/></actuator>',
    ],
    "site tendons, with limits, friction and force ranges": [
        TWO_ARMS,
        '<tendon><spatial name="t" range=".9 1" frictionloss=".5" stiffness="10" damping="1" actuatorfrcrange="-2 3" '
        'actuatorfrclimited="true"><site site="hook"/><site site="end"/><site site="other"/><pulley divisor="2"/>'
        '<site site="hook"/><site site="other"/></spatial>'
        '<fixed range="-.1 .1"><joint joint="a" coef="1"/><joint joint="c" coef="2"/></fixed></tendon>'
        '<actuator><motor tendon="t" gear="2"/><position tendon="t" kp="3"/></actuator>',
    ],
    "joint and tendon equalities": [
        TWO_ARMS,
        '<tendon><spatial name="t"><site site="hook"/><site site="end"/></spatial>'
        '<fixed name="u"><joint joint="c" coef=".1"/></fixed></tendon><equality><joint joint1="a" joint2="b" '
        'polycoef=".1 -1 .5 .2 .1"/><tendon tendon1="t" tendon2="u"/><joint joint1="c" active="false"/></equality>',
    ],
    "connects": [
        TWO_ARMS + thrown(x=1).replace("<body", '<body name="ball"'),
        '<equality><connect site1="end" site2="other"/><connect body1="ball" anchor=".1 0 .1"/></equality>',
    ],
    "welds and a mocap body": [
        TWO_ARMS
        + '<body name="hand" mocap="true" pos="1 0 .2" euler="0 0 30"><geom size=".1" pos="0 .1 -.1"/></body>'
        + thrown(x=1).replace("<body", '<body name="ball"'),
        '<equality><weld site1="end" site2="other" solref=".05 1"/>'
        '<weld body1="hand" body2="ball" anchor=".1 0 0" torquescale=".3"/></equality>',
    ],
    "spheres and capsules on boxes": [
        '<geom type="box" size="3 3 .1" pos="0 0 -.05" euler="3 0 0"/>'
        + thrown()
        + thrown('type="capsule" size=".05 .2" euler="0 70 0"', x=1)
    ],
    "meshes on a plane, one of which cannot turn": [
        thrown('type="mesh" mesh="m"')
        + '<body pos="1 0 .1"><joint type="slide"/><geom type="mesh" mesh="m" conaffinity="0"/></body>',
        '<asset><mesh name="m" vertex="0 0 0 .2 0 0 0 .2 0 .2 .2 0 .1 .05 .2 0 .1 -.1"/></asset>',
    ],
    "many planes and geoms": [
        '<geom type="plane" size="0 0 1" pos="0 .3 0" zaxis="0 -1 0"/><body pos="0 0 .1"><freejoint/>'
        + "".join(
            f'<geom type="{kind}" size=".03 .05 .04" pos="{x} {x * x} 0" condim="{dim}" priority="1"/>'
            for kind, dim in (("sphere", 1), ("capsule", 3), ("box", 3))
            for x in np.linspace(-0.4, 0.5, 5) + dim / 99
        )
        + "</body>"
    ],
    "override": [
        thrown(),
        '<option o_margin=".02" o_solref=".04 .8" o_friction=".4 .4 0 0 0"><flag override="enable"/></option>',
    ],
}


GHOSTS = '<default><geom contype="0" conaffinity="0"/></default>'


def finger(integrator="Euler", copies=1):
    bodies = """<site name="origin" pos="-.2 0 .36"/><site name="low" pos="-.2 .02 .22"/>
    <body mocap="true" pos="0 0 .6"><site name="hook" pos=".1 0 0"/></body>
    <body pos="0 0 .3"><joint name="base" axis="0 1 0" damping=".02" range="-60 60"/><site name="root"/>
      <geom type="capsule" fromto="0 0 0 .2 0 0" size=".02"/>
      <geom name="drum" type="cylinder" size=".05 .02" euler="90 0 0"/>
      <site name="over" pos="0 0 .1"/><site name="middle" pos=".1 0 .03"/>
      <body pos=".12 0 0" euler="0 0 20"><geom size=".01"/><site name="welded" pos="0 0 .04"/></body>
      <body pos=".2 0 0"><joint name="tip" axis="0 .8 .6" range="-60 60"/><site name="knuckle"/>
        <geom type="capsule" fromto="0 0 0 .15 0 0" size=".02"/><geom name="ball" size=".03" pos="0 .01 0"/>
        <site name="top" pos=".1 0 .01"/><site name="nail" pos=".15 0 -.02"/></body></body>"""
    paths = """<spatial name="extensor{0}" damping=".5" stiffness="20"><site site="origin"/>
      <geom geom="drum" sidesite="over"/><site site="middle"/><site site="welded"/><pulley divisor="2"/>
      <site site="welded"/><geom geom="ball"/><site site="top"/><pulley divisor="2"/>
      <site site="hook"/><site site="nail"/>
    </spatial><spatial name="flexor{0}" range="0 .56" frictionloss=".1"><site site="low"/>
      <geom geom="ball" sidesite="knuckle"/><site site="nail"/></spatial>"""
    muscles = """<muscle tendon="extensor{0}" lengthrange=".45 .65" scale="30" tausmooth=".4" fvmax="1.5"/>
    <muscle tendon="flexor{0}" lengthrange="1 1.2" gear="2" force="10" range=".4 1.7" forcerange="-9 0" vmax="3"/>"""
    others = """<muscle joint="tip" lengthrange="-.3 .3" force=".3" range=".3 1.8" fvmax="1" timeconst=".02 .01"/>
    <general joint="base" dyntype="muscle" dynprm=".01 .04" actearly="true" actrange="0 .3" ctrlrange=".1 .8"/>
    <general joint="base" gaintype="muscle" gainprm=".7 1.2 .2 1 .5 1.6 1 1.3 1.2" lengthrange="-1 1"
      biastype="affine" biasprm="0 -.1 -.01"/>"""
    paths, muscles = ("".join(map(text.format, range(copies))) for text in (paths, muscles))
    sensors = '<sensor><force site="root"/><torque site="knuckle"/><actuatorfrc actuator="first"/></sensor>'
    if integrator == "RK4":  # MuJoCo leaves the sensors at its first stage, and all else at the last
        sensors = ""
    actuators = muscles.replace("<muscle", '<muscle name="first"', 1) + others
    rest = f'<option integrator="{integrator}"/><tendon>{paths}</tendon><actuator>{actuators}</actuator>{sensors}'
    return load(bodies, GHOSTS + rest)


def shoal(size):
    """A body with two ellipsoids and a geom that is none, a child with an inertia box, and each other shape."""

    def geom(kind, attributes=""):
        place = f'size="{size} {2 * size} {size / 3}" pos="{size} 0 0" euler="10 20 30"'
        return f'<geom type="{kind}" {place} contype="0" conaffinity="0" {attributes}/>'

    shaped = 'fluidshape="ellipsoid"'
    first = geom("ellipsoid", f'{shaped} fluidcoef=".4 .3 1.2 2 .7"') + geom("capsule", shaped) + geom("sphere")
    rest = "".join(f"<body><joint/>{geom(kind, shaped)}</body>" for kind in ("box", "cylinder", "sphere"))
    bodies = f'<body><freejoint/>{first}<body><joint axis="0 1 0"/>{geom("box")}</body>{rest}</body>'
    return load(bodies, '<option density="900" viscosity=".01"/>')


LINKAGE = """<site name="post" pos=".1 0 1" euler="10 20 30"/>
<body pos="0 0 1"><joint name="ball" type="ball" damping=".1"/><geom size=".1" pos=".1 0 0"/>
  <site name="hub" pos="0 .1 0" euler="0 40 0"/>
  <body pos=".2 0 0"><joint axis="0 1 0"/><geom size=".1" pos=".1 0 0"/><site name="left" pos=".2 0 0" euler="30 0 9"/>
  </body>
  <body pos="0 .2 0"><joint axis="1 0 0"/><geom size=".1"/><site name="right" pos="0 .1 .1" euler="0 5 60"/></body>
</body>
<body pos="1 0 1"><joint name="free" type="free"/><geom size=".1"/><site name="loose" pos="0 0 .1"/></body>"""
DRIVES = """<position site="left" refsite="post" gear="1 .5 0 0 0 .3" kp="5" kv=".5"/>
<position site="left" refsite="right" gear="0 1 1 0 0 0" kp="5" kv=".5"/>
<position site="loose" refsite="hub" gear="0 0 0 .1 0 .05" kp="2"/>
<intvelocity site="right" refsite="hub" gear="0 0 0 0 .002 0" kp="900" actrange="-1 1"/>
<position joint="ball" gear=".1 .05 0" kp="20" kv="1"/>
<position joint="ball" gear="0 .1 0" kp="20" timeconst=".01"/>
<intvelocity jointinparent="ball" gear="0 0 .001" kp="900" actrange="-1 1"/>
<motor jointinparent="free" gear="1 2 3 .1 .2 .3"/>
<position cranksite="left" slidersite="hub" cranklength=".5" gear="2" kp="3" kv=".1"/>
<position cranksite="loose" slidersite="right" cranklength=".3" kp="3"/>"""


def sticky(cone):
    """It adheres to the world and to bodies, in gaps and out, with a welded body, and with one that touches nothing."""
    bodies = """<body name="pad" pos="0 0 .1"><freejoint/><site name="s"/>
      <geom name="rod" type="capsule" size=".08 .1" euler="0 90 0" margin=".01" gap=".05"/>
      <body name="toe" pos="0 .15 0"><geom size=".06" gap=".03" condim="1" priority="1"/></body></body>
    <body name="ball" pos="0 .05 .28"><freejoint/><geom size=".1" gap=".02"/></body>
    <body name="ghost" pos="0 -.2 .1"><joint type="slide" axis="0 1 0"/>
      <geom name="named" size=".05" contype="0" conaffinity="0"/><body name="bare"/></body>"""
    pulls = "".join(
        f'<adhesion body="{body}" gain="{gain}" ctrlrange="0 1"/>'
        for body, gain in (("pad", 50), ("toe", 20), ("ball", 30), ("bare", 9), ("world", 15))
    )
    flag = '<flag override="enable"/>' * (cone == "elliptic")
    rest = f'<option cone="{cone}" o_margin=".005">{flag}</option>'
    rest += '<contact><pair geom1="rod" geom2="named" gap=".1"/></contact>'
    return load(bodies, f'{rest}<actuator>{pulls}</actuator><sensor><force site="s"/></sensor>')


ROBOT = """<site name="post" pos="1 0 1" euler="0 30 0"/>
<body name="base" pos="0 0 .2" euler="20 0 200"><freejoint/><geom name="hull" size=".1" conaffinity="0"/>
  <site name="imu" pos=".05 .02 0" euler="10 20 30"/><site name="skin" type="box" size=".2 .2 .05" pos="0 0 -.08"/>
  <body name="leg" pos=".2 0 0"><joint name="knee" axis="0 1 0" range="-30 30"/><geom size=".05" conaffinity="0"/>
    <camera name="eye" pos="0 0 .1" euler="90 0 0"/>
    <body name="cuff" pos=".1 0 0"><geom size=".02" conaffinity="0"/><site name="cuff" euler="0 0 40"/>
      <body name="foot" pos=".1 0 0"><joint name="ankle" type="ball" damping=".01"/>
        <geom size=".05" pos=".05 0 0" conaffinity="0"/><site name="sole" size=".06" pos=".05 0 0"/>
</body></body></body></body>"""
DRIVE = """<tendon><spatial name="t"><site site="imu"/><site site="sole"/></spatial></tendon>
<actuator><position name="a" joint="knee" gear="2"/><motor tendon="t"/></actuator>"""


def sensing_robot():
    targets = {
        'joint="knee"': "jointpos jointvel jointactuatorfrc",
        'joint="ankle"': "ballquat ballangvel",
        'tendon="t"': "tendonpos tendonvel tendonactuatorfrc",
        'actuator="a"': "actuatorpos actuatorvel actuatorfrc",
        'site="imu"': "gyro velocimeter accelerometer magnetometer",
        'site="sole" cutoff="3"': "gyro accelerometer touch",
        'site="skin"': "touch",
        'site="cuff"': "force torque",
        'body="leg"': "subtreecom subtreelinvel subtreeangmom",
        'body="world"': "subtreecom subtreelinvel",
        'objtype="body" objname="foot"': "framepos framequat framelinvel framelinacc frameangacc",
        'objtype="camera" objname="eye" reftype="site" refname="post"': "framepos framequat framexaxis",
        'objtype="geom" objname="hull" reftype="xbody" refname="foot"': "frameyaxis framezaxis framelinvel frameangvel",
    }
    sensors = "".join(f"<{kind} {target}/>" for target, kinds in targets.items() for kind in kinds.split())
    return load(ROBOT, f"{DRIVE}<sensor>{sensors}</sensor>")


def rangefinders():
    rng = np.random.default_rng(0)
    heights = " ".join(map(str, rng.random(30)))
    assets = f'<hfield name="h" nrow="5" ncol="6" size="3 3 .3 .1" elevation="{heights}"/>'
    assets += '<mesh name="m" vertex="0 0 0 .9 0 0 0 .9 0 0 0 .9"/>'
    things = ['type="mesh" mesh="m"', 'size="1.5" rgba="1 1 1 0"']
    things += [f'type="{kind}" size=".3 .4 .5"' for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box")]
    world = '<geom type="hfield" hfield="h" pos="0 0 .01"/><geom size="4" pos="0 0 0"/>' + "".join(
        f'<geom {thing} pos="{np.cos(k)} {np.sin(k)} 1" euler="{30 * k} 20 0"/>' for k, thing in enumerate(things)
    )
    sites = "".join(
        f'<site name="s{k}" zaxis="{x} {y} {z - 0.3}"/>' for k, (x, y, z) in enumerate(rng.normal(size=(20, 3)))
    )
    sensors = "".join(f'<rangefinder site="s{k}"/>' for k in range(20))
    return load(
        f'{world}<body pos="0 0 1"><freejoint/><geom size=".1"/>{sites}</body>',
        f'<asset>{assets}</asset><sensor>{sensors}</sensor><option gravity="0 0 0"><flag contact="disable"/></option>',
    )
