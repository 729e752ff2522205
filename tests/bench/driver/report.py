"""Results as Markdown tables, aligned so that they also read well on a terminal."""

from typing import Iterator, NamedTuple

from figures import FIGURES
from model import Row
from results import Results, RowResult
from rows import COMPARISONS, SECTIONS
from targets import Target

PEER_NAMES = {"haproxy": "HAProxy", "nginx": "nginx", "netty": "Netty"}
NOTHING = "–"
WIDEST_PADDING = 32


class Verdict(NamedTuple):
    target: Target
    value: float | None

    @property
    def word(self) -> str:
        if self.value is None:
            return "not measured"
        return "met" if self.target.met_by(self.value) else "**missed**"

    def __str__(self) -> str:
        target = self.target
        measured = NOTHING if self.value is None else target.write(self.value)
        goal = f"{target.comparison} {target.write(target.bound)}"
        return f"{target.subject}: {measured} ({goal}, {self.word})"


def verdicts(row: Row, results: Results) -> list[Verdict]:
    return [Verdict(target, target.value(row, results)) for target in row.targets]


def table(lines: list[list[str]]) -> str:
    """Leaves out the columns that have nothing under their heading."""
    columns = [column for column in zip(*lines) if set(column[1:]) != {NOTHING}]
    padded = []
    for column in columns:
        width = min(max(3, *map(len, column)), WIDEST_PADDING)
        heading, *cells = (cell.ljust(width) for cell in column)
        padded.append([heading, "-" * width, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded))


def cell(result: RowResult, label: str, figure: str) -> str:
    median = result.median(label, figure)
    return NOTHING if median is None else FIGURES[figure].write(median)


def spread(result: RowResult, label: str, figure: str) -> str:
    values, write = result.values(label, figure), FIGURES[figure].write
    return f"{write(min(values))} to {write(max(values))} ({len(values)})" if values else NOTHING


def detail(row: Row, results: Results) -> str:
    """Every contender of one row, and its targets."""
    result = results.rows[row.name]
    if result.skipped:
        return f"`{row.name}`: {row.title}. Skipped: {result.skipped}."
    main, *others = row.figures
    lines = [["", FIGURES[main].heading, "range (runs)", *(FIGURES[f].heading for f in others)]]
    for label in (entry.label for entry in row.entries if entry.label in result.samples):
        cells = [cell(result, label, figure) for figure in row.figures]
        lines.append([label, cells[0], spread(result, label, main), *cells[1:]])
    notes = [f"- **{label} failed**: {error}" for label, error in result.errors.items()]
    notes += [f"- {verdict}" for verdict in verdicts(row, results)]
    parts = [f"`{row.name}`: {row.title} ({result.conditions})", table(lines), "\n".join(notes)]
    return "\n\n".join(filter(None, parts))


def peer_cell(row: Row, result: RowResult, peer: str) -> str:
    """As shipped, and after an arrow the best tuning if one did better."""
    figure = row.figures[0]
    best = result.best((entry.label for entry in row.entries if entry.program == peer), figure)
    shipped = cell(result, peer, figure)
    if not best or best == peer:
        return shipped
    return f"{shipped} → {cell(result, best, figure)} ({best.partition(':')[2]})"


def verdict_cell(row: Row, results: Results) -> str:
    skipped = results.rows[row.name].skipped
    return f"skipped: {skipped}" if skipped else "<br>".join(map(str, verdicts(row, results)))


def comparison_table(rows: list[Row], results: Results) -> str:
    lines = [["Workload", "Figure", "Culvert", *PEER_NAMES.values(), "Targets"]]
    for row in rows:
        result, figure = results.rows[row.name], row.figures[0]
        own = [row.title, FIGURES[figure].heading, cell(result, "culvert", figure)]
        peers = [peer_cell(row, result, peer) for peer in PEER_NAMES]
        lines.append([*own, *peers, verdict_cell(row, results)])
    return table(lines)


def variant_table(rows: list[Row], results: Results) -> str:
    lines = [["Workload", "Figure", "Measured", "Targets"]]
    for row in rows:
        result, figure = results.rows[row.name], row.figures[0]
        cells = ((entry.label, cell(result, entry.label, figure)) for entry in row.entries)
        measured = "<br>".join(f"{label}: {text}" for label, text in cells if text != NOTHING)
        lines.append([row.title, FIGURES[figure].heading, measured, verdict_cell(row, results)])
    return table(lines)


def measured_sections(results: Results) -> Iterator[tuple[str, list[Row]]]:
    for heading, rows in SECTIONS.items():
        if measured := [row for row in rows if row.name in results.rows]:
            yield heading, measured


def score(results: Results) -> str:
    """How many targets were met, and which were missed."""
    rows = [row for _, section in measured_sections(results) for row in section]
    judged = [(row, verdict) for row in rows for verdict in verdicts(row, results)]
    met = sum(verdict.word == "met" for _, verdict in judged)
    unknown = sum(verdict.value is None for _, verdict in judged)
    missed = [
        f"- `{row.name}`: {v}" for row, v in judged if v.value is not None and v.word != "met"
    ]
    counts = f"Targets: {met} met, {len(missed)} missed, {unknown} not measured."
    return "\n\n".join(filter(None, [counts, "\n".join(missed)]))


def document(results: Results) -> str:
    facts = "\n".join(f"- {name}: {fact}" for name, fact in results.environment.items())
    parts = ["![Culvert's CPU time beside its peers'](chart.svg)", facts, score(results)]
    for heading, rows in measured_sections(results):
        summary = comparison_table if heading in COMPARISONS else variant_table
        parts += [f"### {heading}", summary(rows, results)]
        parts.append("<details><summary>Each contender, with spread and latency</summary>")
        parts += [*(detail(row, results) for row in rows), "</details>"]
    return "\n\n".join(parts)
