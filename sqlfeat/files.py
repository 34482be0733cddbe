"""Files appear whole or not at all."""

import filecmp
import os
import shutil
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from sqlfeat.errors import InputError, SqlfeatError


@contextmanager
def staged_file(path: Path, is_users: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """A path to write to. What is written takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"output {path}: that is a folder. Name a file.")
    with staged_folder(path.parent, shown_as=path, is_users=is_users) as stage:
        yield stage / path.name


@contextmanager
def staged_folder(
    folder: Path,
    shown_as: Path | None = None,
    obsolete: Iterable[str] = (),
    is_users: Callable[[Path], bool] = lambda _: False,
) -> Iterator[Path]:
    """An empty folder to write to. Its files join or replace those of `folder` if the block succeeds.

    The `obsolete` files of `folder` are then removed, unless they were written again. A file that
    `is_users` own work is never lost: it gets another name, which a warning gives.
    """
    shown_as = shown_as or folder
    try:
        # Beside the destination, since a rename is atomic only within one file system.
        stage = Path(tempfile.mkdtemp(prefix=".sqlfeat-", dir=_nearest_existing(folder)))
    except OSError as error:
        raise InputError(f"output {shown_as}: {_cause(error)}. Choose another place.") from error
    try:
        yield stage
        written = sorted(stage.iterdir())
        for path in written:
            with path.open("r+b") as file:  # some file systems report a full disk only now
                os.fsync(file.fileno())
        if taken := [folder / path.name for path in written if (folder / path.name).is_dir()]:
            raise InputError(f"output {taken[0]}: that is a folder. Move it, or choose another place.")
        displaced = (folder / name for name in sorted({*obsolete, *(path.name for path in written)}))
        kept = [
            old for old in displaced if old.is_file() and is_users(old) and not _same(old, stage / old.name)
        ]
        with _uninterrupted():
            backups = [old.rename(_free_name(old)) for old in kept]
            for name in set(obsolete) - {path.name for path in written}:
                (folder / name).unlink(missing_ok=True)
            for path in written:
                folder.mkdir(parents=True, exist_ok=True)
                path.replace(folder / path.name)
        for old, backup in zip(kept, backups, strict=True):
            warnings.warn(f"{old} may hold your own work, so it was kept as {backup.name}.", stacklevel=4)
    except OSError as error:
        raise SqlfeatError(f"could not write {shown_as}: {_cause(error)}.") from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def check_writable(folder: Path, shown_as: Path | None = None) -> None:
    """Refuse now, creating nothing, a folder that could not be written after the work is done."""
    with staged_folder(folder, shown_as):
        pass


def _same(one: Path, other: Path) -> bool:
    return other.exists() and filecmp.cmp(one, other, shallow=False)


def _free_name(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.bak{number or ''}") for number in count())
    return next(name for name in names if not name.exists())


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).rstrip(".")


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C, so that no folder is left with files of two runs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)
