"""Every format and product. The first row that recognises a path reads it."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from hushcube.cube import Cube
from hushcube.errors import OutputError
from hushcube.formats import originals
from hushcube.formats.contract import Format, Output, Request
from hushcube.formats.drivers import (
    band_folder,
    envi,
    erdas,
    gdal,
    geotiff,
    hdf5,
    matlab,
    netcdf3,
    npy,
    picture,
    tiff_stack,
    zarr_store,
)
from hushcube.formats.paths import is_zarr_store
from hushcube.formats.products import (
    crism,
    desis,
    emit,
    enmap,
    gaofen,
    hyperspy,
    neon,
    pace,
    prisma,
    tanager,
    zeiss,
)

_AS_ENVI = (envi.NEW,)
_AS_GEOTIFF = (geotiff.CLOUD_OPTIMISED, geotiff.NEW)
_AS_HDF5 = (hdf5.COPY, hdf5.NEW)
_AS_MATLAB = (matlab.COPY, matlab.NEW)
_AS_ZARR = (zarr_store.COPY, zarr_store.NEW)

FORMATS = (
    Format("Zarr", is_zarr_store, zarr_store.read, _AS_ZARR),
    Format("band folder", band_folder.is_cube, band_folder.read, _AS_GEOTIFF),
    # A product comes before the format that it is delivered in.
    Format("DESIS", desis.recognises, desis.read, _AS_GEOTIFF),
    Format("EnMAP", enmap.recognises, enmap.read, _AS_GEOTIFF, scene_of=enmap.scene_of),
    Format("Gaofen-5", gaofen.recognises, gaofen.read, _AS_GEOTIFF, scene_of=gaofen.scene_of),
    # Raw samples can begin with any bytes, so a header beside them counts before any signature.
    Format("ENVI", envi.recognises, envi.read, _AS_ENVI, scene_of=envi.scene_of),
    Format("MATLAB 7.3", matlab.is_hdf5, matlab.read_hdf5, _AS_MATLAB),
    Format("MATLAB", matlab.recognises, matlab.read, _AS_MATLAB, (".mat",)),
    Format("EMIT", emit.recognises, emit.read, _AS_HDF5),
    Format("PACE", pace.recognises, pace.read, _AS_HDF5),
    Format("PRISMA", prisma.recognises, prisma.read, _AS_HDF5),
    Format("NEON", neon.recognises, neon.read, _AS_HDF5),
    Format("Tanager", tanager.recognises, tanager.read, _AS_HDF5),
    Format("HyperSpy", hyperspy.recognises, hyperspy.read, _AS_HDF5, (".hspy",)),
    Format("HDF5", hdf5.recognises, hdf5.read, _AS_HDF5, (*hdf5.SUFFIXES, ".nxs")),
    Format("NetCDF", netcdf3.recognises, netcdf3.read, (netcdf3.COPY, hdf5.NEW)),
    Format("TIFF stack", tiff_stack.recognises, tiff_stack.read, (tiff_stack.PAGES, geotiff.NEW)),
    Format("Zeiss LSM", zeiss.recognises, zeiss.read, _AS_GEOTIFF, (".lsm",)),
    Format("GeoTIFF", geotiff.recognises, geotiff.read, _AS_GEOTIFF, geotiff.SUFFIXES),
    Format("NumPy", npy.recognises, npy.read, (npy.NEW,), (".npy",)),
    Format("ERDAS", erdas.recognises, erdas.read, _AS_ENVI, (".lan",)),
    Format("picture", picture.recognises, picture.read, _AS_GEOTIFF),
    Format("CRISM", crism.recognises, crism.read, _AS_ENVI, scene_of=crism.scene_of),
    Format("GDAL", lambda path: True, gdal.read, _AS_GEOTIFF, (".jp2", ".jpeg2000")),
)


def format_of(path: Path) -> Format:
    *rows, last = FORMATS
    by_content = (row for row in rows if row.recognises(path))
    by_name = (row for row in rows if path.suffix.lower() in row.suffixes)
    return next(chain(by_content, by_name), last)


def open_cube(request: Request) -> Cube:
    row = FORMATS[-1] if request.address else format_of(request.path)
    return originals.with_fingerprint(row.read(replace(request, format=row.name)))


def own_outputs(cube: Cube) -> tuple[Output, ...]:
    """Those of the row that read the cube."""
    name = cube.source and cube.source.format
    return next((row.outputs for row in FORMATS if row.name == name), ())


def output_for(path: Path, like: Cube) -> Output:
    for output in (*own_outputs(like), *(row.outputs[-1] for row in FORMATS)):
        if output.takes(path.suffix, like):
            return output
    *some, last = sorted({row.outputs[-1].suffixes[0] for row in FORMATS})
    raise OutputError(
        f"cannot tell a format to write from the name {path.name}: "
        f"end it in {', '.join(some)} or {last}"
    )


def output_name(cube: Cube, tag: str) -> str:
    assert cube.source
    name = Path(cube.source.details.get("name", cube.source.path.name))
    outputs = own_outputs(cube)
    # An ENVI image's output is ENVI, whatever product it belongs to.
    kept = name.suffix == ".hdr" or any(output.takes(name.suffix, cube) for output in outputs)
    return f"{name.stem}_{tag}{name.suffix if kept or not outputs else outputs[-1].suffixes[0]}"
