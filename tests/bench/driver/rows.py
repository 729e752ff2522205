"""The benchmark's rows, with their targets."""

from dataclasses import replace
from typing import Any, Callable, Iterator

import measures
import peers
from figures import size
from model import DIRECT, KIB, MIB, NAT, NO_BOSS, OFFLOADED, SOCKETS
from model import Entry, Link, Placement, Row, Sample, Setup, Workload
from rig import PROBE, Rig
from targets import NETTY, SHIPPED, TUNED, Target, lead, limit, ratio

Measure = Callable[[Rig, float], Sample]

# Neighbours run closest in time, and the smallest hops depend most on the direct connection.
PLAIN_LINEUP = [*peers.lineup("plain"), SOCKETS, OFFLOADED, DIRECT, NAT]
UNTUNED = [SOCKETS, "haproxy", "nginx"]

HOP = ("hop", "time", "cpu", "idle", "rate", "p50", "p99", "batched", "spliced")
HOP_PER_KIB = ("hop_per_kib", "time_per_kib", "cpu_per_kib", "idle", "throughput", "spliced")
CPU = ("cpu", "rate", "p50", "p99")
CPU_PER_KIB = ("cpu_per_kib", "throughput", "spliced")
LATENCY = ("p99", "p50", "slowest")

LOOPBACK, VETH = Setup(), Setup(link=Link.VETH)
CHURN = Workload(((64, 64),), connections=16, churn=True)
MANY = 9000


def round_trips(message: int, connections: int) -> Workload:
    return Workload(((message, message),), connections)


def bulk(connections: int, blocks: int = 32 * MIB) -> Workload:
    """Downloads, with the next block always asked for already. `blocks` is one of each."""
    return Workload(((8, blocks // connections),), connections, depth=2)


def short(message: int) -> str:
    return size(message).lower().replace(" ", "").removesuffix("b").removesuffix("i")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count > 1)}"


def entries(
    contenders: list[str],
    workload: Workload,
    setup: Setup = LOOPBACK,
    measure: Measure = measures.traffic,
) -> list[Entry]:
    return [Entry(name, name, workload, setup, measure) for name in contenders]


def variant(
    label: str, workload: Workload, measure: Measure = measures.traffic, **setup: Any
) -> Entry:
    return Entry(label, SOCKETS, workload, Setup(**setup), measure)


def leads(shipped: float, tuned: float) -> list[Target]:
    return [lead(SHIPPED, shipped), lead(TUNED, tuned)]


def hop_leads(offloaded: float, sockets: float) -> list[Target]:
    return [lead(TUNED, offloaded, OFFLOADED), lead(TUNED, sockets)]


def round_trip_row(message: int, connections: int, targets: list[Target]) -> Row:
    title = f"{size(message)} round trips, {plural(connections, 'connection')}"
    lineup = entries(PLAIN_LINEUP, round_trips(message, connections), VETH)
    return Row(f"rtt-{short(message)}x{connections}", title, lineup, HOP, targets)


def hop_rows() -> Iterator[Row]:
    for connections in 1, 64, 1000:
        targets = hop_leads(5, 1) if connections == 1 else hop_leads(3, 1.2)
        for message in 64, 4 * KIB:
            yield round_trip_row(message, connections, targets)
    for message in 32 * KIB, 256 * KIB:
        yield round_trip_row(message, 64, hop_leads(3, 1))

    for congestion, name in ("reno", "Reno"), ("bbr", "BBR"):
        for streams in 1, 16:
            lineup = entries(PLAIN_LINEUP, bulk(streams), replace(VETH, congestion=congestion))
            title = f"{plural(streams, 'bulk stream')}, {name}"
            yield Row(f"bulk-{streams}-{congestion}", title, lineup, HOP_PER_KIB, hop_leads(3, 1))
    lineup = entries(PLAIN_LINEUP, bulk(4, 2 * MIB), Setup(link=Link.VETH_WITHOUT_GSO))
    title = "4 bulk streams, no segmentation offload"
    yield Row("bulk-no-gso", title, lineup, HOP_PER_KIB, [], repeat=0.6)

    contenders = [*peers.lineup("plain"), NO_BOSS, SOCKETS, OFFLOADED, DIRECT]
    # Connections this short are never handed over, so offload must cost them next to nothing.
    targets = [lead(TUNED, 1), lead(TUNED, 1.15, NO_BOSS), ratio(OFFLOADED, SOCKETS, 1.05, "hop")]
    lineup = entries([*contenders, NAT], CHURN, VETH)
    yield Row("churn", "connect, exchange, close", lineup, HOP, targets)
    lineup = entries(contenders, replace(CHURN, names=10), VETH)
    yield Row("churn-routed", "connect, route by name, exchange, close", lineup, HOP, targets)


def application_rows() -> Iterator[Row]:
    for name, title, clients in (
        ("pgbench", "`pgbench`, select only, 8 clients", 8),
        ("redis", "`redis-benchmark`, SET, 50 clients", 50),
    ):
        workload = Workload((), clients, application=name)
        lineup = entries(PLAIN_LINEUP, workload, VETH, measures.application_traffic)
        figures = ("hop", "rate", "p50", "p99")
        yield Row(name, title, lineup, figures, [], stretch=2, repeat=0.6)


def tls_rows() -> Iterator[Row]:
    def row(name: str, title: str, workload: Workload, targets: list[Target]) -> Row:
        contenders = [*peers.lineup("handshake" if workload.churn else "tls"), SOCKETS]
        lineup = entries(contenders, replace(workload, tls=True), VETH)
        figures = CPU if workload.depth == 1 else CPU_PER_KIB[:2]
        return Row(f"tls-{name}", f"TLS, {title}", lineup, figures, targets)

    for count in 64, 1000:
        title = f"64 B round trips, {plural(count, 'connection')}"
        yield row(f"64x{count}", title, round_trips(64, count), [lead(TUNED, 1.8)])
    yield row("download", "4 downloads", bulk(4, 16 * MIB), leads(1.7, 1.1))
    uploads = replace(bulk(4), exchanges=((4 * MIB, 8),))
    yield row("upload", "4 uploads", uploads, leads(1.7, 1.1))
    yield row("full", "full handshake", CHURN, [lead(TUNED, 1)])
    yield row("resumed", "resumed handshake", replace(CHURN, resume=True), [lead(TUNED, 1)])


def memory_rows() -> Iterator[Row]:
    """One round is enough, since runs agree closely."""
    for name, title, tls, factor in (
        ("memory", "memory per idle connection", False, 8),
        ("tls-memory", "TLS, memory per idle connection", True, 25),
    ):
        workload = replace(round_trips(64, 64), tls=tls)
        lineup = entries([*peers.lineup("memory"), SOCKETS], workload, VETH, measures.memory)
        figures, targets = ("memory", "resident"), [lead(TUNED, factor)]
        yield Row(name, title, lineup, figures, targets, fresh=True, repeat=0.2)


def certificate_row() -> Row:
    arrivals = replace(CHURN, connections=64, rate=100, tls=True)
    one, many = (
        variant(plural(n, "certificate"), arrivals, measures.upgrade_with_arrivals, certificates=n)
        for n in (1, 5000)
    )
    # The margin is for noise: a pause of a few milliseconds varies by that much.
    targets = [limit("start", "≤", 5, many.label), ratio(many.label, one.label, 1.25, "pause")]
    figures = ("pause", "start", "slowest", "new_connection")
    row = Row("tls-certificates", "loading and upgrading", [one, many], figures, targets)
    return replace(row, placement=Placement.APART, probe=True, fresh=True)


def netty_rows() -> Iterator[Row]:
    streams = Workload(((4 * MIB, 4 * MIB),), connections=4, depth=2)
    for name, title, workload, echo in (
        ("64", "64 B round trips, 64 connections", round_trips(64, 64), False),
        ("bulk", "4 bulk streams", bulk(4), False),
        ("echo-64", "echo, 64 B on 64 connections", round_trips(64, 64), True),
        ("echo-bulk", "echo, 4 bulk streams", streams, True),
    ):
        lineup = entries([SOCKETS, "netty:tuned"], workload, replace(VETH, echo=echo))
        figures = CPU if workload.depth == 1 else CPU_PER_KIB
        yield Row(f"netty-{name}", title, lineup, figures, [lead(NETTY, 2)], repeat=0.6)


def constrained_rows() -> Iterator[Row]:
    no_ring = Setup(settings={"tuning": {"io_uring": "off"}})
    lineup = entries(UNTUNED, round_trips(64, 64), no_ring)
    yield Row("no-uring", "`io_uring: off`, 64 B round trips", lineup, CPU, [lead(SHIPPED, 1)])

    readers = Workload(((8, 8), (8, MIB * MIB)), connections=500, rate=8000, sip=64 * KIB)
    setup = Setup(unprivileged=True, socket_buffers=256 * KIB)
    contenders = [*UNTUNED, "haproxy:splice", "nginx:64k"]
    lineup = entries(contenders, readers, setup, measures.slow_traffic)
    title = "unprivileged, 500 streams read at 1 MiB/s"
    yield Row("slow-readers", title, lineup, CPU_PER_KIB, leads(1, 1), fresh=True, repeat=0.6)

    contenders = [*peers.lineup("latency"), SOCKETS, DIRECT]
    lineup = entries(contenders, bulk(4), measure=measures.beside_traffic)
    title = "p99 of 64 B round trips beside 4 bulk streams"
    figures = (*LATENCY, "throughput")
    yield Row("mixed", title, lineup, figures, leads(2, 2), Placement.APART, probe=True)


def many_connection_rows() -> Iterator[Row]:
    resting = round_trips(64, MANY)
    lineup = entries(UNTUNED, resting, Setup(idle_seconds=3), measures.mass_timeout)
    title = "round trips while 9,000 connections time out at once"
    figures, targets = ("slowest", "p99", "p50"), [limit("slowest", "≤", 0.01)]
    row = Row("timeouts", title, lineup, figures, targets, Placement.APART, probe=True)
    yield replace(row, fresh=True, at_rest=True, repeat=0.6)

    lineup = entries(UNTUNED, resting, measure=measures.at_rest)
    targets = [limit("core_share", "≤", 0.001)]
    title = "9,000 idle connections"
    yield Row("idle", title, lineup, ("core_share",), targets, stretch=2, repeat=0.2)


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
        yield Row(f"table-{name}", title, [small, large], CPU, targets, stretch=0.25, repeat=2)

    largest = (tables[name][1] for name in ("source-hash", "routes", "rules"))
    lineup = [replace(entry, measure=measures.start_time) for entry in largest]
    targets = [limit("start", "≤", 1, entry.label) for entry in lineup]
    yield Row(
        "load-time", "loading a large file", lineup, ("start",), targets, fresh=True, repeat=0.6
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
    return replace(row, stretch=20, repeat=0.6)


def operating_rows() -> Iterator[Row]:
    steady = replace(round_trips(64, MANY), rate=10000)
    lineup = [variant("left alone", steady), variant("polled", steady, measures.polled_traffic)]
    targets = [
        limit("stats", "≤", 0.005, "polled"),
        limit("scrape", "≤", 0.005, "polled"),
        limit("listing", "≤", 0.1, "polled"),
        limit("why", "≤", 0.1, "polled"),
        ratio("polled", "left alone", 1.1, "p99"),
    ]
    title = "polling with 9,000 connections and 10,000 round trips a second"
    figures = (*LATENCY, "stats", "scrape", "listing", "why")
    yield Row("polling", title, lineup, figures, targets, Placement.APART, stretch=2)

    logs = {"no log": None, "text": "text", "JSON": "json"}
    lineup = [variant(name, CHURN, measures.logged_traffic, access_log=logs[name]) for name in logs]
    targets = [
        target
        for name in ("text", "JSON")
        for target in (ratio(name, "no log", 1.05), limit("dropped", "≤", 0, name))
    ]
    title = "the access log: connect, exchange, close"
    yield Row("access-log", title, lineup, (*CPU, "dropped"), targets, stretch=0.25, repeat=3)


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


HOP_ROWS = [*hop_rows()]
APPLICATION_ROWS = [*application_rows()]
# These set one figure of culvert on sockets beside HAProxy's and nginx's.
SOCKET_ROWS = [*tls_rows(), *memory_rows()]
NETTY_ROWS = [*netty_rows()]
UPGRADE_ROWS = [*upgrade_rows(), certificate_row()]
PUBLISHED = [*HOP_ROWS, *APPLICATION_ROWS, *SOCKET_ROWS, *NETTY_ROWS, *UPGRADE_ROWS]
# The rest guard against regressions, and are not on the page.
ROWS = [
    *PUBLISHED,
    *constrained_rows(),
    *many_connection_rows(),
    *table_rows(),
    *operating_rows(),
    discovery_row(),
]
