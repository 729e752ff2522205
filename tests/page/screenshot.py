"""Plays a scene for a few minutes, and writes a picture of the status page to the path given."""

import math
import random
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import Browser
from rig import URL, Daemon, Server, enter_own_network, in_background, make_certificate

SECONDS = 180


def start_servers(network: str, port: int, count: int, size: int, delay: float) -> list[Server]:
    hosts = [f"{network}.{11 + i}" for i in range(count)]
    for host in hosts:
        subprocess.run(["ip", "address", "add", host, "dev", "lo"], check=True)
    return [Server((host, port), bytes(size), delay) for host in hosts]


def pool(prefix: str, servers: list[Server], **keys: str) -> dict[str, object]:
    named = [{"name": f"{prefix}{i}", "address": str(each)} for i, each in enumerate(servers, 1)]
    return {"servers": named, "check": {"interval": "1s"}, **keys}


def session(port: int, requests: int, pause: float) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for _ in range(requests):
            connection.sendall(bytes(200))
            connection.recv(1 << 20)
            time.sleep(random.uniform(0, 2 * pause))


def send_clients(port: int, per_second: float, requests: int, pause: float) -> None:
    """Their rate swells and ebbs."""
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < SECONDS + 30:
        in_background(session, port, requests, pause)
        time.sleep(random.expovariate(per_second * (1 + 0.3 * math.sin(elapsed / 14 + port))))


def play(folder: Path, browser: Browser) -> bytes:
    api = start_servers("10.0.1", 8080, 4, 24000, 0.004)
    postgres = start_servers("10.0.2", 5432, 2, 3000, 0.001)
    certificates = [
        make_certificate(folder / "api.pem", ["api.example.com"], 61),
        make_certificate(folder / "www.pem", ["example.com", "www.example.com"], 34),
    ]
    daemon = Daemon(folder, {
        "threads": {"workers": 2},
        "listeners": {
            "db": {"listen": "127.0.0.1:5432", "to": "postgres"},
            "web": {"listen": ":80", "to": "api"},
            "web-tls": {"listen": ":443", "to": "api", "tls": {"certificate": certificates}},
        },
        "pools": {"api": pool("api", api), "postgres": pool("db", postgres, balance="failover")},
    })  # fmt: skip
    try:
        in_background(send_clients, 80, 40, 8, 0.3)
        in_background(send_clients, 5432, 3, 60, 0.2)
        steps = [api[1].stop, api[1].start, lambda: browser.open(URL), api[2].stop, lambda: None]
        for step, share in zip(steps, [0.25, 0.12, 0.25, 0.14, 0.24]):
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
