"""Starts and warms up everything that one entry needs: its network, its proxy and its load."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import culvert
import peers
from dnsmasq import Dnsmasq
from load import Client, load_arguments
from model import Entry, Options, Placement, Row, Workload
from network import Address, Site
from processes import NOBODY, Process, as_nobody

PROBE = Workload(((64, 64),), connections=200, rate=4000)
WARM_UP_SECONDS = 0.05
JAVA_SAMPLE_SECONDS = 0.15
JAVA_WARM_SHARE = 0.02


def cores_for(placement: Placement, options: Options) -> tuple[list[int], list[int]]:
    """The proxy's cores and the load's."""
    if placement is Placement.SHARED:
        return [options.core], [options.core]
    assert options.other_core is not None
    both = [options.core, options.other_core]
    return (both, both) if placement is Placement.FREE else (both[:1], both[1:])


class Station:
    """A running proxy (none for a direct connection) at a site of its own."""

    def __init__(
        self, stack: contextlib.ExitStack, entry: Entry, cores: list[int], options: Options
    ) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.site = Site(stack, entry.setup)
        self.proxy: Process | None = None
        if entry.program == "direct":
            return
        command = self.command(entry, options)
        if entry.setup.named:
            self.dns = Dnsmasq(stack, self.site, self.folder, entry.setup.servers)
            command = self.dns.as_resolver_of(command)
        if entry.setup.unprivileged:
            os.chown(self.folder, NOBODY, NOBODY)
            command = as_nobody(command)
        began = time.monotonic()
        with self.site.proxy_host.entered():
            self.proxy = Process(command, cores, self.folder / f"{entry.program}.log")
        stack.callback(self.proxy.close)
        self.proxy.wait_until(lambda: self.is_ready(entry), "start")
        self.start_seconds = time.monotonic() - began

    def command(self, entry: Entry, options: Options) -> list[object]:
        if entry.program == "haproxy":
            return peers.haproxy_command(entry, self.site, self.folder)
        if entry.program == "nginx":
            return peers.nginx_command(entry, self.site, self.folder)
        if entry.program == "netty":
            return peers.netty_command(entry, self.site, options.out)
        # The build tree may be closed to other users.
        copy = entry.setup.unprivileged
        program = shutil.copy(options.culvertd, self.folder) if copy else options.culvertd
        return [program, "-c", culvert.write_config(entry, self.site, self.folder)]

    def answers_taken(self) -> int:
        """How often culvert has given a name new addresses."""
        assert self.proxy
        return self.proxy.log.read_text().count(" is now ")

    def is_ready(self, entry: Entry) -> bool:
        assert self.proxy
        if entry.setup.named:
            return self.answers_taken() >= entry.setup.servers
        if entry.program == "culvert":
            return bool(re.search(r"\bready\b", self.proxy.log.read_text()))
        last_bound = self.site.listen if entry.workload.names else self.site.probe_listen
        return self.site.proxy_host.listens(last_bound)


class Stations:
    """Gives each entry a new station, except that a warm JVM serves row after row."""

    def __init__(self, stack: contextlib.ExitStack, options: Options) -> None:
        self.lasting_stack = stack
        self.options = options
        self.warm: dict[object, Station] = {}

    def get(self, stack: contextlib.ExitStack, entry: Entry, cores: list[int]) -> Station:
        if entry.program != "netty":
            return Station(stack, entry, cores, self.options)
        key = (entry.contender, entry.setup.echo, *cores)
        if key not in self.warm:
            self.warm[key] = Station(self.lasting_stack, entry, cores, self.options)
        return self.warm[key]


class Rig:
    """A station with its load connected and at rest. Closing `stack` ends what it started."""

    def __init__(
        self, stack: contextlib.ExitStack, stations: Stations, row: Row, entry: Entry
    ) -> None:
        self.stack, self.entry, self.options = stack, entry, stations.options
        placement = self.options.placement or row.placement
        proxy_cores, self.load_cores = cores_for(placement, self.options)
        self.station = stations.get(stack, entry, proxy_cores)
        self.site, self.proxy = self.station.site, self.station.proxy
        self.control = culvert.Control(self.site, self.station.folder)

        site = self.site
        self.load = self.start_load("load", entry.workload, site.listen, site.server)
        if self.proxy:
            self.proxy.find_descendants()
        if not row.at_rest:
            self.warm_up()
        if row.probe:
            self.probe = self.start_load("probe", PROBE, site.probe_listen, site.probe_server)
            self.load.give_way()

    def start_load(self, name: str, workload: Workload, listen: Address, server: Address) -> Client:
        def start(role: str, arguments: list[object]) -> Process:
            program = self.options.build / "tests" / "bench" / f"bench-{role}"
            log = self.station.folder / f"{name}-{role}.log"
            process = Process([program, *arguments], self.load_cores, log)
            self.stack.callback(process.close)
            return process

        if self.entry.setup.servers > 1:
            server = server._replace(host="0.0.0.0")  # only ever inside a namespace
        header = ["-p"] if workload.names and self.proxy else []
        with self.site.load_host.entered():
            serving = start("server", [*header, *load_arguments(workload, server)])
        serving.read_line()
        # A direct client stands where the proxy would, so that it too crosses the link.
        with (self.site.load_host if self.proxy else self.site.proxy_host).entered():
            calling = start("client", load_arguments(workload, listen if self.proxy else server))
        client = Client(calling, serving)
        client.open(workload.connections)
        return client

    def warm_up(self) -> None:
        self.load.run(WARM_UP_SECONDS)
        if self.proxy and self.entry.program == "netty":
            java = self.proxy
            java.wait_until(lambda: self.compiling_share(java) < JAVA_WARM_SHARE, "warm up")

    def compiling_share(self, java: Process) -> float:
        """Of a stretch of the JVM's own CPU time: on a busy machine, wall time would deceive."""
        cpu, compiling = java.cpu_seconds(), peers.compiler_seconds(java)
        while (spent := java.cpu_seconds() - cpu) < JAVA_SAMPLE_SECONDS:
            self.load.run(WARM_UP_SECONDS)
        return (peers.compiler_seconds(java) - compiling) / spent
