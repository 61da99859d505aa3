"""Outputs appear whole or not at all, and those of one run together.

They are built in a hidden folder beside their place and renamed. The folder is locked while its
run lives, so the next run can tell the leftovers of a killed one and remove them.
"""

import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import IO, Any, Self

from hushcube.errors import HushcubeError, OutputError

StrPath = str | os.PathLike[str]

# GDAL would trust an old file of these kinds over the new output beside it.
_SIDECARS = (".aux.xml", ".ovr", ".msk")


def absolute(path: StrPath) -> Path:
    """Links keep their own name, because that is the name their header or sidecar goes by."""
    given = Path(path).expanduser()
    return given.resolve() if given.name in ("", "..") else given.parent.resolve() / given.name


def check_free(path: Path, overwrite: bool, *, folder: bool = False) -> None:
    """Raise unless a file (or a folder) can be put at the path."""
    with failure_as_error(path):
        if not path.parent.is_dir():
            raise OutputError(f"the folder {path.parent} does not exist: create it first")
        if not os.access(path.parent, os.W_OK | os.X_OK):
            raise OutputError(f"the folder {path.parent} is not writable: choose another with -o")
        if path.exists() and not (path.is_dir() if folder else path.is_file()):
            kind = "a folder" if path.is_dir() else "not an ordinary file or store"
            raise OutputError(f"{path} is {kind}: give the output another name")
        if os.path.lexists(path) and not overwrite:
            raise OutputError(
                f"{path} exists: pass --overwrite to replace it, or choose another name"
            )


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Raise if writing there would replace, remove or add to one of the inputs."""
    touched = [path, *filter(os.path.lexists, _sidecars(path))]
    for file, kept in product(touched, inputs):
        same = file.exists() and kept.exists() and file.samefile(kept)
        inner, outer = file.resolve(), kept.resolve()
        if same or inner.is_relative_to(outer) or outer.is_relative_to(inner):
            raise OutputError(
                f"writing {path.name} would change the input {kept.name}: choose another name"
            )


class Publication:
    """Any number of outputs, which all appear when the block ends without an error, or none."""

    def __init__(self, overwrite: bool) -> None:
        self.overwrite = overwrite
        self._folders = ExitStack()
        self._outputs: list[dict[Path, Path]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        # An error inside the block passes through the folders, which put it in plain words.
        if failure[0] is not None:
            self._folders.__exit__(*failure)
            return
        with self._folders:
            self._publish()

    def drafts(self, files: list[Path]) -> list[Path]:
        """Where to build the files of one output. The last one tells readers that it is there.

        Outputs appear in the reverse of the order in which they ask, so the main one asks first.
        """
        folder = self._folders.enter_context(staging(files[-1]))
        self._outputs.insert(0, {file: folder / f"{n}.partial" for n, file in enumerate(files)})
        return list(self._outputs[0].values())

    def _publish(self) -> None:
        drafts = {file: draft for output in self._outputs for file, draft in output.items()}
        moves = []
        for file, draft in reversed(drafts.items()):
            check_free(file, self.overwrite, folder=draft.is_dir())
            # An old header must never be seen beside new samples, nor an old output beside a new
            # residual. A lone file is replaced in one step.
            stale = [] if len(drafts) == 1 and draft.is_file() else [file]
            stale += _sidecars(file) if self.overwrite else []
            moves += [(old, draft.with_suffix(f".old{n}")) for n, old in enumerate(stale)]
        moves = [move for move in moves if os.path.lexists(move[0])]
        _move_all([*moves, *((draft, file) for file, draft in drafts.items())])


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Rename all of these, or put back the ones that have moved."""
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        if os.path.lexists(moves[-1][0]):
            for source, target in reversed(moves):
                if not os.path.lexists(source):
                    target.replace(source)
        raise


@contextmanager
def atomic_path(path: StrPath, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write one file to. It becomes ``path`` if the block ends without error."""
    target = absolute(path)
    check_free(target, overwrite)
    with Publication(overwrite) as publication, failure_as_error(target, anything=True):
        (draft,) = publication.drafts([target])
        # Some writers tell the format from the name.
        yield (named := draft.with_name(f"partial{target.suffix}"))
        named.replace(draft)


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """An empty folder on the same file system as ``path``, gone afterwards."""
    folder = _staging_folder(path)
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    with failure_as_error(path):
        if folder.is_symlink():
            raise OutputError(f"{folder} is a link: remove it")
        folder.mkdir(exist_ok=True)
        with ExitStack() as afterwards, (folder / "lock").open("ab") as lock:
            _claim(lock, path)
            # Windows cannot remove the lock file while it is open.
            if sys.platform == "win32":
                afterwards.callback(remove)
            try:
                shutil.rmtree(folder / "work", ignore_errors=True)
                (folder / "work").mkdir()
                yield folder / "work"
            finally:
                try:
                    remove()
                except KeyboardInterrupt:
                    remove()
                    raise


def remove_leftovers(path: Path) -> None:
    """Free what a killed run left of this output. Raises if a live run is writing it."""
    if _staging_folder(path).exists():
        with staging(path):
            pass


def _sidecars(path: Path) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in _SIDECARS]


def _staging_folder(path: Path) -> Path:
    # The checksum keeps names apart once they are cut to what every library and disk can take.
    stem = re.sub(r"[^\w-]", "_", path.stem[:40], flags=re.ASCII)
    return path.with_name(f".{stem}-{zlib.crc32(os.fsencode(path.name)):08x}.partial")


def _claim(lock: IO[bytes], path: Path) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise OutputError(
            f"another run is writing {path}: wait for it, or choose another name"
        ) from None
    except OSError:
        # Some network file systems have no locks, which is no reason to refuse the output.
        pass


@contextmanager
def failure_as_error(path: Path, anything: bool = False) -> Iterator[None]:
    try:
        yield
    except HushcubeError:
        raise
    except UnicodeEncodeError as error:
        if not anything:
            raise
        raise OutputError(
            f"the path {path} is not UTF-8, which GDAL needs: choose another"
        ) from error
    except OSError as error:
        # The work that feeds an output may lose a connection, which is no fault of the disk.
        if not anything and (error.errno is None or isinstance(error, ConnectionError)):
            raise
        cause = " ".join(str(error.strerror or error.__cause__ or error).split())[:200]
        # On Windows, a file that a viewer has open cannot be replaced.
        is_denied = isinstance(error, PermissionError)
        remedy = "close any program that has it open," if is_denied else "free some space"
        raise OutputError(
            f"cannot write {path} ({cause}): {remedy} or choose another place"
        ) from error
