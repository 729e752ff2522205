"""Measures one row: its entries take turns, round after round."""

import contextlib
import os
import re
import resource
import shutil
import statistics

from model import BenchError, Entry, Options, Placement, Row, Sample
from network import can_isolate, kernel_setting
from processes import perf
from results import HOP_BASES, RowResult
from rig import Rig

TRIAL_ROUNDS = 3
TRIAL_SHARE = 0.125  # of a run's length


def reason_to_skip(row: Row, options: Options) -> str:
    if any(entry.needs_root for entry in row.entries) and not can_isolate():
        return "it needs root, to make network namespaces"
    congestion = row.entries[0].setup.congestion
    if congestion not in kernel_setting("net/ipv4/tcp_allowed_congestion_control").split():
        return f"{congestion} is not in net.ipv4.tcp_allowed_congestion_control"
    if any(entry.setup.named for entry in row.entries) and not shutil.which("dnsmasq"):
        return "it needs dnsmasq (package dnsmasq-base)"
    if (options.placement or row.placement) is not Placement.SHARED and options.other_core is None:
        return "it needs two cores"
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 20000:
        return "it needs a descriptor limit (ulimit -Hn) of 20,000"
    return ""


def finalists(entries: list[Entry], scores: dict[str, float]) -> list[Entry]:
    """Of the peers with a score, the best configuration of each program and the best as shipped."""
    ranked = sorted((e for e in entries if e.label in scores), key=lambda e: scores[e.label])
    best_of_each = {entry.program: entry for entry in reversed(ranked)}
    kept = [*best_of_each.values(), *[entry for entry in ranked if not entry.tuned][:1]]
    return [entry for entry in entries if entry in kept or not entry.is_peer]


class RowRun:
    def __init__(self, stack: contextlib.ExitStack, row: Row, options: Options) -> None:
        self.stack, self.row, self.options = stack, row, options
        self.rounds = max(round(options.rounds * row.repeat), 1)
        self.seconds = options.seconds * row.stretch
        placement = options.placement or row.placement
        self.result = RowResult(f"{self.rounds} × {self.seconds:.3g} s, {placement.value}")
        self.rigs: dict[str, Rig] = {}

    def start_rig(self, stack: contextlib.ExitStack, entry: Entry) -> Rig:
        rig = Rig(stack, self.row, entry, self.options)
        if self.options.perf and rig.proxy:
            name = re.sub(r"\W+", "-", f"{self.row.name} {entry.label}")
            arguments = ["record", "-g", "-o", self.options.out / f"{name}.perf"]
            stack.enter_context(perf(arguments, rig.proxy, rig.station.folder / "record.log"))
        return rig

    def run_once(self, entry: Entry, seconds: float) -> Sample:
        if self.row.fresh:
            with contextlib.ExitStack() as stack:
                return entry.measure(self.start_rig(stack, entry), seconds)
        if entry.label not in self.rigs:
            self.rigs[entry.label] = self.start_rig(self.stack, entry)
        return entry.measure(self.rigs[entry.label], seconds)

    def take_turns(
        self, entries: list[Entry], rounds: int, seconds: float
    ) -> dict[str, list[Sample]]:
        samples: dict[str, list[Sample]] = {entry.label: [] for entry in entries}
        for _ in range(rounds):
            for entry in entries:
                try:
                    samples[entry.label].append(self.run_once(entry, seconds))
                except (BenchError, OSError) as error:
                    self.result.errors[entry.label] = str(error)
                    del samples[entry.label]
            # Turning the order round cancels a steady drift of the machine.
            entries = [entry for entry in reversed(entries) if entry.label in samples]
        return samples

    def run(self, entries: list[Entry]) -> RowResult:
        peers = [entry for entry in entries if entry.is_peer]
        if len(peers) > 3 and not self.row.fresh:
            figure = HOP_BASES.get(self.row.figures[0], self.row.figures[0])
            trial = self.take_turns(peers, TRIAL_ROUNDS, self.seconds * TRIAL_SHARE)
            for label, samples in trial.items():
                self.result.trial[label] = statistics.median(run[figure] for run in samples)
            entries = finalists(entries, self.result.trial)
        self.result.samples = self.take_turns(entries, self.rounds, self.seconds)
        return self.result


def run_row(row: Row, entries: list[Entry], options: Options) -> RowResult:
    if reason := reason_to_skip(row, options):
        return RowResult(skipped=reason)
    with contextlib.ExitStack() as stack:
        return RowRun(stack, row, options).run(entries)


def prepare_driver(options: Options) -> None:
    """Keeps the driver off the proxy's core, and gives its children every descriptor allowed."""
    if options.other_core is not None:
        os.sched_setaffinity(0, [options.other_core])
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
