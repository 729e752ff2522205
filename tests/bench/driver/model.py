"""What a benchmark row is made of. Plain data: rows.py declares it and the runner follows it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from rig import Rig
    from targets import Target

KIB = 1024
MIB = 1024 * KIB
HOME = Path(__file__).resolve().parent.parent

DIRECT, NAT = "direct", "nat"
SOCKETS, OFFLOADED, NO_BOSS = "culvert", "culvert:offload", "culvert:boss-0"
PEER_NAMES = {"haproxy": "HAProxy", "nginx": "nginx", "netty": "Netty"}

# One run's figures by name, in seconds, bytes or counts. figures.py lists the names.
Sample = dict[str, float]


class BenchError(Exception):
    """A contender or the load failed; the message says how."""


class Placement(enum.Enum):
    SHARED = "load on the proxy's core"
    APART = "load on another core"
    FREE = "proxy and load free to use two cores"


class Link(enum.Enum):
    LOOPBACK = enum.auto()
    VETH = enum.auto()
    VETH_WITHOUT_GSO = enum.auto()


@dataclass(frozen=True)
class Workload:
    """The load generator's plan; load/plan.h explains each field."""

    exchanges: tuple[tuple[int, int], ...]
    connections: int
    depth: int = 1
    rate: int = 0
    sip: int = 0
    names: int = 0
    sources: int = 0
    churn: bool = False
    tls: bool = False
    resume: bool = False
    application: str = ""  # a key of applications.APPLICATIONS, in place of the load generator


@dataclass(frozen=True)
class Setup:
    """What the proxy is asked to do, and where."""

    echo: bool = False
    idle_seconds: int = 3600
    wildcards: bool = False  # for a workload with names: route each by a wildcard
    link: Link = Link.LOOPBACK
    # Reno is open to every namespace and, like the usual default CUBIC, uses no pacing timers.
    congestion: str = "reno"
    unprivileged: bool = False
    socket_buffers: int | None = None  # a cap on the kernel's autotuning, in bytes
    # The rest is for culvert alone.
    certificates: int = 1  # for a workload with TLS
    servers: int = 1
    named: bool = False  # the servers are host names, which dnsmasq serves
    balance: str = "round_robin"
    listeners: int = 0  # more of them, which get no clients
    deny_rules: int = 0
    access_log: str | None = None  # its format
    settings: dict[str, Any] = field(default_factory=dict)  # top-level keys


@dataclass(frozen=True)
class Entry:
    """One line of a row's table. Its contender is one of the names above, PEER or PEER:TUNING."""

    label: str
    contender: str
    workload: Workload
    setup: Setup
    measure: Callable[[Rig, float], Sample]

    @property
    def program(self) -> str:
        return self.contender.partition(":")[0]

    @property
    def tuned(self) -> bool:
        return ":" in self.contender

    @property
    def is_peer(self) -> bool:
        return self.program in PEER_NAMES

    @property
    def needs_root(self) -> bool:
        setup = self.setup
        own_network = setup.link is not Link.LOOPBACK or setup.congestion != Setup.congestion
        return own_network or setup.unprivileged or setup.servers > 1 or setup.listeners > 0


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    entries: list[Entry]
    figures: tuple[str, ...]  # the main one first
    targets: list[Target]
    placement: Placement = Placement.SHARED
    probe: bool = False  # time small round trips through a second listener of the same proxy
    fresh: bool = False  # start everything anew for each run, one contender at a time
    at_rest: bool = False  # the connections stay silent after their first exchange
    stretch: float = 1  # multiplies the length of a run
    repeat: float = 1  # multiplies the number of rounds


@dataclass(frozen=True)
class Options:
    programs: Path  # the folder of the load generator
    out: Path
    culvertd: Path
    rounds: int
    seconds: float
    core: int
    other_core: int | None
    placement: Placement | None  # overrides each row's own
    perf: bool
