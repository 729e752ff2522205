"""From samples to verdicts."""

import unittest

import report
from results import Results, RowResult
from rows import ROWS

CHURN = next(row for row in ROWS if row.name == "churn")


def verdicts(costs: dict[str, list[float]], failed: str = "") -> list[tuple[float | None, str]]:
    """Against the peers as shipped, at their best, and Netty."""
    samples = {label: [{"cpu": cost} for cost in runs] for label, runs in costs.items()}
    result = RowResult(samples=samples, errors={failed: "it crashed"} if failed else {})
    judged = report.verdicts(CHURN, Results(rows={CHURN.name: result}))
    return [(verdict.value, verdict.word) for verdict in judged]


class VerdictTest(unittest.TestCase):
    def test_the_best_median_of_each_group_counts(self) -> None:
        costs: dict[str, list[float]] = {
            "culvert": [10, 10, 90],
            "haproxy": [20, 20, 20],
            "nginx": [15, 15, 15],
            "haproxy:smart": [11, 11, 11],
            "netty": [30, 30, 30],
            "netty:tuned": [25, 25, 25],
        }
        self.assertEqual(verdicts(costs), [(1.5, "met"), (1.1, "**missed**"), (2.5, "met")])

    def test_a_change_of_the_machine_speed_gives_no_lead(self) -> None:
        judged = verdicts({"culvert": [10, 10, 20], "nginx": [10, 20, 20]})
        self.assertEqual(judged[0], (1, "**missed**"))

    def test_a_peer_that_tuning_slows_counts_as_shipped(self) -> None:
        judged = verdicts({"culvert": [10], "nginx": [11], "nginx:64k": [20]})
        self.assertEqual(judged[1], (1.1, "**missed**"))

    def test_a_failed_peer_is_no_win(self) -> None:
        judged = verdicts({"culvert": [10], "nginx": [20]}, failed="haproxy:splice")
        self.assertEqual(judged[:2], [(2, "met"), (None, "not measured")])
