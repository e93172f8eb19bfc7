"""Tables as pictures: a dot for each median, and a line for its range."""
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .model import Comparison, Figures, Sweep
from .report import measured_systems
from .systems import SYSTEMS

# The systems that are plotted, each of which looks the same in every picture.
LOOKS = {"local": ("0.4", "s"), "limit": ("k", "P"), "polling": ("k", "P"), "sleeping": ("k", "x"),
         "libio": ("C3", "o"), "fuse": ("C1", "D"), "hadafs": ("C4", "*"), "sshfs": ("C0", "^"),
         "glusterfs": ("C2", "v")}
ROW_HEIGHT, CURVE_HEIGHT = 0.4, 2.8  # inches


def look(system: str) -> dict[str, str]:
    color, marker = LOOKS[system]
    return {"color": color, "marker": marker, "label": SYSTEMS[system].title}


def points(figures: Figures, rows: Sequence[str], system: str) -> tuple[list[float], Any]:
    """The medians, and how far the ranges reach below and above them; NaN where there is none."""
    cells = [(figures.median(row, system), min(values), max(values))
             if (values := figures.values(row, system)) else (math.nan,) * 3 for row in rows]
    return ([median for median, _, _ in cells],
            list(zip(*((median - low, high - median) for median, low, high in cells))))


def draw_rows(panel: Any, rows: Sequence[str], systems: Sequence[str], figures: Figures) -> None:
    axes = panel.subplots()
    for place, system in enumerate(systems):
        nudge = 0.7 * ((place + 0.5) / len(systems) - 0.5)
        medians, ranges = points(figures, rows, system)
        axes.errorbar(medians, [line + nudge for line in range(len(rows))], xerr=ranges,
                      linestyle="", markersize=5, **look(system))
    for stripe in range(0, len(rows), 2):
        axes.axhspan(stripe - 0.5, stripe + 0.5, color="0.95", zorder=0)
    axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.5), yticks=range(len(rows)), yticklabels=rows)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="x", color="0.85")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def draw_curves(panel: Any, sweep: Sweep, systems: Sequence[str], figures: Figures) -> None:
    for axes, quantity in zip(panel.subplots(1, len(sweep.quantities)), sweep.quantities):
        rows = [sweep.row(quantity, count) for count in sweep.counts]
        for system in systems:
            medians, ranges = points(figures, rows, system)
            axes.errorbar(list(map(str, sweep.counts)), medians, yerr=ranges, **look(system))
        axes.set(title=quantity, xlabel=sweep.plural, ylim=(0, None))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.grid(axis="y", color="0.85")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def draw(figures: Figures, path: Path, comparisons: Sequence[Comparison]) -> None:
    """Leaves no file if nothing that is plotted was measured."""
    shown = [each for each in comparisons if each.picture and each.measured_rows(figures)]
    path.unlink(missing_ok=True)
    if not shown:
        return
    from matplotlib.figure import Figure  # late, since the run may have had to install it

    heights = [CURVE_HEIGHT if each.sweep else ROW_HEIGHT * len(each.measured_rows(figures)) + 1
               for each in shown]
    picture = Figure(figsize=(10, sum(heights)), layout="constrained")
    panels = picture.subfigures(len(shown), squeeze=False, height_ratios=heights)
    for [panel], comparison in zip(panels, shown):
        rows = comparison.measured_rows(figures)
        panel.suptitle(comparison.title)
        if comparison.sweep:
            draw_curves(panel, comparison.sweep, measured_systems(figures, rows), figures)
        else:
            draw_rows(panel, rows, measured_systems(figures, rows), figures)
    picture.savefig(path)
