"""`warpenvs check`."""

import copy
import json

import mujoco
import numpy as np
import pytest
from mujoco_oracle import mjcf
from scipy import stats

from warpenvs.cli import main
from warpenvs.compiler import Kernel
from warpenvs.physics import Simulation
from warpenvs.run.check import trials

_INERTIAL = '<inertial><origin xyz=".1 0 0"/><mass value="1"/>'
_INERTIAL += '<inertia ixx=".01" iyy=".02" izz=".02" ixy=".001" ixz="0" iyz="0"/></inertial>'
URDF = f"""<robot name="arm">
<link name="base"><collision><geometry><box size="1 1 .1"/></geometry></collision></link>
<link name="upper">{_INERTIAL}</link>
<link name="lower">{_INERTIAL}<collision><origin xyz=".2 0 0"/><geometry><sphere radius=".05"/></geometry></collision>
</link>
<joint name="shoulder" type="continuous"><parent link="base"/><child link="upper"/><origin xyz="0 0 .3" rpy="0 0 1"/>
  <axis xyz="0 1 0"/><dynamics damping=".1" friction=".05"/></joint>
<joint name="slide" type="prismatic"><parent link="upper"/><child link="lower"/><origin xyz=".1 0 0"/>
  <limit lower="0" upper=".1" effort="10" velocity="1"/></joint>
</robot>"""


@pytest.fixture
def check(tmp_path, monkeypatch, capfd):
    """Runs the command on a file's text, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(text, *flags, name="model.xml"):
        (tmp_path / name).write_text(text)
        status = main(["check", name, *flags])
        assert [path.name for path in tmp_path.iterdir()] == [name]
        return status, *capfd.readouterr()

    return run


def test_a_urdf_matches_mujoco(check):
    status, out, err = check(URDF, "--json", "--states", "200", "--substeps", "5", name="arm.urdf")
    report = json.loads(out)
    assert (status, err, report["dofs"], report["unsupported"]) == (0, "", 2, [])
    result = report["comparison"]
    assert 0 < result["qvel_error"]["median"] < 1e-5 and result["qvel_error"]["p90"] < 1e-4
    assert result["qpos_error"]["p90"] < 1e-6 and result["speedup"] > 0 and result["diverged"] == 0
    assert all(words in check(URDF, "--states", "9", name="arm.urdf")[1] for words in ("2 dofs", "p90", "mj_step"))


def test_a_wrong_or_diverging_step_shows(check, monkeypatch):
    step = Simulation.step
    monkeypatch.setattr(Simulation, "step", lambda sim, ctrl, substeps: step(sim, ctrl, substeps + 1))
    result = json.loads(check(URDF, "--json", "--states", "20", name="arm.urdf")[1])["comparison"]
    assert result["qvel_error"]["median"] > 1e-3
    monkeypatch.setattr(Simulation, "step", lambda sim, ctrl, substeps: sim.qvel.fill_(float("nan")))
    assert "20 of them diverged" in check(URDF, "--states", "20", name="arm.urdf")[1]


def test_every_unsupported_feature_is_listed_by_its_element(check):
    bodies = "".join(f'<body><joint name="j{k}" damping="1 2"/><geom size="1"/></body>' for k in range(10))
    text = mjcf(bodies, '<option><flag sleep="enable"/></option><sensor><user name="own" dim="1"/></sensor>')
    status, out, err = check(text)
    assert status == 2 and err.count("\n") == 1 and "model.xml cannot be simulated" in err
    assert all(f'joint "j{k}"' in out for k in range(10)) and "sleep" in out and 'sensor "own"' in out
    report = json.loads(check(text, "--json")[1])
    assert len(report["unsupported"]) == 11 and report["comparison"] is None


def test_a_model_past_the_limits_is_refused_before_its_pairs_are_listed(check, monkeypatch):
    monkeypatch.setattr("warpenvs.physics.importer.pairs.candidates", None)
    monkeypatch.setattr("warpenvs.run.check.candidates", None)
    status, _, err = check(mjcf("<body><joint/>" + '<geom size="1"/>' * 4096 + "</body>"))
    assert status == 2 and "4,097 geoms (the limit is 4,096)" in err


@pytest.mark.parametrize(
    "text, flags, words",
    [
        ("<mujoco><worldbody></mujoco>", [], ["model.xml", "XML"]),
        ("", [], ["model.xml"]),
        (mjcf("", '<asset><mesh file="gone.stl"/></asset>'), [], ["model.xml", "gone.stl"]),
        (mjcf('<geom colour="red"/>'), [], ["model.xml", "colour"]),
        (mjcf(""), ["--states", "0"], ["states must be"]),
        (mjcf(""), ["--features", "--full-range"], ["--full-range does not apply with --features"]),
        (mjcf(""), ["--substeps", "-1"], ["substeps must be"]),
    ],
)
def test_a_mistake_is_reported_in_one_line(check, text, flags, words):
    handler = mujoco.get_mju_user_warning()
    status, out, err = check(text, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1) and all(each in err for each in words)
    assert mujoco.get_mju_user_warning() is handler


@pytest.mark.parametrize("path", ["absent.xml", "."])
def test_a_path_that_is_no_file_is_named(path, capfd):
    assert main(["check", path]) == 2 and capfd.readouterr().err.startswith(f"warpenvs: cannot load {path}: ")


def test_features_lists_all_and_compiles_nothing(check, monkeypatch):
    monkeypatch.setattr(Kernel, "__init__", lambda *_: pytest.fail("a kernel was traced"))
    body = '<body><joint name="j" damping="{}"/>{}</body>'
    sensor = '<sensor><user name="own" dim="1"/></sensor>'
    status, out, err = check(mjcf(body.format("1", '<geom size="1"/>'), sensor), "--features")
    assert (status, err) == (0, "") and 'cannot be read: sensor "own"' in out and "it can be simulated" in out
    status, out, _ = check(mjcf(body.format("1 2", '<geom size="1"/>' * 4096), sensor), "--features", "--json")
    report = json.loads(out)
    size, joint = report["unsupported"]
    assert status == 2 and "4,097 geoms" in size and 'joint "j"' in joint and len(report["unreadable_sensors"]) == 1
    assert report["comparison"] is None and report["trials"] is None


def test_full_range_controls_reach_the_ends_of_the_range(check, monkeypatch):
    seen, step = [], Simulation.step
    monkeypatch.setattr(Simulation, "step", lambda sim, ctrl, count: (seen.append(ctrl), step(sim, ctrl, count)))
    motor = '<actuator><motor joint="j" ctrlrange="-1 3"/></actuator>'
    text = mjcf('<body><joint name="j"/><geom size="1"/></body>', motor, floor="")
    check(text, "--states", "200")
    assert np.median(abs(seen[0])) < 0.5
    check(text, "--states", "200", "--full-range")
    assert stats.kstest(seen[-1].ravel(), stats.uniform(-1, 4).cdf).pvalue > 0.001


TOYS = mjcf(
    """<geom name="kerb" type="capsule" size=".04" fromto=".2 -1 0 .2 1 0" contype="2" conaffinity="0"/>
    <body name="brick" pos="0 2 .3"><freejoint/><geom type="box" size=".02 .05 .09" conaffinity="0"/></body>
    <body name="wheel" pos="0 0 .1"><joint type="slide" axis="1 0 0"/><joint type="slide"/><joint axis="0 1 0"/>
      <geom name="wheel" size=".1" conaffinity="2"/></body>
    <body name="lid" pos="0 -2 .3"><joint axis="0 1 0"/><geom size=".1" contype="0" conaffinity="0"/></body>""",
    '<option gravity="0 .5 -9.81"/>',  # a slope, on which friction holds the brick
)


def faults(report):
    return {(each["body"], each["trial"]) for each in report["trials"] if each["fault"]}


def test_free_bodies_that_move_as_in_mujoco_have_no_fault(check):
    status, out, _ = check(TOYS, "--json", "--states", "9")
    report = json.loads(out)
    tried = [(each["body"], each["trial"]) for each in report["trials"] if each["runs"] > 10]
    assert tried == [(f'body "{body}"', trial) for body in ("brick", "wheel") for trial in ("rest", "drop", "push")]
    assert status == 0 and not faults(report)


@pytest.mark.parametrize(
    "flaw, body, trial",
    [
        (lambda model: model.geom("kerb").pos.put(2, -1), "wheel", "push"),  # as if the wheel passed through it
        pytest.param(lambda model: model.geom_friction.put([0, 6], 0.04), "brick", "rest", marks=pytest.mark.slow),
    ],
)
def test_a_fault_names_its_body_and_trial(check, monkeypatch, flaw, body, trial):
    def flawed(model, *arguments, **options):
        flaw(model := copy.copy(model))
        return Simulation(model, *arguments, **options)

    monkeypatch.setattr("warpenvs.run.check.trials.Simulation", flawed)
    status, out, _ = check(TOYS, "--states", "9")
    lines = [line for line in out.splitlines() if line.startswith("fault: ")]
    assert status == 0 and all(line.startswith(f'fault: body "{body}"') for line in lines)
    assert any(line.startswith(f'fault: body "{body}", {trial}: from (') for line in lines)


@pytest.mark.slow
def test_chaos_is_no_fault(check, monkeypatch):
    """A bouncing die ends far from MuJoCo's, as it does from itself after a nudge."""
    survives, verdicts = trials._Runner._survives_nudges, []
    monkeypatch.setattr(trials._Runner, "_survives_nudges", lambda *x: verdicts.append(survives(*x)) or verdicts[-1])
    die = '<body pos="0 0 .1"><freejoint/><geom type="box" size=".01 .012 .014"/></body>'
    text = mjcf(die, '<default><geom solref="-100000 -5"/></default>')
    assert not faults(json.loads(check(text, "--json", "--states", "9")[1])) and verdicts


def test_a_free_body_that_diverges_is_a_fault(check, monkeypatch):
    monkeypatch.setattr(Simulation, "step", lambda sim, ctrl, substeps: sim.qpos.fill_(float("nan")))
    assert 'fault: body "brick", rest' in (out := check(TOYS, "--states", "9")[1]) and "it diverges" in out
