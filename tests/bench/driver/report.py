"""Every row in detail, and the targets: Markdown, aligned to read well on a terminal too."""

from typing import NamedTuple

from figures import FIGURES
from model import Row
from results import HOP_BASES, Results, RowResult
from rows import ROWS
from targets import Target

NOTHING = "–"
WIDEST_PADDING = 40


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
    return [Verdict(target, target.value(row, results.rows[row.name])) for target in row.targets]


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
    if result.trial:
        heading, write = FIGURES[HOP_BASES.get(main, main)]
        ranked = sorted(result.trial.items(), key=lambda item: item[1])
        notes.append(f"- trial, {heading}: {', '.join(f'{n} {write(v)}' for n, v in ranked)}")
    notes += [f"- {verdict}" for verdict in verdicts(row, results)]
    parts = [f"`{row.name}`: {row.title} ({result.conditions})", table(lines), "\n".join(notes)]
    return "\n\n".join(filter(None, parts))


def measured(rows: list[Row], results: Results) -> list[Row]:
    return [row for row in rows if row.name in results.rows]


def score(results: Results) -> str:
    """How many targets were met, which were missed, and what failed."""
    rows = measured(ROWS, results)
    judged = [(row, verdict) for row in rows for verdict in verdicts(row, results)]
    met = sum(verdict.word == "met" for _, verdict in judged)
    unknown = sum(verdict.value is None for _, verdict in judged)
    missed = [
        f"- `{row.name}`: {v}" for row, v in judged if v.value is not None and v.word != "met"
    ]
    failed = [
        f"- `{row.name}`: **{label} failed**: {error}"
        for row in rows
        for label, error in results.rows[row.name].errors.items()
    ]
    counts = f"Targets: {met} met, {len(missed)} missed, {unknown} not measured."
    return "\n\n".join(filter(None, [counts, "\n".join(missed + failed)]))


def document(results: Results) -> str:
    details = (detail(row, results) for row in measured(ROWS, results))
    return "\n\n".join([score(results), *details]) + "\n"
