"""Files appear whole or not at all."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlfeat.errors import InputError, SqlfeatError


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """A path to write to. What is written takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"output {path}: that is a folder. Name a file.")
    with staged_folder(path.parent, shown_as=path) as stage:
        yield stage / path.name


@contextmanager
def staged_folder(folder: Path, shown_as: Path | None = None, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder to write to. Its files join or replace those of `folder` if the block succeeds.

    The `obsolete` files of `folder` are then removed, unless they were written again.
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
        with _uninterrupted():
            for name in set(obsolete) - {path.name for path in written}:
                (folder / name).unlink(missing_ok=True)
            for path in written:
                folder.mkdir(parents=True, exist_ok=True)
                path.replace(folder / path.name)
    except OSError as error:
        raise SqlfeatError(f"could not write {shown_as}: {_cause(error)}.") from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def check_writable(folder: Path, shown_as: Path | None = None) -> None:
    """Refuse now, creating nothing, a folder that could not be written after the work is done."""
    with staged_folder(folder, shown_as):
        pass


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
