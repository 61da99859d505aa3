"""Everything that decides the outcome of a training run."""

from dataclasses import dataclass

DEFAULT_STEPS = 10_000
DEFAULT_RATES = {"adam": 1e-4, "muon": 2e-3}
# The options that name a file or a folder.
PATHS = ("cubes", "noisy", "validation", "init")


@dataclass(frozen=True)
class Settings:
    """The options of ``hushcube train``, which ``make_settings`` checks and completes."""

    cubes: tuple[str, ...]
    network: str = "qrnn3d"
    width: int | None = None
    init: str | None = None
    quiet_start: bool = False

    noise: str = "gaussian:50/255"
    noisy: str | None = None
    peak: float | None = None
    variable: str | None = None
    crop: int = 64
    crop_bands: int | None = None
    fixed_crops: int | None = None
    batch: int = 16
    flips: bool = True
    augment: str = "none"

    steps: int | None = None
    epochs: int | None = None
    minutes: float | None = None
    optimizer: str = "adam"
    rate: float = DEFAULT_RATES["adam"]
    freeze_norm: float = 1.0
    precision: str = "auto"
    seed: int = 0

    validation: str | None = None
    holdout: int | None = None
    validation_crop: int = 256
    validations: int = 20
