"""Where a shared Workdir lies, and which tests run in which places."""
import collections
import fnmatch
import zlib

# Stripes are small, so that the tests' ordinary files cross several.
LAYOUTS = {"hadafs-local": "local", "hadafs-striped": "striped 64k"}

# Tests use nodes 0 and 1, so the third server is nobody's bridge but the witness's.
HADAFS_SHAPE = {"file_system": "hadafs", "servers": 3, "nodes": 3}

ALSO_ON_HADAFS = ("test_everyday_*", "test_operations", "test_one_node", "test_random_operations",
                  "test_races", "test_two_nodes*", "test_strict", "test_users", "test_lock_waits")

# The same places on a cluster that mounts nothing, where only LIBIO leads in.
UNMOUNTED = {f"unmounted-{place}": place for place in ("lwfs", *LAYOUTS)}
OFTEN_UNMOUNTED = ("test_everyday_*", "test_libio_safety")
ALSO_UNMOUNTED = (*OFTEN_UNMOUNTED, "test_operations", "test_two_nodes*", "test_users",
                  "test_lock_waits", "test_strict", "test_races")


def is_among(definition, patterns):
    return any(fnmatch.fnmatch(definition.module.__name__, pattern) for pattern in patterns)


def places_for(definition):
    places = ["lwfs"]
    if "two_nodes" in definition.fixturenames:
        places.append("gluster")
    needs = getattr(definition.function, "needs", {})
    if is_among(definition, ALSO_ON_HADAFS) and not needs.get("lwfs"):
        places += LAYOUTS
    if is_among(definition, ALSO_UNMOUNTED) and not needs.get("mount"):
        places += [name for name, place in UNMOUNTED.items() if place in places]
    return places


def parameter(item, name):
    return item.callspec.params.get(name) if hasattr(item, "callspec") else None


def without_a_way_in(items):
    return {item for item in items
            if parameter(item, "place") in UNMOUNTED and parameter(item, "way") == "fuse"}


def beyond_the_sample(items):
    """
    The variants that only --full runs. Each test keeps one in each HADAFS layout, and those of
    OFTEN_UNMOUNTED one with nothing mounted. It is picked by its name, so that the tests between
    them cover every way in, user and consistency.
    """
    variants = collections.defaultdict(list)
    for item in items:
        place = parameter(item, "place")
        if place in LAYOUTS or place in UNMOUNTED:
            variants[item.originalname, place in LAYOUTS and place].append(item)
    for (name, place), group in variants.items():
        if not place and not is_among(group[0], OFTEN_UNMOUNTED):
            continue
        # The other layout takes the variant at the other end, which differs in every respect.
        pick = zlib.crc32(name.encode()) % len(group)
        del group[pick if place == "hadafs-local" else -1 - pick]
    return {item for group in variants.values() for item in group}


def all_but_two_variants(items, place):
    """Of a test's variants in `place`, all but two that differ in every respect."""
    variants = collections.defaultdict(list)
    for item in items:
        if parameter(item, "place") == place:
            variants[item.originalname].append(item)
    spare = set()
    for name, group in variants.items():
        pick = zlib.crc32(name.encode()) % len(group)
        spare |= set(group) - {group[pick], group[-1 - pick]}
    return spare


def all_but_one_layout(items):
    """The variants in the layout that a test's name does not pick."""
    return {item for item in items if parameter(item, "place")
            == list(LAYOUTS)[zlib.crc32(item.originalname.encode()) % 2]}
