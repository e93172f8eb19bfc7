"""The command line of bench/compare, and the order in which a run does things."""
import argparse
import ipaddress
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import plot, report
from .comparisons import COMPARISONS, rdma
from .isolation import run_isolated
from .model import Case, Figures
from .systems import SYSTEMS
from .testbed import Failure, Testbed

SOURCE = Path(__file__).resolve().parents[2]
PAGE = SOURCE / "docs/performance.md"
CASES = [case for comparison in COMPARISONS for case in comparison.cases]
PACKAGES = ("iproute2", "python3-matplotlib")

Plan = list[tuple[Case, list[str]]]


def make_parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return text.split(",")

    def address(text: str) -> str:
        return str(ipaddress.ip_address(text))

    def directory(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(
        description="Measure Spillway against its limits and its peers. Needs root.",
        epilog=f"Cases: {', '.join(case.name for case in CASES)}. Systems: {', '.join(SYSTEMS)}.")
    add = parser.add_argument
    add("--only", type=names, metavar="NAME,...",
        help="run only these cases; 'data' and 'data-4k' stand for all that start so")
    add("--systems", type=names, metavar="NAME,...", help="measure only these systems")
    add("--rdma", type=address, metavar="ADDRESS",
        help="run the case rdma, and no other, on this machine's RDMA device of that address")
    add("--rounds", type=int, default=5, metavar="N", help="rounds after the warm-up (5)")
    add("--build", type=directory, metavar="DIR",
        help="measure this build as it is, instead of building into build/")
    add("--scratch", type=directory, default="/var/tmp", metavar="DIR",
        help="keep every system's files under here (/var/tmp)")
    add("--output", type=directory, metavar="DIR",
        help="write the JSON, the Markdown and the plot here (compare/ in the build)")
    add("--json", action="store_true", help="print JSON instead of tables")
    add("--update-docs", action="store_true", help="rewrite these tables in docs/performance.md")
    return parser


def make_plan(options: argparse.Namespace) -> Plan:
    """The cases to run, each with its systems. Raises ValueError if the options make no sense."""
    def is_named(case: Case, name: str) -> bool:
        return f"{case.name}-".startswith(f"{name}-")

    for name in options.only or ():
        if not any(is_named(case, name) for case in CASES):
            raise ValueError(f"--only {name}: no such case")
    for name in options.systems or ():
        if name not in SYSTEMS:
            raise ValueError(f"--systems {name}: no such system")
    if rdma.CASE.name in (options.only or ()) and not options.rdma:
        raise ValueError("--only rdma: needs --rdma ADDRESS")
    if options.rounds < 1:
        raise ValueError("--rounds: must be 1 or more")
    plan = [(case, systems) for case in CASES if (case is rdma.CASE) == bool(options.rdma)
            if any(is_named(case, name) for name in options.only or [case.name])
            if (systems := [name for name in case.systems if name in (options.systems or SYSTEMS)])]
    if not plan:
        raise ValueError("--only and --systems: those cases run on none of those systems")
    chosen = {case.name for case, _ in plan}
    if options.update_docs and (options.systems or any(
            len({case.name in chosen for case in each.cases}) > 1 for each in COMPARISONS)):
        raise ValueError("--update-docs: needs every case and system of the tables it rewrites")
    return plan


def systems_of(plan: Plan) -> list[str]:
    return [name for name in SYSTEMS if any(name in systems for _, systems in plan)]


def prepare(plan: Plan, build: Path | None) -> Path:
    """Installs missing packages, builds unless given a build, and returns the build."""
    packages = [*PACKAGES, *(each for name in systems_of(plan) for each in SYSTEMS[name].packages)]
    script = 'source "$1"; shift; install_packages "$@"'
    if build is None:
        build = Path(os.environ.get("SPILLWAY_BUILD", SOURCE / "build")).resolve()
        script += ' "${BUILD_PACKAGES[@]}"; build_project'
    if subprocess.call(["bash", "-ec", script, "compare", SOURCE / "scripts/lib.sh", *packages]):
        raise Failure("cannot go on without the packages and the build")
    if not (build / "bench/spillway-bench").exists():
        raise Failure(f"{build}: no spillway-bench in it; build it with -Dmpi=enabled")
    return build


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def measure(testbed: Testbed, plan: Plan, rounds: int) -> Figures:
    """Systems take turns within a case, a different one first in each round, to share any drift."""
    running = {name: SYSTEMS[name](testbed) for name in systems_of(plan)}
    figures = Figures()
    for number in range(rounds + 1):
        is_warm_up = number == 0
        stage = "warm-up" if is_warm_up else f"round {number} of {rounds}"
        for case, systems in plan:
            if case.runs_once and number != 1:
                continue
            first = number % len(systems)
            for name in systems[first:] + systems[:first]:
                show_progress(f"{stage}: {case.name} on {name}")
                values = case.measure(running[name], is_warm_up)
                if not is_warm_up:
                    for row, value in zip(case.rows, values, strict=True):
                        figures.add(row, name, value)
    return figures


def publish(figures: Figures, conditions: report.Conditions, output: Path,
            options: argparse.Namespace) -> None:
    as_json = report.as_json(figures, conditions)
    as_markdown = report.as_markdown(figures, conditions)
    print(as_json if options.json else as_markdown, end="", flush=True)
    output.mkdir(parents=True, exist_ok=True)
    (output / "results.json").write_text(as_json)
    (output / "results.md").write_text(as_markdown)
    plot.draw(figures, output / "results.png", COMPARISONS)
    if options.update_docs:
        report.update_page(PAGE, figures, conditions)
        if COMPARISONS[0].measured_rows(figures):
            plot.draw(figures, PAGE.with_suffix(".png"), COMPARISONS[:1])
    print(f"compare: the results are in {output}", file=sys.stderr)


def run(testbed: Testbed, plan: Plan, output: Path, options: argparse.Namespace) -> int:
    conditions = report.Conditions.of(testbed, options.rounds)
    try:
        figures = measure(testbed, plan, options.rounds)
    finally:
        show_progress("")
    publish(figures, conditions, output, options)
    return 0


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        plan = make_plan(options)
    except ValueError as mistake:
        parser.exit(2, f"compare: {mistake}; see --help\n")
    try:
        if os.geteuid() != 0:
            raise Failure("namespaces and GlusterFS need root; run this through sudo")
        build = prepare(plan, options.build)
        output = options.output or build / "compare"
        with tempfile.TemporaryDirectory(prefix="compare-", dir=options.scratch) as scratch:
            testbed = Testbed(build, Path(scratch), options.rdma)
            return run_isolated(lambda: run(testbed, plan, output, options), not options.rdma)
    except (Failure, OSError) as failure:
        print(f"compare: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
