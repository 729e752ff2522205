"""The kinds of target that a row can have."""

import operator
from dataclasses import dataclass
from typing import Callable, Iterable

from figures import FIGURES, times
from model import Row
from results import Results

COMPARISONS = {"≥": operator.ge, "≤": operator.le}
PEER_GROUPS: dict[str, Callable[[str, bool], bool]] = {
    "as shipped": lambda program, tuned: program in ("haproxy", "nginx", "netty") and not tuned,
    "at their best": lambda program, tuned: program in ("haproxy", "nginx", "netty"),
    "Netty": lambda program, tuned: program == "netty",
}


@dataclass(frozen=True)
class Target:
    subject: str
    value: Callable[[Row, Results], float | None]  # None if something was not measured
    comparison: str
    bound: float
    write: Callable[[float], str] = times

    def met_by(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](value, self.bound))


def labels_in(group: str, row: Row) -> Iterable[str]:
    return (entry.label for entry in row.entries if PEER_GROUPS[group](entry.program, entry.tuned))


def lead(group: str, factor: float) -> Target:
    """The best of these peers' main figure over culvert's."""

    def value(row: Row, results: Results) -> float | None:
        result, labels = results.rows[row.name], list(labels_in(group, row))
        best = result.best(labels, row.figures[0])
        # A peer that failed might have been the best one.
        if not best or any(label in result.errors for label in labels):
            return None
        return result.ratio(best, "culvert", row.figures[0])

    return Target(
        f"lead over {'Netty' if group == 'Netty' else f'peers {group}'}", value, "≥", factor
    )


def ratio(label: str, base: str, at_most: float, figure: str = "cpu") -> Target:
    def value(row: Row, results: Results) -> float | None:
        return results.rows[row.name].ratio(label, base, figure)

    return Target(f"{FIGURES[figure].heading}, {label} over {base}", value, "≤", at_most)


def limit(figure: str, comparison: str, bound: float, label: str = "culvert") -> Target:
    def value(row: Row, results: Results) -> float | None:
        return results.rows[row.name].median(label, figure)

    heading, write = FIGURES[figure]
    subject = heading if label == "culvert" else f"{heading}, {label}"
    return Target(subject, value, comparison, bound, write)
