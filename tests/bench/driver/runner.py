"""Measures one row: its entries take turns, round after round."""

import contextlib
import os
import re
import resource
import shutil

import measures
from model import BenchError, Entry, Options, Placement, Row, Sample
from network import can_isolate, kernel_setting
from processes import perf
from results import RowResult
from rig import Rig, Stations

# A tuning leaves the row after this many rounds if in each of them it was this far behind another
# configuration of the same peer.
TRIAL_ROUNDS = 2
HOPELESS = 1.1


def reason_to_skip(row: Row, options: Options) -> str:
    counts_calls = any(entry.measure is measures.calls_and_packets for entry in row.entries)
    if (counts_calls or any(entry.needs_root for entry in row.entries)) and not can_isolate():
        return "it needs root, to make network namespaces"
    congestion = row.entries[0].setup.congestion
    if congestion not in kernel_setting("net/ipv4/tcp_allowed_congestion_control").split():
        return f"{congestion} is not in net.ipv4.tcp_allowed_congestion_control"
    if any(entry.setup.named for entry in row.entries) and not shutil.which("dnsmasq"):
        return "it needs dnsmasq (package dnsmasq-base)"
    if counts_calls and not shutil.which("perf"):
        return "it needs perf (package linux-perf)"
    if (options.placement or row.placement) is not Placement.SHARED and options.other_core is None:
        return "it needs two cores"
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 20000:
        return "it needs a descriptor limit (ulimit -Hn) of 20,000"
    return ""


class RowRun:
    def __init__(self, row: Row, stations: Stations) -> None:
        self.row, self.stations, self.options = row, stations, stations.options
        self.rounds = max(round(self.options.rounds * row.repeat), 1)
        self.seconds = self.options.seconds * row.stretch
        placement = self.options.placement or row.placement
        self.result = RowResult(f"{self.rounds} × {self.seconds:.3g} s, {placement.value}")
        self.rigs: dict[str, Rig] = {}

    def start_rig(self, stack: contextlib.ExitStack, entry: Entry) -> Rig:
        rig = Rig(stack, self.stations, self.row, entry)
        if self.options.perf and rig.proxy:
            name = re.sub(r"\W+", "-", f"{self.row.name} {entry.label}")
            arguments = ["record", "-g", "-o", self.options.out / f"{name}.perf"]
            stack.enter_context(perf(arguments, rig.proxy, rig.station.folder / "record.log"))
        return rig

    def run_once(self, row_stack: contextlib.ExitStack, entry: Entry) -> Sample:
        if self.row.fresh:
            with contextlib.ExitStack() as stack:
                return entry.measure(self.start_rig(stack, entry), self.seconds)
        if entry.label not in self.rigs:
            self.rigs[entry.label] = self.start_rig(row_stack, entry)
        return entry.measure(self.rigs[entry.label], self.seconds)

    def is_hopeless(self, entry: Entry) -> bool:
        def runs(label: str) -> list[float]:
            return self.result.values(label, self.row.figures[0])

        siblings = (runs(e.label) for e in self.row.entries if e.program == entry.program)
        bests = [min(one_round) for one_round in zip(*filter(None, siblings))]
        behind = (own > HOPELESS * best for own, best in zip(runs(entry.label), bests))
        return entry.tuned and all(behind)

    def run_round(self, stack: contextlib.ExitStack, entries: list[Entry]) -> None:
        for entry in entries:
            try:
                sample = self.run_once(stack, entry)
                self.result.samples.setdefault(entry.label, []).append(sample)
            except (BenchError, OSError) as error:
                self.result.errors[entry.label] = str(error)
                self.result.samples.pop(entry.label, None)

    def run(self, entries: list[Entry]) -> RowResult:
        with contextlib.ExitStack() as stack:
            for number in range(1, self.rounds + 1):
                self.run_round(stack, entries)
                # Turning the order round cancels a steady drift of the machine.
                entries = [e for e in reversed(entries) if e.label not in self.result.errors]
                if number == TRIAL_ROUNDS:
                    entries = [entry for entry in entries if not self.is_hopeless(entry)]
        return self.result


def run_row(row: Row, entries: list[Entry], stations: Stations) -> RowResult:
    reason = reason_to_skip(row, stations.options)
    return RowResult(skipped=reason) if reason else RowRun(row, stations).run(entries)


def prepare_driver(options: Options) -> None:
    """Keeps the driver off the proxy's core, and gives its children every descriptor allowed."""
    if options.other_core is not None:
        os.sched_setaffinity(0, [options.other_core])
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
