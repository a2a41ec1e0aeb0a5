"""Draws the races of the copy benchmark."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.trials import ENGINES, Finding


def draw(races: Sequence[Finding], path: Path) -> None:
    """A row for each race, with its wall time beside its CPU time."""
    figure = Figure(figsize=(9, 2.2 * len(races)), layout="constrained")
    for race, row in zip(races, figure.subfigures(len(races), squeeze=False).flat, strict=True):
        row.suptitle(race.title, fontweight="bold", fontsize="medium")
        walls = [summary.wall for summary in race.race.values()]
        cpus = [summary.machine_cpu for summary in race.race.values()]
        panels = row.subplots(1, 2, sharey=True)
        for panel, label, figures in zip(
            panels, ("Seconds until durable", "Machine CPU seconds"), (walls, cpus), strict=True
        ):
            bars = panel.barh(
                list(race.race),
                [one.median for one in figures],
                xerr=[one.spread for one in figures],
                color=["tab:blue" if tool in ENGINES else "silver" for tool in race.race],
            )
            panel.bar_label(bars, fmt="%.2f", padding=3, fontsize="small")
            panel.set_title(label, fontsize="small")
            panel.set_xticks([])
            panel.margins(x=0.15)
            panel.spines[["top", "right", "bottom"]].set_visible(False)
        panels[0].invert_yaxis()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
