"""The load generator must pass an honest relay, and catch every kind of damage either way."""

import contextlib
import itertools
import os
import select
import socket
import ssl
import subprocess
import tempfile
import threading
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterable

from load import Client, load_arguments
from model import BenchError, Workload
from network import LOOPBACK, Address, Host
from processes import Process

Damage = Callable[[bytes], bytes]
PROGRAMS = Path(os.environ["BENCH_PROGRAMS"])
WORKLOAD = Workload(((100, 300),), connections=1)
DAMAGES: dict[str, Damage] = {
    "flip": lambda data: data[:50] + bytes([data[50] ^ 1]) + data[51:],
    "drop": lambda data: data[:50] + data[51:],
    "repeat": lambda data: data + data,
}


def intact(data: bytes) -> bytes:
    return data


def relay(front: socket.socket, server: Address, upward: Damage, downward: Damage) -> None:
    with front, socket.create_connection(server) as back:
        ways = {front: (back, upward), back: (front, downward)}
        with contextlib.suppress(ConnectionError):
            while True:
                source = select.select(list(ways), [], [])[0][0]
                sink, damage = ways[source]
                received = source.recv(4096)
                if not received or not (data := damage(received)):
                    return
                sink.sendall(data)


class LoadTest(unittest.TestCase):
    def start(self, role: str, address: Address, workload: Workload = WORKLOAD) -> Process:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        command = [PROGRAMS / f"bench-{role}", *load_arguments(workload, address)]
        process = Process(command, sorted(os.sched_getaffinity(0)), folder / f"{role}.log")
        self.addCleanup(process.close)
        return process

    def client_through(
        self,
        upward: Damage,
        downward: Damage,
        workload: Workload = WORKLOAD,
        contexts: Iterable[ssl.SSLContext | None] = (None,),
    ) -> Client:
        """The relay takes one connection for each of `contexts`, in turn."""
        address = Host().free_address()
        server = self.start("server", address)
        server.read_line()
        listener = self.enterContext(socket.create_server((LOOPBACK, 0)))

        def serve() -> None:
            with contextlib.suppress(OSError):  # the test has ended
                for context in contexts:
                    front = listener.accept()[0]
                    if context:
                        front = context.wrap_socket(front, server_side=True)
                    relay(front, address, upward, downward)

        threading.Thread(target=serve, daemon=True).start()
        return Client(self.start("client", Address(*listener.getsockname()), workload), server)

    def tls_context(self) -> ssl.SSLContext:
        """Each has ticket keys of its own."""
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([PROGRAMS / "bench-certificates", folder, "1"], check=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(Path(folder, "00000.pem"))
        return context

    def test_counts_what_an_honest_relay_carried(self) -> None:
        carried = bytearray()

        def count(data: bytes) -> bytes:
            carried.extend(data)
            return data

        client = self.client_through(count, count)
        client.open(1)
        carried.clear()
        tally = client.run(0.01)
        self.assertGreater(tally["exchanges"], 0)
        self.assertEqual(tally["bytes"], len(carried))
        self.assertEqual(tally["bytes"], 400 * tally["exchanges"])

    def test_the_client_catches_damage(self) -> None:
        for name, damage in DAMAGES.items():
            with self.subTest(name), self.assertRaisesRegex(BenchError, "client.*damaged stream"):
                self.client_through(intact, damage).open(1)

    def test_the_server_catches_damage(self) -> None:
        for name, damage in DAMAGES.items():
            with self.subTest(name), self.assertRaisesRegex(BenchError, "server.*damaged stream"):
                self.client_through(damage, intact).open(1)

    def test_a_cut_is_a_failure(self) -> None:
        with self.assertRaisesRegex(BenchError, "connection cut"):
            self.client_through(intact, lambda _: b"").open(1)

    def test_the_client_catches_damage_inside_tls(self) -> None:
        workload = replace(WORKLOAD, tls=True)
        with self.assertRaisesRegex(BenchError, "client.*damaged stream"):
            self.client_through(intact, DAMAGES["flip"], workload, [self.tls_context()]).open(1)

    def test_a_session_that_is_not_resumed_is_a_failure(self) -> None:
        workload = replace(WORKLOAD, tls=True, churn=True, resume=True)
        context = self.tls_context()
        resuming = self.client_through(intact, intact, workload, itertools.repeat(context))
        resuming.open(1)
        self.assertGreater(resuming.run(0)["exchanges"], 0)

        declining = self.client_through(intact, intact, workload, [context, self.tls_context()])
        declining.open(1)
        with self.assertRaisesRegex(BenchError, "not resumed"):
            declining.run(0)
