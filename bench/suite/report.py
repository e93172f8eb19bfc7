"""The figures as JSON, and as Markdown that is aligned so that it also serves the terminal."""
import datetime
import json
import os
import platform
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from .comparisons import COMPARISONS
from .model import Comparison, Figures, NotMeasured, Outcome, Sweep
from .systems import SYSTEMS
from .testbed import Testbed

MET, MISSED = "met", "MISSED"


@dataclass(frozen=True)
class Conditions:
    date: str
    processor: str
    cores: int
    kernel: str
    disk: str
    rounds: int

    @classmethod
    def of(cls, testbed: Testbed, rounds: int) -> "Conditions":
        model = re.search(r"^Model name:\s*(.*)", testbed.run("lscpu"), re.MULTILINE)
        disk = testbed.run("findmnt", "--first-only", "-no", "FSTYPE", "-T", testbed.scratch)
        return cls(datetime.date.today().isoformat(), model[1] if model else platform.machine(),
                   len(os.sched_getaffinity(0)), platform.release().split("-")[0], disk.strip(),
                   rounds)

    def __str__(self) -> str:
        return (f"Measured on {self.date} in {self.rounds} round{'s' * (self.rounds > 1)}: "
                f"{self.cores} core{'s' * (self.cores > 1)} of {self.processor}, "
                f"Linux {self.kernel}, {self.disk}.\n")


def measured_systems(figures: Figures, rows: Sequence[str]) -> list[str]:
    return [name for name in SYSTEMS if any(figures.values(row, name) for row in rows)]


def table(lines: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first line is the heading. Columns after the `labels` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    left, right = widths[:labels], widths[labels:]
    padded = [[*map(str.ljust, line, left), *map(str.rjust, line[labels:], right)]
              for line in lines]
    padded.insert(1, [*("-" * width for width in left),
                      *("-" * (width - 1) + ":" for width in right)])
    return "".join(f"| {' | '.join(line)} |\n" for line in padded)


def figure_cell(figures: Figures, row: str, system: str) -> str:
    if not figures.values(row, system):
        return ""
    median = figures.median(row, system)
    return f"{median:,.{0 if median >= 100 else 1}f} ±{figures.spread(row, system):3.0%}"


def ratio_cell(figures: Figures, row: str, pair: tuple[str, str]) -> str:
    try:
        return f"{figures.ratio(row, *pair):.2f}×"
    except NotMeasured:
        return ""


def figure_table(comparison: Comparison, figures: Figures) -> str:
    rows = comparison.measured_rows(figures)
    systems = measured_systems(figures, rows)
    pairs = [pair for pair in comparison.ratios if set(pair) <= set(systems)]
    heading = ["", *(SYSTEMS[name].title for name in systems),
               *(" ÷ ".join(SYSTEMS[name].title for name in pair) for pair in pairs)]
    return table([heading, *([row, *(figure_cell(figures, row, name) for name in systems),
                              *(ratio_cell(figures, row, pair) for pair in pairs)]
                             for row in rows)])


def sweep_table(sweep: Sweep, figures: Figures, systems: Sequence[str]) -> str:
    return table([["", *map(sweep.label, sweep.counts)],
                  *([f"{SYSTEMS[name].title}, {quantity}",
                     *(figure_cell(figures, sweep.row(quantity, count), name)
                       for count in sweep.counts)]
                    for quantity in sweep.quantities for name in systems)])


def target_line(outcome: Outcome) -> list[str]:
    target = outcome.target
    goal, value = map(target.form.format, (target.goal, outcome.value))
    hedge = "just short of " if value == goal and not (outcome.is_met or target.is_ceiling) else ""
    return [target.title, f"{'under' if target.is_ceiling else 'at least'} {goal}",
            hedge + value + (f" ({outcome.cell})" if outcome.cell else ""),
            MET if outcome.is_met else MISSED]


def section(comparison: Comparison, figures: Figures) -> list[str]:
    """The heading, the figures, and the targets if any can be judged."""
    systems = measured_systems(figures, comparison.measured_rows(figures))
    lines = list(map(target_line, comparison.outcomes(figures)))
    return [f"### {comparison.title}\n",
            sweep_table(comparison.sweep, figures, systems) if comparison.sweep
            else figure_table(comparison, figures),
            *([table([["", "target", "measured", "result"], *lines])] if lines else [])]


def results(figures: Figures) -> dict[str, bool]:
    """By title, whether each target that can be judged is met."""
    return {outcome.target.title: outcome.is_met
            for comparison in COMPARISONS for outcome in comparison.outcomes(figures)}


def tally(are_met: Collection[bool]) -> str:
    return f"Targets met: {sum(are_met)} of {len(are_met)}.\n"


def closing(figures: Figures, conditions: Conditions) -> str:
    return tally(results(figures).values()) + str(conditions)


def as_markdown(figures: Figures, conditions: Conditions) -> str:
    return "\n".join([*(part for each in COMPARISONS if each.measured_rows(figures)
                        for part in section(each, figures)), closing(figures, conditions)])


def as_json(figures: Figures, conditions: Conditions) -> str:
    cells = [{"table": comparison.title, "row": row, "system": system,
              "median": figures.median(row, system), "values": values}
             for comparison in COMPARISONS for row in comparison.measured_rows(figures)
             for system, values in figures.rows[row].items()]
    targets = [{"title": each.target.title, "goal": each.target.goal,
                "is_ceiling": each.target.is_ceiling, "value": each.value, "cells": each.cells,
                "met": each.is_met}
               for comparison in COMPARISONS for each in comparison.outcomes(figures)]
    document = {"conditions": asdict(conditions), "cells": cells, "targets": targets}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
