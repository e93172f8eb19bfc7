"""The command line of bench/compare, and the order in which a run does things."""
import argparse
import ipaddress
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from . import plot, report
from .comparisons import COMPARISONS, QUICK, rdma
from .model import Case, Figures
from .page import Page
from .rounds import Plan, measure, systems_of
from .systems import SYSTEMS
from .testbed import Failure, Testbed

SOURCE = Path(__file__).resolve().parents[2]
PAGE = Page(SOURCE / "docs/performance.md")
CASES = [case for comparison in COMPARISONS for case in comparison.cases]
PACKAGES = ("iproute2", "python3-matplotlib")
ROUNDS, QUICK_ROUNDS = 5, 3


def make_parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return text.split(",")

    def address(text: str) -> str:
        return str(ipaddress.ip_address(text))

    def directory(text: str) -> Path:
        return Path(text).resolve()

    cases = textwrap.fill(", ".join(case.name for case in CASES), break_on_hyphens=False,
                          initial_indent="  ", subsequent_indent="  ")
    systems = "\n".join(f"  {name:21} {system.title}" for name, system in SYSTEMS.items())
    parser = argparse.ArgumentParser(
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measure Spillway against its limits and its peers, in half an hour.\n"
                    "That needs root, and installs the Debian packages that are missing.",
        epilog=f"cases:\n{cases}\n\nsystems, each with its title in the tables:\n{systems}")
    add = parser.add_argument
    add("--quick", action="store_true",
        help=f"run the main cases only, in {QUICK_ROUNDS} rounds: under 5 minutes")
    add("--only", type=names, metavar="NAME,...",
        help="run only these cases; 'data' and 'data-4k' stand for all that start so")
    add("--systems", type=names, metavar="NAME,...", help="measure only these systems")
    add("--rdma", type=address, metavar="ADDRESS",
        help="run the case rdma, and no other, on this machine's RDMA device of that address")
    add("--rounds", type=int, metavar="N", help=f"rounds after the warm-up ({ROUNDS})")
    add("--build", type=directory, metavar="DIR",
        help="measure this build as it is, instead of building into build/")
    add("--scratch", type=directory, default="/var/tmp", metavar="DIR",
        help="keep every system's files under here (/var/tmp)")
    add("--output", type=directory, metavar="DIR",
        help="write the JSON, the Markdown and the plot here (compare/ in the build)")
    add("--json", action="store_true", help="print JSON instead of tables")
    add("--update-docs", action="store_true", help="rewrite these tables in docs/performance.md")
    add("--check-docs", action="store_true",
        help="measure nothing, and fail unless each miss in docs/performance.md has its cause")
    return parser


def make_plan(options: argparse.Namespace) -> Plan:
    """The cases to run, each with its systems. Raises ValueError if the options make no sense."""
    def is_named(case: Case, name: str) -> bool:
        return f"{case.name}-".startswith(f"{name}-")

    if options.quick and (options.only or options.rdma):
        raise ValueError("--quick: chooses the cases itself, so leave out --only and --rdma")
    only = QUICK if options.quick else options.only
    for name in only or ():
        if not any(is_named(case, name) for case in CASES):
            raise ValueError(f"--only {name}: no such case")
    for name in options.systems or ():
        if name not in SYSTEMS:
            raise ValueError(f"--systems {name}: no such system")
    if rdma.CASE.name in (only or ()) and not options.rdma:
        raise ValueError("--only rdma: needs --rdma ADDRESS")
    if options.rounds < 1:
        raise ValueError("--rounds: must be 1 or more")
    plan = [(case, systems) for case in CASES if (case is rdma.CASE) == bool(options.rdma)
            if any(is_named(case, name) for name in only or [case.name])
            if (systems := [name for name in case.systems if name in (options.systems or SYSTEMS)])]
    if not plan:
        raise ValueError("--only and --systems: those cases run on none of those systems")
    chosen = {case.name for case, _ in plan}
    if options.update_docs and (options.systems or any(
            len({case.name in chosen for case in each.cases}) > 1 for each in COMPARISONS)):
        raise ValueError("--update-docs: needs every case and system of the tables it rewrites")
    return plan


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


def say(*lines: str) -> None:
    for line in lines:
        print(f"compare: {line}", file=sys.stderr)


def publish(figures: Figures, conditions: report.Conditions, options: argparse.Namespace,
            output: Path) -> None:
    as_json = report.as_json(figures, conditions)
    print(as_json if options.json else report.closing(figures, conditions), end="", flush=True)
    output.mkdir(parents=True, exist_ok=True)
    (output / "results.json").write_text(as_json)
    (output / "results.md").write_text(report.as_markdown(figures, conditions))
    plot.draw(figures, output / "results.png", COMPARISONS)
    say(*PAGE.gaps(report.results(figures)), f"the results are in {output}")


def run(place: Testbed, plan: Plan, options: argparse.Namespace) -> int:
    """A table that fails is left out, and the others go on."""
    conditions = report.Conditions.of(place, options.rounds)
    figures, failed = Figures(), []
    for comparison in COMPARISONS:
        if not (part := [entry for entry in plan if entry[0] in comparison.cases]):
            continue
        started = time.monotonic()
        status = measure(part, options.rounds, place, figures)
        if status > 128:  # by a signal
            return status
        if status:
            failed.append(f"no figures for the table \"{comparison.title}\"; the cause is above")
            continue
        if not options.json:
            print("\n".join(report.section(comparison, figures)), flush=True)
        if options.update_docs:
            PAGE.update(comparison, figures, str(conditions))
        say(f"{comparison.title}: {time.monotonic() - started:.0f} s")
    if figures.rows:
        publish(figures, conditions, options, options.output or place.build / "compare")
    say(*failed)
    return 1 if failed else 0


def check_docs() -> int:
    gaps = PAGE.gaps(PAGE.results())
    say(*gaps)
    return 1 if gaps else 0


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.rounds is None:
        options.rounds = QUICK_ROUNDS if options.quick else ROUNDS
    try:
        plan = make_plan(options)
    except ValueError as mistake:
        parser.exit(2, f"compare: {mistake}; see --help\n")
    try:
        if options.check_docs:
            return check_docs()
        if os.geteuid() != 0:
            raise Failure("namespaces and GlusterFS need root; run this through sudo")
        return run(Testbed(prepare(plan, options.build), options.scratch, options.rdma), plan,
                   options)
    except (Failure, OSError) as failure:
        say(str(failure))
        return 1
    except KeyboardInterrupt:
        return 130
