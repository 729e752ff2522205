"""The chart: for each main row that measures CPU time, culvert beside the best of its peers."""

from html import escape
from typing import Iterator, NamedTuple

from figures import FIGURES
from model import Row
from report import PEER_NAMES
from results import Results, RowResult
from rows import COMPARISONS
from targets import labels_in

WIDTH, TOP, BARS_LEFT, LONGEST_BAR = 860, 92, 270, 400
BAR_PITCH, GROUP_PITCH = 14, 56
INK, FAINT_INK = "#1f2328", "#59636e"
SERIES = {
    "Culvert, defaults": "#0969da",
    "best peer at its best tuning": "#d4802a",
    "best peer as shipped": "#afb8c1",
}


class Bar(NamedTuple):
    label: str
    value: float
    lead: float


def bars(row: Row, result: RowResult) -> list[Bar]:
    """In the order of SERIES, or none unless all were measured."""
    figure = row.figures[0]
    groups = [["culvert"], labels_in("at their best", row), labels_in("as shipped", row)]
    found = [
        Bar(label, value, lead)
        for labels in groups
        if (label := result.best(labels, figure))
        if (value := result.median(label, figure))
        if (lead := result.ratio(label, "culvert", figure))
    ]
    return found if len(found) == len(SERIES) else []


def text(x: float, y: float, content: str, size: int = 11, style: str = f'fill="{INK}"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}" {style}>{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw_heading() -> Iterator[str]:
    yield text(20, 30, "Proxy CPU time for the same work", 17, f'fill="{INK}" font-weight="bold"')
    note = "Shorter is better. Medians, one worker each; each workload has its own scale."
    yield text(20, 49, note, 12, f'fill="{FAINT_INK}"')
    for x, (name, colour) in zip((BARS_LEFT, BARS_LEFT + 140, BARS_LEFT + 350), SERIES.items()):
        yield box(x, 64, 12, 12, colour)
        yield text(x + 17, 74, name, 12)


def draw_group(row: Row, group: list[Bar], top: int) -> Iterator[str]:
    heading, write = FIGURES[row.figures[0]]
    left = BARS_LEFT - 12
    yield text(left, top + 18, row.title, 12, f'fill="{INK}" text-anchor="end"')
    yield text(left, top + 33, heading, 11, f'fill="{FAINT_INK}" text-anchor="end"')
    longest = max(bar.value for bar in group)
    for index, (bar, colour) in enumerate(zip(group, SERIES.values())):
        y, length = top + index * BAR_PITCH, LONGEST_BAR * bar.value / longest
        peer = PEER_NAMES.get(bar.label.partition(":")[0])
        whose = f", {peer}: {bar.lead:.2f}×" if peer else ""
        yield box(BARS_LEFT, y, length, BAR_PITCH - 2, colour)
        yield text(BARS_LEFT + length + 6, y + 10, write(bar.value) + whose)


def draw(results: Results) -> str:
    groups = [
        (row, group)
        for row in COMPARISONS["Main rows"]
        if row.name in results.rows and row.figures[0].startswith("cpu")
        if (group := bars(row, results.rows[row.name]))
    ]
    height = TOP + len(groups) * GROUP_PITCH
    shapes = [box(0, 0, WIDTH, height, "#ffffff"), *draw_heading()]
    for index, (row, group) in enumerate(groups):
        shapes += draw_group(row, group, TOP + index * GROUP_PITCH)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
