"""Culvert's configuration for an entry, and its control socket and metrics endpoint."""

import ipaddress
import json
import socket
from pathlib import Path
from typing import Any

from dnsmasq import member_name
from load import certificates, server_name
from model import MIB, NO_BOSS, OFFLOADED, BenchError, Entry, Options, Setup
from network import Site

REPLY_LIMIT = 30.0


def pool(setup: Setup, site: Site) -> dict[str, Any]:
    first = ipaddress.IPv4Address("127.1.0.1")
    hosts = (member_name(i) if setup.named else first + i for i in range(setup.servers))
    servers = [f"{host}:{site.server.port}" for host in hosts]
    return {"servers": servers, "balance": setup.balance}


def routes(entry: Entry, site: Site) -> dict[str, Any]:
    """Each name has a pool of its own, as it would with a server of its own."""
    prefix = "*" if entry.setup.wildcards else "www"
    return {
        server_name(i).replace("www", prefix): {"servers": [str(site.server)], "send_proxy": "v1"}
        for i in range(entry.workload.names)
    }


def deny_rules(count: int) -> list[str]:
    """Odd addresses, spread among the client's even ones: none matches, and no two merge."""
    first = ipaddress.IPv4Address("127.2.0.1")
    return [f"{first + 2 * (i * 10000 // count)}/32" for i in range(count)]


def main_listener(entry: Entry, site: Site, options: Options) -> dict[str, Any]:
    setup = entry.setup
    listener: dict[str, Any] = {
        "listen": str(site.listen),
        "timeouts": {"idle": f"{setup.idle_seconds}s"},
    }
    if setup.echo:
        listener["mode"] = "echo"
    elif entry.workload.names:
        listener["routes"] = routes(entry, site)
    else:
        listener["to"] = pool(setup, site) if setup.servers > 1 else str(site.server)
    if entry.workload.tls:
        listener["tls"] = {"certificate": f"{certificates(options, setup.certificates)}/*.pem"}
    if setup.deny_rules:
        listener["deny"] = deny_rules(setup.deny_rules)
    return listener


def unused_listeners(setup: Setup, site: Site) -> dict[str, Any]:
    """Each has an address and a pool of its own."""
    first = ipaddress.IPv4Address("127.3.0.1")
    return {
        f"unused-{i}": {"listen": f"{first + i}:{site.listen.port}", "to": str(site.server)}
        for i in range(setup.listeners)
    }


def write_config(entry: Entry, site: Site, folder: Path, options: Options) -> Path:
    offload: dict[str, Any] = {"offload": True} if entry.contender == OFFLOADED else {}
    config: dict[str, Any] = {
        "threads": {"workers": 1, **({"boss": 0} if entry.contender == NO_BOSS else {})},
        "control": str(folder / "control.sock"),
        "metrics": str(site.metrics),
        "listeners": {
            "main": {**main_listener(entry, site, options), **offload},
            "probe": {"listen": str(site.probe_listen), "to": str(site.probe_server), **offload},
            **unused_listeners(entry.setup, site),
        },
        **entry.setup.settings,
    }
    if entry.setup.access_log:
        config["log"] = {"format": entry.setup.access_log, "access": str(folder / "access.log")}
    path = folder / "culvert.yaml"
    path.write_text(json.dumps(config, indent=1))
    return path


def converse(peer: socket.socket, address: str | tuple[str, int], request: str) -> bytes:
    with peer:
        peer.settimeout(REPLY_LIMIT)
        peer.connect(address)
        peer.sendall(request.encode())
        return b"".join(iter(lambda: peer.recv(MIB), b""))


class Control:
    """`fetch` and `scrape` leave the reply undecoded, so that timing them times only the daemon."""

    def __init__(self, site: Site, folder: Path) -> None:
        self.site = site
        self.path = folder / "control.sock"

    def fetch(self, command: str) -> bytes:
        reply = converse(socket.socket(socket.AF_UNIX), str(self.path), f"{command}\n")
        if not reply or reply.startswith(b'{"error"'):
            raise BenchError(f"{command} failed: {reply.decode().strip() or 'no reply'}")
        return reply

    def ask(self, command: str) -> Any:
        return json.loads(self.fetch(command))

    def forwarded(self) -> int:
        """How many connections the kernel forwards now."""
        return int(self.ask("stats")["offload"]["connections"])

    def scrape(self) -> bytes:
        with self.site.proxy_host.entered():
            peer = socket.socket()
        reply = converse(peer, self.site.metrics, "GET /metrics HTTP/1.0\r\n\r\n")
        if reply.split()[1:2] != [b"200"]:
            raise BenchError(f"the scrape failed: {reply[:80]!r}")
        return reply
