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


def places_for(definition):
    places = ["lwfs"]
    if "two_nodes" in definition.fixturenames:
        places.append("gluster")
    if (any(fnmatch.fnmatch(definition.module.__name__, pattern) for pattern in ALSO_ON_HADAFS)
            and not getattr(definition.function, "needs", {}).get("lwfs")):
        places += LAYOUTS
    return places


def beyond_the_sample(items):
    """
    The HADAFS variants that only --full runs. Each test keeps one in each layout, picked by its
    name, so that the tests between them cover every way in, user and consistency.
    """
    variants = collections.defaultdict(list)
    for item in items:
        place = item.callspec.params.get("place") if hasattr(item, "callspec") else None
        if place in LAYOUTS:
            variants[item.originalname, place].append(item)
    for (name, place), group in variants.items():
        # The other layout takes the variant at the other end, which differs in every respect.
        pick = zlib.crc32(name.encode()) % len(group)
        del group[pick if place == "hadafs-local" else -1 - pick]
    return {item for group in variants.values() for item in group}
