"""The measuring of one table: its systems are started afresh, and take turns round after round."""
import json
import os
import sys
import tempfile
from pathlib import Path

from .isolation import run_isolated
from .model import Case, Figures
from .systems import SYSTEMS
from .testbed import Testbed

Plan = list[tuple[Case, list[str]]]  # each case with the names of its systems


def systems_of(plan: Plan) -> list[str]:
    return [name for name in SYSTEMS if any(name in systems for _, systems in plan)]


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def take_turns(testbed: Testbed, plan: Plan, rounds: int) -> Figures:
    """Systems take turns within a case, a different one first in each round, to share any drift."""
    running = {name: SYSTEMS[name](testbed) for name in systems_of(plan)}
    figures = Figures()
    for number in range(rounds + 1):
        is_warm_up = number == 0
        stage = "warm-up" if is_warm_up else f"round {number} of {rounds}"
        for case, systems in plan:
            if is_warm_up and not case.warms_up:
                continue
            first = number % len(systems)
            for name in systems[first:] + systems[:first]:
                show_progress(f"{stage}: {case.name} on {name}")
                values = case.measure(running[name], is_warm_up)
                if not is_warm_up:
                    for row, value in zip(case.rows, values, strict=True):
                        figures.add(row, name, value)
    return figures


def measure(plan: Plan, rounds: int, place: Testbed, figures: Figures) -> int:
    """
    Works in new namespaces and a new directory under `place`, so that nothing of one table is left
    to disturb the next. Returns an exit status, and adds to `figures` only if that is 0.
    """
    with tempfile.TemporaryDirectory(prefix="compare-", dir=place.scratch) as scratch:
        testbed = Testbed(place.build, Path(scratch), place.rdma_address)
        handed_over = testbed.scratch / "figures.json"

        def work() -> int:
            try:
                handed_over.write_text(json.dumps(take_turns(testbed, plan, rounds).rows))
            finally:
                show_progress("")
            return 0

        os.sync()
        status = run_isolated(work, own_network=not place.rdma_address)
        if status == 0:
            figures.rows |= json.loads(handed_over.read_text())
        return status
