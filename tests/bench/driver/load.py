"""The driver's side of the load generator in load/."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Iterator

from model import Options, Sample, Workload
from network import Address
from processes import Process


def load_arguments(workload: Workload, address: Address) -> list[object]:
    return [
        *("-d", workload.depth, "-r", workload.rate, "-s", workload.sip),
        *("-n", workload.names, "-a", workload.sources),
        *(["-c"] if workload.churn else []),
        *(["-t"] if workload.tls else []),
        *(["-u"] if workload.resume else []),
        *address,
        *(f"{request}:{reply}" for request, reply in workload.exchanges),
    ]


def server_name(index: int) -> str:
    """As load/preamble.c spells it."""
    return f"www.host{index:05}.example.test"


def certificates(options: Options, count: int) -> Path:
    """A folder of `count` PEM files, the first of them 00000.pem. It is kept for later runs."""
    path = options.out / f"certificates-{count}"
    if not path.is_dir():
        draft = path.with_suffix(".draft")
        draft.mkdir(0o700, exist_ok=True)
        subprocess.run([options.programs / "bench-certificates", draft, str(count)], check=True)
        draft.rename(path)
    return path


class Client:
    def __init__(self, process: Process, server: Process) -> None:
        self.process = process
        self.server = server

    def read_tally(self) -> Sample:
        try:
            tally: Sample = json.loads(self.process.read_line())
            return tally
        finally:
            # A server that meets a wrong byte exits. That is the cause of what the client saw.
            if self.server.log.stat().st_size > 0:
                raise self.server.failure("ended")

    def give_way(self) -> None:
        """From now on, anything else on their core runs before this client and its server."""
        for process in self.process, self.server:
            os.sched_setscheduler(process.child.pid, os.SCHED_IDLE, os.sched_param(0))

    def open(self, connections: int) -> None:
        self.process.write_line(f"open {connections}")
        self.read_tally()

    @contextlib.contextmanager
    def running(self) -> Iterator[Sample]:
        """Makes traffic for the length of the block, then fills in the tally that it yielded."""
        tally: Sample = {}
        self.process.write_line("run")
        yield tally
        self.process.write_line("stop")
        tally.update(self.read_tally())

    def run(self, seconds: float) -> Sample:
        with self.running() as tally:
            time.sleep(seconds)
        return tally
