"""The cubes of a product's detectors, as one cube."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hushcube.cube import Cube, Raster
from hushcube.errors import InputError
from hushcube.formats.rasters import Joined

# What stands in for a list that only some of the detectors have.
_NEUTRAL = {"good_bands": True, "gains": 1.0, "offsets": 0.0, "band_names": ""}


def joined(parts: Sequence[Cube], /, **details: Any) -> Cube:
    """``details`` are added to those of the first one's source."""
    first = parts[0]
    assert first.source
    path = first.source.path
    if len({(part.shape[:2], str(part.nodata)) for part in parts}) > 1:
        raise InputError(
            f"the detectors of {path.name} differ in size or nodata: read each one by itself"
        )
    lists: dict[str, Any] = {}
    for name in ("wavelengths", "fwhm", *_NEUTRAL):
        given = [getattr(part, name) for part in parts]
        known = [values is not None for values in given]
        usable = all(known) or (any(known) and name in _NEUTRAL)
        filled: list[Any] = [
            [_NEUTRAL.get(name)] * part.shape[2] if values is None else values
            for part, values in zip(parts, given, strict=True)
        ]
        lists[name] = np.concatenate(filled).tolist() if usable else None
    mask = None
    if any(part.mask is not None for part in parts):
        masks: list[Raster] = [
            np.broadcast_to(False, part.shape) if part.mask is None else part.mask for part in parts
        ]
        # A mask of whole pixels counts for each of its detector's bands.
        bands = [np.arange(p.shape[2]) % m.shape[2] for p, m in zip(parts, masks, strict=True)]
        mask = Joined(path, masks, bands)
    files = dict.fromkeys(file for part in parts if part.source for file in part.source.files)
    source = replace(
        first.source, files=tuple(files), mask=mask, details={**first.source.details, **details}
    )
    data = Joined(path, [part.data for part in parts])
    return replace(first, data=data, mask=mask, band_attributes={}, source=source, **lists)
