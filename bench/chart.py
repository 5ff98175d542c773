"""Draws the README's chart from the recorded run: the prefill table of docs/performance.md.

Run `python bench/chart.py` after changing that table. It needs only the standard library.
"""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

DOCS = Path(__file__).resolve().parents[1] / "docs"

# The chart brings its own background, since an image cannot tell the colour of the page around it.
PAPER, INK, FAINT, EDGE = "#ffffff", "#1f2328", "#59636e", "#d1d9e0"
PAR, GAIN, LOSS = "#c6dcf5", "#0b62c4", "#c4432b"

MARGIN, NAMES, PANEL, FIGURES, TOP, ROW, BAR = 16, 124, 240, 84, 84, 15, 11


@dataclass(frozen=True)
class Cell:
    """Figures stay text, so that the chart shows the table's own digits."""

    ratio: str
    rate: str | None


@dataclass(frozen=True)
class Run:
    hardware: str
    races: list[str]
    cases: dict[str, list[Cell]]


def read_cell(text: str) -> Cell:
    if found := re.fullmatch(r"(\d+) \((\d+\.\d+)\)", text):
        return Cell(ratio=found[2], rate=found[1])
    if re.fullmatch(r"\d+\.\d+", text):
        return Cell(ratio=text, rate=None)
    raise ValueError(f'a cell of the prefill table must be as "567 (1.28)" or "1.215", but is "{text}"')


def read_run(page: str) -> Run:
    found = re.search(r"^## H100\n\nAn (.+?)\.\s.*?^### Prefill\n.*?((?:^\|[^\n]*\n)+)", page, re.MULTILINE | re.DOTALL)
    if not found:
        raise ValueError('the page must name its hardware under "## H100", and have a table under "### Prefill"')
    head, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in found[2].splitlines())
    return Run(found[1], head[1:], {name: [read_cell(cell) for cell in cells] for name, *cells in rows})


def text(x: float, y: float, words: str, *, fill: str = INK, size: int = 11, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{fill}"{weight}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{BAR}" fill="{fill}"/>'


def draw_cell(cell: Cell, left: float, y: float, unit: float) -> list[str]:
    """A bar from 0, on which the peer's speed is `unit` long."""
    ratio = float(cell.ratio)
    shapes = [bar(left, y, unit, PAR), bar(left + unit, y, (ratio - 1) * unit, GAIN)]
    if ratio < 1:
        shapes = [bar(left, y, ratio * unit, LOSS)]
    figures = left + PANEL - FIGURES + 6
    shapes.append(text(figures, y + BAR - 1, cell.ratio, bold=cell.rate is None))
    if cell.rate is not None:
        shapes.append(text(figures + 32, y + BAR - 1, cell.rate, fill=FAINT))
    return shapes


def draw(run: Run) -> str:
    title = "Prefill attention: warpkiln's speed as a multiple of its peer's"
    bottom = TOP + ROW * len(run.cases)
    width, height = MARGIN + NAMES + PANEL * len(run.races), bottom + 24
    unit = (PANEL - FIGURES) / max(1, *(float(cell.ratio) for cells in run.cases.values() for cell in cells))
    lefts = [MARGIN + NAMES + PANEL * index for index in range(len(run.races))]

    shapes = [
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6" fill="{PAPER}" stroke="{EDGE}"/>',
        text(MARGIN, 26, title, size=15, bold=True),
        text(MARGIN, 43, f"{run.hardware}. In grey, warpkiln's TFLOP/s.", fill=FAINT),
    ]
    for row, (name, cells) in enumerate(run.cases.items()):
        y = TOP + ROW * row
        shapes.append(text(MARGIN, y + BAR - 1, name, bold=cells[0].rate is None))
        for left, cell in zip(lefts, cells, strict=True):
            shapes += draw_cell(cell, left, y, unit)
    for left, race in zip(lefts, run.races, strict=True):
        ours, _, peer = race.partition(", ")
        shapes += [
            text(left, TOP - 21, ours, bold=True),
            text(left, TOP - 8, peer),
            f'<path d="M{left + unit:.1f} {TOP - 3}V{bottom + 1}" stroke="{INK}"/>',
            text(left, bottom + 13, "0", fill=FAINT),
            text(left + unit - 3, bottom + 13, "1, the peer", fill=FAINT),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'role="img" font-family="Helvetica, Arial, DejaVu Sans, sans-serif">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *shapes, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, default=DOCS / "performance.md")
    parser.add_argument("-o", "--output", type=Path, default=DOCS / "prefill.svg")
    arguments = parser.parse_args()
    try:
        picture = draw(read_run(arguments.page.read_text(encoding="utf-8")))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    arguments.output.write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
