"""Empty files, created on one node, looked at from a second, and removed from a third."""
from ..model import Case, Comparison, ratio_target
from ..systems import System

FILES = 2000
PHASES = {"create": "-C", "stat": "-T", "remove": "-r"}


def measure(system: System, _is_warm_up: bool) -> list[float]:
    name = system.testbed.new_name()
    system.testbed.run("mkdir", system.directory(0) / name)
    return [result["operations_per_second"]
            for node, flag in enumerate(PHASES.values())
            for result in system.bench(node, 1, "meta", flag, "-n", FILES,
                                       "-d", system.directory(node) / name)]


COMPARISON = Comparison(
    "Metadata, operations a second",
    cases=[Case("meta", list(PHASES), ["local", "fuse", "libio", "sshfs", "glusterfs"], measure)],
    ratios=[("libio", "fuse")],
    targets=[ratio_target(f"FUSE ÷ GlusterFS, {phase}", phase, ["fuse", "glusterfs"], 5)
             for phase in ("create", "remove")],
)
