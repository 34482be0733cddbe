"""The terminal. Results go to standard output; progress, warnings and errors go to standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from sqlfeat.passwords import masked

if TYPE_CHECKING:
    from rich.console import Console

    from sqlfeat.searching.outcome import Step

_LOG_EVERY = 10  # seconds between lines of progress, where they cannot overwrite each other


def out(stderr: bool = False) -> Console:
    """Users' names are printed as they are, never read as markup."""
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=120 if piped else None)


def printable(text: str) -> str:
    """Control characters in a user's data would be commands to the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def complain(kind: str, message: str) -> None:
    # A URL given in place of a path comes back in the message about that path.
    message = masked(message)
    print(f"{kind}: " + f"\n{' ' * len(kind)}  ".join(map(printable, message.split("\n"))), file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[Step], None]]:
    """Shows the steps of a search."""
    console, logged = out(stderr=True), monotonic()

    def show(step: Step) -> None:
        nonlocal logged
        score = "" if step.score is None else f", score so far {step.score:.4g}"
        line = f"{step.seconds:.0f} s: {step.candidates:,} candidates tried, {step.features} kept{score}"
        if console.is_terminal:
            status.update(f"{line} (Ctrl-C keeps the best so far)")
        elif monotonic() - logged >= _LOG_EVERY:
            logged = monotonic()
            console.print(line)

    with console.status("Reading the database") as status:
        yield show
