"""The figures as JSON, and as Markdown that is aligned so that it also serves the terminal."""
import datetime
import json
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from .comparisons import COMPARISONS
from .model import Comparison, Figures, NotMeasured
from .systems import SYSTEMS
from .testbed import Failure, Testbed

BEGIN = "<!-- From here to the end mark, bench/compare --update-docs writes this page. -->\n"
END = "<!-- End of what bench/compare writes. -->\n"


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
                f"{self.cores} cores of {self.processor}, Linux {self.kernel}, {self.disk}.\n")


def measured_systems(figures: Figures, rows: Sequence[str]) -> list[str]:
    return [name for name in SYSTEMS if any(figures.values(row, name) for row in rows)]


def table(lines: Sequence[Sequence[str]]) -> str:
    """The first line is the heading. Every column but the first is aligned to the right."""
    first, *rest = (max(map(len, column)) for column in zip(*lines))
    padded = [[label.ljust(first), *map(str.rjust, cells, rest)] for label, *cells in lines]
    padded.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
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


def target_table(comparison: Comparison, figures: Figures) -> list[str]:
    lines = [[target.title,
              f"{'under' if target.is_ceiling else 'at least'} {target.form.format(target.goal)}",
              target.form.format(value), "met" if target.is_met_by(value) else "MISSED"]
             for target, value in comparison.outcomes(figures)]
    return [table([["", "target", "measured", "result"], *lines])] if lines else []


def sections(figures: Figures, *remarks: str) -> dict[str, str]:
    """By title, the comparisons that were measured."""
    return {each.title: "\n".join([f"### {each.title}\n", figure_table(each, figures),
                                   *target_table(each, figures), *remarks])
            for each in COMPARISONS if each.measured_rows(figures)}


def as_markdown(figures: Figures, conditions: Conditions) -> str:
    return "\n".join([*sections(figures).values(), str(conditions)])


def as_json(figures: Figures, conditions: Conditions) -> str:
    cells = [{"table": comparison.title, "row": row, "system": system,
              "median": figures.median(row, system), "values": values}
             for comparison in COMPARISONS for row in comparison.measured_rows(figures)
             for system, values in figures.rows[row].items()]
    targets = [{"title": target.title, "goal": target.goal, "is_ceiling": target.is_ceiling,
                "value": value, "met": target.is_met_by(value)}
               for comparison in COMPARISONS for target, value in comparison.outcomes(figures)]
    document = {"conditions": asdict(conditions), "cells": cells, "targets": targets}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def update_page(page: Path, figures: Figures, conditions: Conditions) -> None:
    """Between the marks, replaces the sections that were measured and keeps the others."""
    head, _, rest = page.read_text().partition(BEGIN)
    body, end, tail = rest.partition(END)
    if not end:
        raise Failure(f"{page}: the marks round the results are missing; restore them from git")
    known = {part.partition("\n")[0]: f"### {part.rstrip()}\n" for part in body.split("\n### ")[1:]}
    known |= sections(figures, str(conditions))
    body = "\n".join(known[each.title] for each in COMPARISONS if each.title in known)
    page.write_text(f"{head}{BEGIN}\n{body}\n{END}{tail}")
