"""dnsmasq as the DNS server for a pool of names, inside the proxy's network namespace."""

import contextlib
import ipaddress
import os
import signal
from pathlib import Path

from network import Address, Site
from processes import Process

ADDRESS = Address("127.0.0.1", 53)
TTL_SECONDS = 3600
MOVERS = 10  # the first names; each is a CNAME with a TTL of 1 s, so that its move shows at once
FIRST_ADDRESS = ipaddress.IPv4Address("127.1.0.1")


def member_name(index: int) -> str:
    return f"member{index}.bench.test"


def address_owner(index: int) -> str:
    return f"mover{index}.bench.test" if index < MOVERS else member_name(index)


class Dnsmasq:
    """Each name has one address. It runs on the driver's cores, away from the proxy."""

    def __init__(self, stack: contextlib.ExitStack, site: Site, folder: Path, names: int) -> None:
        self.names = names
        self.moves = 0
        self.resolv_conf = folder / "resolv.conf"
        self.resolv_conf.write_text(f"nameserver {ADDRESS.host}\nsearch .\n")
        self.hosts = folder / "dnsmasq.hosts"
        self.lines = [f"{FIRST_ADDRESS + i} {address_owner(i)}\n" for i in range(names)]
        self.hosts.write_text("".join(self.lines))
        command = [
            *("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file="),
            *("--no-resolv", "--no-hosts", f"--addn-hosts={self.hosts}", "--local=/test/"),
            *(f"--local-ttl={TTL_SECONDS}", f"--listen-address={ADDRESS.host}"),
            *("--bind-interfaces", "--user=root", "--log-facility=-"),
            *(f"--cname={member_name(i)},{address_owner(i)},1" for i in range(MOVERS)),
        ]
        with site.proxy_host.entered():
            self.process = Process(command, sorted(os.sched_getaffinity(0)), folder / "dnsmasq.log")
        stack.callback(self.process.close)
        self.process.wait_until(lambda: site.proxy_host.listens(ADDRESS), "start")

    def as_resolver_of(self, command: list[object]) -> list[object]:
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, self.resolv_conf, *command]

    def reload(self, move: bool) -> None:
        """With `move`, the next mover in turn gets an address that none has had."""
        if move:
            index, address = self.moves % MOVERS, FIRST_ADDRESS + self.names + self.moves
            self.lines[index] = f"{address} {address_owner(index)}\n"
            self.moves += 1
        draft = self.hosts.with_suffix(".next")
        draft.write_text("".join(self.lines))
        draft.replace(self.hosts)
        self.process.send_signal(signal.SIGHUP)
