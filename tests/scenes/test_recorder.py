"""`warpenvs record`. Its files are read with NumPy and SciPy as the layout specifies, and with the loader."""

import errno
import hashlib
import json
import os
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from warpenvs.cli import main
from warpenvs.data import MultiObjectDynamics, check_scene_set, create_multi_dataloaders
from warpenvs.data.record import writing
from warpenvs.data.record.recorded_scene import Asset
from warpenvs.data.record.staging import claimed
from warpenvs.geometry.meshes import Mesh, hull
from warpenvs.run import load_policy
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.training import train
from warpenvs.scenes.builtin import GENERATORS, builtin_shape

SMALL = "movi-b --scenes 7 --frames 30 --seed 5"
# The commands that made `recordings_v1`. Those files stand for users' datasets: never record them again.
VERSION_1 = {
    "thrown": "movi-a --frames 4 --seed 7 --set min_objects=2 --set max_objects=2",
    "robot": "InvertedPendulum-v5 --frames 3 --seed 7 --layout frames",
}


@pytest.fixture
def record(capsys, tmp_path, monkeypatch):
    """Runs the command in a new folder, and returns its summary, or else the one line of its error."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        status, (out, err) = main(["record", "--device", "cpu", "--json", *shlex.split(line)]), capsys.readouterr()
        assert (status, len(err.splitlines())) == ((2, 1) if fails else (0, 0)), err
        return err if fails else json.loads(out)

    return run


def read(path):
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


def contents(root):
    files = (path for path in Path(root).rglob("*") if path.is_file() and path.name != "lock")
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def objects_of(scene):
    """Each object's (frames, vertices, 3), from either layout."""
    _, frames, count, _ = np.load(scene / "vis_traj.npy").shape
    if (scene / "frames.npy").exists():
        return np.split(np.load(scene / "frames.npy"), np.cumsum(np.load(scene / "frames_counts.npy"))[:-1], axis=1)
    return [np.array([np.load(scene / f"frame_{t:05d}/obj_{i}_pos.npy") for t in range(frames)]) for i in range(count)]


def obj_vertices(path):
    return np.array([line.split()[1:] for line in path.read_text().splitlines() if line.startswith("v ")], float)


@pytest.mark.parametrize(
    "line", ["movi-a --scenes 3", "movi-b --scenes 3 --frames 9 --layout frames", "Ant-v5 --scenes 3"]
)
def test_the_files_are_those_of_the_layout(record, line):
    record(f"{line} --out data")
    root, scales = Path("data"), read("data/object_scales.json")
    assert scales["converted"] == "data" and check_scene_set({"data": {"split_file": "data/dataset_split.json"}})
    for scene in (root / f"movi_{n}" for n in range(3)):
        (poses,), conversion = np.load(scene / "vis_traj.npy"), read(scene / "conversion.json")
        assert poses.dtype == np.float32 and len(poses) == conversion["num_frames"] == (9 if "9" in line else 480)
        assert conversion["frame_rate"] == (20 if "Ant" in line else 240) and conversion["complete"]
        assert scales["scales"][scene.name] == [1] * poses.shape[1]
        for i, (vertices, listed) in enumerate(zip(objects_of(scene), conversion["objects"], strict=True)):
            own = listed["size"] * obj_vertices(mesh := root / "assets" / listed["asset_id"] / "visual_geometry.obj")
            assert listed["mesh_sha256"] == hashlib.sha256(mesh.read_bytes()).hexdigest()
            turns = Rotation.from_quat(poses[:, i, 3:], scalar_first=True).as_matrix()
            assert vertices.dtype == np.float32 and len(own) >= 32
            assert abs(vertices - (poses[:, i, None, :3] + own @ turns.swapaxes(1, 2))).max() < 1e-4
            faces, physics = (
                np.load(scene / f"meshes/obj_{i}_faces.npy"),
                read(scene / "physics_params.json")[f"obj_{i}"],
            )
            assert faces.dtype == np.int32 and {*faces.flat} == {*range(len(own))}
            if "movi" in line:
                density, *surface = {"metal": (2.7, 0.4, 0.3), "rubber": (1.1, 0.8, 0.7)}[physics["material"]]
                assert [physics["friction"], physics["restitution"]] == surface
                volume = np.pi / 6 * physics["size"] ** 3 if physics["shape"] == "sphere" else None
                volume = volume or np.linalg.det(own[faces]).sum() / 6
                assert physics["mass"] == pytest.approx(density * volume, rel=1e-4)


def test_the_loader_reads_both_layouts_alike_with_every_file(record):
    samples = []
    for layout in ("packed", "frames"):
        record(f"movi-a --scenes 13 --frames 5 --layout {layout} --out {layout}")
        options = {"object_scale_file": "object_scales.json", "if_phys_param": True, "with_velocities": True}
        loaders = create_multi_dataloaders(layout, sequence_length=5, num_workers=0, seed=0, **options)
        assert [len(loader.dataset) for loader in loaders] == [9, 2, 2]
        samples.append(next(iter(loaders[1])))
    assert all((samples[0][key] == samples[1][key]).all() for key in ("obj_positions", "phys_params", "anchor_idx"))
    view = {"enable": True, "camera_file": "cameras.json", "eval_camera": "scene"}
    seen = MultiObjectDynamics(
        "packed", split_file="dataset_split.json", split="test", anchor_k=4, partial_view=view, **options
    )
    assert len(seen[0]["partial_obj_index"]) >= 2


def test_cameras_aim_at_the_origin_from_where_movis_do(record):
    for preset in "ab":
        record(f"movi-{preset} --scenes 20 --frames 2 --out {preset}")
        for camera in read(f"{preset}/cameras.json")["scenes"].values():
            pose = np.array(camera["R"])
            pixel = camera["K"] @ np.linalg.inv(pose)[:3] @ [[0, 0], [0, 0], [0, 1], [1, 1]]
            (column, row), above = (pixel[:2] / pixel[2]).T
            assert (column, row) == pytest.approx((128, 128)) and above[1] < 128 and np.linalg.det(pose) > 0
            eye, shift = pose[:3, 3], pose[:3, 3] - [7.48113, -6.50764, 5.34367]
            assert 0 <= shift.min() < shift.max() < 1 if preset == "a" else 7 <= np.linalg.norm(eye) <= 9 and eye[2] > 0


@pytest.mark.parametrize("line", [SMALL, "Ant-v5 --scenes 7 --frames 10"])
def test_a_scene_depends_only_on_the_seed_and_its_number(record, line):
    record(f"{line} --out one/data")
    record(f"{line} --scenes 2 --out other/data --num-envs 1")
    assert record(f"{line} --out other/data --num-envs 3 --threads 2")["resumed"] == 2
    assert contents("one") == contents("other")
    record(f"{line} --seed 6 --out next/data")
    assert not {*contents("next").values()} & {x for name, x in contents("one").items() if "vis_traj" in name}


def test_a_scene_replays_in_the_env(record):
    record(f"{SMALL} --out data")
    env, (poses,) = gym.make("warpenvs/MoviB-v0"), np.load("data/movi_4/vis_traj.npy")
    env.reset(seed=read("data/movi_4/conversion.json")["warpenvs"]["env_seed"])
    last = [env.step(np.zeros(30))[0] for _ in range(29)][-1]
    np.testing.assert_array_equal(last["pose"][last["mask"] > 0], poses[-1])


def test_a_robots_scene_is_gymnasiums_episode(record):
    record("Ant-v5 --scenes 2 --frames 4 --out data")
    scene, env = Path("data/movi_1"), gym.make("Ant-v5").unwrapped
    env.reset(seed=read(scene / "conversion.json")["warpenvs"]["env_seed"])
    rewards = [env.step(action)[1] for action in np.load(scene / "actions.npy")]
    env.set_state(env.data.qpos, env.data.qvel)
    np.testing.assert_allclose(np.load(scene / "rewards.npy"), rewards, atol=1e-2)
    np.testing.assert_allclose(np.load(scene / "vis_traj.npy")[0, -1, :, :3], env.data.xipos[1:], atol=1e-3)
    for vertices, geom in zip(objects_of(scene), range(1, env.model.ngeom), strict=True):  # each is a capsule or ball
        radius, half_length, _ = env.model.geom_size[geom]
        local = (vertices[-1] - env.data.geom_xpos[geom]) @ env.data.geom_xmat[geom].reshape(3, 3)
        local[:, 2] -= local[:, 2].clip(-half_length, half_length)
        np.testing.assert_allclose(np.linalg.norm(local, axis=1), radius, atol=2e-3)


def test_a_users_policy_acts_and_a_diverged_scene_is_cut_short(record):
    Path("recorder_policies.py").write_text(
        "import itertools, numpy as np\nsteps = itertools.count()\n"
        "def act(observations):\n    actions = np.full((len(observations), 8), 0.25)\n"
        "    actions[0] = np.nan if next(steps) == 3 else 0.25\n    return actions\n"
    )
    assert record("Ant-v5 --scenes 2 --frames 8 --policy recorder_policies:act --out data")["diverged"] == 1
    assert [np.load(f"data/movi_{n}/vis_traj.npy").shape[1] for n in (0, 1)] == [4, 8]
    assert np.load("data/movi_0/actions.npy").tolist() == [[0.25] * 8] * 3


def test_a_full_disk_loses_no_finished_scene(record, monkeypatch):
    record(f"{SMALL} --out whole/data")
    save = writing._save

    def fill(path, values):
        if Path("full/data/movi_3").exists() and "faces" in str(path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(path, values)

    with monkeypatch.context() as patch:
        patch.setattr(writing, "_save", fill)
        assert "No space left" in (error := record(f"{SMALL} --out full/data", fails=True)) and "resume" in error
    assert contents("full").items() <= contents("whole").items()
    assert record(f"{SMALL} --out full/data")["resumed"] == 4 and contents("full") == contents("whole")


DIE_IN_SCENE_3 = """
import os, signal, sys
from warpenvs.cli import main
from warpenvs.data.record import writing
def dying(path, values, save=writing._save):
    if os.path.exists("killed/data/movi_2") and "frame_00002" in str(path):
        os.kill(os.getpid(), signal.SIGKILL)
    save(path, values)
writing._save = dying
main(sys.argv[1:])
"""


@pytest.mark.slow
def test_a_killed_run_resumes_under_torchrun(record):
    line = "movi-a --scenes 12 --frames 4 --layout frames --num-envs 2"
    record(f"{line} --out whole/data")
    arguments = ["record", *line.split(), "--device", "cpu", "--json", "--out", "killed/data"]
    killed = subprocess.run([sys.executable, "-c", DIE_IN_SCENE_3, *arguments], timeout=600)
    assert killed.returncode == -signal.SIGKILL and any(Path("killed/data/.staging").rglob("*.npy"))
    finished = {name: x for name, x in contents("killed").items() if ".staging" not in name}
    scenes = {name.split("/")[1] for name in finished}
    assert finished == {name: x for name, x in contents("whole").items() if name.split("/")[1] in scenes}

    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run([*launch, "-m", "warpenvs", *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    ranks = [json.loads(each) for each in done.stdout.splitlines()]
    assert sorted((each["rank"], each["recorded"] + each["resumed"]) for each in ranks) == [(0, 6), (1, 6)]
    assert any(each["complete"] for each in ranks) and contents("killed") == contents("whole")


@pytest.mark.slow
def test_memory_is_flat_in_the_number_of_scenes(record):
    peaks = []
    # Twice each, since Python may happen to rebuild its table of interned strings, of several MB, during one run.
    for run, scenes in enumerate((16, 16, 80, 80)):
        tracemalloc.start()
        record(f"movi-sphere --scenes {scenes} --frames 40 --num-envs 8 --set min_objects=10 --out {run}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks[2:]) < min(peaks[:2]) + 64 * 3000  # a scene's poses alone are 11 kB


def test_users_meshes_are_recorded_and_a_moved_dataset_is_described_again(record):
    record(f"{SMALL} --out first")
    shutil.copytree("first/assets/torus", "my ring")
    Path("tetra.obj").write_text("v 0 0 0\nv 3 0 0\nv 0 3 0\nv 0 0 3\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n")
    line = "movi-a --scenes 4 --frames 3 --set shapes= --mesh 'my ring/' --mesh tetra.obj"
    record(f"{line} --out second")
    Path("second").rename("third")
    assert record(f"{line} --out third")["recorded"] == 0
    assert sorted(os.listdir("third/assets")) == ["my_ring", "tetra"]
    dataset = MultiObjectDynamics("third", split_file="dataset_split.json", object_scale_file="object_scales.json")
    assert {*dataset[0]["valid_vtx_mask"][0].sum(dim=1).tolist()} <= {96, 34}
    Path("tetra.obj").write_text(Path("tetra.obj").read_text().replace("v 3", "v 2"))
    assert "assets.tetra=" in record(f"{line} --out third", fails=True)


def test_a_later_run_neither_shrinks_the_splits_nor_undoes_an_edit(record):
    record(f"{SMALL} --out data")
    before = contents("data")
    assert not record(f"{SMALL} --scenes 2 --out data")["split_kept"] and contents("data") == before
    edited = read("data/dataset_split.json") | {"val_datasets": ["movi_2"], "test_datasets": ["movi_1"]}
    Path("data/dataset_split.json").write_text(json.dumps(edited))
    assert record(f"{SMALL} --scenes 8 --out data")["split_kept"] and read("data/dataset_split.json") == edited
    assert "movi_7" in read("data/cameras.json")["scenes"]


@pytest.mark.parametrize("name", GENERATORS)
def test_another_machines_rounding_does_not_stop_a_resumption(name):
    shape, rng = builtin_shape(name), np.random.default_rng(0)
    surface, *parts = (x.vertices + rng.normal(0, 1e-15, x.vertices.shape) for x in (shape.surface, *shape.parts))
    there = Asset(name, Mesh(surface, shape.surface.faces), list(map(hull, parts)))
    assert there.digest == Asset(name, shape.surface, shape.parts).digest


def test_an_infinite_setting_is_stored_as_json_and_resumes(tmp_path):
    for _ in range(2):
        with claimed(tmp_path, {"version": 1, "range": (0, np.inf)}):
            assert read(tmp_path / "recording.json")["range"] == [0, "Infinity"]


def test_a_training_runs_policy_acts_alike_in_any_batch(record):
    task, keywords = "InvertedPendulum-v5", {"reset_noise_scale": 0.05}
    config = TrainConfig(task, 4, device="cpu", threads=1, keywords=keywords, total_steps=8, rollout_steps=2)
    train(config, Path("run"))
    line = f"{task} --scenes 5 --frames 6 --policy"
    record(f"{line} run --out one/data")
    record(f"{line} run --out other/data --scenes 2 --num-envs 1")
    Path("run").rename("moved")
    record(f"{line} moved --out other/data")
    assert contents("one") == contents("other")
    seed = read("one/data/movi_3/conversion.json")["warpenvs"]["env_seed"]
    first = load_policy("moved")(gym.make(task, **keywords).reset(seed=seed)[0])
    np.testing.assert_allclose(np.load("one/data/movi_3/actions.npy")[0], first, atol=1e-6)
    assert f"trained on {task}" in record("Hopper-v5 --policy moved --out hops", fails=True)


@pytest.mark.parametrize("name", VERSION_1)
def test_a_recording_of_version_1_loads_and_resumes(record, name):
    golden = Path(__file__).with_name("recordings_v1") / name
    options = {"object_scale_file": "object_scales.json", "if_phys_param": True, "with_velocities": True}
    loaders = create_multi_dataloaders(golden, sequence_length=3, num_workers=0, **options)
    sample = loaders[1].dataset[0]
    for slot, vertices in enumerate(objects_of(golden / "movi_1")):
        np.testing.assert_array_equal(sample["obj_positions"][:, slot, : vertices.shape[1]], vertices[:3])

    shutil.copytree(golden, name, ignore=shutil.ignore_patterns("movi_1"))
    summary = record(f"{VERSION_1[name]} --scenes 4 --out {name}")
    assert (summary["recorded"], summary["resumed"], summary["split_kept"]) == (2, 2, False)
    old, new = contents(golden), contents(name)
    assert old.keys() <= new.keys()
    assert all(new[file] == old[file] for file in old if file.startswith(("movi_0", "assets", "recording")))
    for again, before in zip(objects_of(Path(name, "movi_1")), objects_of(golden / "movi_1"), strict=True):
        np.testing.assert_allclose(again, before, atol=1e-5)
    assert (
        create_multi_dataloaders(name, sequence_length=3, num_workers=0, **options)[0].dataset[-1]["dataset_name"]
        == "movi_3"
    )


def test_the_preview_plays_in_real_time(record):
    video = record("movi-a --scenes 2 --frames 12 --out data --video")["video"]
    about, *frames = imageio_ffmpeg.read_frames(video)
    assert (video, about["size"], about["fps"], len(frames)) == ("data/preview.mp4", (512, 256), 60, 3)
    pixels = np.frombuffer(frames[0], np.uint8).reshape(256, 2, 256, 3)
    assert (np.ptp(pixels, axis=3) > 60).sum(axis=(0, 2)).min() > 100  # only the bodies have colour


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("movi-c", "The presets are: movi-a"),
        ("CartPole-v1", "no bodies"),
        ("movi-a --scenes 0", "scenes must be"),
        ("movi-a --frames 1", "frames must be"),
        ("movi-a --seed -1", "seed must be"),
        ("movi-a --num-envs 0", "num_envs must be"),
        ("movi-a --set gravty=3", "Did you mean 'gravity'"),
        ("movi-a --set size=big", "size must be"),
        ("movi-a --mesh missing.obj", "missing.obj"),
        ("movi-a --mesh a/x.obj --mesh b/x.obj", "have one name"),
        ("movi-a --policy zero", "takes no policy"),
        ("movi-a --video clip.avi", "must end in"),
        ("Ant-v5 --policy nowhere:act", "cannot load the policy"),
        ("Ant-v5 --policy best", "must be random, zero"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(record, line, message):
    assert message in record(f"{line} --out data", fails=True) and not os.listdir()


def test_a_folder_with_other_contents_is_left_alone(record):
    record(f"{SMALL} --out data")
    before = contents(".")
    for change, message in [
        ("--seed 6", "seed=5, not 6"),
        ("--layout frames", "layout="),
        ("--set gravity=1", "gravity=10"),
    ]:
        assert message in record(f"{SMALL} {change} --out data", fails=True)
    assert "not a recording" in record(f"{SMALL} --out data/movi_0", fails=True)
    assert contents(".") == before
    Path("data/recording.json").write_text('{"version": 2}')
    assert "version 2" in record(f"{SMALL} --out data", fails=True)


def test_the_example_beats_constant_velocity(record, one_torch_thread):
    record("movi-a --scenes 30 --out data")
    errors = runpy.run_path(str(Path(__file__).parents[2] / "examples/next_state.py"))["main"]("data", steps=120)
    assert errors["network"] < 0.8 * errors["constant velocity"]
