"""The screen of results in README.md."""

import textwrap

from figures import FIGURES
from model import DIRECT, NAT, NO_BOSS, OFFLOADED, PEER_NAMES, SOCKETS, Row
from report import NOTHING, cell, table
from results import Results, RowResult
from rows import APPLICATION_ROWS, HOP_ROWS, NETTY_ROWS, SOCKET_ROWS, UPGRADE_ROWS
from targets import NETTY, SHIPPED, TUNED, find_lead


class Cells:
    """The ways to show one measured row."""

    def __init__(self, row: Row, results: Results) -> None:
        self.row = row
        self.result: RowResult = results.rows[row.name]
        self.title = row.title[0].upper() + row.title[1:]
        if row.figures[0].endswith("per_kib"):
            self.title += ", per KiB"

    def peer(self, group: str) -> str:
        lead = find_lead(self.row, self.result, group)
        return lead.peer if lead else ""

    def cost(self, label: str) -> str:
        return cell(self.result, label, self.row.figures[0])

    def peer_cost(self, group: str) -> str:
        peer = self.peer(group)
        return f"{self.cost(peer)} {PEER_NAMES[peer.partition(':')[0]]}" if peer else NOTHING

    def lead(self, own: str, group: str = TUNED) -> str:
        lead = find_lead(self.row, self.result, group, own)
        return f"{lead.factor:.2f}×" if lead else NOTHING

    def own_cost(self, own: str) -> str:
        return f"{self.cost(own)} **{self.lead(own)}**"

    def latency(self, label: str) -> str:
        p50, p99 = (cell(self.result, label, figure) for figure in ("p50", "p99"))
        return NOTHING if p50 == NOTHING else f"{p50} / {p99}"


def hop_table(results: Results) -> str:
    costs = ["Peer as shipped", "Best tuned peer", "On sockets", "Offloaded", "NAT"]
    lines = [["The hop's cost", *costs, "p50 / p99: peer", "on sockets", "offloaded"]]
    for row in (Cells(row, results) for row in HOP_ROWS):
        peers = [row.peer_cost(SHIPPED), row.peer_cost(TUNED)]
        own = [row.own_cost(SOCKETS), row.own_cost(OFFLOADED), row.cost(NAT)]
        latencies = map(row.latency, (row.peer(TUNED), SOCKETS, OFFLOADED))
        lines.append([row.title, *peers, *own, *latencies])
        if NO_BOSS in row.result.samples:
            own = [row.own_cost(NO_BOSS), "", "", "", row.latency(NO_BOSS), ""]
            lines.append(["The same with `boss: 0`", "", "", *own])
    return table(lines)


def application_table(results: Results) -> str:
    paths = ["Direct", "Best tuned peer", "On sockets", "Offloaded", "NAT"]
    lines = [["Requests/s (p50 / p99)", *paths]]
    for row in (Cells(row, results) for row in APPLICATION_ROWS):
        labels = DIRECT, row.peer(TUNED), SOCKETS, OFFLOADED, NAT
        rates = (f"{cell(row.result, label, 'rate')} ({row.latency(label)})" for label in labels)
        lines.append([row.title, *rates])
    return table(lines)


def socket_table(results: Results) -> str:
    costs = ["Peer as shipped", "Best tuned peer", "Culvert", "Lead as shipped"]
    lines = [["The proxy's CPU time, or memory", *costs, "p50 / p99: peer", "culvert"]]
    for row in (Cells(row, results) for row in SOCKET_ROWS):
        peers = [row.peer_cost(SHIPPED), row.peer_cost(TUNED)]
        own = [row.own_cost(SOCKETS), row.lead(SOCKETS, SHIPPED)]
        lines.append([row.title, *peers, *own, *map(row.latency, (row.peer(TUNED), SOCKETS))])
    return table(lines)


def upgrade_table(results: Results) -> str:
    figures = ("pause", "slowest", "new_connection", "start")
    lines = [["An upgrade with", *(FIGURES[figure].heading.capitalize() for figure in figures)]]
    for row in UPGRADE_ROWS:
        for entry in row.entries:
            cells = (cell(results.rows[row.name], entry.label, figure) for figure in figures)
            lines.append([entry.label, *cells])
    return table(lines)


def summary(results: Results) -> str:
    rows = (Cells(row, results) for row in NETTY_ROWS)
    netty = "; ".join(f"{row.lead(SOCKETS, NETTY)} for {row.row.title}" for row in rows)
    facts = "; ".join(results.environment.values())
    notes = f"Tuned Netty's CPU time over culvert's on sockets: {netty}.", f"Measured on: {facts}."
    tables = (make(results) for make in (hop_table, application_table, socket_table, upgrade_table))
    return "\n\n".join([*tables, *(textwrap.fill(note, 100) for note in notes)])
