"""The tables and plots of docs/papers.md."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

PAGE = Path(__file__).parents[2] / "docs" / "papers.md"


def fill(blocks: Mapping[str, str]) -> None:
    """Put each text between the page's `<!-- NAME -->` and the `<!-- end -->` that follows."""
    marked = re.compile(f"(<!-- ({'|'.join(blocks)}) -->\n).*?(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda found: f"{found[1]}{blocks[found[2]]}\n", PAGE.read_text()))


@contextmanager
def panels(name: str, rows: int, columns: int) -> Iterator[Any]:
    """A grid of axes, which is then saved for the page."""
    figure = Figure(figsize=(3.4 * columns, 2.8 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    yield grid
    (PAGE.parent / "plots").mkdir(exist_ok=True)
    figure.savefig(PAGE.parent / "plots" / f"papers-{name}.png", dpi=90)
