"""ENVI: a text header beside raw samples."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube, as_unicode
from hushcube.errors import InputError, OutputError
from hushcube.formats import georeferencing
from hushcube.formats.checks import read_text
from hushcube.formats.contract import Output, Request, details_of
from hushcube.formats.drivers import envi_header
from hushcube.formats.drivers.envi_header import STRUCTURE, braced, plain_key, unbraced
from hushcube.formats.paths import beside
from hushcube.formats.rasters import INTERLEAVES, LazyRaster, interleave_of
from hushcube.formats.raw import Layout, RawRaster
from hushcube.formats.unpacking import DeflatedRaster

log = logging.getLogger(__name__)

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".hyspex", ".pix", ".sli")
TIFF_SUFFIXES = (".tif", ".tiff", ".geotiff")
TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
HISTORY = "hushcube history"
_BAND_LISTS = {
    "wavelength": "wavelengths",
    "fwhm": "fwhm",
    "bbl": "good_bands",
    "data gain values": "gains",
    "data offset values": "offsets",
}
_NAMED_WAVELENGTH = re.compile(
    r"(\d+(?:\.\d+)?) ?(nanomet[a-z]+|micromet[a-z]+|nm|um|µm)(?![a-z])", re.IGNORECASE
)
_PADDING_BYTES = 16
_BAND_TAG = "band tag "
_UNDERSTOOD = {
    *STRUCTURE,
    *_BAND_LISTS,
    *georeferencing.KEYS,
    "wavelength units",
    "data ignore value",
    "band names",
    HISTORY,
}
# Files that programs leave beside an image under the same stem.
_NOT_SAMPLES = re.compile(
    r"\.(hdr|sta|stx|xml|ovr|aux|enp|prj|roi|txt|log|csv|json|html?|md|pdf|kml|png|jpe?g|bmp|gif"
    r"|tiff?|npy|mat|nc|h5|he5|zarr|zip|bak|times|lcf|vrt|lbl|tfw|lsm|hspy)",
    re.IGNORECASE,
)


def recognises(path: Path) -> bool:
    if path.suffix.lower() == ".hdr":
        return path.is_file()
    header = header_of(path) if path.is_file() else None
    if header is None or envi_header.is_esri(header):
        return False
    return path.suffix.lower() in ("", *DATA_SUFFIXES) or path in data_files(header)


def scene_of(path: Path) -> Path | None:
    """A header stands for its image, unless that is a library or is listed as a TIFF."""
    if path.suffix.lower() != ".hdr" or beside(path, path.stem, [".sli"]) or tiff_of(path):
        return None
    return image_of(path)


def image_of(path: Path) -> Path:
    """The image of another format that a header describes; otherwise the path itself."""
    if path.suffix.lower() != ".hdr":
        return path
    esri = _usual_data_files(path) if envi_header.is_esri(path) else []
    return tiff_of(path) or (*esri, path)[0]


def read(request: Request) -> Cube:
    path = request.path
    header = path if path.suffix.lower() == ".hdr" else header_of(path)
    assert header
    fields = read_fields(header)
    if is_library(fields):
        raise InputError(
            f"{header.name} is a spectral library, not an image: it can be given to --keep"
        )
    data = open_samples(header, fields, path)
    suffix = data.path.suffix if data.path.suffix.lower() in DATA_SUFFIXES else None
    details = {"name": f"{(data.path if suffix else header).stem}.hdr", "envi": suffix or ".img"}
    return Cube(
        data,
        interleave=interleave_of(_layout(fields, header.name).order),
        source=request.source([data.path, header], details=details),
        **metadata_of(fields, data.shape[2], header.name),
    )


def read_fields(header: Path) -> dict[str, str]:
    return with_plain_keys(envi_header.parse(read_text(header), header.name))


def with_plain_keys(fields: Mapping[str, str]) -> dict[str, str]:
    """The keys that mean something here in lower case, the others as spelled."""
    return {plain_key(k) if plain_key(k) in _UNDERSTOOD else k: v for k, v in fields.items()}


def is_library(fields: Mapping[str, str]) -> bool:
    return "spectral library" in fields.get("file type", "").lower()


def headers_beside(image: Path) -> list[Path]:
    return [file for stem in (image.name, image.stem) for file in beside(image, stem, [".hdr"])]


def header_of(data: Path) -> Path | None:
    if _NOT_SAMPLES.fullmatch(data.suffix):
        return None
    return next(iter(headers_beside(data)), None)


def tiff_of(header: Path) -> Path | None:
    """The TIFF that a header describes, if it has no raw samples."""
    exact = header.with_suffix("")
    if exact.suffix.lower() in TIFF_SUFFIXES and exact.is_file():
        found = [exact]
    else:
        found = [] if _usual_data_files(header) else beside(header, header.stem, TIFF_SUFFIXES)
    # A preview also lies beside samples that have an unusual suffix.
    return next((tiff for tiff in found if _gives_the_size_of(header, tiff)), None)


def _gives_the_size_of(header: Path, tiff: Path) -> bool:
    import tifffile

    if not envi_header.is_envi(header):
        return False
    fields = read_fields(header)
    with tifffile.TiffFile(tiff) as file:
        page = file.pages.first
    size = {"lines": page.imagelength, "samples": page.imagewidth, "bands": page.samplesperpixel}
    return all(_whole_number(fields, key, header.name, side) == side for key, side in size.items())


def data_files(header: Path) -> list[Path]:
    """The files that this header may describe, of the likeliest kind only."""
    if (usual := _usual_data_files(header)) or not header.is_file():
        return usual
    # Only a suffix that no program is known to use needs a search of the folder.
    others = (file for file in sorted(header.parent.iterdir()) if file.stem == header.stem)
    return [file for file in others if file.is_file() and _describes(header, file)]


def _usual_data_files(header: Path) -> list[Path]:
    if (exact := header.with_suffix("")).is_file() and exact.suffix.lower() in DATA_SUFFIXES:
        return [exact]
    found = beside(header, header.stem, ("", *DATA_SUFFIXES))
    return sorted(file for file in found if _describes(header, file))


def _describes(header: Path, data: Path) -> bool:
    own = header_of(data)
    return own is not None and own.name.lower() == header.name.lower()


def open_samples(header: Path, fields: Mapping[str, str], given: Path) -> LazyRaster:
    layout = _layout(fields, header.name)
    found = data_files(header) if given == header else [given]
    if not found:
        raise InputError(
            f"{header.name} has no data file: put {header.stem}.img (or .dat, .raw, .bil, "
            "or no extension) beside it"
        )
    if len(found) > 1:
        names = " or ".join(file.name for file in found)
        raise InputError(f"{header.name} could describe {names}: give the data file's path instead")
    data = found[0]
    if _whole_number(fields, "file compression", header.name, 0):
        return DeflatedRaster(data, layout)
    raster = RawRaster(data, layout)
    if (size := data.stat().st_size) > layout.end:
        message = f"{data.name} has {size} bytes but {header.name} describes {layout.end}"
        # An exact fit with another type or line length is a wrong header, and ignoring the rest
        # would scramble the samples. More of the slowest axis leaves the first part right.
        stored, extra = layout.end - layout.offset, size - layout.end
        slow, *fast = (stored // layout.shape[axis] for axis in layout.order)
        other_lines = extra % slow and any(extra % plane == 0 for plane in fast)
        if extra > _PADDING_BYTES and (other_lines or extra % stored == 0):
            raise InputError(f"{message}: correct its samples, lines, bands or data type")
        log.warning("%s; the rest is ignored", message)
    return raster


def _layout(fields: Mapping[str, str], name: str) -> Layout:
    shape = tuple(_whole_number(fields, key, name) for key in ("lines", "samples", "bands"))
    code = _whole_number(fields, "data type", name)
    if code not in TYPES:
        kind = "complex numbers" if code in (6, 9) else "unknown"
        raise InputError(
            f"'data type = {code}' in {name} is {kind}: use one of {', '.join(map(str, TYPES))}"
        )
    byte_order = _whole_number(fields, "byte order", name, 0)
    if byte_order > 1:
        raise InputError(f"'byte order = {byte_order}' in {name} is unknown: use 0 or 1")
    interleave = unbraced(fields.get("interleave", "bsq" if shape[2] == 1 else "")).lower()
    if interleave not in INTERLEAVES:
        found = f"the unknown interleave '{interleave[:20]}'" if interleave else "no interleave"
        raise InputError(f"{name} has {' '.join(found.split())}: set it to bsq, bil or bip")
    for key, value in fields.items():
        if plain_key(key).endswith("frame offsets") and re.search("[1-9]", value):
            raise InputError(f"{name} has frame offsets: save the image again without them")
    offset = _whole_number(fields, "header offset", name, 0)
    return Layout(shape, np.dtype("<>"[byte_order] + TYPES[code]), INTERLEAVES[interleave], offset)


def _whole_number(
    fields: Mapping[str, str], key: str, name: str, default: int | None = None
) -> int:
    text = unbraced(fields.get(key, ""))
    if not text:
        if default is None:
            raise InputError(f"{name} does not give '{key}': add that line")
        return default
    if not (match := re.fullmatch(r"\+?([0-9]{1,30})(\.0*)?", text)):
        raise InputError(
            f"'{key}' in {name} is {text[:40]!r}: it must be a whole number, 0 or more"
        )
    return int(match[1])


def metadata_of(fields: Mapping[str, str], bands: int, name: str) -> dict[str, Any]:
    """The arguments of a Cube that the fields give."""
    found: dict[str, Any] = {"georeference": georeferencing.from_envi(fields, name)}
    for key, argument in _BAND_LISTS.items():
        values = envi_header.numbers(fields.get(key, ""), f"'{key}' in {name}")
        if len(values) not in (0, bands):
            raise InputError(
                f"'{key}' in {name} lists {len(values)} values for {bands} bands: "
                "correct the list or remove it"
            )
        found[argument] = values if len(values) else None
    found["wavelength_units"] = unbraced(fields.get("wavelength units", "")) or None
    nodata = envi_header.numbers(
        fields.get("data ignore value", ""), f"'data ignore value' in {name}"
    )
    if len(np.unique(nodata)) > 1:
        raise InputError(f"'data ignore value' in {name} has several values: keep one")
    found["nodata"] = float(nodata[0]) if len(nodata) else None
    found["history"] = tuple(map(str.strip, unbraced(fields.get(HISTORY, "")).splitlines()))
    others = {key: value for key, value in fields.items() if key not in _UNDERSTOOD}
    if "band names" in fields:
        names = envi_header.items(fields["band names"])
        if len(names) == bands:
            found["band_names"] = tuple(names)
        else:
            # Names with commas in them cannot be told apart, and change no sample.
            others["band names"] = fields["band names"]
    if found["wavelengths"] is None:
        found |= wavelengths_in(found.get("band_names"))
    found["band_attributes"] = {
        key.removeprefix(_BAND_TAG): tuple(envi_header.items(others.pop(key)))
        for key, value in list(others.items())
        if key.startswith(_BAND_TAG) and len(envi_header.items(value)) == bands
    }
    return found | {"attributes": others}


def wavelengths_in(names: Sequence[str] | None) -> dict[str, Any]:
    """The arguments of a Cube that band names such as '376.44 Nanometers' give."""
    matches = [m for name in names or () if (m := _NAMED_WAVELENGTH.search(as_unicode(name[:200])))]
    if not names or len(matches) < len(names) or len({m[2].lower() for m in matches}) > 1:
        return {}
    return {
        "wavelengths": np.array([float(m[1]) for m in matches]),
        "wavelength_units": matches[0][2],
    }


def _files(path: Path, like: Cube) -> list[Path]:
    """The data file, then the header."""
    if path.suffix.lower() != ".hdr":
        header = header_of(path) or path.with_suffix(".hdr")
        others = [file.name for file in data_files(header) if file != path]
        if others:
            raise OutputError(
                f"{path.name} would share its header {header.name} with {others[0]}: "
                "choose another name"
            )
        return [path, header]
    if path.with_suffix("").suffix.lower() in DATA_SUFFIXES:
        return [path.with_suffix(""), path]
    if existing := data_files(path):
        return [existing[0], path]
    return [path.with_suffix(details_of(like).get("envi", ".img")), path]


def _layout_for(like: Cube, dtype: np.dtype[Any]) -> Layout:
    return Layout(like.shape, dtype.newbyteorder("<"), INTERLEAVES[like.interleave or "bsq"])


def _save_header(path: Path, cube: Cube) -> None:
    rows, cols, bands = cube.shape
    codes = {np.dtype(kind): code for code, kind in TYPES.items()}
    structure = (
        cols,
        rows,
        bands,
        0,
        "ENVI Standard",
        codes[cube.data.dtype],
        cube.interleave or "bsq",
        0,
    )
    fields = dict(zip(STRUCTURE, map(str, structure), strict=False))
    if cube.georeference:
        fields |= georeferencing.to_envi(cube.georeference)
    if cube.nodata is not None:
        fields["data ignore value"] = envi_header.number_text(cube.nodata)
    if cube.wavelength_units:
        fields["wavelength units"] = cube.wavelength_units
    for key, argument in (_BAND_LISTS | {"band names": "band_names"}).items():
        if (values := getattr(cube, argument)) is not None:
            fields[key] = braced(values)
    for key, values in cube.band_attributes.items():
        fields[_BAND_TAG + key] = braced(value or "-" for value in values)
    for key, value in cube.attributes.items():
        # A tag from another format must not pass for a key that says how to read the samples.
        meaning = plain_key(key.replace("_", " "))
        taken = meaning in _UNDERSTOOD and (meaning != "band names" or meaning in fields)
        # Spectral Python warns of capitals, so only those that a header came with are kept.
        name = key if "envi" in details_of(cube) else key.lower()
        fields[f"original {name}" if taken else name] = value
    if cube.history:
        fields[HISTORY] = "{\n" + "\n".join(map(envi_header.inert, cube.history)) + "}"
    path.write_text(envi_header.render(fields), "utf-8", "surrogateescape", newline="\n")


NEW = Output(
    "ENVI",
    (".hdr", *(suffix for suffix in DATA_SUFFIXES if suffix != ".sli")),
    _layout_for,
    _save_header,
    copies=1,
    files=_files,
    lacks=("int8", "float16"),
)
