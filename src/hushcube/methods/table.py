"""The table of methods. It feeds ``denoise``, the command line, the docs and the contract test."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from hushcube.errors import OptionError
from hushcube.methods.contract import Footprint, Plan


@dataclass(frozen=True)
class Method:
    name: str
    module: str
    summary: str
    footprint: Footprint
    # Whether sensor faults are repaired first by default, and the guard runs last.
    repairs: bool = False

    @property
    def plan(self) -> Callable[..., Plan]:
        planner: Callable[..., Plan] = import_module(f"hushcube.methods.{self.module}").plan
        return planner


# Their plans add the memory that depends on the number of components.
SUBSPACE = Footprint(halo=16, align=8, copies=5, fixed_bytes=120_000_000)

METHODS: tuple[Method, ...] = (
    Method("auto", "auto", "The best for most scenes, with no tuning", SUBSPACE, repairs=True),
    Method(
        "nonlocal",
        "nonlocal_filter",
        "Filters groups of similar patches in the eigen-images; training-free",
        SUBSPACE,
        repairs=True,
    ),
    Method(
        "eigennet",
        "eigennet",
        "The shipped network, after a light pass of nonlocal; serves any sensor",
        SUBSPACE,
        repairs=True,
    ),
    Method(
        "pca-cp",
        "pca_cp",
        "PCA, then CP on two groups of components; tunes itself (Wu et al. 2022)",
        Footprint(halo=None, copies=9, fixed_bytes=60_000_000),
    ),
    Method(
        "tucker",
        "tucker",
        "Tucker approximation by HOSVD or HOOI",
        Footprint(halo=None, copies=14, pixel_bytes=32),
    ),
    Method(
        "lrta",
        "lrta",
        "Tucker approximation at AIC or MDL ranks (Renard et al. 2008)",
        Footprint(halo=None, copies=14, pixel_bytes=32),
    ),
    Method(
        "parafac",
        "parafac",
        "CP at the rank that leaves a white residual (Liu et al. 2012)",
        Footprint(halo=None, copies=8, fixed_bytes=30_000_000),
    ),
    Method(
        "svd",
        "svd",
        "Truncated SVD of the spectra",
        Footprint(halo=0),
    ),
    Method(
        "tsvd",
        "tsvd",
        "Tensor SVD, global or on similar patches (Zhang et al. 2014)",
        Footprint(halo=None, copies=8, pixel_bytes=180, fixed_bytes=30_000_000),
    ),
    Method(
        "anlm3d",
        "anlm3d",
        "Adaptive non-local means in 3-D (Manjón et al. 2010)",
        Footprint(halo=16, align=2, copies=9, fixed_bytes=100_000_000),
    ),
    Method(
        "mnf",
        "mnf",
        "Minimum noise fraction (Green et al. 1988)",
        Footprint(halo=0),
    ),
    Method(
        "network",
        "network",
        "A network that you trained with hushcube train",
        Footprint(halo=None, copies=9),
    ),
)


def find_method(name: str) -> Method:
    for method in METHODS:
        if method.name == name.strip().lower():
            return method
    known = ", ".join(method.name for method in METHODS)
    raise OptionError(f"unknown method {name!r}: choose one of {known}")
