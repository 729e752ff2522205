"""Where a contender and its load run. As root, each gets network namespaces of its own, so that no
contender meets another's TIME_WAIT sockets or used ports. They vanish with their last process."""

import contextlib
import ctypes
import errno
import itertools
import os
import socket
import subprocess
from pathlib import Path
from typing import Iterator, NamedTuple

from model import Link, Setup

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"
# Listeners take their ports from below the range that connections draw on.
LISTEN_PORTS = itertools.cycle(range(10000, 12000))
EPHEMERAL_PORTS = "12000 65535"

libc = ctypes.CDLL(None, use_errno=True)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def call_libc(name: str, *arguments: int) -> None:
    if getattr(libc, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def returning_to_own_namespace() -> Iterator[None]:
    with open(OWN_NAMESPACE, "rb") as own:
        try:
            yield
        finally:
            call_libc("setns", own.fileno(), CLONE_NEWNET)


def can_isolate() -> bool:
    try:
        with returning_to_own_namespace():
            call_libc("unshare", CLONE_NEWNET)
    except PermissionError:
        return False
    return True


def kernel_setting(name: str) -> str:
    return Path("/proc/sys", name).read_text().strip()


class Host:
    """The machine's own loopback."""

    ip = "127.0.0.1"

    def entered(self) -> contextlib.AbstractContextManager[None]:
        """Sockets and processes made inside the block live on this host."""
        return contextlib.nullcontext()

    def free_address(self) -> Address:
        while True:
            address = Address(self.ip, next(LISTEN_PORTS))
            with self.entered(), socket.socket() as attempt:
                try:
                    attempt.bind(address)
                    return address
                except OSError as error:
                    if error.errno != errno.EADDRINUSE:
                        raise

    def listens(self, address: Address) -> bool:
        with self.entered():
            command = ["ss", "--no-header", "--listening", "--tcp", "src", str(address)]
            return bool(subprocess.check_output(command))

    def segments_sent(self) -> int:
        with self.entered():
            lines = Path("/proc/thread-self/net/snmp").read_text().splitlines()
        names, values = (line.split() for line in lines if line.startswith("Tcp:"))
        return int(values[names.index("OutSegs")])


class Namespace(Host):
    def __init__(self, stack: contextlib.ExitStack, setup: Setup) -> None:
        with returning_to_own_namespace():
            call_libc("unshare", CLONE_NEWNET)
            self.file = stack.enter_context(open(OWN_NAMESPACE, "rb"))
        self.run_ip("link set lo up")
        self.sysctl("ip_local_port_range", EPHEMERAL_PORTS)
        self.sysctl("tcp_tw_reuse", "1")
        self.sysctl("tcp_congestion_control", setup.congestion)
        if setup.socket_buffers:
            self.sysctl("tcp_rmem", f"4096 131072 {setup.socket_buffers}")
            self.sysctl("tcp_wmem", f"4096 16384 {setup.socket_buffers}")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with returning_to_own_namespace():
            call_libc("setns", self.file.fileno(), CLONE_NEWNET)
            yield

    def run_ip(self, command: str) -> None:
        with self.entered():
            subprocess.run(["ip", *command.split()], check=True)

    def sysctl(self, name: str, value: str) -> None:
        with self.entered():
            Path("/proc/sys/net/ipv4", name).write_text(value)


def join_by_veth(near: Namespace, far: Namespace, link: Link) -> None:
    far_path = f"/proc/{os.getpid()}/fd/{far.file.fileno()}"
    near.run_ip(f"link add wire type veth peer name wire netns {far_path}")
    offload = "gso_max_segs 1" if link is Link.VETH_WITHOUT_OFFLOAD else ""
    # RFC 2544 sets these addresses aside for benchmarks.
    for end, ip in (near, "198.18.0.1"), (far, "198.18.0.2"):
        end.ip = ip
        end.run_ip(f"address add {ip}/30 dev wire")
        end.run_ip(f"link set wire mtu 1500 {offload} up")


class Site:
    """The proxy's host, the load's host (the same one on loopback), and the addresses on them."""

    def __init__(self, stack: contextlib.ExitStack, setup: Setup) -> None:
        self.proxy_host: Host
        self.load_host: Host
        if setup.link is Link.LOOPBACK:
            self.proxy_host = self.load_host = Namespace(stack, setup) if can_isolate() else Host()
        else:
            self.proxy_host, self.load_host = Namespace(stack, setup), Namespace(stack, setup)
            join_by_veth(self.proxy_host, self.load_host, setup.link)
        self.listen = self.proxy_host.free_address()
        self.probe_listen = self.proxy_host.free_address()
        self.metrics = self.proxy_host.free_address()
        self.server = self.load_host.free_address()
        self.probe_server = self.load_host.free_address()
