"""What the package does to a new process: imports, noise, and the kernel cache."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from batches import python

import warpenvs

LAYERS = [
    *("cache", "checks", "files", "compiler", "quat", "rng", "geometry", "physics", "render", "scenes"),
    *("task", "envs", "tasks", "adapters", "data", "run", "cli"),
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_folder_imports_only_from_those_above_it():
    root = Path(warpenvs.__file__).parent
    paths = [path for path in root.rglob("*.py") if path.parent != root or path.name[0] != "_"]
    assert len(paths) > 30
    for path in paths:
        layer = LAYERS.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for name in imports_of(path):
            package, _, rest = name.partition(".")
            rest = "envs" if rest in warpenvs.__all__ else rest
            assert package != "warpenvs" or not rest or LAYERS.index(rest.split(".")[0]) <= layer, (path, name)
            if path.relative_to(root).as_posix() != "compiler/runtime/tensors.py":  # only for callers with tensors
                assert package not in ("torch", "gymnasium") or layer >= LAYERS.index("task"), (path, name)


def test_no_two_classes_share_a_name():
    root, homes = Path(warpenvs.__file__).parent, {}
    for path in root.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes.setdefault(node.name, []).append(path.relative_to(root).parts[0])
    assert len(homes) > 100
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


def test_warp_and_mujoco_are_used_by_public_names_and_held_to_one_minor_version():
    for path in Path(warpenvs.__file__).parent.rglob("*.py"):
        attributes = [ast.unparse(x) for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, ast.Attribute)]
        for name in (*imports_of(path), *attributes):
            assert not re.match(r"(wp|warp|mujoco)(\.\w+)*\._[^_]", name), (path, name)
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
    held = [re.fullmatch(r"(.+)>=(\d+)\.(\d+).*,<\2\.(\d+)", each) for each in project["dependencies"]]
    assert {each[1] for each in held if each and int(each[4]) == int(each[3]) + 1} == {"mujoco-core", "warp-lang"}


def test_importing_registers_ids_and_does_nothing_else():
    done = python(
        "import sys, gymnasium, warpenvs\n"
        "assert 'warpenvs/Ant-v5' in gymnasium.registry\n"
        "assert not {'warp', 'torch', 'mujoco'} & set(sys.modules)"
    )
    assert done.stdout + done.stderr == ""


def cheetahs(num_envs, options=""):
    return (
        "import sys, gymnasium\n"
        f"envs = gymnasium.make_vec('warpenvs:warpenvs/HalfCheetah-v5', {num_envs}, {options})\n"
        "envs.reset()\n"
        "envs.step(envs.action_space.sample())\n"
    )


def test_a_first_run_is_silent_and_later_ones_compile_nothing(tmp_path):
    cache, work = tmp_path / "cache", tmp_path / "work"
    work.mkdir()
    environment = {key: value for key, value in os.environ.items() if key != "DISPLAY"} | {
        "WARP_CACHE_PATH": str(cache)
    }
    untouched = "import warp\nassert warp.config.log_level == warp.LOG_INFO and warp.config.enable_backward\n"
    done = python(cheetahs(3) + untouched + "assert 'torch' not in sys.modules", env=environment, cwd=work)
    assert done.stdout + done.stderr == "" and not list(work.iterdir())
    compiled = {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()}
    assert compiled
    python(cheetahs(100, "seed=9, autoreset_mode='SameStep', output='torch', max_episode_steps=5"), env=environment)
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()} == compiled


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("code", "label"),
    [
        pytest.param(cheetahs(1), b"HalfCheetah", id="task", marks=pytest.mark.slow),
        pytest.param("import warpenvs.rng; warpenvs.rng.PerEnvSeededRNG(0, 1)", b"the random streams", id="rng"),
    ],
)
def test_a_first_compile_says_so_on_a_terminal(tmp_path, code, label):
    screen, terminal = os.openpty()
    environment = os.environ | {"WARP_CACHE_PATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=environment, check=True, timeout=600)
    os.write(terminal, b"\n")
    assert b"compiling " + label in os.read(screen, 4096)
    os.close(screen), os.close(terminal)
