"""Multi-object trajectory datasets, in the layout and with the interface of RigidFormer's MOVi loader."""

from warpenvs.data.load.catalog import check_scene_set
from warpenvs.data.load.collate import make_collate_fn
from warpenvs.data.load.dataset import MultiObjectDynamics
from warpenvs.data.load.loaders import create_multi_dataloaders

__all__ = ["MultiObjectDynamics", "check_scene_set", "create_multi_dataloaders", "make_collate_fn"]
