"""Where a shared Workdir lies, and which tests run in which places."""
import fnmatch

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
