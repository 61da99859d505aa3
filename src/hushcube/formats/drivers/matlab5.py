"""The elements of a MAT file up to version 7.

SciPy loads and saves a variable whole, up to 2 GB of it. Knowing where the numbers lie lets them be
read by windows, and lets the file's other variables be copied byte for byte.
"""

import io
import itertools
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from hushcube.cube import Array
from hushcube.formats.checks import MAX_TEXT_BYTES, check_length
from hushcube.formats.unpacking import inflate

HEADER_BYTES = 128
CHAR_CLASS = 4
# By NumPy type: MATLAB's name, the code of its class, and the code of its stored numbers.
TYPES = {
    "f8": ("double", 6, 9),
    "f4": ("single", 7, 7),
    "i1": ("int8", 8, 1),
    "u1": ("uint8", 9, 2),
    "i2": ("int16", 10, 3),
    "u2": ("uint16", 11, 4),
    "i4": ("int32", 12, 5),
    "u4": ("uint32", 13, 6),
    "i8": ("int64", 14, 12),
    "u8": ("uint64", 15, 13),
}
_STORED = {stored: kind for kind, (_, _, stored) in TYPES.items()} | {16: "u1", 17: "u2"}
_CLASSES = {code: kind for kind, (_, code, _) in TYPES.items()}
_MATRIX, _COMPRESSED, _COMPLEX_FLAG = 14, 15, 0x800


class Element(NamedTuple):
    name: str
    shape: tuple[int, ...]
    matlab_class: int
    # None unless it is an array of real numbers or characters.
    dtype: np.dtype[Any] | None
    start: int
    end: int
    compressed: bool
    # Of the first number: in the file, or in the unpacked stream.
    offset: int

    @property
    def class_type(self) -> np.dtype[Any]:
        """What MATLAB loads. It saves whole numbers in the narrowest type that holds them."""
        return np.dtype(_CLASSES[self.matlab_class])

    def load(self, path: Path, index: Any = ...) -> Array:
        """For small variables only, whose numbers come in one line."""
        assert self.dtype
        size = min(math.prod(self.shape) * self.dtype.itemsize, MAX_TEXT_BYTES)
        with path.open("rb") as file:
            file.seek(self.start + 8 if self.compressed else self.offset)
            if self.compressed:
                stored = _unpacked(file, self.offset + size)[self.offset :]
            else:
                stored = file.read(size)
        return np.asarray(np.frombuffer(stored, self.dtype)[index])


def _unpacked(file: IO[bytes], size: int) -> bytes:
    found = bytearray()
    for piece in inflate(file, 2**14):
        found += piece
        if len(found) >= size:
            break
    return bytes(found[:size])


def elements(path: Path, endian: str) -> Iterator[Element]:
    size, start = path.stat().st_size, HEADER_BYTES
    with path.open("rb") as file:
        while start < size:
            file.seek(start)
            kind, length = struct.unpack(endian + "II", file.read(8))
            end, compressed = start + 8 + length, kind == _COMPRESSED
            check_length(path, size, end)
            if not length:
                break
            head = _unpacked(file, 1024)[8:] if compressed else file.read(min(length, 1024))
            flags, shape, name, numbers = itertools.islice(_parts(head, endian), 4)
            word = struct.unpack_from(endian + "I", flags[2])[0]
            real = word & 0xFF in (CHAR_CLASS, *range(6, 16)) and not word & _COMPLEX_FLAG
            yield Element(
                name[2].decode("latin-1"),
                tuple(np.frombuffer(shape[2], endian + "i4").tolist()) if real else (),
                word & 0xFF,
                np.dtype(endian + _STORED[numbers[0]]) if real and numbers[0] in _STORED else None,
                start,
                end,
                compressed,
                8 + numbers[1] + (0 if compressed else start),
            )
            start = end


def _parts(head: bytes, endian: str) -> Iterator[tuple[int, int, bytes]]:
    """The type, position and bytes of each part, and empty parts after the last."""
    at = 0
    while True:
        kind, length = struct.unpack(endian + "II", head[at : at + 8].ljust(8, b"\0"))
        # Up to four bytes share their eight with a short tag.
        kind, length, tag = (kind & 0xFFFF, kind >> 16, 4) if kind >> 16 else (kind, length, 8)
        yield kind, at + tag, head[at + tag : at + tag + length]
        at += -(-(tag + length) // 8) * 8


def file_header(version: str) -> bytes:
    text = f"MATLAB {version} MAT-file, Created by: hushcube".encode().ljust(116)
    return text + bytes(8) + struct.pack("<H", 0x200 if version == "7.3" else 0x100) + b"IM"


def write_element(
    file: IO[bytes],
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    pieces: Iterator[Array],
    matlab_class: int | None = None,
) -> None:
    """``pieces`` are the numbers in MATLAB's order, the first axis fastest."""
    _, own_class, stored = TYPES[dtype.str[1:]]
    size = math.prod(shape) * dtype.itemsize
    head = io.BytesIO()
    for kind, part in (
        (6, struct.pack("<II", matlab_class or own_class, 0)),
        (5, np.array(shape, "<i4").tobytes()),
        (1, name.encode()),
    ):
        head.write(struct.pack("<II", kind, len(part)) + part + bytes(-len(part) % 8))
    head.write(struct.pack("<II", stored, size))
    file.write(struct.pack("<II", _MATRIX, head.tell() + size + -size % 8) + head.getvalue())
    for piece in pieces:
        file.write(np.ascontiguousarray(piece, dtype.newbyteorder("<")).data)
    file.write(bytes(-size % 8))


def copy_element(source: Path, element: Element, file: IO[bytes]) -> None:
    with source.open("rb") as original:
        original.seek(element.start)
        for at in range(element.start, element.end, 2**22):
            file.write(original.read(min(2**22, element.end - at)))
