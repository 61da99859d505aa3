"""A survey on disk: a NumPy archive of per-band arrays and one JSON text, without any pickle."""

import json
import zipfile
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from hushcube._version import __version__
from hushcube.cube import Array
from hushcube.errors import InputError
from hushcube.faults.contract import Finding
from hushcube.formats.atomic import absolute, atomic_path
from hushcube.formats.checks import unreadable_as_error
from hushcube.scene.naming import BandNames
from hushcube.scene.validity import Validity
from hushcube.stats.moments import Moments

VERSION = 1
_FACTS = "hushcube_survey"
_PER_BAND = ("sigma", "measured_sigma", "mean")
_COUNTS = ("absent_pixels", "fill_pixels", "has_gaps")


def save_fields(path: str | PathLike[str], fields: Mapping[str, Any], overwrite: bool) -> None:
    """From the fields of a ``Survey``. Its map of missing pixels is left out."""
    validity, names, moments = fields["validity"], fields["names"], fields["moments"]
    facts = {
        "version": VERSION,
        "written_by": f"hushcube {__version__}",
        "bad_bands": validity.bad_bands,
        **{name: getattr(validity, name) for name in (*_COUNTS, "fill_values")},
        "findings": fields["findings"],
        "wavelength_units": names.units,
        "pixels": moments and moments.pixels,
    }
    text = json.dumps(facts, default=lambda array: array.tolist())
    arrays = {name: fields[name] for name in (*_PER_BAND, "growth", "basis")}
    arrays |= {"low": validity.low, "high": validity.high, "wavelengths": names.wavelengths}
    if moments:
        arrays["centre"] = moments.mean
        arrays["covariance"] = moments.covariance[np.tril_indices(len(moments.mean))]
    arrays = {name: np.asarray(one, "<f8") for name, one in arrays.items() if one is not None}
    arrays[_FACTS] = np.frombuffer(text.encode(), np.uint8)
    with atomic_path(path, overwrite) as part, part.open("wb") as file:
        np.savez(file, **arrays)


def load_fields(path: str | PathLike[str]) -> dict[str, Any]:
    file = absolute(path)
    with unreadable_as_error(file), file.open("rb") as stream:
        if stream.read(2) != b"PK" or not _is_survey(zipfile.ZipFile(stream)):
            raise InputError(f"{file.name} is not a survey: make one with 'hushcube info --save'")
        stream.seek(0)
        with np.load(stream, allow_pickle=False) as archive:
            facts = json.loads(archive[_FACTS].tobytes())
            if facts["version"] != VERSION:
                raise InputError(
                    f"{file.name} is a survey of version {facts['version']}, and this hushcube "
                    f"reads version {VERSION}: upgrade hushcube, or survey the scene again"
                )
            return _fields(facts, {name: archive[name].astype(float) for name in archive})


def _is_survey(archive: zipfile.ZipFile) -> bool:
    """Ours are never compressed, so none can unpack to more than its size."""
    stored = all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())
    return stored and f"{_FACTS}.npy" in archive.namelist()


def _fields(facts: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    bands = len(arrays["sigma"])
    bad = {int(band): str(reason) for band, reason in facts["bad_bands"].items()}
    usable = np.delete(np.arange(bands), list(bad))
    shapes = dict.fromkeys((*_PER_BAND, "growth", "wavelengths"), (bands,))
    shapes |= dict.fromkeys(("low", "high", "centre"), usable.shape)
    if any(arrays[name].shape != shapes[name] for name in shapes.keys() & arrays.keys()) or (
        "basis" in arrays and arrays["basis"].shape[1:] != (bands,)
    ):
        raise ValueError("its arrays differ in their number of bands")
    if not (np.isfinite(arrays["sigma"]) & (arrays["sigma"] >= 0)).all():
        raise ValueError("its noise is negative or not a number")
    moments = None
    if facts["pixels"] is not None:
        lower = np.zeros((len(usable), len(usable)))
        lower[np.tril_indices(len(usable))] = arrays["covariance"]
        moments = Moments(int(facts["pixels"]), arrays["centre"], lower + np.tril(lower, -1).T)
    counts = {name: facts[name] for name in _COUNTS}
    ends = arrays["low"], arrays["high"]
    return {
        **{name: arrays[name] for name in _PER_BAND},
        **{name: arrays.get(name) for name in ("growth", "basis")},
        "validity": Validity(
            bad, usable, *ends, None, **counts, fill_values=tuple(facts["fill_values"])
        ),
        "findings": tuple(Finding(*found) for found in facts["findings"]),
        "names": BandNames(arrays.get("wavelengths"), str(facts["wavelength_units"])),
        "moments": moments,
    }
