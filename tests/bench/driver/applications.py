"""Real servers with their own benchmark tools, in place of the load generator."""

import abc
import contextlib
import csv
import functools
import re
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

from model import Sample
from network import Address, Host, Site
from processes import NOBODY, Process, as_nobody


class Application(abc.ABC):
    """Starts the server. Closing `stack` ends it."""

    def __init__(
        self, stack: contextlib.ExitStack, site: Site, folder: Path, cores: list[int]
    ) -> None:
        self.folder, self.cores = folder, cores
        # The tools take a count of requests, so each run is sized by the rate of the one before.
        self.rate = 20000.0
        command = self.prepare_server(site.server)
        with site.server_host.entered():
            server = Process(command, cores, folder / "server.log")
        stack.callback(server.close)
        server.wait_until(lambda: "ready to accept" in server.log.read_text().lower(), "start")

    @abc.abstractmethod
    def prepare_server(self, address: Address) -> list[object]:
        """Returns its command."""

    @abc.abstractmethod
    def tool_command(self, target: Address, clients: int, requests: int) -> list[object]:
        ...

    @abc.abstractmethod
    def read_report(self, output: str) -> Sample:
        """The rate, p50 and p99, as the tool measured them."""

    @contextlib.contextmanager
    def running(
        self, host: Host, target: Address, clients: int, seconds: float
    ) -> Iterator[tuple[Process, Sample]]:
        """Starts the tool. After the block it waits for it, and fills in the sample."""
        command = self.tool_command(target, clients, max(round(self.rate * seconds), 10 * clients))
        with host.entered():
            tool = Process(command, self.cores, self.folder / "tool.log")
        with contextlib.closing(tool):
            sample: Sample = {}
            yield tool, sample
            sample.update(self.read_report(tool.read_to_end()))
        self.rate = sample["rate"]


class Redis(Application):
    def prepare_server(self, address: Address) -> list[object]:
        return [
            *("redis-server", "--bind", address.host, "--port", address.port, "--save", ""),
            *("--protected-mode", "no", "--dir", self.folder, "--logfile", "/dev/stderr"),
        ]

    def tool_command(self, target: Address, clients: int, requests: int) -> list[object]:
        place = ("-h", target.host, "-p", target.port)
        return ["redis-benchmark", *place, "-c", clients, "-n", requests, "-t", "set", "--csv"]

    def read_report(self, output: str) -> Sample:
        (line,) = csv.DictReader(output.splitlines())
        latencies = {name: float(line[f"{name}_latency_ms"]) / 1e3 for name in ("p50", "p99")}
        return {"rate": float(line["rps"]), **latencies}


def postgres_program(name: str) -> Path:
    """Debian keeps the server's programs off the PATH."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


@functools.cache
def postgres_template() -> tempfile.TemporaryDirectory[str]:
    """Holds `data`, a cluster with pgbench's tables. It is removed when the driver exits."""
    holder = tempfile.TemporaryDirectory(prefix="bench-")
    shutil.chown(holder.name, NOBODY)

    def run(program: str, *arguments: str) -> None:
        command: Sequence[object] = as_nobody([postgres_program(program), *arguments])
        subprocess.run([*map(str, command)], cwd=holder.name, stdout=subprocess.DEVNULL, check=True)

    run("initdb", "-D", "data", "-U", "bench", "--auth=trust", "--no-sync", "--locale=C")
    with Path(holder.name, "data", "pg_hba.conf").open("a") as rules:
        rules.write("host all bench 198.18.0.0/15 trust\n")
    options = f"-h '' -k {holder.name} -F"
    run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
    try:
        tables = ["pgbench", "-h", holder.name, "-U", "bench", "--initialize", "postgres"]
        subprocess.run(tables, capture_output=True, check=True)
    finally:
        run("pg_ctl", "stop", "-D", "data")
    return holder


class Postgres(Application):
    def prepare_server(self, address: Address) -> list[object]:
        data = self.folder / "data"
        subprocess.run(["cp", "-a", Path(postgres_template().name, "data"), data], check=True)
        self.folder.chmod(0o755)
        server = [postgres_program("postgres"), "-D", data, "-h", address.host, "-p", address.port]
        # Its shared memory must go when it is killed.
        server += ["-k", "", "-F", "-c", "dynamic_shared_memory_type=mmap"]
        return ["unshare", "--ipc", *as_nobody(server)]

    def tool_command(self, target: Address, clients: int, requests: int) -> list[object]:
        return [
            *("pgbench", "-h", target.host, "-p", target.port, "-U", "bench", "--no-vacuum"),
            *("--select-only", "--protocol=prepared", "-c", clients, "-t", requests // clients),
            *("--log", f"--log-prefix={self.folder}/latencies", "postgres"),
        ]

    def read_report(self, output: str) -> Sample:
        (log,) = self.folder.glob("latencies.*")
        seconds = [int(line.split()[2]) / 1e6 for line in log.read_text().splitlines()]
        log.unlink()
        percentiles = statistics.quantiles(seconds, n=100)
        (rate,) = re.findall(r"^tps = ([\d.]+)", output, re.MULTILINE)
        return {"rate": float(rate), "p50": percentiles[49], "p99": percentiles[98]}


APPLICATIONS: dict[str, type[Application]] = {"pgbench": Postgres, "redis": Redis}
