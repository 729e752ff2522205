"""The benchmark's rows, with their targets."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Callable, Iterator

import measures
from figures import size
from model import KIB, MIB, Entry, Link, Placement, Row, Sample, Setup, Workload
from peers import tunings_of
from rig import PROBE, Rig
from targets import Target, lead, limit, ratio

Measure = Callable[[Rig, float], Sample]

SHIPPED = ["culvert", "haproxy", "nginx"]
ALL_TUNINGS = [*SHIPPED, *tunings_of("haproxy"), *tunings_of("nginx")]
TUNED = [name for name in ALL_TUNINGS if not name.endswith(":small")]
NETTY = ["netty", *tunings_of("netty")]
EVERYONE = ["direct", *TUNED, *NETTY]

PER_EXCHANGE = ("cpu", "rate", "p50", "p99", "batched", "spliced")
PER_KIB = ("cpu_per_kib", "throughput", "spliced")
LATENCY = ("p99", "p50", "slowest")

PLAIN = Setup()
CHURN = Workload(((64, 64),), connections=16, churn=True)
MANY = 9000
SWEEP = [1, *(n * KIB for n in (1, 8, 16, 24, 32, 64, 128, 512)), MIB]


def round_trips(message: int, connections: int) -> Workload:
    return Workload(((message, message),), connections)


def bulk(connections: int) -> Workload:
    """Downloads, with the next block always asked for already."""
    return Workload(((8, 32 * MIB // connections),), connections, depth=2)


def short(message: int) -> str:
    return size(message).lower().replace(" ", "").removesuffix("b").removesuffix("i")


def entries(
    contenders: list[str],
    workload: Workload,
    setup: Setup = PLAIN,
    measure: Measure = measures.traffic,
) -> list[Entry]:
    return [Entry(name, name, workload, setup, measure) for name in contenders]


def variant(
    label: str, workload: Workload, measure: Measure = measures.traffic, **setup: Any
) -> Entry:
    return Entry(label, "culvert", workload, Setup(**setup), measure)


def leads(shipped: float, best: float) -> list[Target]:
    return [lead("as shipped", shipped), lead("at their best", best)]


def round_trip_row(message: int, connections: int, targets: list[Target]) -> Row:
    title = f"{size(message)} round trips, {connections:,} connection{'s' * (connections > 1)}"
    lineup = entries(EVERYONE, round_trips(message, connections))
    return Row(f"rtt-{short(message)}x{connections}", title, lineup, PER_EXCHANGE, targets)


def main_rows() -> Iterator[Row]:
    small = [*leads(1.25, 1.25), lead("Netty", 2), limit("batched", "≥", 0.9)]
    for connections, targets in (64, small), (1000, small), (1, leads(1, 1)):
        for message in 64, 4 * KIB:
            yield round_trip_row(message, connections, targets)
    for message in 32 * KIB, 256 * KIB:
        yield round_trip_row(message, 64, leads(2, 1.1))
    for connections, title in (1, "1 bulk stream"), (16, "16 bulk streams"):
        targets = [*leads(5, 1), limit("spliced", "≥", 0.9)]
        lineup = entries(EVERYONE, bulk(connections))
        yield Row(f"bulk-{connections}", title, lineup, PER_KIB, targets)

    targets = [*leads(1.2, 1.2), lead("Netty", 2)]
    yield Row("churn", "connect, exchange, close", entries(EVERYONE, CHURN), PER_EXCHANGE, targets)

    lineup = entries(ALL_TUNINGS, round_trips(64, 64), measure=measures.memory)
    title = f"memory per idle connection, at {measures.IDLE_CONNECTIONS:,}"
    yield Row("memory", title, lineup, ("memory", "resident"), leads(8, 8), fresh=True, repeat=0.4)

    lineup = entries(["direct", *ALL_TUNINGS, *NETTY], bulk(4), measure=measures.beside_traffic)
    title = "p99 of 64 B round trips beside 4 bulk streams"
    figures = (*LATENCY, "throughput")
    yield Row("mixed", title, lineup, figures, leads(2, 2), Placement.APART, probe=True, stretch=2)


def echo_rows() -> Iterator[Row]:
    streams = Workload(((4 * MIB, 4 * MIB),), connections=4, depth=2)
    for name, title, workload, figures in (
        ("echo-64", "echo, 64 B on 64 connections", round_trips(64, 64), PER_EXCHANGE),
        ("echo-bulk", "echo, 4 bulk streams", streams, PER_KIB),
    ):
        lineup = entries(["direct", "culvert", *NETTY], workload, Setup(echo=True))
        yield Row(name, title, lineup, figures, [lead("Netty", 2)])


def sweep_rows() -> Iterator[Row]:
    ahead = lead("at their best", 1)
    for message in SWEEP:
        name, title = f"sweep-{short(message)}", f"{size(message)} round trips, 16 connections"
        lineup = entries(["direct", *TUNED], round_trips(message, 16))
        yield Row(name, title, lineup, PER_EXCHANGE, [ahead], stretch=0.6, repeat=0.7)

    workload = Workload(((64, 64),) * 16 + ((64, MIB),), connections=1)
    title = "one connection: 16 of 64 B, then 1 MiB, in turn"
    yield Row("alternating", title, entries(["direct", *TUNED], workload), PER_KIB, [ahead])


def constrained_rows() -> Iterator[Row]:
    ahead = [lead("as shipped", 1)]
    no_ring = Setup(settings={"tuning": {"io_uring": "off"}})
    for name, what, workload in (
        ("64", "64 B round trips", round_trips(64, 64)),
        ("4k", "4 KiB round trips", round_trips(4 * KIB, 64)),
        ("churn", "connect, exchange, close", CHURN),
    ):
        lineup = entries(["direct", *SHIPPED], workload, no_ring)
        yield Row(f"no-uring-{name}", f"`io_uring: off`, {what}", lineup, PER_EXCHANGE, ahead)

    lineup = entries(["direct", *TUNED], bulk(4), Setup(congestion="bbr"))
    yield Row("bulk-bbr", "4 bulk streams, paced by BBR", lineup, PER_KIB, leads(1, 1))

    readers = Workload(((8, 8), (8, MIB * MIB)), connections=500, rate=8000, sip=64 * KIB)
    setup = Setup(unprivileged=True, socket_buffers=256 * KIB)
    contenders = [*SHIPPED, "haproxy:splice", "nginx:64k"]
    lineup = entries(contenders, readers, setup, measures.slow_traffic)
    title = "unprivileged, 500 streams read at 1 MiB/s"
    yield Row(
        "slow-readers", title, lineup, PER_KIB, leads(1, 1), fresh=True, stretch=5, repeat=0.4
    )


def veth_rows() -> Iterator[Row]:
    for name, what, workload, figures, link in (
        ("64", "64 B round trips", round_trips(64, 64), PER_EXCHANGE, Link.VETH),
        ("32k", "32 KiB round trips", round_trips(32 * KIB, 64), PER_EXCHANGE, Link.VETH),
        ("bulk", "4 bulk streams", bulk(4), PER_KIB, Link.VETH),
        (
            "packets",
            "4 bulk streams, no segmentation offload",
            replace(bulk(4), exchanges=((8, MIB // 2),)),
            PER_KIB,
            Link.VETH_WITHOUT_OFFLOAD,
        ),
    ):
        lineup = entries(["direct", *TUNED], workload, Setup(link=link))
        yield Row(f"veth-{name}", f"MTU 1500, {what}", lineup, figures, leads(1, 1), repeat=0.7)


def routing_rows() -> Iterator[Row]:
    lineup = entries(["direct", *TUNED], replace(CHURN, names=10))
    title = "routing by name with PROXY out: connect, exchange, close"
    yield Row("routing", title, lineup, PER_EXCHANGE, leads(1, 1))


def many_connection_rows() -> Iterator[Row]:
    lineup = [
        replace(entry, label=f"{entry.label} at {count:,}")
        for count in (MANY // 10, MANY)
        for entry in entries(["direct", *SHIPPED], round_trips(64, count))
    ]
    flat = [ratio("culvert at 9,000", "culvert at 900", 1.1)]
    yield Row("scale", "64 B round trips, all connections busy", lineup, PER_EXCHANGE, flat)

    resting = round_trips(64, MANY)
    lineup = entries(SHIPPED, resting, Setup(idle_seconds=3), measures.mass_timeout)
    title = "round trips while 9,000 connections time out at once"
    figures, targets = ("slowest", "p99", "p50"), [limit("slowest", "≤", 0.01)]
    row = Row("timeouts", title, lineup, figures, targets, Placement.APART, probe=True)
    yield replace(row, fresh=True, at_rest=True, stretch=5, repeat=0.4)

    lineup = entries(SHIPPED, resting, measure=measures.at_rest)
    targets = [limit("core_share", "≤", 0.001)]
    yield Row(
        "idle", "9,000 idle connections", lineup, ("core_share",), targets, stretch=8, repeat=0.15
    )


def handover_row() -> Row:
    """Below 64 KiB, where a message is still one loopback segment and any step is culvert's own."""
    lineup = [variant(size(n * KIB), round_trips(n * KIB, 16)) for n in (8, 16, 24, 32, 40, 56)]
    targets = [ratio(b.label, a.label, 1.1, "cpu_per_kib") for a, b in pairwise(lineup)]
    title = "round trips where copying hands over to splice"
    return Row("handover", title, lineup, (*PER_EXCHANGE, "cpu_per_kib"), targets)


def thread_rows() -> Iterator[Row]:
    for name, what, workload in (
        ("64", "64 B round trips", round_trips(64, 64)),
        ("churn", "connect, exchange, close", CHURN),
    ):
        lineup = [
            variant(
                f"boss {boss}, workers {workers}",
                workload,
                settings={"threads": {"boss": boss, "workers": workers}},
            )
            for workers in (1, 2)
            for boss in (1, 0)
        ]
        yield Row(f"threads-{name}", f"threads, {what}", lineup, PER_EXCHANGE, [], Placement.FREE)

    lineup = entries(["direct", *TUNED], CHURN, measure=measures.calls_and_packets)
    title = "counts for connect, exchange, close"
    yield Row("churn-counts", title, lineup, ("calls", "packets"), [], repeat=0.15)


def table_rows() -> Iterator[Row]:
    spread = replace(CHURN, sources=1000)
    tables = {
        balance.replace("_", "-"): [
            variant(f"{count:,} servers", spread, servers=count, balance=balance)
            for count in (10, 1000)
        ]
        for balance in ("round_robin", "least_connections", "source_hash")
    }
    for name, wildcards in ("routes", False), ("wildcards", True):
        tables[name] = [
            variant(f"{count:,} {name}", replace(CHURN, names=count), wildcards=wildcards)
            for count in (10, 10000)
        ]
    tables["rules"] = [variant(f"{n:,} rules", spread, deny_rules=n) for n in (10, 10000)]

    for name, (small, large) in tables.items():
        title = f"{name.replace('-', ' ')}: connect, exchange, close"
        targets = [ratio(large.label, small.label, 1.1)]
        yield Row(f"table-{name}", title, [small, large], PER_EXCHANGE[:4], targets, repeat=1.4)

    largest = (tables[name][1] for name in ("source-hash", "routes", "rules"))
    lineup = [replace(entry, measure=measures.start_time) for entry in largest]
    targets = [limit("start", "≤", 1, entry.label) for entry in lineup]
    yield Row(
        "load-time", "loading a large file", lineup, ("start",), targets, fresh=True, repeat=0.4
    )


def discovery_row() -> Row:
    """A run spans one look-up of every name, at the default `resolve_interval`."""
    arrivals = replace(CHURN, connections=64, rate=1000)
    lineup = [
        variant(label, arrivals, measure, servers=10000, named=True)
        for label, measure in (
            ("unchanged", measures.named_traffic),
            ("one change a second", measures.moving_traffic),
        )
    ]
    targets = [ratio(lineup[1].label, "unchanged", 1.2, name) for name in ("p99", "core_share")]
    title = "a pool of 10,000 names, with 1,000 new clients a second"
    figures = (*LATENCY, "core_share", "moves", "start")
    row = Row("discovery", title, lineup, figures, targets, Placement.APART, fresh=True)
    return replace(row, stretch=80, repeat=0.4)


def operating_rows() -> Iterator[Row]:
    steady = replace(round_trips(64, MANY), rate=10000)
    lineup = [variant("left alone", steady), variant("polled", steady, measures.polled_traffic)]
    targets = [
        limit("stats", "≤", 0.005, "polled"),
        limit("scrape", "≤", 0.005, "polled"),
        limit("listing", "≤", 0.1, "polled"),
        ratio("polled", "left alone", 1.1, "p99"),
    ]
    title = "polling with 9,000 connections and 10,000 round trips a second"
    figures = (*LATENCY, "stats", "scrape", "listing")
    yield Row("polling", title, lineup, figures, targets, Placement.APART, stretch=8)

    logs = {"no log": None, "text": "text", "JSON": "json"}
    lineup = [variant(name, CHURN, measures.logged_traffic, access_log=logs[name]) for name in logs]
    targets = [
        target
        for name in ("text", "JSON")
        for target in (ratio(name, "no log", 1.05), limit("dropped", "≤", 0, name))
    ]
    title = "the access log: connect, exchange, close"
    yield Row("access-log", title, lineup, (*PER_EXCHANGE[:4], "dropped"), targets, repeat=2)


def upgrade_rows() -> Iterator[Row]:
    few, many = (
        variant(
            f"{count:,} connections", round_trips(64, count - PROBE.connections), measures.upgrade
        )
        for count in (MANY // 10, MANY)
    )
    targets = [
        *(limit("slowest", "≤", 0.05, entry.label) for entry in (few, many)),
        ratio(many.label, few.label, 10, "pause"),
    ]
    figures = ("slowest", "pause")
    yield Row("upgrade", "upgrade", [few, many], figures, targets, Placement.APART, probe=True)

    arrivals = replace(CHURN, connections=64, rate=500)
    entry = variant("10,000 listeners", arrivals, measures.upgrade_with_arrivals, listeners=10000)
    waits = ("slowest", "new_connection")
    targets = [limit(figure, "≤", 0.3, entry.label) for figure in waits]
    title = "upgrade with many listeners"
    yield Row(
        "upgrade-listeners", title, [entry], (*waits, "pause"), targets, Placement.APART, probe=True
    )


# The rows of these sections put culvert beside its peers on one figure.
COMPARISONS = {
    "Main rows": [*main_rows(), *echo_rows()],
    "Message sizes": [*sweep_rows()],
    "Other conditions": [*constrained_rows(), *veth_rows(), *routing_rows()],
}
SECTIONS = {
    **COMPARISONS,
    "Scale": [handover_row(), *many_connection_rows(), *thread_rows(), *table_rows()],
    "Operating": [*operating_rows(), discovery_row(), *upgrade_rows()],
}
ROWS = [row for section in SECTIONS.values() for row in section]
