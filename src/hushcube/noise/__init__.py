"""Sensor noise: one notation for it, and its simulation."""

from hushcube.noise.models import NoiseModel, Noisy
from hushcube.noise.notation import parse_noise

__all__ = ["NoiseModel", "Noisy", "parse_noise"]
