"""Which files of a folder are scenes. Mostly by name: a damaged one is refused in its turn."""

import logging
import re
from collections.abc import Container
from pathlib import Path

from hushcube.errors import InputError
from hushcube.formats import table
from hushcube.formats.atomic import StrPath
from hushcube.formats.checks import unreadable_as_error
from hushcube.formats.products import dlr

log = logging.getLogger(__name__)

# Names that cameras and missions give to cubes which are not scenes.
_COMPANIONS = {
    "a dark or white reference": r"(dark|white)[ _-]?ref(erence)?(?![a-z])",
    "an uncertainty": r"rfluncert|^av\d.*_unc(_|$)",
    "a mask or quicklook": r"(^|-)ql_(image|quality|pixelmask|vnir|swir)|^emit_.*_mask_",
    "viewing geometry": r"^(emit_|av\d|ang\d{8}|f\d{6}t).*_(obs|loc|igm|glt)(_|$)",
}
# A scene can have such a word in its name too, so these count only after another scene's name.
_LAYER = re.compile(
    r"(?<![a-z])(masks?|quality|qa|udm2?|flags|unc|uncertainty|residual|preview|thumbnail|"
    r"quicklook|browse)\d*$"
)


def find_cubes(folder: StrPath) -> list[Path]:
    """One path for each scene in the folder and the folders below it, in order of name.

    A folder that is itself a cube (one image per band, or a Zarr store) gives just itself.
    References, masks and other cubes that only accompany a scene are left out, and logged.
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise InputError(f"{root} is not a folder: check the path")
    with unreadable_as_error(root):
        if is_cube_folder(root):
            return [root]
        scenes, companions, folders = _contents(root)
    for path, kind in companions.items():
        log.info("Left out %s, which is named as %s: give its path to have it read.", path, kind)
    below = [path for path in folders if not root.resolve().is_relative_to(path.resolve())]
    return sorted(scenes + [cube for path in below for cube in find_cubes(path)])


def only_scene(folder: Path) -> Path:
    """The cube that is meant by a product's folder."""
    scenes, _, _ = _contents(folder)
    # The scene that has the folder's metadata, not what was made from it since.
    scenes = list(filter(dlr.xml_of, scenes)) or scenes
    if not scenes:
        raise InputError(
            f"{folder.name} holds neither a cube nor numbered images such as band_01.png: "
            "give a cube's file"
        )
    if len(scenes) > 1:
        raise InputError(
            f"{folder.name} holds several cubes, not one image per band: "
            f"give one of them, such as {scenes[0].name}"
        )
    return scenes[0]


def is_cube_folder(folder: Path) -> bool:
    return any(row.recognises(folder) for row in table.FORMATS[:-1])


def _contents(folder: Path) -> tuple[list[Path], dict[Path, str], list[Path]]:
    """The scenes, what each other cube is, and the folders that are not cubes."""
    # macOS leaves a hidden ._ twin of every file on other systems' disks.
    paths = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    stands_for = {path: _scene_of(path) for path in paths}
    cubes = dict.fromkeys(filter(None, stands_for.values()))
    stems = {cube.stem.lower() for cube in cubes}
    companions = {cube: kind for cube in cubes if (kind := _companion(cube.stem.lower(), stems))}
    folders = [path for path, scene in stands_for.items() if scene is None and path.is_dir()]
    return [cube for cube in cubes if cube not in companions], companions, folders


def _scene_of(path: Path) -> Path | None:
    if path.is_dir():
        return path if is_cube_folder(path) else None
    suffix = path.suffix.lower()
    found = (path if suffix in row.suffixes else row.scene_of(path) for row in table.FORMATS)
    try:
        with unreadable_as_error(path):
            return next(filter(None, found), None)
    except InputError:
        return path


def _companion(stem: str, stems: Container[str]) -> str | None:
    for kind, pattern in _COMPANIONS.items():
        if re.search(pattern, stem):
            return kind
    beginnings = (stem[: gap.start()] for gap in re.finditer("[ ._-]", stem))
    if (layer := _LAYER.search(stem)) and any(name in stems for name in beginnings):
        return f"the {layer[1]} of another cube"
    return None
