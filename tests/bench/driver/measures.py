"""The ways to measure one run. Each takes a rig at rest and a length in seconds."""

import contextlib
import os
import signal
import time
from pathlib import Path
from typing import Callable, Iterator

from model import KIB, OFFLOADED, BenchError, Sample
from rig import Rig

IDLE_CONNECTIONS = 5000
# Lets a proxy give back what only the handshakes needed.
HANDSHAKE_REST_SECONDS = 1.5
# Culvert sets keepalive towards the server once a connection is a second old.
SET_UP_SECONDS = 1.5
LATENCIES = ("p50", "p99", "slowest")
LOG_FLUSH_SECONDS = 0.1


def latencies(tally: Sample) -> Sample:
    return {name: tally[name] for name in LATENCIES if name in tally}


@contextlib.contextmanager
def paths_taken(rig: Rig, sample: Sample) -> Iterator[None]:
    """Adds the shares of culvert's calls that were batched and of its bytes that were spliced, and
    how many bytes passed through its sockets."""
    if rig.entry.program != "culvert":
        yield
        return
    before = rig.control.ask("stats")["io"]
    yield
    after = rig.control.ask("stats")["io"]
    for figure, total, fast, plain in (
        ("batched", "socket_calls", "batched_calls", "plain_calls"),
        ("spliced", "socket_bytes", "spliced_bytes", "copied_bytes"),
    ):
        fast_count = after[fast] - before[fast]
        sample[total] = fast_count + after[plain] - before[plain]
        sample[figure] = fast_count / max(sample[total], 1)


def check_offloaded(rig: Rig, sample: Sample) -> None:
    if (forwarded := rig.control.forwarded()) < rig.lasting:
        raise BenchError(f"only {forwarded} of {rig.lasting} connections stayed offloaded")
    if sample["socket_bytes"] > 0 and not rig.entry.workload.churn:
        raise BenchError(f"{sample['socket_bytes']} bytes were relayed on sockets, not offloaded")


def idle_seconds(core: int) -> float:
    lines = Path("/proc/stat").read_text().splitlines()
    line = next(line for line in lines if line.startswith(f"cpu{core} "))
    return sum(map(int, line.split()[4:6])) / os.sysconf("SC_CLK_TCK")


def traffic(rig: Rig, seconds: float, linger: float = 0) -> Sample:
    """The elapsed time, and the proxy's CPU time, for the work that the load got done."""
    sample: Sample = {}
    with paths_taken(rig, sample):
        before = rig.proxy.settled_cpu_seconds() if rig.proxy else 0
        with rig.load.running() as tally:
            idle_before = idle_seconds(rig.options.core)
            time.sleep(seconds)
            idle = idle_seconds(rig.options.core) - idle_before
        time.sleep(linger)
        spent = {"cpu": rig.proxy.settled_cpu_seconds() - before} if rig.proxy else {}
    if tally["bytes"] == 0:
        raise BenchError("no traffic got through")
    if rig.entry.contender == OFFLOADED:
        check_offloaded(rig, sample)
    spent["time"] = tally["seconds"]
    for figure, total in spent.items():
        sample[f"{figure}_per_kib"] = total / (tally["bytes"] / KIB)
        if tally["exchanges"] > 0:
            sample[figure] = total / tally["exchanges"]
    return {
        **sample,
        **latencies(tally),
        "idle": idle / tally["seconds"],
        "rate": tally["exchanges"] / tally["seconds"],
        "throughput": tally["bytes"] / tally["seconds"],
    }


def application_traffic(rig: Rig, seconds: float) -> Sample:
    """The tool opens its connections anew in each run, so offloaded they spend their first 100 ms
    on sockets. That is counted, and culvert must have handed them all over before the end."""
    clients = rig.entry.workload.connections
    with rig.application.running(rig.client_host, rig.target, clients, seconds) as (tool, sample):
        if rig.entry.contender == OFFLOADED:
            time.sleep(0.15)
            while rig.control.forwarded() < rig.lasting + clients:
                if tool.child.poll() is not None:
                    raise BenchError("the run ended before all its connections were offloaded")
                time.sleep(0.05)
    return {**sample, "time": 1 / sample["rate"]}


def logged_traffic(rig: Rig, seconds: float) -> Sample:
    """Also counts the writing of records that lags behind the traffic."""
    sample = traffic(rig, seconds, linger=LOG_FLUSH_SECONDS)
    return {**sample, "dropped": rig.control.ask("stats")["log"]["access_dropped"]}


def slow_traffic(rig: Rig, seconds: float) -> Sample:
    """Every buffer on the way is full before and after, so what was read is what was relayed."""
    rig.load.run(seconds / 2)
    return traffic(rig, seconds)


def memory(rig: Rig, _seconds: float) -> Sample:
    """Resident memory that a warm proxy gains for each connection, idle after one exchange."""

    def resident_at_rest() -> int:
        assert rig.proxy
        time.sleep(HANDSHAKE_REST_SECONDS if rig.entry.workload.tls else 0)
        rig.proxy.settled_cpu_seconds()
        return rig.proxy.resident_bytes()

    before = resident_at_rest()
    rig.load.open(IDLE_CONNECTIONS)
    after = resident_at_rest()
    return {"memory": (after - before) / IDLE_CONNECTIONS, "resident": after}


def beside_traffic(rig: Rig, seconds: float) -> Sample:
    """The probe's latency while the load runs."""
    with rig.load.running() as background:
        time.sleep(0.02)
        probe = rig.probe.run(seconds)
    return {**latencies(probe), "throughput": background["bytes"] / background["seconds"]}


def at_rest(rig: Rig, seconds: float) -> Sample:
    assert rig.proxy
    time.sleep(SET_UP_SECONDS)
    before = rig.proxy.settled_cpu_seconds()
    time.sleep(seconds)
    return {"core_share": (rig.proxy.cpu_seconds() - before) / seconds}


def mass_timeout(rig: Rig, seconds: float) -> Sample:
    """Stops the proxy until every idle timeout is overdue, so that they really fire at once."""
    assert rig.proxy
    proxy = rig.proxy
    sockets = 2 * rig.entry.workload.connections
    if proxy.descriptors() < sockets:
        raise BenchError("connections timed out before all were open; is the machine busy?")
    proxy.send_signal(signal.SIGSTOP)
    time.sleep(rig.entry.setup.idle_seconds + 0.1)
    with rig.probe.running() as probe:
        proxy.send_signal(signal.SIGCONT)
        time.sleep(seconds)
        proxy.wait_until(lambda: proxy.descriptors() < sockets // 20, "close idle connections")
    return latencies(probe)


def start_time(rig: Rig, _seconds: float) -> Sample:
    return {"start": rig.station.start_seconds}


def polls(rig: Rig) -> dict[str, Callable[[], bytes]]:
    return {
        "stats": lambda: rig.control.fetch("stats"),
        "scrape": rig.control.scrape,
        "listing": lambda: rig.control.fetch("connections"),
        "why": lambda: rig.control.fetch("why"),
    }


def polled_traffic(rig: Rig, seconds: float) -> Sample:
    """Traffic's latency during one of each kind of poll, and how long each took to answer."""
    sample, replies = {}, {}
    with rig.load.running() as tally:
        for name, poll in polls(rig).items():
            began = time.monotonic()
            replies[name] = poll()
            sample[name] = time.monotonic() - began
            time.sleep(max(seconds / 4 - sample[name], 0))
    if replies["listing"].count(b'"listener"') != rig.entry.workload.connections:
        raise BenchError("the listing did not have every connection")
    return {**sample, **latencies(tally)}


def named_traffic(rig: Rig, seconds: float, move: bool = False) -> Sample:
    """dnsmasq reloads once a second even if no name moves, since it shares the load's core."""
    assert rig.proxy
    station, ticks = rig.station, max(round(seconds), 1)
    answers, cpu, began = station.answers_taken(), rig.proxy.cpu_seconds(), time.monotonic()
    with rig.load.running() as tally:
        for tick in range(1, ticks + 1):
            station.dns.reload(move)
            time.sleep(max(began + tick - time.monotonic(), 0))
    sample = {
        "core_share": (rig.proxy.cpu_seconds() - cpu) / (time.monotonic() - began),
        "moves": station.answers_taken() - answers,
        "start": station.start_seconds,
    }
    if move and sample["moves"] == 0:
        raise BenchError("no member changed")
    return {**sample, **latencies(tally)}


def moving_traffic(rig: Rig, seconds: float) -> Sample:
    return named_traffic(rig, seconds, move=True)


def upgrade(rig: Rig, _seconds: float) -> Sample:
    """The pause as the daemon reports it, and as the probe sees it across the whole command."""
    with rig.probe.running() as probe:
        time.sleep(0.02)
        reply = rig.control.ask("upgrade")
        time.sleep(0.02)
    rig.load.run(0)  # one exchange on each connection: it fails if any was lost
    return {"pause": reply["pause_seconds"], **latencies(probe)}


def upgrade_with_arrivals(rig: Rig, _seconds: float) -> Sample:
    """Also the longest that a new client of the load waits, from its connect to its reply."""
    with rig.load.running() as arrivals, rig.probe.running() as probe:
        time.sleep(0.02)
        reply = rig.control.ask("upgrade")
        time.sleep(0.02)
    return {
        "pause": reply["pause_seconds"],
        "new_connection": arrivals["slowest"],
        "start": rig.station.start_seconds,
        **latencies(probe),
    }
