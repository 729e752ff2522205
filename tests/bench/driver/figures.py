"""Every figure that a table can show: its heading, and how to write its values."""

from typing import Callable, NamedTuple

from model import KIB, MIB


def digits(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def duration(seconds: float) -> str:
    for unit, size in ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6):
        if abs(seconds) >= size:
            return f"{digits(seconds / size)} {unit}"
    return f"{digits(seconds / 1e-9)} ns"


def size(count: int) -> str:
    unit, scale = ("MiB", MIB) if count >= MIB else ("KiB", KIB) if count >= KIB else ("B", 1)
    return f"{count / scale:g} {unit}"


def whole(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    return f"{digits(100 * share)}%"


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


class Figure(NamedTuple):
    heading: str
    write: Callable[[float], str]


FIGURES = {
    "hop": Figure("hop per exchange", duration),
    "hop_per_kib": Figure("hop per KiB", duration),
    "time": Figure("time per exchange", duration),
    "time_per_kib": Figure("time per KiB", duration),
    "idle": Figure("core idle", percent),
    "cpu": Figure("CPU per exchange", duration),
    "cpu_per_kib": Figure("CPU per KiB", duration),
    "core_share": Figure("share of a core", percent),
    "rate": Figure("exchanges/s", whole),
    "throughput": Figure("MiB/s", lambda value: whole(value / MIB)),
    "p50": Figure("p50", duration),
    "p99": Figure("p99", duration),
    "slowest": Figure("slowest round trip", duration),
    "memory": Figure("memory per connection", lambda value: f"{whole(value)} B"),
    "resident": Figure("resident in all", lambda value: f"{digits(value / MIB)} MiB"),
    "batched": Figure("calls batched", percent),
    "spliced": Figure("bytes spliced", percent),
    "dropped": Figure("records dropped", whole),
    "moves": Figure("members changed", whole),
    "start": Figure("time to ready", duration),
    "stats": Figure("`stats`", duration),
    "scrape": Figure("scrape", duration),
    "listing": Figure("`connections`", duration),
    "why": Figure("`why`", duration),
    "pause": Figure("reported pause", duration),
    "new_connection": Figure("slowest new connection", duration),
}
