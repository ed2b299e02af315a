"""`warpenvs check`."""

import json

import mujoco
import pytest
from mujoco_oracle import mjcf

from warpenvs.cli import main
from warpenvs.physics import Simulation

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
