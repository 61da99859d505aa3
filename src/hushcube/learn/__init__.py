"""Augmentations, networks and their training. Needs the extra ``learn``."""

from importlib.util import find_spec

from hushcube.errors import MissingExtraError

if not all(find_spec(package) for package in ("torch", "safetensors")):
    raise MissingExtraError("training or running a network", "learn")

from hushcube.learn.augment import CutBlur, Cutout, FlipRotate, Mixup, PatchMask
from hushcube.learn.batch import Batch
from hushcube.learn.checkpoint import load_checkpoint
from hushcube.learn.configure import make_settings
from hushcube.learn.networks import build_network
from hushcube.learn.settings import Settings
from hushcube.learn.training import train

__all__ = [
    "Batch",
    "CutBlur",
    "Cutout",
    "FlipRotate",
    "Mixup",
    "PatchMask",
    "Settings",
    "build_network",
    "load_checkpoint",
    "make_settings",
    "train",
]
