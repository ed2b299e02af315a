"""A model's signature changes with whatever shapes its dynamics, and with nothing that only shapes its looks."""

import json
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import warpenvs
from warpenvs.envs.registry import entries
from warpenvs.envs.snapshot import Snapshot
from warpenvs.physics.importer import import_model
from warpenvs.task.signature import model_signature

EVERYTHING = """<mujoco>
  <option density="1"><flag override="enable"/></option>
  <asset>
    <mesh name="wedge" vertex="0 0 0  1 0 0  0 2 0  0 0 3"/>
    <hfield name="hills" nrow="2" ncol="2" size="1 1 1 1" elevation="0 1 0.5 0"/>
  </asset>
  <worldbody>
    <geom name="ground" type="hfield" hfield="hills" rgba="1 0 0 1"/><site name="post"/>
    <body name="hand" mocap="true"/>
    <body name="a" gravcomp="1">
      <joint name="a" range="-1 1" frictionloss="1" actuatorfrcrange="-1 1"/><geom name="a" size="0.1"/><site name="a"/>
    </body>
    <body name="b"><joint name="b"/><geom type="mesh" mesh="wedge"/><site name="b"/></body>
  </worldbody>
  <contact><pair geom1="ground" geom2="a"/><exclude body1="a" body2="b"/></contact>
  <tendon><spatial range="0 1" frictionloss="1"><site site="post"/><site site="a"/></spatial></tendon>
  <equality><weld site1="a" site2="b"/><joint joint1="a" joint2="b"/></equality>
  <actuator><general joint="a" dyntype="filter"/></actuator>
</mujoco>"""
DERIVED = """
    actuator_actadr body_dofadr body_dofnum body_invweight0 body_jntadr body_jntnum body_rootid body_simple body_treeid
    body_weldid dof_invweight0 dof_jntid dof_parentid geom_aabb geom_rbound hfield_adr jnt_dofadr jnt_qposadr tendon_adr
    tendon_invweight0 tendon_length0 tree_bodyadr mesh_vertadr mesh_graph mesh_graphadr mesh_polyadr mesh_polymap
    mesh_polymapadr mesh_polymapnum mesh_polynormal mesh_polynum mesh_polyvert mesh_polyvertadr mesh_polyvertnum
"""
ONLY_SENSED = "opt.magnetic site_size site_type"
SLIDER = """<mujoco><worldbody><body gravcomp="0"><joint name="j" type="slide" frictionloss="0.1"/>
<geom size="0.1" rgba="1 0 0 1"/></body></worldbody><actuator><motor joint="j"/></actuator></mujoco>"""


class Watched:
    """Notes the names of the arrays and options that are read."""

    def __init__(self, source, read, prefix=""):
        self._source, self._read, self._prefix = source, read, prefix

    @property
    def __class__(self):
        return type(self._source)

    def __getattr__(self, name):
        value = getattr(self._source, name)
        if name == "opt":
            return Watched(value, self._read, "opt.")
        if self._prefix or isinstance(value, np.ndarray):
            self._read.add(self._prefix + name)
        return value


def test_it_has_every_field_that_the_physics_reads(monkeypatch):
    monkeypatch.setattr("warpenvs.physics.importer.problems", lambda source: [])  # it reads those that are refused
    model, read = mujoco.MjModel.from_xml_string(EVERYTHING), set()
    import_model(Watched(model, read))
    assert {"pair_friction", "eq_data", "mesh_vert", "opt.o_margin", "tendon_solref_fri"} <= read
    assert read - set(model_signature(model)) == {*DERIVED.split(), *ONLY_SENSED.split()}


def test_it_keeps_the_names_that_the_first_release_stored():
    with np.load(Path(__file__).with_name("snapshot_v1.npz")) as saved:
        stored = set(json.loads(str(saved["header"]))["model"])
    assert "qpos0" in stored and stored <= set(model_signature(mujoco.MjModel.from_xml_string(EVERYTHING)))


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        ("0 1 0.5 0", "0 1 0.501 0", {"hfield_data"}),
        ("0 1 0.5 0", "0 1 0 0.5", {"hfield_data"}),
        ('body1="a" body2="b"', 'body1="a" body2="hand"', {"exclude_signature"}),
        ('density="1"', 'density="1" cone="elliptic"', {"opt.cone"}),
        ('gravcomp="1"', 'gravcomp="0.5"', {"body_gravcomp"}),
        ('dyntype="filter"', 'dyntype="filter" dynprm="5"', {"actuator_dynprm"}),
        ('rgba="1 0 0 1"', 'rgba="0 1 0 1"', set()),
        ('name="hand"', 'name="glove"', set()),
        ("<worldbody>", "<worldbody><light/><camera/>", set()),
    ],
)
def test_an_edit_changes_its_own_field(old, new, fields):
    first, second = (
        model_signature(mujoco.MjModel.from_xml_string(x)) for x in (EVERYTHING, EVERYTHING.replace(old, new))
    )
    assert {name for name in first if first[name] != second[name]} == fields


@pytest.fixture
def slider(tmp_path):
    class Slider(warpenvs.Task):
        xml_file = str(tmp_path / "slider.xml")

        def variables(self):
            return {"goal": 0.0}

        def reward(self, sim, action):
            return 0.0

        def observe(self, sim):
            return sim.qpos

    def make(text=SLIDER):
        Path(Slider.xml_file).write_text(text)
        envs = gym.make_vec("SignedSlider-v0", 2, device="cpu", threads=1).unwrapped
        envs.reset(seed=0)
        return envs

    warpenvs.register("SignedSlider-v0", Slider)
    yield make
    del gym.registry["SignedSlider-v0"], entries()["SignedSlider-v0"]


def test_a_snapshot_is_refused_by_other_dynamics_and_not_by_other_looks(slider, tmp_path):
    envs = slider()
    want = envs.step(np.ones((2, 1)))[0]
    envs.snapshot().save(path := tmp_path / "saved.npz")
    with pytest.raises(ValueError, match=r"saved\.npz .* whose dof_frictionloss differs"):
        slider(SLIDER.replace('frictionloss="0.1"', 'frictionloss="9"')).restore(path)
    np.testing.assert_array_equal(slider(SLIDER.replace("1 0 0 1", "0 0 1 1")).restore(path), want)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda header: header.pop("seed"), "it has no 'seed'"),
        (lambda header: header.update(num_envs=np.inf), "num_envs must be an int"),
        (lambda header: header.update(model={"variable aim": []}), "the variable aim"),
    ],
)
def test_a_snapshots_header_is_checked(slider, change, words):
    envs = slider()
    saved = envs.snapshot()
    change(header := dict(saved._header))
    with pytest.raises(ValueError, match=words):
        envs.restore(Snapshot(header, saved._arrays))


def test_a_snapshots_arrays_may_be_in_fortrans_order(slider, tmp_path):
    envs = slider()
    envs.step([[1], [-1]])
    envs.snapshot().save(path := tmp_path / "saved.npz")
    arrays = dict(np.load(path))
    np.savez(path, **{name: np.asarray(x, order="F") for name, x in arrays.items()})
    envs.reset(seed=1)
    envs.restore(path)
    envs.snapshot().save(path)
    np.testing.assert_equal(dict(np.load(path)), arrays)
