"""What a comparison is made of, and the figures that come out of it."""
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .systems import System


class NotMeasured(Exception):
    """This run left out a figure that was asked for."""


class Figures:
    """Every round's value of each cell. A cell is a row of a table and a system."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, list[float]]] = {}

    def add(self, row: str, system: str, value: float) -> None:
        self.rows.setdefault(row, {}).setdefault(system, []).append(value)

    def values(self, row: str, system: str) -> list[float]:
        return self.rows.get(row, {}).get(system, [])

    def median(self, row: str, system: str) -> float:
        if not self.values(row, system):
            raise NotMeasured
        return statistics.median(self.values(row, system))

    def spread(self, row: str, system: str) -> float:
        """Half the distance from the lowest value to the highest, as a share of the median."""
        values = self.values(row, system)
        return (max(values) - min(values)) / 2 / self.median(row, system)

    def ratio(self, row: str, system: str, *others: str) -> float:
        """The median of `system` over the highest median among `others`."""
        return self.median(row, system) / max(self.median(row, other) for other in others)


@dataclass(frozen=True)
class Case:
    """
    One workload. `measure` runs it once and gives a value for each of `rows`. Its second argument
    is true in the warm-up round, whose values are dropped, so that round has time to check more.
    """

    name: str
    rows: Sequence[str]
    systems: Sequence[str]
    measure: Callable[[System, bool], Sequence[float]]
    runs_once: bool = False  # too long to repeat, so it has only the first counted round


@dataclass(frozen=True)
class Target:
    """The value of `measure` should reach `goal`, or with `is_ceiling`, stay under it."""

    title: str
    measure: Callable[[Figures], float]
    goal: float
    form: str = "{:.2f}×"
    is_ceiling: bool = False

    def is_met_by(self, value: float) -> bool:
        return value < self.goal if self.is_ceiling else value >= self.goal


@dataclass(frozen=True)
class Comparison:
    """One table. Each pair of systems in `ratios` adds a column."""

    title: str
    cases: Sequence[Case]
    targets: Sequence[Target]
    ratios: Sequence[tuple[str, str]] = ()
    is_plotted: bool = True

    def measured_rows(self, figures: Figures) -> list[str]:
        return [row for case in self.cases for row in case.rows if row in figures.rows]

    def outcomes(self, figures: Figures) -> Iterator[tuple[Target, float]]:
        """The targets that can be judged from `figures`, with their values."""
        for target in self.targets:
            try:
                yield target, target.measure(figures)
            except NotMeasured:
                continue


def ratio_target(title: str, row: str, systems: Sequence[str], goal: float) -> Target:
    """In `row`, the first of `systems` should be `goal` times the fastest of the rest."""
    return Target(title, lambda figures: figures.ratio(row, *systems), goal)
