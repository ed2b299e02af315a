"""How the time of a first build grows with a model's size: python benchmarks/build_time.py [SCENE ...]

Each scene is built at a sixteenth, a quarter and the whole of the largest size that the limits allow. Times are CPU
time, and include tracing and compiling.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
import warp as wp

import warpenvs
from warpenvs.physics import Simulation

FLOOR = '<geom type="plane" size="0 0 1"/>'
SHAPES = ("sphere", "capsule", "box")


def scattered(count: int, width: float, template: str) -> str:
    """The template so many times, with a random `pose` and `shape` in each, and the pose's `pos` alone."""
    rng = np.random.default_rng(0)
    parts = []
    for index in range(count):
        pos = 'pos="{:.4f} {:.4f} 0"'.format(*rng.uniform(-width, width, 2))
        pose = '{} euler="{:.1f} {:.1f} {:.1f}"'.format(pos, *rng.uniform(-90, 90, 3))
        shape = 'type="{}" size="{:.4f} {:.4f} {:.4f}"'.format(SHAPES[index % 3], *rng.uniform(0.02, 0.05, 3))
        parts.append(template.format(pos=pos, pose=pose, shape=shape))
    return "".join(parts)


def rover(parts: str) -> str:
    return f'<body name="rover" pos="0 0 .15"><freejoint name="root"/>{parts}</body>'


def obstacles(count: int) -> str:
    """Geoms that cannot move, under a body of 8."""
    return scattered(count - 8, 0.1 * count**0.5, "<geom {pose} {shape}/>") + rover(
        scattered(8, 0.2, "<geom {pose} {shape}/>")
    )


def cluster(count: int) -> str:
    """Geoms on one free body, over a plane."""
    return FLOOR + rover(scattered(count - 1, 1, "<geom {pose} {shape}/>"))


def furniture(count: int) -> str:
    """Bodies that cannot move."""
    return scattered(count - 2, 0.1 * count**0.5, "<body {pose}><geom {shape}/></body>") + rover('<geom size=".1"/>')


def welded(count: int) -> str:
    """Bodies without joints, on one free body."""
    return FLOOR + rover('<geom size=".1"/>' + scattered(count - 2, 1, "<body {pose}><geom {shape}/></body>"))


def mocaps(count: int) -> str:
    template = '<body mocap="true" {pose}><geom {shape}/></body>'
    return scattered(count - 2, 0.1 * count**0.5, template) + rover('<geom size=".1"/>')


def tiles(count: int) -> str:
    """Height fields, each with its own heights and size."""
    side = math.ceil(count**0.5)
    fields = "".join(f'<geom type="hfield" hfield="h{k}" pos="{k % side} {k // side} 0"/>' for k in range(count - 2))
    return fields + rover('<geom size=".1"/><geom type="box" size=".2 .05 .05"/>')


# Each with its largest size, in geoms or in bodies.
SCENES: dict[str, tuple[Callable[[int], str], int]] = {
    scene.__name__: (scene, most)
    for scene, most in (
        (obstacles, 4096),
        (cluster, 4096),
        (furniture, 512),
        (welded, 512),
        (mocaps, 512),
        (tiles, 4096),
    )
}


def model_text(scene: str, count: int) -> str:
    bodies = SCENES[scene][0](count)
    field = '<hfield name="h{}" nrow="2" ncol="2" size=".5 .5 {} .1" elevation="0 1 1 0"/>'
    fields = "".join(field.format(k, 0.01 + 1e-5 * k) for k in range(bodies.count("hfield=")))
    rest = f'<asset>{fields}</asset><actuator><motor joint="root"/></actuator>'
    return f"<mujoco><worldbody>{bodies}</worldbody>{rest}</mujoco>"


class Idle(warpenvs.Task):
    def observe(self, sim: Any) -> Any:
        return sim.qpos

    def reward(self, sim: Any, action: Any) -> Any:
        return sim.body("rover").contact_force[2]


def builds(path: Path) -> dict[str, Callable[[], object]]:
    """In order, since the readouts need the simulation."""
    model = mujoco.MjModel.from_xml_path(str(path))
    sims = []

    def env(**keywords: object) -> None:
        gymnasium.make_vec("Idle-v0", 16, device="cpu", threads=1, xml_file=str(path), **keywords).reset(seed=0)

    return {
        "Simulation": lambda: sims.append(Simulation(model, 16, "cpu", threads=1)),
        "contacts": lambda: sims[0].contacts,
        "xpos": lambda: sims[0].xpos,
        "geom_bounds": lambda: sims[0].geom_bounds,
        "env": env,
        "friction": lambda: env(randomize={"friction": (0.5, 1.5)}),
        "mass": lambda: env(randomize={"mass": (0.5, 1.5)}),
        "size": lambda: env(randomize={"size": (0.9, 1.1)}),
    }


def seconds(build: Callable[[], object]) -> float:
    start = time.process_time()
    build()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", default=list(SCENES), help=", ".join(SCENES))
    parser.add_argument("--shares", type=int, nargs="+", default=[16, 4, 1], help="what divides the largest size")
    parser.add_argument("--parts", nargs="+", default=["Simulation", "contacts", "xpos", "geom_bounds", "env"])
    arguments = parser.parse_args()
    warpenvs.register("Idle-v0", Idle, max_episode_steps=100)
    print("| Scene | Size |", " | ".join(arguments.parts), "|")
    print("|---" * (2 + len(arguments.parts)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        wp.config.kernel_cache_dir = folder  # so that every build is a first one
        for scene in arguments.scenes:
            for count in (SCENES[scene][1] // share for share in arguments.shares):
                path = Path(folder) / f"{scene}_{count}.xml"
                path.write_text(model_text(scene, count))
                parts = builds(path)
                times = [f"{seconds(parts[name]):.1f} s" for name in arguments.parts]
                print(f"| {scene} | {count:,} |", " | ".join(times), "|", flush=True)


if __name__ == "__main__":
    main()
