"""Clean cubes of any size, pieced together from AVIRIS crops of 100x100 pixels.

python benchmarks/mosaics.py FOLDER writes the three of 256x256x191 on which the PCA-TensorDecomp
paper's table is run.
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
from common import data_folder

SIDE = 100
# These share their 205 bands and their units, so together they pass for one scene.
ALIKE = [f"train/abu_airport_{n}" for n in (1, 2, 3)] + [f"train/abu_urban_{n}" for n in (4, 5)]
# The two other sites come first, where a mosaic of 256 pixels holds them whole.
VARIED = ["test/gulfport", "test/jasper_ridge", *ALIKE]


def mosaic(rows, cols, bands, names=ALIKE, scale_each=True):
    """The scenes in reading order. One that comes round again is turned by a right angle."""
    pieces = []
    for name in names:
        planes = tifffile.imread(data_folder() / f"airborne/{name}.tif")[:bands]
        piece = np.moveaxis(planes, 0, -1).astype(np.float32)
        if scale_each:
            piece = (piece - piece.min((0, 1))) / np.ptp(piece, (0, 1))
        pieces.append(piece)
    across = -(-cols // SIDE)
    cube = np.empty((rows, cols, bands), np.float32)
    for index in range(-(-rows // SIDE) * across):
        top, left = (SIDE * place for place in divmod(index, across))
        piece = np.rot90(pieces[index % len(pieces)], index // len(pieces))
        cube[top : top + SIDE, left : left + SIDE] = piece[: rows - top, : cols - left]
    return cube


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    np.save(folder / "alike.npy", mosaic(256, 256, 191, ALIKE, scale_each=False))
    np.save(folder / "stretched.npy", mosaic(256, 256, 191, ALIKE))
    np.save(folder / "varied.npy", mosaic(256, 256, 191, VARIED))
