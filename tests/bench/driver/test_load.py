"""The load generator must pass an honest relay, and catch every kind of damage either way."""

import contextlib
import os
import select
import socket
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Callable

from load import Client, load_arguments
from model import BenchError, Workload
from network import Address, Host
from processes import Process

Damage = Callable[[bytes], bytes]
WORKLOAD = Workload(((100, 300),), connections=1)
DAMAGES: dict[str, Damage] = {
    "flip": lambda data: data[:50] + bytes([data[50] ^ 1]) + data[51:],
    "drop": lambda data: data[:50] + data[51:],
    "repeat": lambda data: data + data,
}


def intact(data: bytes) -> bytes:
    return data


def relay(listener: socket.socket, server: Address, upward: Damage, downward: Damage) -> None:
    with listener.accept()[0] as front, socket.create_connection(server) as back:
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
    def start(self, role: str, address: Address) -> Process:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        program = Path(os.environ["BENCH_PROGRAMS"], f"bench-{role}")
        command = [program, *load_arguments(WORKLOAD, address)]
        process = Process(command, sorted(os.sched_getaffinity(0)), folder / f"{role}.log")
        self.addCleanup(process.close)
        return process

    def client_through(self, upward: Damage, downward: Damage) -> Client:
        address = Host().free_address()
        server = self.start("server", address)
        server.read_line()
        listener = self.enterContext(socket.create_server((Host.ip, 0)))
        threading.Thread(target=relay, args=(listener, address, upward, downward)).start()
        return Client(self.start("client", Address(*listener.getsockname())), server)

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
