"""What every reader refuses, and how a library's exception becomes one line."""

import errno
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.errors import HushcubeError, InputError

MAX_SIDE = 2_000_000
MAX_BANDS = 20_000
MAX_BYTES = 10**12
MAX_TEXT_BYTES = 32 * 10**6


def check_size(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse a claim that no real cube makes, before anything is allocated for it."""
    rows, cols, bands = shape
    claim = f"{path.name} claims {rows} rows x {cols} columns x {bands} bands"
    if dtype.kind not in "buif":
        raise InputError(f"{path.name} holds {dtype} values: convert them to real numbers")
    if min(shape) < 1:
        raise InputError(f"{claim}: each must be at least 1, so correct its header")
    too_large = math.prod(shape) * dtype.itemsize > MAX_BYTES
    if max(rows, cols) > MAX_SIDE or bands > MAX_BANDS or too_large:
        raise InputError(
            f"{claim}, past the limit of {MAX_SIDE:,} pixels a side, {MAX_BANDS:,} bands and "
            f"{MAX_BYTES // 10**12} TB: correct its header, or split the scene"
        )


def check_length(path: Path, found: int, needed: int) -> None:
    if found < needed:
        raise InputError(
            f"{path.name} has {found} bytes but its header needs {needed}: the file is truncated "
            "or the header is wrong, so copy it again or correct the header"
        )


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(
            f"{path.name} is past the limit of {MAX_TEXT_BYTES // 10**6} MB for a text file: "
            "check that it is the right file"
        )
    return path.read_text("utf-8-sig", "surrogateescape")


def flat_image_error(path: Path, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"{path.name} is a 2-D image ({shape[0]} x {shape[1]}), not a cube: "
        "give a file of several bands, or a folder with one image per band"
    )


@contextmanager
def unreadable_as_error(path: Path) -> Iterator[None]:
    """Decoders raise whatever a damaged file happens to trip, so no narrower list would do."""
    try:
        yield
    except (HushcubeError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"cannot read {error.filename or path}: {error.strerror or error}; "
            "check the path and its permissions"
        ) from error
    except UnicodeEncodeError as error:
        raise InputError(f"the path {path} is not UTF-8, which GDAL needs: rename it") from error
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(
                f"the disk filled up while unpacking {path.name}: set TMPDIR to a folder with room"
            ) from error
        cause = " ".join(str(error.__cause__ or error).split())[:200] or type(error).__name__
        raise InputError(
            f"cannot read {path.name}, which is truncated or damaged ({cause}): "
            "copy or export it again"
        ) from error
