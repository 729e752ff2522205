"""Measured rows, and the JSON file that holds every run of them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Iterable

from model import Sample


@dataclass
class RowResult:
    conditions: str = ""  # the rounds, their length and the placement
    skipped: str = ""  # the reason
    samples: dict[str, list[Sample]] = field(default_factory=dict)  # by the entry's label
    errors: dict[str, str] = field(default_factory=dict)

    def values(self, label: str, figure: str) -> list[float]:
        return [sample[figure] for sample in self.samples.get(label, []) if figure in sample]

    def median(self, label: str, figure: str) -> float | None:
        values = self.values(label, figure)
        return statistics.median(values) if values else None

    def ratio(self, label: str, base: str, figure: str) -> float | None:
        """Compares within each round, where the machine's speed is most alike; then the median."""
        pairs = zip(self.values(label, figure), self.values(base, figure))
        ratios = [value / base_value for value, base_value in pairs if base_value > 0]
        return statistics.median(ratios) if ratios else None

    def best(self, labels: Iterable[str], figure: str) -> str | None:
        """Which did best against culvert, of those that ran in every round."""
        rounds = max(map(len, self.samples.values()), default=0)
        ratios = {
            label: ratio
            for label in labels
            if len(self.values(label, figure)) == rounds
            if (ratio := self.ratio(label, "culvert", figure)) is not None
        }
        return min(ratios, key=lambda label: ratios[label]) if ratios else None


@dataclass
class Results:
    environment: dict[str, str] = field(default_factory=dict)
    rows: dict[str, RowResult] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        rows = {name: RowResult(**row) for name, row in saved["rows"].items()}
        return Results(saved["environment"], rows)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")
