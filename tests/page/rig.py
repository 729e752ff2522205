"""A daemon and servers for the page to show, in a network namespace that has only loopback."""

import contextlib
import ctypes
import json
import os
import random
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Callable

from browser import eventually

CLONE_NEWNET = 0x40000000
PROGRAMS = Path("src").resolve()  # make runs this in the build folder
METRICS = "127.0.0.1:9100"
URL = f"http://{METRICS}/"

Address = tuple[str, int]


def enter_own_network() -> None:
    """Call it before any thread or program starts, so that all of them are inside."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise SystemExit(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def in_background(work: Callable[..., None], *arguments: Any) -> None:
    """The work ends quietly when its connection does."""

    def run() -> None:
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()


def make_certificate(path: Path, names: list[str], days: int) -> str:
    alternatives = ",".join(f"DNS:{name}" for name in names)
    subprocess.run(
        ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "group:P-256",
         "-subj", "/CN=test", "-addext", f"subjectAltName={alternatives}", "-days", str(days),
         "-out", path, "-keyout", path.with_suffix(".key")],
        check=True, capture_output=True,
    )  # fmt: skip
    return str(path)


class Server:
    """Answers whatever it reads with `reply`, after about `delay` seconds."""

    def __init__(self, address: Address, reply: bytes = b"ok\n", delay: float = 0) -> None:
        self.address, self.reply, self.delay = address, reply, delay
        self.start()

    def __str__(self) -> str:
        return "%s:%d" % self.address

    def start(self) -> None:
        self.socket = socket.create_server(self.address)
        self.address = self.socket.getsockname()
        in_background(self.accept, self.socket)

    def stop(self) -> None:
        """Refuses new clients."""
        self.socket.shutdown(socket.SHUT_RDWR)

    def accept(self, listener: socket.socket) -> None:
        with listener:
            while True:
                in_background(self.serve, listener.accept()[0])

    def serve(self, client: socket.socket) -> None:
        with client:
            while client.recv(65536):
                time.sleep(self.delay * random.uniform(0.5, 1.5))
                client.sendall(self.reply)


class Daemon:
    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.file, self.control = folder / "culvert.yaml", folder / "control"
        self.log = folder / "culvertd.log"
        config = {"metrics": METRICS, "control": str(self.control), **config}
        self.file.write_text(json.dumps(config))
        self.start()

    def start(self) -> None:
        with self.log.open("w") as log:
            self.process = subprocess.Popen([PROGRAMS / "culvertd", "-c", self.file], stderr=log)
        eventually(lambda: self.command("ready") or self.process.poll() is not None)
        assert self.command("ready"), self.log.read_text()

    def wait_for_pool(self, name: str, is_up: bool) -> None:
        assert eventually(lambda: self.command("ready", name) == is_up), self.log.read_text()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def command(self, *words: str) -> bool:
        command = [PROGRAMS / "culvertctl", "-s", self.control, *words]
        return subprocess.run(command, capture_output=True).returncode == 0
