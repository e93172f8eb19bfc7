"""What a comparison is made of, and the figures that come out of it."""
import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .systems import SYSTEMS, System

PEERS = ("sshfs", "glusterfs")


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
        return (max(values) - min(values)) / 2 / (abs(self.median(row, system)) or 1)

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
    warms_up: bool = True  # not if it is long, and checks everything in every round


@dataclass(frozen=True)
class Target:
    """
    The value of `measure` should reach `goal`, or with `is_ceiling`, stay under it. If it gives the
    values of several cells, by their names, all of them should.
    """

    title: str
    measure: Callable[[Figures], float | dict[str, float]]
    goal: float
    form: str = "{:.2f}×"
    is_ceiling: bool = False


class Outcome:
    """How a target fared. Of several cells, `value` is the worst, and `cell` its name."""

    def __init__(self, target: Target, figures: Figures) -> None:
        measured = target.measure(figures)
        self.target = target
        self.cells = measured if isinstance(measured, dict) else {}
        worst = max if target.is_ceiling else min
        self.cell = worst(self.cells, key=self.cells.__getitem__, default="")
        self.value = measured[self.cell] if isinstance(measured, dict) else measured
        self.is_met = self.value < target.goal if target.is_ceiling else self.value >= target.goal


@dataclass(frozen=True)
class Sweep:
    """The same quantities at several counts of something: shown as columns, and as curves."""

    singular: str
    plural: str
    counts: Sequence[int]
    quantities: Sequence[str]

    def label(self, count: int) -> str:
        return f"{count} {self.singular if count == 1 else self.plural}"

    def row(self, quantity: str, count: int) -> str:
        return f"{quantity}, {self.label(count)}"

    def rows(self, count: int) -> list[str]:
        return [self.row(quantity, count) for quantity in self.quantities]


@dataclass(frozen=True)
class Comparison:
    """
    One table. Each pair of systems in `ratios` adds a column. The first target stands for the table
    in the summary. It is plotted if it has a name for its `picture`.
    """

    title: str
    cases: Sequence[Case]
    targets: Sequence[Target]
    ratios: Sequence[tuple[str, str]] = ()
    picture: str = ""
    sweep: Sweep | None = None

    def measured_rows(self, figures: Figures) -> list[str]:
        rows = dict.fromkeys(row for case in self.cases for row in case.rows)
        return [row for row in rows if row in figures.rows]

    def outcomes(self, figures: Figures) -> Iterator[Outcome]:
        """Of the targets that can be judged from `figures`."""
        for target in self.targets:
            with contextlib.suppress(NotMeasured):
                yield Outcome(target, figures)


def ratio_target(title: str, row: str, systems: Sequence[str], goal: float) -> Target:
    """In `row`, the first of `systems` should be `goal` times the fastest of the rest."""
    return Target(title, lambda figures: figures.ratio(row, *systems), goal)


def quotient(title: str, rows: Sequence[str], system: str, goal: float,
             is_ceiling: bool = False) -> Target:
    """On `system`, the first of `rows` over the second."""
    def measure(figures: Figures) -> float:
        return figures.median(rows[0], system) / figures.median(rows[1], system)

    return Target(title, measure, goal, is_ceiling=is_ceiling)


def every_cell(title: str, rows: Sequence[str], systems: Sequence[str], goal: float) -> Target:
    """The same in each of `rows`."""
    return Target(title, lambda figures: {row: figures.ratio(row, *systems) for row in rows}, goal)


def ahead_of_peers(what: str, rows: Sequence[str], *systems: str) -> list[Target]:
    return [every_cell(f"{SYSTEMS[system].title} ÷ the faster peer, {what}", rows,
                       [system, *PEERS], 1) for system in systems]
