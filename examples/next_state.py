"""Train a small network to predict the next frame of a recorded dataset, and score it against constant velocity.

    warpenvs record movi-a --scenes 200 --out movi_a
    python examples/next_state.py movi_a

The network sees one anchor vertex at a time, with a summary of its object. It knows the floor, and no other object.
"""

import argparse
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from warpenvs.data import create_multi_dataloaders

FRAME_STEP = 10  # stored frames to a predicted one: 24 Hz
SPEED, CHANGE = 0.2, 0.02  # m in a step: a usual move, and a usual change of it


def examples(batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """For each anchor: features of two frames, and where the third has it, less where constant velocity would."""
    real = batch["valid_obj_mask"]
    vertices = batch["obj_positions"].transpose(1, 2)[real]  # (objects, frames, vertices, 3)
    present = batch["valid_vtx_mask"][:, 0][real]
    anchors = batch["anchor_idx"][real][:, None, :, None].expand(-1, 3, -1, 3)
    before, now, after = vertices.gather(2, anchors).unbind(1)
    lowest = vertices[:, :2, :, 2].masked_fill(~present[:, None], torch.inf).amin(dim=2)
    move = (now - before) / SPEED
    # Only the last half metre above the floor matters.
    whole = [move.mean(dim=1), lowest.clamp(max=0.5) / SPEED, batch["phys_params"][real][:, 1:]]
    own = [move, now - now.mean(dim=1, keepdim=True), now[..., 2:].clamp(max=1)]
    features = torch.cat([*own, torch.cat(whole, dim=1)[:, None].expand(-1, now.shape[1], -1)], dim=2)
    return features.flatten(0, 1), (after - (2 * now - before)).flatten(0, 1)


def forever(loader: Any) -> Iterator[dict[str, Any]]:
    while True:
        yield from loader


def main(folder: str, steps: int) -> dict[str, float]:
    """Returns each predictor's root-mean-square error on the test scenes, in metres."""
    torch.manual_seed(0)
    train, _, test = create_multi_dataloaders(
        folder,
        sequence_length=3,
        skip_step_size=FRAME_STEP,
        anchor_k=8,
        max_vertices_per_object=None,
        num_workers=0,
        seed=0,
    )
    network = nn.Sequential(nn.Linear(14, 96), nn.SiLU(), nn.Linear(96, 96), nn.SiLU(), nn.Linear(96, 3))
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for batch in itertools.islice(forever(train), steps):
        features, change = examples(batch)
        optimizer.zero_grad()
        nn.functional.mse_loss(network(features), change / CHANGE).backward()
        optimizer.step()
        schedule.step()

    features, change = map(torch.cat, zip(*map(examples, test), strict=True))
    with torch.no_grad():
        errors = {"constant velocity": change, "network": change - CHANGE * network(features)}
    return {name: error.square().sum(dim=1).mean().sqrt().item() for name, error in errors.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--steps", type=int, default=2000)
    for name, error in main(**vars(parser.parse_args())).items():
        print(f"{name}: {1e3 * error:.1f} mm")
