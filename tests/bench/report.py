"""Turns the costs of several rounds into figures and a Markdown table."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bench.measure import Cost

# Whether a target is met. A tie with its limit counts as met.
Verdict = bool | Literal["tie"]

LEGEND = (
    "Medians ± half the range. A tie is a difference within the two spreads. "
    "Peak memory is that of the largest process in any round."
)


@dataclass(frozen=True)
class Figure:
    median: float
    spread: float  # Half the range.

    def ties_with(self, other: "Figure") -> bool:
        return abs(self.median - other.median) <= self.spread + other.spread

    def over(self, other: "Figure") -> "Figure":
        """The ratio, whose relative spread is the sum of the two."""
        ratio = self.median / other.median
        return Figure(ratio, (self.spread + ratio * other.spread) / other.median)

    def against(self, baseline: "Figure") -> str:
        return f"{self.median / baseline.median:.2f}x" + (" (tie)" * self.ties_with(baseline))

    def __str__(self) -> str:
        digits = 2 if self.median >= 0.1 else 3
        return f"{self.median:.{digits}f} ± {self.spread:.{digits}f}"


@dataclass(frozen=True)
class Summary:
    wall: Figure
    cpu: Figure
    machine_cpu: Figure
    peak_mib: float


def summarise(costs: Sequence[Cost]) -> Summary:
    return Summary(
        wall=figure([cost.wall_seconds for cost in costs]),
        cpu=figure([cost.cpu_seconds for cost in costs]),
        machine_cpu=figure([cost.machine_cpu_seconds for cost in costs]),
        peak_mib=max(cost.peak_mib for cost in costs),
    )


def table(summaries: Mapping[str, Summary], baseline: str) -> str:
    base = summaries[baseline]
    versus = f"vs {baseline}"
    rows = [["Tool", "Wall s", versus, "CPU s", versus, "Machine CPU s", "Peak MiB"]]
    for name, summary in summaries.items():
        is_rival = name != baseline
        rows.append(
            [
                name,
                str(summary.wall),
                summary.wall.against(base.wall) if is_rival else "",
                str(summary.cpu),
                summary.cpu.against(base.cpu) if is_rival else "",
                str(summary.machine_cpu),
                f"{summary.peak_mib:.0f}" if summary.peak_mib else "",
            ]
        )
    return markdown(rows)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its head."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def print_verdicts(verdicts: Mapping[str, Verdict]) -> bool:
    """Prints whether each target is met, and returns whether all are."""
    print()
    words: dict[Verdict, str] = {True: "met", "tie": "tie", False: "MISSED"}
    for target, verdict in verdicts.items():
        print(f"- {words[verdict]}: {target}")
    return all(verdicts.values())


def figure(values: Sequence[float]) -> Figure:
    return Figure(statistics.median(values), (max(values) - min(values)) / 2)
