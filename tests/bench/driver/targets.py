"""The kinds of target that a row can have."""

import operator
from dataclasses import dataclass
from typing import Callable, NamedTuple

from figures import FIGURES, times
from model import SOCKETS, Entry, Row
from results import RowResult

COMPARISONS = {"≥": operator.ge, "≤": operator.le}
SHIPPED, TUNED, NETTY = "peers as shipped", "peers at their best", "Netty"
PEER_GROUPS: dict[str, Callable[[Entry], bool]] = {
    SHIPPED: lambda entry: entry.is_peer and not entry.tuned,
    TUNED: lambda entry: entry.is_peer,
    NETTY: lambda entry: entry.program == "netty",
}


@dataclass(frozen=True)
class Target:
    subject: str
    value: Callable[[Row, RowResult], float | None]  # None if something was not measured
    comparison: str
    bound: float
    write: Callable[[float], str] = times

    def met_by(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](value, self.bound))


class Lead(NamedTuple):
    peer: str
    factor: float


def find_lead(row: Row, result: RowResult, group: str, own: str = SOCKETS) -> Lead | None:
    """The best of these peers, and its main figure over that of `own`."""
    labels = (entry.label for entry in row.entries if PEER_GROUPS[group](entry))
    best = result.best(labels, row.figures[0], own)
    factor = result.ratio(best, own, row.figures[0]) if best else None
    return Lead(best, factor) if best and factor is not None else None


def lead(group: str, factor: float, own: str = SOCKETS) -> Target:
    def value(row: Row, result: RowResult) -> float | None:
        found = find_lead(row, result, group, own)
        return found.factor if found else None

    return Target(f"lead of {own} over {group}", value, "≥", factor)


def ratio(label: str, base: str, at_most: float, figure: str = "cpu") -> Target:
    subject = f"{FIGURES[figure].heading}, {label} over {base}"
    return Target(subject, lambda _, result: result.ratio(label, base, figure), "≤", at_most)


def limit(figure: str, comparison: str, bound: float, label: str = SOCKETS) -> Target:
    heading, write = FIGURES[figure]
    subject = heading if label == SOCKETS else f"{heading}, {label}"
    return Target(subject, lambda _, result: result.median(label, figure), comparison, bound, write)
