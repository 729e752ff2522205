"""Measured rows, and the JSON file that holds every run of them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Iterable

from model import DIRECT, Sample

# A hop's cost is this figure of a run, less the same of the direct connection in the same round.
HOP_BASES = {"hop": "time", "hop_per_kib": "time_per_kib"}


@dataclass
class RowResult:
    conditions: str = ""  # the rounds, their length and the placement
    skipped: str = ""  # the reason
    samples: dict[str, list[Sample]] = field(default_factory=dict)  # by the entry's label
    trial: dict[str, float] = field(default_factory=dict)  # what each peer scored in it
    errors: dict[str, str] = field(default_factory=dict)

    def values(self, label: str, figure: str) -> list[float]:
        if base := HOP_BASES.get(figure):
            pairs = zip(self.values(label, base), self.values(DIRECT, base))
            return [] if label == DIRECT else [value - direct for value, direct in pairs]
        return [sample[figure] for sample in self.samples.get(label, []) if figure in sample]

    def median(self, label: str, figure: str) -> float | None:
        values = self.values(label, figure)
        return statistics.median(values) if values else None

    def ratio(self, label: str, base: str, figure: str) -> float | None:
        """Compares within each round, where the machine's speed is most alike; then the median."""
        pairs = zip(self.values(label, figure), self.values(base, figure))
        ratios = [value / base_value for value, base_value in pairs if base_value > 0]
        return statistics.median(ratios) if ratios else None

    def best(self, labels: Iterable[str], figure: str, base: str) -> str | None:
        """Which did best against `base`. None if one failed, since it might have been the best."""
        labels = list(labels)
        if any(label in self.errors for label in labels):
            return None
        ratios = {
            label: ratio
            for label in labels
            if (ratio := self.ratio(label, base, figure)) is not None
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

    def is_whole(self, name: str) -> bool:
        row = self.rows.get(name)
        return row is not None and not row.skipped and not row.errors

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")
