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
from applications import APPLICATIONS
from dnsmasq import Dnsmasq
from load import Client, load_arguments
from model import DIRECT, NAT, OFFLOADED, Entry, Options, Placement, Row, Workload
from network import Address, Host, Site
from processes import NOBODY, Process, as_nobody

PROBE = Workload(((64, 64),), connections=200, rate=4000)
WITNESS = Workload(((64, 64),), connections=1)
WARM_UP_SECONDS = 0.05
HANDOVER_LIMIT = 10.0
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
    """A running proxy (none for a direct connection or NAT) at a site of its own."""

    def __init__(
        self, stack: contextlib.ExitStack, entry: Entry, cores: list[int], options: Options
    ) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.site = Site(stack, entry.setup)
        self.proxy: Process | None = None
        if entry.program == NAT:
            peers.set_up_nat(self.site)
        if entry.program in (DIRECT, NAT):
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
            return peers.haproxy_command(entry, self.site, self.folder, options)
        if entry.program == "nginx":
            return peers.nginx_command(entry, self.site, self.folder, options)
        if entry.program == "netty":
            return peers.netty_command(entry, self.site, options.out)
        # The build tree may be closed to other users.
        copy = entry.setup.unprivileged
        program = shutil.copy(options.culvertd, self.folder) if copy else options.culvertd
        return [program, "-c", culvert.write_config(entry, self.site, self.folder, options)]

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


class Rig:
    """A station with its load connected and at rest. Closing `stack` ends what it started."""

    def __init__(
        self, stack: contextlib.ExitStack, row: Row, entry: Entry, options: Options
    ) -> None:
        self.stack, self.entry, self.options = stack, entry, options
        proxy_cores, self.load_cores = cores_for(options.placement or row.placement, options)
        self.station = Station(stack, entry, proxy_cores, options)
        self.site, self.proxy = self.station.site, self.station.proxy
        self.control = culvert.Control(self.site, self.station.folder)

        site, workload = self.site, entry.workload
        direct = entry.program == DIRECT
        self.client_host: Host = site.proxy_host if direct else site.client_host
        self.target = site.server if direct else site.listen
        if workload.application:
            application = APPLICATIONS[workload.application]
            self.application = application(stack, site, self.station.folder, self.load_cores)
        else:
            self.load = self.start_load("load", workload, self.target, site.server)
            if not row.at_rest:
                self.warm_up()
        if entry.contender == OFFLOADED:
            self.hand_over()
        if row.probe:
            target = site.probe_server if direct else site.probe_listen
            self.probe = self.start_load("probe", PROBE, target, site.probe_server)
            self.load.give_way()

    def start_load(self, name: str, workload: Workload, target: Address, server: Address) -> Client:
        def start(role: str, host: Host, arguments: list[object]) -> Process:
            command = [self.options.programs / f"bench-{role}", *arguments]
            log = self.station.folder / f"{name}-{role}.log"
            with host.entered():
                process = Process(command, self.load_cores, log)
            self.stack.callback(process.close)
            return process

        if self.entry.setup.servers > 1:
            server = server._replace(host="0.0.0.0")  # only ever inside a namespace
        header = ["-p"] if workload.names and self.proxy else []
        arguments = [*header, *load_arguments(workload, server)]
        serving = start("server", self.site.server_host, arguments)
        serving.read_line()
        calling = start("client", self.client_host, load_arguments(workload, target))
        client = Client(calling, serving)
        client.open(workload.connections)
        if self.proxy:
            self.proxy.find_descendants()
        return client

    def hand_over(self) -> None:
        """Runs the load until the kernel forwards all of it. If the load has no lasting connections
        yet, one through the probe's listener shows that culvert has not fallen back to sockets."""
        assert self.proxy
        workload, site = self.entry.workload, self.site
        if workload.churn or workload.application:
            load = self.start_load("witness", WITNESS, site.probe_listen, site.probe_server)
            self.lasting = WITNESS.connections
        else:
            load, self.lasting = self.load, workload.connections
        deadline = time.monotonic() + HANDOVER_LIMIT
        while (forwarded := self.control.forwarded()) < self.lasting:
            if time.monotonic() > deadline:
                raise self.proxy.failure(f"offloaded {forwarded} of {self.lasting} connections")
            load.run(WARM_UP_SECONDS)
        self.proxy.find_descendants()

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
