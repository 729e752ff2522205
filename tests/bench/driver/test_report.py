"""From samples to verdicts."""

import unittest

import chart
import page
import report
from model import Sample
from results import Results, RowResult
from rows import PUBLISHED, ROWS
from runner import finalists

ROW = next(row for row in ROWS if row.name == "rtt-64x64")
NOT_MEASURED = (None, "not measured")


def verdicts(times: dict[str, list[float]], failed: str = "") -> list[tuple[float | None, str]]:
    """Offloaded against 3×, and on sockets against 1.2×."""
    samples = {label: [{"time": time} for time in runs] for label, runs in times.items()}
    result = RowResult(samples=samples, errors={failed: "it crashed"} if failed else {})
    judged = report.verdicts(ROW, Results(rows={ROW.name: result}))
    return [(verdict.value, verdict.word) for verdict in judged]


class VerdictTest(unittest.TestCase):
    def test_a_lead_is_of_hops_and_over_the_best_peer(self) -> None:
        times: dict[str, list[float]] = {
            "direct": [10, 10, 10],
            "culvert:offload": [12, 12, 90],
            "culvert": [20, 20, 20],
            "nat": [11, 11, 11],
            "nginx": [30, 30, 30],
            "haproxy:smart": [21, 21, 21],
        }
        self.assertEqual(verdicts(times), [(5.5, "met"), (1.1, "**missed**")])

    def test_a_change_of_the_machine_speed_gives_no_lead(self) -> None:
        judged = verdicts({"direct": [1, 1, 1], "culvert": [10, 10, 20], "nginx": [10, 20, 20]})
        self.assertEqual(judged[1], (1, "**missed**"))

    def test_a_peer_that_tuning_slows_counts_as_shipped(self) -> None:
        judged = verdicts({"direct": [1], "culvert": [11], "nginx": [12], "nginx:64k": [20]})
        self.assertEqual(judged[1], (1.1, "**missed**"))

    def test_a_failed_peer_is_no_win(self) -> None:
        judged = verdicts({"direct": [1], "culvert": [10], "nginx": [20]}, failed="haproxy:splice")
        self.assertEqual(judged[1], NOT_MEASURED)

    def test_a_hop_lost_in_the_noise_is_no_win(self) -> None:
        self.assertEqual(verdicts({"direct": [10], "culvert": [9], "nginx": [8]})[1], NOT_MEASURED)


class TrialTest(unittest.TestCase):
    def test_it_keeps_the_best_of_each_peer_and_the_best_as_shipped(self) -> None:
        scores = {"haproxy": 9.0, "haproxy:512k": 2, "haproxy:edge": 3, "nginx": 8, "nginx:64k": 5}
        kept = {entry.label for entry in finalists(ROW.entries, scores) if entry.is_peer}
        self.assertEqual(kept, {"haproxy:512k", "nginx:64k", "nginx"})


class PageTest(unittest.TestCase):
    def test_the_page_and_the_chart_show_each_lead(self) -> None:
        def sample(label: str) -> Sample:
            value = {"direct": 1, "culvert:offload": 2, "culvert": 4}.get(label, 7)
            return dict.fromkeys(("time", "time_per_kib", "cpu", "cpu_per_kib", "memory"), value)

        results = Results()
        for row in PUBLISHED:
            samples = {entry.label: [sample(entry.label)] for entry in row.entries}
            results.rows[row.name] = RowResult(samples=samples)
        summary = page.summary(results)
        self.assertRegex(summary, r"64 connections .* 3.00 s \*\*2.00×\*\* +\| 1.00 s \*\*6.00×")
        self.assertRegex(summary, r"TLS, full handshake .* 4.00 s \*\*1.75×")
        self.assertIn("1.00 s, lead 6.0×", chart.draw(results))
