"""The articulated-body recursion, and its way out for envs with many contacts between bodies."""

import mujoco
import numpy as np
import pytest
from mujoco_oracle import assert_steps_like_mujoco, load, visited_states
from tiers import sweep

from warpenvs.physics.constraint import articulated, solver


def leg(y):
    joint = 'range="-60 60" frictionloss=".02" damping=".01" armature=".002"'
    return f"""<body pos="0 {y} 0"><joint axis="1 0 0" {joint}/>
      <geom type="capsule" size=".03" fromto="0 0 0 0 0 -.15"/>
      <body pos="0 0 -.15"><joint axis="0 1 0" {joint}/><geom type="capsule" size=".04" fromto="0 0 0 .1 {-y} -.1"/>
      </body></body>"""


def knock_kneed(cone):
    """It lands on its feet, which also press on each other."""
    body = f'<body pos="0 0 .3"><freejoint/><geom size=".05"/>{leg(0.06)}{leg(-0.06)}</body>'
    return load(body, f'<option cone="{cone}"/>')


@pytest.mark.parametrize("most_updates", sweep([articulated.MOST_UPDATES, 2], quick=[2]))
@pytest.mark.parametrize("cone", sweep(["pyramidal", "elliptic"], quick=["elliptic"]))
def test_the_recursion_matches_mujoco_with_contacts_between_bodies(cone, most_updates, monkeypatch):
    """With room for two updates, a contact that sticks sends its env to joint space, and others' envs stay."""
    monkeypatch.setattr(articulated, "MOST_UPDATES", most_updates)
    monkeypatch.setattr(solver, "JointSpace", None)
    source = knock_kneed(cone)
    data, between_bodies, with_floor = mujoco.MjData(source), 0, 0
    for data.qpos in visited_states(source, 200, episode=25, substeps=10)[0]:
        mujoco.mj_forward(source, data)
        between_bodies += np.count_nonzero(data.contact.geom.min(1) > 0)
        with_floor += np.count_nonzero(data.contact.geom.min(1) == 0)
    assert min(between_bodies, with_floor) > 50
    assert_steps_like_mujoco(source, episode=25, substeps=10)
