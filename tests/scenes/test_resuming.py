"""Recording into a folder that has been damaged or edited since."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from warpenvs.cli import main
from warpenvs.data.record.staging import Folder

COMMANDS = {
    "thrown": "movi-a --frames 4 --seed 7 --set min_objects=2 --set max_objects=2",
    "robot": "InvertedPendulum-v5 --frames 3 --seed 7 --layout frames",
}
SPLIT = Path("thrown/dataset_split.json")


@pytest.fixture
def record(capsys, tmp_path, monkeypatch):
    """Runs the command on a copy of a recording of three scenes. Returns its summary, or the one line of its error."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(__file__).with_name("recordings_v1"), tmp_path, dirs_exist_ok=True)

    def run(name="thrown", scenes=3, fails=False):
        status = main(f"record {COMMANDS[name]} --scenes {scenes} --out {name} --device cpu --threads 1 --json".split())
        out, err = capsys.readouterr()
        assert (status, len(err.splitlines())) == ((2, 1) if fails else (0, 0)), err
        return err if fails else json.loads(out)

    return run


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "lock"}


def listed():
    return sorted(name for key, names in json.loads(SPLIT.read_text()).items() if "datasets" in key for name in names)


def cut(path):
    os.truncate(path, path.stat().st_size - 4)


def zeroed(path):
    path.write_bytes(bytes(path.stat().st_size))


def without(*keys):
    def damage(path):
        table = content = json.loads(path.read_text())
        for key in keys[:-1]:
            table = table[key]
        del table[keys[-1]]
        path.write_text(json.dumps(content))

    return damage


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("thrown/movi_1/frames.npy", cut),
        ("thrown/movi_1/frames_counts.npy", zeroed),
        ("thrown/movi_1/vis_traj.npy", lambda path: np.save(path, np.load(path)[:, :2])),
        ("thrown/movi_1/meshes/obj_1_faces.npy", Path.unlink),
        ("thrown/movi_1/physics_params.json", without("obj_1")),
        ("thrown/movi_1/conversion.json", cut),
        ("thrown/movi_1/conversion.json", without("warpenvs")),
        ("thrown/movi_1/conversion.json", without("warpenvs", "radius0")),
        ("thrown/movi_1/conversion.json", lambda path: shutil.copy("thrown/movi_0/conversion.json", path)),
        ("thrown/assets/cube/visual_geometry.obj", lambda path: path.write_text(path.read_text().rpartition("f")[0])),
        ("robot/movi_2/frame_00002/obj_1_pos.npy", cut),
        ("robot/movi_2/frame_00001/obj_0_pos.npy", Path.unlink),
        ("robot/movi_2/actions.npy", cut),
        ("thrown/recording.json", without("seed")),
    ],
)
def test_a_damaged_file_is_named_and_nothing_is_changed(record, file, damage):
    damage(Path(file))
    before = contents()
    assert file in record(file.partition("/")[0], scenes=4, fails=True) and contents() == before


def test_all_damaged_scenes_are_listed_and_are_recorded_again_once_deleted(record):
    for scene in (0, 2):
        cut(Path(f"thrown/movi_{scene}/frames.npy"))
    damaged = record(scenes=2, fails=True).rpartition(": ")[2].split()
    assert damaged == ["movi_0", "movi_2"]
    for name in damaged:
        shutil.rmtree(f"thrown/{name}")
    assert record()["recorded"] == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [('\n  "movi_2"', ""), ('\n  "movi_0"', ""), ("benchmark", "complete"), ("\n", "\n\n"), ("}", "")],
    ids=["the last scene is dropped", "the first", "another set", "only spaces", "half done"],
)
def test_any_edit_of_the_split_file_is_kept(record, old, new):
    SPLIT.write_text(edited := SPLIT.read_text().replace(old, new))
    for scenes in (3, 4):
        assert record(scenes=scenes)["split_kept"] and SPLIT.read_text() == edited


@pytest.mark.parametrize("name", ["object_scales.json", "dataset_split.json", "cameras.json"])
def test_a_run_that_stopped_between_the_last_files_is_no_edit(record, monkeypatch, name):
    def publishing(folder, wanted, usual=Folder.publishing):
        if wanted == name:
            raise OSError("stopped")
        return usual(folder, wanted)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "publishing", publishing)
        assert "stopped" in record(scenes=4, fails=True)
    assert not record(scenes=5)["split_kept"] and listed() == [f"movi_{n}" for n in range(5)]


def test_scenes_past_a_gap_stay_listed(record):
    shutil.rmtree("thrown/movi_1")
    assert not record(scenes=1)["split_kept"] and listed() == ["movi_0", "movi_2"]
    assert not record(scenes=3)["split_kept"] and listed() == ["movi_0", "movi_1", "movi_2"]


def test_only_workspaces_are_swept(record):
    for name in ("mine", 32 * "a"):
        Path("thrown/.staging", name).mkdir(parents=True)
    record()
    assert set(os.listdir("thrown/.staging")) - {"lock"} == {"mine"}
