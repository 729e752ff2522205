"""The chart: a hop's cost through culvert, offloaded and on sockets, and through the best peer."""

from html import escape
from typing import Iterator, NamedTuple

from figures import FIGURES
from model import OFFLOADED, PEER_NAMES, SOCKETS, Row
from results import Results, RowResult
from rows import HOP_ROWS
from targets import TUNED, find_lead

CHARTED = ("rtt-64x1", "rtt-64x64", "rtt-32kx64", "bulk-16-reno", "bulk-no-gso", "churn")
WIDTH, TOP, BARS_LEFT, LONGEST_BAR = 860, 92, 270, 400
BAR_PITCH, GROUP_PITCH = 14, 56
INK, FAINT_INK = "#1f2328", "#59636e"
SERIES = {
    "Culvert, offloaded": "#0a3069",
    "Culvert on sockets": "#218bff",
    "best tuned peer": "#d4802a",
}


class Bar(NamedTuple):
    value: float
    note: str


def bars(row: Row, result: RowResult) -> list[Bar]:
    """In the order of SERIES."""

    def bar(label: str, note: str) -> Bar:
        return Bar(max(result.median(label, row.figures[0]) or 0, 0), note)

    leads = {own: find_lead(row, result, TUNED, own) for own in (OFFLOADED, SOCKETS)}
    found = [bar(own, f"lead {lead.factor:.1f}×" if lead else "") for own, lead in leads.items()]
    if lead := leads[SOCKETS]:
        found.append(bar(lead.peer, PEER_NAMES[lead.peer.partition(":")[0]]))
    return found


def text(x: float, y: float, content: str, size: int = 11, style: str = f'fill="{INK}"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}" {style}>{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw_heading() -> Iterator[str]:
    yield text(20, 30, "What the hop through a proxy costs", 17, f'fill="{INK}" font-weight="bold"')
    note = "Shorter is better. Medians, one worker each; each workload has its own scale."
    yield text(20, 49, note, 12, f'fill="{FAINT_INK}"')
    for x, (name, colour) in zip((BARS_LEFT, BARS_LEFT + 140, BARS_LEFT + 290), SERIES.items()):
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
        yield box(BARS_LEFT, y, length, BAR_PITCH - 2, colour)
        yield text(BARS_LEFT + length + 6, y + 10, f"{write(bar.value)}, {bar.note}")


def draw(results: Results) -> str:
    groups = [(row, bars(row, results.rows[row.name])) for row in HOP_ROWS if row.name in CHARTED]
    height = TOP + len(groups) * GROUP_PITCH
    shapes = [box(0, 0, WIDTH, height, "#ffffff"), *draw_heading()]
    for index, (row, group) in enumerate(groups):
        shapes += draw_group(row, group, TOP + index * GROUP_PITCH)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
