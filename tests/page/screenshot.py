"""Plays a scene, and writes a picture of the status page to a path. It needs an idle host."""

import math
import random
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

from browser import Browser
from rig import URL, Daemon, Server, enter_own_network, in_background, make_certificate

SECONDS = 46


def start_servers(network: str, port: int, count: int, size: int, delay: float) -> list[Server]:
    hosts = [f"{network}.{11 + i}" for i in range(count)]
    for host in hosts:
        subprocess.run(["ip", "address", "add", host, "dev", "lo"], check=True)
    return [Server((host, port), bytes(size), delay) for host in hosts]


def pool(prefix: str, servers: list[Server], **keys: str) -> dict[str, object]:
    named = [{"name": f"{prefix}{i}", "address": str(each)} for i, each in enumerate(servers, 1)]
    return {"servers": named, "check": {"interval": "1s"}, **keys}


def session(port: int, tls: ssl.SSLContext | None, requests: int, pause: float) -> None:
    plain = socket.create_connection(("127.0.0.1", port))
    with tls.wrap_socket(plain, server_hostname="api.example.com") if tls else plain as connection:
        for _ in range(requests):
            connection.sendall(bytes(200))
            connection.recv(1 << 20)
            time.sleep(random.uniform(0, 2 * pause))


def send_clients(per_second: float, period: float, start_one: Callable[[], None]) -> None:
    """Their rate swells and ebbs."""
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < 2 * SECONDS:
        in_background(start_one)
        swell = 1 + 0.35 * math.sin(2 * math.pi * elapsed / period)
        time.sleep(random.expovariate(per_second * swell))


def play(folder: Path, browser: Browser) -> bytes:
    api = start_servers("10.0.1", 8080, 4, 16000, 0.004)
    postgres = start_servers("10.0.2", 5432, 2, 3000, 0.001)
    certificates = [
        make_certificate(folder / "api.pem", ["api.example.com"], 61),
        make_certificate(folder / "www.pem", ["example.com", "www.example.com"], 34),
    ]
    daemon = Daemon(folder, {
        "threads": {"workers": 2},
        "listeners": {
            "db": {"listen": "127.0.0.1:5432", "to": "postgres"},
            "https": {"listen": ":443", "to": "api", "tls": {"certificate": certificates}},
        },
        "pools": {"api": pool("api", api), "postgres": pool("db", postgres, balance="failover")},
    })  # fmt: skip
    try:
        tls = ssl.create_default_context(cafile=certificates[0])
        in_background(send_clients, 40, 35, lambda: session(443, tls, 8, 0.3))
        in_background(send_clients, 4, 25, lambda: session(5432, None, 40, 0.2))
        steps = [api[1].stop, api[1].start, lambda: browser.open(URL), api[2].stop, lambda: None]
        for step, share in zip(steps, [0.2, 0.15, 0.1, 0.3, 0.25]):
            time.sleep(share * SECONDS)
            step()
        return browser.screenshot()
    finally:
        daemon.kill()


def main() -> None:
    enter_own_network()
    with tempfile.TemporaryDirectory() as name:
        browser = Browser(Path(name))
        try:
            browser.set_screen((1200, 800), scale=1.5)
            picture = play(Path(name), browser)
        finally:
            browser.close()
    subprocess.run(["pngquant", "--nofs", "--strip", "--force", "--output", sys.argv[1], "-"],
                   input=picture, check=True)  # fmt: skip


if __name__ == "__main__":
    main()
