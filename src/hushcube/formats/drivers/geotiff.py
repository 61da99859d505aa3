"""GeoTIFF: all bands on one page."""

import logging
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube, Georeference, as_unicode
from hushcube.formats import georeferencing
from hushcube.formats.casting import can_hold
from hushcube.formats.checks import check_length
from hushcube.formats.contract import Output, Request, details_of, waiting_in
from hushcube.formats.drivers import envi, envi_header, gdal
from hushcube.formats.paths import head
from hushcube.formats.rasters import BIP, BSQ, Order
from hushcube.tiling.windows import Window, grid, strips

log = logging.getLogger(__name__)

SUFFIXES = envi.TIFF_SUFFIXES
# Lossless codecs at their fastest level: noise leaves the slower ones little more to gain.
_CODECS: dict[str, dict[str, int]] = {
    "deflate": {"zlevel": 1},
    "zstd": {"zstd_level": 1},
    "lzw": {},
    "packbits": {},
}
_WRITING = {"GDAL_PAM_ENABLED": "NO", "GDAL_TIFF_INTERNAL_MASK": "YES"}


def recognises(path: Path) -> bool:
    return head(path)[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read(request: Request) -> Cube:
    import tifffile

    with tifffile.TiffFile(request.path) as file:
        check_complete(request.path, file)
    # Naming the driver stops a file of another kind from pointing GDAL at further files or hosts.
    return gdal.read_image(request, "GTiff", _sidecar(request.path))


def check_complete(path: Path, file: Any) -> None:
    """Both tifffile and GDAL take a file that is cut off between pages for a shorter one."""
    pages = [page.aspage() for page in file.pages]
    ends = [np.add(page.dataoffsets, page.databytecounts).max(initial=0) for page in pages]
    file.filehandle.seek(file.pages.next_page_offset)
    following = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))[0]
    check_length(path, path.stat().st_size, int(max(*ends, following + 2 if following else 0)))
    if following:
        raise ValueError("its list of pages breaks off")


def _sidecar(path: Path) -> Path | None:
    """The ENVI header in which some keep a TIFF's wavelengths, unless it is another image's."""
    for header in envi.headers_beside(path):
        if (tiff := envi.tiff_of(header)) and tiff.samefile(path):
            return header
        if not envi.data_files(header):
            log.warning(
                "%s is ignored: it is no ENVI header of the size of %s", header.name, path.name
            )
    return None


def _form(cube: Cube) -> Any:
    return details_of(cube).get("gdal", {})


def _order_for(like: Cube) -> Order:
    return BIP if like.interleave == "bip" else BSQ


def _has_mask_band(cube: Cube) -> bool:
    mask = cube.source.mask if cube.source else None
    return mask is not None and mask.shape == (*cube.shape[:2], 1)


def _save(path: Path, cube: Cube) -> None:
    import rasterio

    form = _form(cube)
    options = _creation_options(cube, form) | _place_options(cube.georeference)
    rows, cols, bands = cube.shape
    mask = cube.source.mask if cube.source and _has_mask_band(cube) else None
    with (
        georeferencing.gdal_settings(**gdal.threads(), **_WRITING),
        rasterio.open(path, "w", "GTiff", cols, rows, bands, **options) as image,
    ):
        _write_tags(image, cube, form)
        if len(colours := form.get("colours", ())) == bands and "palette" not in colours:
            image.colorinterp = [rasterio.enums.ColorInterp[name] for name in colours]
        for window in _whole_blocks(cube, *image.block_shapes[0]):
            where = gdal.window_of(*window.slices)
            image.write(cube.data[window.slices].transpose(BSQ), window=where)
            if mask is not None:
                image.write_mask(~mask[window.slices][..., 0], where)
        if factors := [factor for factor in form.get("overviews", ()) if factor < max(rows, cols)]:
            image.build_overviews(factors, rasterio.enums.Resampling.average)
    _check_flushed(path)


def _save_cloud_optimised(path: Path, cube: Cube) -> None:
    """GDAL can put the blocks in that order only while it copies a finished image."""
    import rasterio.shutil

    _save(plain := path.with_name("plain.partial"), cube)
    tiled = _creation_options(cube, _form(cube))
    options = {
        "blocksize": _tile_side(cube),
        "compress": tiled.get("compress", "none"),
        "predictor": "yes" if "predictor" in tiled else "no",
        "overviews": "force_use_existing",
        "bigtiff": "if_safer",
        **({"level": 1} if _CODECS.get(tiled.get("compress", "")) else {}),
    }
    with georeferencing.gdal_settings(**gdal.threads(), **_WRITING):
        try:
            rasterio.shutil.copy(plain, path, "COG", **options)
        except rasterio._err.CPLE_BaseError as error:
            raise OSError(str(error)) from error
    _check_flushed(path)


def _check_flushed(path: Path) -> None:
    """GDAL reports a disk that fills while the file closes only in its log."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            blocks = np.hstack([[page.dataoffsets, page.databytecounts] for page in file.pages])
    except (ValueError, IndexError) as error:
        raise OSError("the disk did not take all of it") from error
    if not blocks.all() or blocks.sum(0).max() > path.stat().st_size:
        raise OSError("the disk did not take all of it")


def _whole_blocks(cube: Cube, height: int, width: int) -> list[Window]:
    if width < cube.shape[1]:
        return grid(cube.shape, height, width)
    return strips(cube.shape, multiple=height)


def _tile_side(cube: Cube) -> int:
    return 256 if cube.shape[2] * cube.data.dtype.itemsize <= 256 else 128


def _creation_options(cube: Cube, form: Any) -> dict[str, Any]:
    _, cols, bands = cube.shape
    dtype, profile = cube.data.dtype, form.get("profile", {})
    by_pixel = _order_for(cube) == BIP
    options: dict[str, Any] = {
        "dtype": dtype.name,
        "interleave": "pixel" if by_pixel else "band",
        "photometric": "rgb"
        if form.get("colours", [])[:3] == ["red", "green", "blue"] and bands > 2
        else "minisblack",
        "bigtiff": "if_safer",
        # One strip of all bands stays small, whatever the scene's width.
        "blockysize": int(
            np.clip(4_000_000 // (cols * bands * dtype.itemsize), 1, 1 if by_pixel else 512)
        ),
    }
    if profile.get("tiled") or _is_cloud_optimised(cube):
        options |= {"tiled": True, "blockxsize": _tile_side(cube), "blockysize": _tile_side(cube)}
    if codec := profile.get("compress"):
        codec = codec if codec in _CODECS else "deflate"
        options |= {"compress": codec, **_CODECS[codec]}
        if form["structure"].get("PREDICTOR", "1") != "1":
            options["predictor"] = 3 if dtype.kind == "f" else 2
    if cube.nodata is not None and can_hold(dtype, cube.nodata):
        options["nodata"] = float(dtype.type(cube.nodata))
    return options


def _place_options(place: Georeference | None) -> dict[str, Any]:
    from rasterio import Affine
    from rasterio.control import GroundControlPoint
    from rasterio.rpc import RPC

    if place is None:
        return {}
    options: dict[str, Any] = {"crs": georeferencing.crs_of(place)}
    if place.transform:
        options["transform"] = Affine(*place.transform)
    elif place.control_points:
        options["gcps"] = [GroundControlPoint(r, c, *xyz) for c, r, *xyz in place.control_points]
    if place.rpc:
        values = [*place.rpc[:10], *np.reshape(place.rpc[10:], (4, 20)).tolist()]
        options["rpcs"] = RPC(**dict(zip(gdal.RPC_SCALARS + gdal.RPC_LISTS, values, strict=True)))
    return options


def _write_tags(image: Any, cube: Cube, form: Any) -> None:
    def tag(tags: Any, band: int = 0, domain: str | None = None) -> None:
        # GDAL ends a key at ':' or '=', and rasterio takes two words for its own arguments.
        safe = {
            re.sub(r"[:=]|(?<=^ns)$|(?<=^bidx)$", "_", as_unicode(key)): as_unicode(value)
            for key, value in tags.items()
            if value
        }
        image.update_tags(band, domain, **safe)

    own = {
        gdal.HISTORY: "\n".join(" ".join(line.split()) for line in cube.history),
        "AREA_OR_POINT": form.get("area_or_point"),
        "hushcube_interleave": "bil" if cube.interleave == "bil" else None,
    }
    tag({**cube.attributes, **own})
    found = form.get("domains", [])
    for band, domains in enumerate(found if len(found) == image.count + 1 else found[:1]):
        for domain, tags in domains.items():
            tag(tags, band, domain)
    if cube.georeference and cube.georeference.envi:
        words = georeferencing.to_envi(cube.georeference)
        tag({key.replace(" ", "_"): words[key] for key in cube.georeference.envi}, domain="ENVI")
    columns = dict(cube.band_attributes)
    if "unit" in columns:
        image.units = [as_unicode(unit) for unit in columns.pop("unit")]
    for key, argument in gdal.BAND_TAGS.items():
        if (values := getattr(cube, argument)) is not None:
            columns[key] = tuple(map(envi_header.number_text, values))
    columns["wavelength_units"] = (cube.wavelength_units or "",) * image.count
    spelling, imagery = form.get("spelling", {}), _imagery(cube)
    for band in image.indexes:
        tag({spelling.get(key, key): values[band - 1] for key, values in columns.items()}, band)
        tag({key: f"{values[band - 1]:.10g}" for key, values in imagery.items()}, band, "IMAGERY")
    if cube.band_names:
        image.descriptions = [as_unicode(name) for name in cube.band_names]
    if cube.gains is not None:
        image.scales = cube.gains.tolist()
    if cube.offsets is not None:
        image.offsets = cube.offsets.tolist()


def _imagery(cube: Cube) -> dict[str, Any]:
    both = zip(gdal.IMAGERY, (cube.nanometres, cube.fwhm_nanometres), strict=True)
    return {key: values / 1000 for key, values in both if values is not None}


def _is_cloud_optimised(like: Cube) -> bool:
    return bool(_form(like).get("structure", {}).get("LAYOUT") == "COG")


NEW = Output("GeoTIFF", SUFFIXES, waiting_in(_order_for), _save, leaves_masked=_has_mask_band)
# The waiting samples, then two images with overviews a third their size.
CLOUD_OPTIMISED = NEW._replace(save=_save_cloud_optimised, suits=_is_cloud_optimised, copies=3.7)
