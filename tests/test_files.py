"""Files appear whole or not at all, and are on the disk before they have their name."""

import errno
import inspect
import os
import runpy
import sys
from contextlib import contextmanager

import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium.error import DependencyNotInstalled

from warpenvs.cli.output import printable
from warpenvs.files import Draft, read_json, remove_drafts, replacing, write_archive
from warpenvs.run.rollouts.trajectories import TrajectoryWriter
from warpenvs.run.video import Video


@contextmanager
def room_for(size):
    """No file may grow past this, here or in a child process."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def film(path, count=12, shape=(32, 48)):
    video = Video(str(path), [0], 25)
    try:
        for frames in np.random.default_rng(0).integers(256, size=(count, 1, *shape, 3), dtype=np.uint8):
            video.add(frames)
        video.finish()
    finally:
        video.discard()


@pytest.mark.parametrize("frames", [1, 20])
def test_all_of_a_folder_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch, frames):
    draft = Draft(tmp_path / "scene")
    for frame in range(frames):
        (draft.path / str(frame)).mkdir(parents=True)
        (draft.path / str(frame) / "vertices").write_text("v")
    synced = {}
    monkeypatch.setattr(os, "fsync", lambda file: synced.update({os.fstat(file).st_ino: draft.target.exists()}))
    draft.publish()
    inside = {path.stat().st_ino: False for path in (draft.target, *draft.target.rglob("*"))}
    assert len(inside) == 1 + 2 * frames and synced == inside | {tmp_path.stat().st_ino: True}


def test_an_error_that_the_disk_reports_late_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(file):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    (path := tmp_path / "config.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"cannot write .*config\.json: "), replacing(path) as draft:
        draft.write_text("new")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_full_disk_keeps_the_old_archive_and_names_it(tmp_path):
    (path := tmp_path / "saved.npz").write_text("old")
    with pytest.raises(OSError, match=r"cannot write .*saved\.npz: "), room_for(2000):
        write_archive(path, "snapshot", 1, {}, {"qpos": np.zeros(1000)})
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize("size", [500, 50_000], ids=["when it closes", "as it goes"])
def test_a_full_disk_leaves_no_trajectories_and_names_their_folder(tmp_path, size):
    writer = TrajectoryWriter(tmp_path / "saved")
    with pytest.raises(OSError, match=r"cannot write .*saved: "), room_for(300):
        try:
            writer.start_build(0, np.zeros(size, np.uint8))
            writer.finish({})
        finally:
            writer.discard()
    assert not list(tmp_path.iterdir())


def test_two_writers_of_a_file_with_the_longest_name_do_not_mix(tmp_path):
    path = tmp_path / ("x" * 255)
    with replacing(path) as first:
        first.write_text("first")
        with replacing(path) as second:
            second.write_text("second")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "first"


def test_only_drafts_are_removed(tmp_path):
    Draft(tmp_path / "config.json").path.touch()
    theirs = {".config.json.mine.partial", "config.json", ".configXjson.12.partial"}
    for name in (*theirs, ".config.json.4711.partial"):
        (tmp_path / name).touch()
    remove_drafts(tmp_path / "config.json")
    assert set(os.listdir(tmp_path)) == theirs


def test_a_key_that_is_there_twice_is_refused(tmp_path):
    (path := tmp_path / "split.json").write_text('{"val_datasets": ["a"], "x": 1, "val_datasets": ["b"]}')
    with pytest.raises(ValueError, match=r"split\.json.*'val_datasets' is there twice"):
        read_json(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov", ".gif"])
def test_a_video_that_lacks_its_last_byte_does_not_replace_the_old_one(tmp_path, suffix):
    film(path := tmp_path / f"video{suffix}")
    old = path.read_bytes()
    with pytest.raises(OSError, match=rf"cannot write .*video\{suffix}: ffmpeg"), room_for(len(old) - 1):
        film(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == old


def test_a_video_stops_with_the_reason_when_ffmpeg_ends_early(tmp_path):
    with pytest.raises(OSError, match=r"cannot write .*video\.mkv: ffmpeg"), room_for(100):
        film(tmp_path / "video.mkv", count=10_000, shape=(16, 16))
    with pytest.raises(OSError, match=r"cannot write .*wide\.gif: ffmpeg ended with status \d+\. \S"):
        film(tmp_path / "wide.gif", count=1, shape=(1, 70_000))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("suffix", "size"), [(".mp4", (48, 32)), (".gif", (47, 31))])
def test_a_video_may_have_odd_sides(tmp_path, suffix, size):
    film(path := tmp_path / f"odd{suffix}", shape=(31, 47))
    about, *frames = imageio_ffmpeg.read_frames(str(path))
    assert (about["size"], about["fps"], len(frames)) == (size, 25, 12)


def test_only_a_video_needs_ffmpeg(monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    check_video = runpy.run_path(inspect.getfile(Video))["check_video"]
    with pytest.raises(DependencyNotInstalled, match="pip install imageio-ffmpeg"):
        check_video("video.mp4", [0], 1)


def test_control_characters_are_spelt_out():
    assert printable('épaule "a\x1b[31m\x9b\u202e"') == r'épaule "a\x1b[31m\x9b\u202e"'
