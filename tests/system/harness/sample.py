"""
Which variants run without --full. The choice goes by each test's name, so it is the same in every
run, and the tests between them cover every combination.
"""
import collections
import zlib

from .places import LAYOUTS, OFTEN_UNMOUNTED, UNMOUNTED, is_among, parameter

PASSES = ("plain", "sanitized")

# Each start of MPI takes seconds under ASan, and these make many.
PLAIN_ONLY = ("test_bench",)


def by_test(items):
    """The variants of each test, in an order of its own."""
    tests = collections.defaultdict(list)
    for item in sorted(items, key=lambda item: zlib.crc32(item.name.encode())):
        tests[item.module.__name__, item.originalname].append(item)
    return list(tests.values())


def ground(item):
    """The code that serves it. LWFS has both ways in."""
    place = parameter(item, "place")
    if place in UNMOUNTED:
        return "unmounted" if is_among(item, OFTEN_UNMOUNTED) else None
    if place in LAYOUTS:
        return "hadafs"
    return parameter(item, "way") if place == "lwfs" else place


def traits(item):
    indices = item.callspec.indices if hasattr(item, "callspec") else {}
    values = {(name, repr(parameter(item, name))) for name in indices if name != "place"}
    return {*values, ("ground", ground(item))}


def sample(items):
    """Of each test, a few variants that between them have every value of every parameter."""
    chosen = set()
    for variants in by_test(items):
        variants = [item for item in variants if ground(item) or not parameter(item, "place")]
        missing = set().union(*map(traits, variants))
        while missing:
            best = max(variants, key=lambda item: len(traits(item) & missing))
            missing -= traits(best)
            chosen.add(best)
    return chosen


def one_of_each(items):
    return {variants[0] for variants in by_test(items)}


def dealt_to(wanted, items):
    """The share of one of PASSES. Every third variant that can be is sanitized."""
    sanitized = set()
    for variants in by_test(item for item in items if not is_among(item, PLAIN_ONLY)
                            and not item.get_closest_marker("unsanitized")):
        first = zlib.crc32(variants[0].originalname.encode()) % 3
        sanitized.update(variants[first::3] or (variants[:1] if len(variants) > 1 else ()))
    return sanitized if wanted == "sanitized" else set(items) - sanitized
