"""Times how long a Redis switchover interrupts the writes of a client behind each proxy."""

import argparse
import contextlib
import os
import random
import re
import socket
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Callable

import peers
from figures import duration
from model import HOME, BenchError, Setup
from network import Address, Site
from processes import WAIT_LIMIT, Process
from report import table

EXAMPLE = HOME.parent.parent / "conf" / "examples" / "redis-primary.yaml"
HAPROXY_TIMINGS = ("inter 1s", "inter 250ms fall 2")
METHODS = ("FAILOVER", "REPLICAOF")
WRITE_INTERVAL = 0.005


def ask(server: Address, command: str) -> str:
    words = ["redis-cli", "-h", server.host, "-p", str(server.port), *command.split()]
    return subprocess.run(words, capture_output=True, text=True, check=False).stdout


class Writer:
    """Connects again after any failure, a READONLY error included, as client libraries do."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.peer: socket.socket | None = None

    def close(self) -> None:
        if self.peer:
            self.peer.close()
        self.peer = None

    def write(self) -> bool:
        with contextlib.suppress(OSError):
            self.peer = self.peer or socket.create_connection(self.address, WAIT_LIMIT)
            self.peer.sendall(b"INCR count\r\n")
            if self.peer.recv(4096).startswith(b":"):
                return True
        self.close()
        return False

    def longest_gap(self, done: Callable[[], bool]) -> float:
        """Writes until one is acknowledged and `done` holds."""
        longest, latest = 0.0, time.monotonic()
        while time.monotonic() - latest < WAIT_LIMIT:
            if self.write():
                now = time.monotonic()
                longest, latest = max(longest, now - latest), now
                if done():
                    return longest
            time.sleep(WRITE_INTERVAL)
        raise BenchError("writes did not resume")

    def write_for(self, seconds: float) -> float:
        end = time.monotonic() + seconds
        return self.longest_gap(lambda: time.monotonic() > end)


class Trial:
    """A primary and two replicas. Closing `stack` ends all that it started."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        site = Site(stack, Setup())
        stack.enter_context(site.proxy_host.entered())
        self.listen = site.listen
        self.servers = [site.proxy_host.free_address() for _ in range(3)]
        for server in self.servers:
            command = ["redis-server", "--bind", server.host, "--port", server.port, "--save", ""]
            command += ["--dir", self.folder, "--dbfilename", f"{server.port}.rdb"]
            command += ["--logfile", "/dev/stderr", "--repl-diskless-sync-delay", 0]
            if server != self.servers[0]:
                command += ["--replicaof", *self.servers[0]]
            self.redis = self.start(f"redis-{server.port}", command)

    def start(self, name: str, command: list[object]) -> Process:
        process = Process(command, sorted(os.sched_getaffinity(0)), self.folder / f"{name}.log")
        self.stack.callback(process.close)
        return process

    def start_culvert(self, culvertd: Path) -> None:
        text = EXAMPLE.read_text().replace(':6379"', f'{self.listen}"')
        text = text.replace("10.0.0.0/8", "127.0.0.0/8")
        text = re.sub(r"10\.0\.2\.(\d):6379", lambda n: str(self.servers[int(n[1]) - 1]), text)
        if re.search(r"\b10\.\d+\.", text):
            raise BenchError(f"{EXAMPLE} names a host that has no stand-in")
        path = self.folder / "culvert.yaml"
        path.write_text(f"{text}control: {self.folder}/control.sock\n")
        self.start("culvert", [culvertd, "-c", path])

    def start_haproxy(self, timing: str) -> None:
        servers = dict(zip(("one", "two", "three"), self.servers))
        path = self.folder / "haproxy.cfg"
        values = {"listen": self.listen, "timing": timing, **servers}
        path.write_text(peers.fill("haproxy-redis.cfg", values))
        self.start("haproxy", ["haproxy", "-db", "-f", path])

    def switch(self, writer: Writer, method: str) -> float:
        old, new, _ = self.servers
        self.redis.wait_until(lambda: ask(old, "role").count(old.host) == 2, "replicate")
        # Every check settles, and the switch falls anywhere between two of them.
        writer.write_for(2.5 + random.random())
        if method == "FAILOVER":
            steps = [(old, f"failover to {new.host} {new.port}")]
        else:
            steps = [(old, f"replicaof {new.host} {new.port}"), (new, "replicaof no one")]
        began = time.monotonic()
        for server, command in steps:
            if (reply := ask(server, command)) != "OK\n":
                raise BenchError(f"{command}: {reply}")
        commanding = time.monotonic() - began
        gap = commanding + writer.write_for(0.5)
        if not ask(new, "role").startswith("master"):
            raise BenchError("the switchover did not happen")
        return gap


def run_once(start_proxy: Callable[[Trial], None], method: str) -> float:
    with contextlib.ExitStack() as stack:
        trial = Trial(stack)
        start_proxy(trial)
        return trial.switch(stack.enter_context(contextlib.closing(Writer(trial.listen))), method)


def cell(start_proxy: Callable[[Trial], None], method: str, rounds: int) -> str:
    gaps = sorted(run_once(start_proxy, method) for _ in range(rounds))
    return f"{duration(statistics.median(gaps))} ({duration(gaps[0])} to {duration(gaps[-1])})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("culvertd", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    proxies = {"culvert, the example": partial(Trial.start_culvert, culvertd=options.culvertd)}
    for timing in HAPROXY_TIMINGS:
        proxies[f"HAProxy, `{timing}`"] = partial(Trial.start_haproxy, timing=timing)
    lines = [["", *(f"by `{method}`" for method in METHODS)]]
    for label, start_proxy in proxies.items():
        lines.append([label, *(cell(start_proxy, method, options.rounds) for method in METHODS)])
    print(table(lines))


if __name__ == "__main__":
    main()
