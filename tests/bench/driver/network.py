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
LOOPBACK = "127.0.0.1"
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

    def entered(self) -> contextlib.AbstractContextManager[None]:
        """Sockets and processes made inside the block live on this host."""
        return contextlib.nullcontext()

    def free_address(self, ip: str = LOOPBACK) -> Address:
        while True:
            address = Address(ip, next(LISTEN_PORTS))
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

    def run_ip(self, *commands: str) -> None:
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def sysctl(self, name: str, value: str) -> None:
        with self.entered():
            Path("/proc/sys/net/ipv4", name).write_text(value)


def join_by_veth(near: Namespace, far: Namespace, subnet: int, link: Link) -> str:
    """Returns the far end's address, from the range that RFC 2544 sets aside for benchmarks."""
    name, far_path = f"wire{subnet}", f"/proc/{os.getpid()}/fd/{far.file.fileno()}"
    near.run_ip(f"link add {name} type veth peer name {name} netns {far_path}")
    segments = "gso_max_segs 1" if link is Link.VETH_WITHOUT_GSO else ""
    for end, host in (near, 1), (far, 2):
        end.run_ip(
            f"address add 198.18.{subnet}.{host}/30 dev {name}",
            f"link set {name} mtu 1500 {segments} up",
        )
    return f"198.18.{subnet}.2"


class Site:
    """The hosts of the client, the proxy and the server, and the addresses on them. On loopback
    they are one host. A direct client stands on the proxy's host, one link from the server."""

    def __init__(self, stack: contextlib.ExitStack, setup: Setup) -> None:
        self.client_host: Host
        self.proxy_host: Host
        self.server_host: Host
        if setup.link is Link.LOOPBACK:
            host = Namespace(stack, setup) if can_isolate() else Host()
            self.client_host = self.proxy_host = self.server_host = host
            proxy_ip = server_ip = LOOPBACK
        else:
            client, proxy, server = (Namespace(stack, setup) for _ in range(3))
            proxy_ip = join_by_veth(client, proxy, 0, setup.link)
            server_ip = join_by_veth(proxy, server, 1, setup.link)
            self.client_host, self.proxy_host, self.server_host = client, proxy, server
        self.listen = self.proxy_host.free_address(proxy_ip)
        self.probe_listen = self.proxy_host.free_address(proxy_ip)
        self.metrics = self.proxy_host.free_address()
        self.server = self.server_host.free_address(server_ip)
        self.probe_server = self.server_host.free_address(server_ip)
