"""Child processes: starting them on chosen cores, reading their costs, and ending them."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator, Sequence

from model import KIB, BenchError

WAIT_LIMIT = 30.0
NOBODY = 65534


class Process:
    """A child with all its descendants. Its standard error goes to `log`."""

    def __init__(self, command: Sequence[object], cores: Sequence[int], log: Path) -> None:
        self.log = log
        pinned = ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]
        with log.open("w") as stderr:
            self.child = subprocess.Popen(
                pinned, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, bufsize=0
            )
        self.pids = [self.child.pid]

    def close(self) -> None:
        if self.child.poll() is None:
            self.find_descendants()
            for pid in self.pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        with self.child:  # closes the pipes and waits
            pass

    def failure(self, what: str) -> BenchError:
        last_lines = self.log.read_text(errors="replace").strip().splitlines()[-3:]
        return BenchError(f"{self.log.stem} {what}: {' / '.join(last_lines) or 'it said nothing'}")

    def write_line(self, line: str) -> None:
        assert self.child.stdin
        try:
            self.child.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self.failure("ended") from None

    def read_line(self) -> bytes:
        assert self.child.stdout
        line: bytes = self.child.stdout.readline()
        if not line:
            raise self.failure("ended")
        return line

    def read_to_end(self) -> str:
        try:
            output: bytes = self.child.communicate(timeout=WAIT_LIMIT)[0]
        except subprocess.TimeoutExpired:
            raise self.failure("did not finish") from None
        if self.child.returncode != 0:
            raise self.failure("failed")
        return output.decode()

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + WAIT_LIMIT
        while not condition():
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"did not {what}")
            time.sleep(0.002)

    def find_descendants(self) -> None:
        self.pids = [self.child.pid]
        for pid in self.pids:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    self.pids += map(int, children.read_text().split())

    def send_signal(self, number: signal.Signals) -> None:
        for pid in self.pids:
            os.kill(pid, number)

    def cpu_seconds(self) -> float:
        """User and system time of every thread, ended ones too, from the scheduler's clock."""
        # The clock ids are those that clock_getcpuclockid(3) returns.
        return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in self.pids) / 1e9

    def settled_cpu_seconds(self) -> float:
        """Lets it finish what the load left behind, such as the last closes."""
        latest = self.cpu_seconds()
        for _ in range(50):
            time.sleep(0.002)
            previous, latest = latest, self.cpu_seconds()
            if latest == previous:
                break
        return latest

    def resident_bytes(self) -> int:
        text = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.pids)
        return KIB * sum(map(int, re.findall(r"^Rss: +(\d+)", text, re.MULTILINE)))

    def descriptors(self) -> int:
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in self.pids)


def as_nobody(command: Sequence[object]) -> list[object]:
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *command]


@contextlib.contextmanager
def perf(arguments: Sequence[object], subject: Process, log: Path) -> Iterator[None]:
    """Runs a perf command on `subject` for the length of the block."""
    # perf starts `cat` once it is counting, and stops when `cat` ends.
    command = ["perf", *arguments, "-p", ",".join(map(str, subject.pids)), "--", "cat"]
    process = Process(command, sorted(os.sched_getaffinity(0)), log)
    try:
        process.write_line("")
        process.read_line()
        yield
    finally:
        process.child.communicate()
