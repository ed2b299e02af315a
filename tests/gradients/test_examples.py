import runpy
from pathlib import Path

import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_torch_thread")]


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"]


def test_identification_ends_within_a_hundredth():
    assert np.median(example("identify")()) < 0.01


def test_the_cart_pole_ends_upright_on_mujoco():
    np.testing.assert_allclose(example("ilqr")(), 0, atol=0.02)


def test_short_horizon_actor_critic_runs_on_gymnasium():
    assert example("shac")(iterations=150, episodes=2) > 500
