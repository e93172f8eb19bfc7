"""The tables as one picture: a dot for each median and a line for its range, on a log scale."""
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .model import Comparison, Figures
from .report import measured_systems
from .systems import SYSTEMS

MARKERS = "sPDo^vX*<>"


def draw_table(axes: Any, comparison: Comparison, figures: Figures) -> None:
    rows = comparison.measured_rows(figures)
    systems = measured_systems(figures, rows)
    for place, system in enumerate(systems):
        style = list(SYSTEMS).index(system)  # the same in every panel
        nudge = 0.7 * ((place + 0.5) / len(systems) - 0.5)
        present = [row for row in rows if figures.values(row, system)]
        heights = [rows.index(row) + nudge for row in present]
        axes.hlines(heights, [min(figures.values(row, system)) for row in present],
                    [max(figures.values(row, system)) for row in present], color=f"C{style}")
        axes.scatter([figures.median(row, system) for row in present], heights, color=f"C{style}",
                     marker=MARKERS[style % len(MARKERS)], label=SYSTEMS[system].title, zorder=3)
    for stripe in range(0, len(rows), 2):
        axes.axhspan(stripe - 0.5, stripe + 0.5, color="0.95", zorder=0)
    axes.set(title=comparison.title, xscale="log", ylim=(len(rows) - 0.5, -0.5),
             yticks=range(len(rows)), yticklabels=rows)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="x", color="0.85")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def draw(figures: Figures, path: Path, comparisons: Sequence[Comparison]) -> None:
    """Leaves no file if nothing that is plotted was measured."""
    shown = [each for each in comparisons if each.is_plotted and each.measured_rows(figures)]
    path.unlink(missing_ok=True)
    if not shown:
        return
    from matplotlib.figure import Figure  # late, since the run may have had to install it

    heights = [len(each.measured_rows(figures)) + 1 for each in shown]
    picture = Figure(figsize=(10, 0.5 * sum(heights) + 1), layout="constrained")
    panels = picture.subplots(len(shown), squeeze=False, height_ratios=heights)
    for [axes], comparison in zip(panels, shown):
        draw_table(axes, comparison, figures)
    picture.savefig(path)
