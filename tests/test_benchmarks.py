"""The logic of the benchmarks that judge, at sizes that say nothing about speed."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from kernels import Compiled
from mujoco_oracle import mjcf

from warpenvs.compiler import Variable, repeat, when
from warpenvs.compiler.passes.emit import AS_THREADS
from warpenvs.compiler.runtime import kernel

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.mark.slow
def test_the_gpu_check_runs_every_part_on_a_cpu_and_claims_no_target(tmp_path, capsys):
    main, out = runpy.run_path(BENCHMARKS / "gpu_check.py")["main"], tmp_path / "report.json"
    options = ["--out", str(out), "--device", "cpu", "--tasks", "HalfCheetah-v5", "--num-envs", "64", "--workers", "0"]
    assert not main([*options, "--seconds", "0.001", "--minutes", "60"])
    report = json.loads(out.read_text())
    assert "deselected" in report["tests"] and len(report["resets"]) == 4 and report["memory"][0]["num_envs"] == 64
    assert [row["library"] for row in report["throughput"]] == ["warpenvs", "mujoco-warp"]
    assert [each["measured"] for each in report["targets"].values()] == [None, None]
    assert "unmeasured" in capsys.readouterr().out

    assert main([*options, "--minutes", "0"])
    unfinished = [problem.split()[0] for problem in json.loads(out.read_text())["problems"]]
    assert unfinished == ["tests", "throughput", "resets", "memory", "comparison", "sweep"]


def test_the_gpu_checks_targets_take_the_worst_ratio_and_the_best_ant():
    rows = [("Ant-v5", "warpenvs-graph", 3e6, 64), ("Ant-v5", "warpenvs-graph", 9e6, 999)]
    rows += [("Ant-v5", "warpenvs", 1, 64), ("Hopper-v5", "warpenvs", 5e7, 64), ("A", "mujoco-warp", None, None)]
    rows += [("Ant-v5", "mujoco-warp", 1e6, 64), ("Ant-v5", "mujoco-warp", 1e6, 999)]
    throughput = [dict(zip(("task", "library", "steps_per_second", "num_envs"), row, strict=True)) for row in rows]
    targets = runpy.run_path(BENCHMARKS / "gpu_check.py")["targets"]({"is_gpu": True, "throughput": throughput})
    assert [each["measured"] for each in targets.values()] == [3, 9e6]


def test_the_gpu_check_finds_results_among_a_kernels_warnings():
    printed_rows, rows = runpy.run_path(BENCHMARKS / "gpu_check.py")["printed_rows"], [{"task": "Ant-v5"}]
    assert printed_rows(f"[warning] overflow\n{json.dumps(rows, indent=2)}\noverflow\n") == rows
    assert printed_rows("overflow\n") is None


@pytest.mark.slow
@pytest.mark.parametrize("gradients", [False, True])
def test_hostile_actions_end_only_the_poisoned_envs(gradients):
    script = runpy.run_path(BENCHMARKS / "stress.py")
    counts, _ = script["stress"]("Hopper-v5", 200, "cpu", gradients)
    assert 0 < counts["diverged on poison"] <= counts["poisoned"]
    assert counts["diverged otherwise"] == counts["not finite"] == counts["overflowed"] == 0
    assert script["stress"]("HumanoidStandup-v5", 25, "cpu")[0]["overflowed"] == 0  # it lies on the floor
    assert script["not_finite"]((np.ones(2), {"final_obs": np.array([None, np.array([np.nan, 1])], object)})) == 1


def test_threads_in_lockstep_enter_a_block_once_for_each_trip_that_one_of_them_makes(monkeypatch):
    def count_above(x):
        total = Variable(0.0)
        for trip in repeat(5):
            with when(x[0] > trip):
                total.set(total.get() + np.arctan2(x[0], total.get()))
        return {"total": total.get()}

    script, wrap = runpy.run_path(BENCHMARKS / "traffic_blocks.py"), kernel.wrap
    visits, x = script["Visits"](), np.array([[1], [3], [0], [2]], np.float32)
    monkeypatch.setattr(kernel, "wrap", lambda source: wrap(visits.logging(source)))
    compiled = Compiled(count_above, x, lanes=AS_THREADS)
    compiled(x)
    source = compiled.kernel.source
    (line,) = (number for number, text in enumerate(source.split("\n")) if "atan2" in text)
    inner, blocks = script["blocks_by_line"](source)[line], len(script["split_blocks"](source))
    assert [visits.tally(together, blocks)[0] for together in (1, 2, 4)] == [4, 2, 1]
    assert [visits.tally(together, blocks)[inner] for together in (1, 2, 4)] == [1 + 3 + 2, 3 + 2, 3]


def test_the_census_counts_models_with_joints_and_groups_their_refusals(tmp_path, capsys):
    body = '<body><joint {}/><geom size="1"/></body>'
    files = {"good": mjcf(body.format("")), "still": mjcf(""), "fragment": "<mujocoinclude/>"}
    files |= {"named": mjcf(body.format('name="a b" damping="1 2"')), "twice": mjcf(body.format('damping="1 3"') * 2)}
    for name, text in files.items():
        (tmp_path / f"{name}.xml").write_text(text)
    assert runpy.run_path(BENCHMARKS / "census.py")["main"]([str(tmp_path)])
    out = capsys.readouterr().out
    assert "5 files, of which MuJoCo loads 4, and 3" in out and "1 are accepted: 33.3%" in out
    assert "| joint has dof_dampingpoly | 2 |" in out
