"""Fixtures of the system tests. README.md, beside this file, says how they fit together."""
import contextlib
import functools
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from harness import commands, mounts, undertaker, plugins, sample, wire
from harness.cluster import Cluster, LocalDirectory
from harness.gluster import gluster_mounts
from harness.images import NO_MOUNT, Images
from harness.needs import need, need_modules, need_programs, need_root
from harness.network import Network
from harness.places import (HADAFS_SHAPE, LAYOUTS, UNMOUNTED, is_among, places_for,
                            without_a_way_in)
from harness.product import Product
from harness.users import ME, ORDINARY
from harness.workdir import WAYS_IN, Report, Workdir

HERE = Path(__file__).resolve().parent
SLOWEST = ("test_verbs", "test_rofs_kernel", "test_packages")
CONCURRENT = ("test_races", "test_lock_waits", "test_two_nodes_locks", "test_limits",
              "test_access_rules", "test_rofs_limits", "test_hadafs_loans")
CONCURRENT_TESTS = ("test_killed_servers_lose_nothing_and_leak_nothing",
                    "test_random_excludes_leave_out_what_rsync_does")
COMPILERS = {".c": "gcc", ".cc": "g++", ".f90": "gfortran"}

# A shell's background jobs ignore SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", default=False,
                     help="run the long tests, and the others at their full size")
    parser.addoption("--share", choices=sample.PASSES,
                     help="run only this pass's share of the tests")
    parser.addoption("--threads", type=Path, metavar="BUILD",
                     help="run the concurrent tests on this build's daemons, with ThreadSanitizer")
    parser.addoption("--reference", action="store_true", default=False,
                     help="use a local directory in place of a cluster, to check the tests")
    parser.addoption("--verbs", metavar="ADDRESS",
                     help="have every cluster use verbs, on this machine's RDMA address")


def pytest_configure(config):
    Cluster.verbs_address = config.getoption("--verbs")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clusters are taken down
    os.umask(0o022)


def pytest_generate_tests(metafunc):
    if "place" in metafunc.fixturenames and len(places := places_for(metafunc)) > 1:
        slow = {"gluster": pytest.mark.unsanitized}
        metafunc.parametrize("place", [pytest.param(p, marks=slow.get(p, ())) for p in places])


def pytest_collection_modifyitems(config, items):
    def keep(wanted):
        config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
        items[:] = [item for item in items if item in wanted]

    keep(set(items) - without_a_way_in(items))
    if not config.getoption("--full"):
        keep(sample.sample(item for item in items if not item.get_closest_marker("long")))
    if config.getoption("--threads"):
        keep(sample.one_of_each(filter(is_concurrent, items)))
    if share := config.getoption("--share"):
        keep(sample.dealt_to(share, items))
    start_the_slowest_early(items)


def is_concurrent(item):
    return ((is_among(item, CONCURRENT) or item.originalname in CONCURRENT_TESTS)
            and not item.get_closest_marker("unsanitized"))


def start_the_slowest_early(items):
    """Workers take tests in runs, so these lie apart. Else the last would be waited for."""
    for rank, name in enumerate(SLOWEST):
        slow = [item for item in items if is_among(item, [name])]
        items[:] = [item for item in items if item not in slow]
        at = rank * len(items) // 12
        items[at:at] = slow


@pytest.fixture(scope="session")
def full(pytestconfig):
    return pytestconfig.getoption("--full")


@pytest.fixture(scope="session")
def private_mounts():
    """Whether the run has a mount namespace of its own, which root is given if it can be."""
    return ME.uid == 0 and mounts.enter_private_namespace(network=not Cluster.verbs_address)


def make_directory(parent, mode=0o755):
    # Names are short because a Unix socket's path has 107 bytes at most.
    path = Path(tempfile.mkdtemp(prefix="" if parent else "spillway-", dir=parent)).resolve()
    path.chmod(mode)
    return path


def remove_directory(path):
    mounts.detach_mounts_under(path)
    commands.run(["rm", "-rf", "--one-file-system", path])


@pytest.fixture(scope="session")
def top(private_mounts):
    """Holds all that the run makes. Unlike pytest's own directories, every user may enter it."""
    path = make_directory(None)
    if private_mounts and os.path.exists("/dev/fuse"):
        mounts.open_fuse_to_users(path / "dev")
    with undertaker.standing_by(path, private_mounts):
        yield path
        remove_directory(path)


@pytest.fixture
def scratch(top):
    """An empty local directory that every user may write."""
    path = make_directory(top, 0o1777)
    yield path
    remove_directory(path)


@pytest.fixture(scope="session")
def modules(top):
    """A copy of these tests for child processes, whose user may be unable to read the checkout."""
    path = top / "modules"
    shutil.copytree(HERE, path, ignore=shutil.ignore_patterns("__pycache__"))
    commands.run([sys.executable, "-m", "compileall", "-q", path], check=False)
    commands.run(["chmod", "-R", "a+rX", path])
    return path


@pytest.fixture(scope="session")
def installed(pytestconfig, top):
    if pytestconfig.getoption("--reference"):
        pytest.skip("is about the product, not the reference")
    build = Path(os.environ.get("SPILLWAY_BUILD", HERE.parents[1] / "build")).resolve()
    if not (build / "build.ninja").exists():
        pytest.exit(f"{build} is not a build; run scripts/test, or set SPILLWAY_BUILD", 2)
    product = Product(build, top)
    if threads := pytestconfig.getoption("--threads"):
        product.watch_threads(threads.resolve())
    return product


@pytest.fixture
def product(installed):
    """The installed programs. A sanitizer's report from any of them fails the test."""
    yield installed
    reports = installed.take_sanitizer_reports()
    assert not reports, "\n".join(reports)


@contextlib.contextmanager
def running_cluster(product, top, **shape):
    """Every cluster is started here, and is always taken down."""
    directory = make_directory(top)
    if product is None:
        cluster = LocalDirectory(directory, **shape)
    else:
        cluster = Cluster(product, directory, **shape)
        if "--no-mount" not in shape.get("options", ()):
            may_mount = commands.run(["test", "-w", "/dev/fuse"], user=cluster.owner, check=False)
            need(may_mount.returncode == 0, f"a /dev/fuse that uid {cluster.owner.uid} may open")
    try:
        cluster.up()
        yield cluster
    finally:
        print(cluster.logs())
        cluster.destroy()
        remove_directory(directory)


@pytest.fixture
def start_cluster(product, top, scratch):
    """
    start_cluster(**shape) gives a running Cluster that the test may break. It is taken down
    before `scratch` is removed, so it may export a directory in there.
    """
    with contextlib.ExitStack() as stack:
        yield lambda **shape: stack.enter_context(running_cluster(product, top, **shape))


@pytest.fixture
def cluster(start_cluster):
    """One server and one node, for this test alone."""
    return start_cluster()


@pytest.fixture
def start_network(product, modules, private_mounts, top):
    """start_network(**shape) gives a Network, whose servers up() starts."""
    need(private_mounts, "root, and namespaces")
    need_programs("ip", "nft", "nsenter", "unshare")
    with contextlib.ExitStack() as stack:
        def start(**shape):
            directory = make_directory(top)
            stack.callback(remove_directory, directory)
            return stack.enter_context(Network(product, modules, directory, **shape))
        yield start


@pytest.fixture
def connect():
    """connect(cluster) gives a wire.Connection to its server, logged in as `user` unless `bare`."""
    with contextlib.ExitStack() as stack:
        address_of = functools.cache(lambda cluster: cluster.server_status()["address"])

        def make(cluster, user=ME, bare=False, source=None):
            connection = stack.enter_context(wire.Connection(address_of(cluster), source))
            if not bare:
                assert connection.log_in(wire.ticket_for(cluster, user), cluster.export_name()) == 0
            return connection
        yield make


@pytest.fixture
def start_images(start_cluster):
    """start_images(**shape) gives the Images of a cluster of the test's own, with no mounts."""
    return lambda **shape: Images(start_cluster(options=NO_MOUNT, **shape))


@pytest.fixture
def images(start_images):
    return start_images()


@pytest.fixture(scope="session")
def gluster(private_mounts, top):
    """gluster() gives two mounts of a GlusterFS volume, which is started at the first call."""
    @functools.cache
    def start():
        need(private_mounts, "root, and a private mount namespace")
        need_programs("glusterd", "glusterfs", "ip")
        return stack.enter_context(gluster_mounts(make_directory(top)))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def cluster_pool(pytestconfig, request, top, gluster):
    """The clusters that tests share, as {shape: (cluster, the stack that takes it down)}."""
    reference = pytestconfig.getoption("--reference")
    product = None if reference else request.getfixturevalue("installed")
    pool = {}
    yield pool
    with contextlib.ExitStack() as everything:
        for _, stack in pool.values():
            everything.push(stack)
    reports = product.take_sanitizer_reports() if product else []
    assert not reports, "\n".join(reports)


@pytest.fixture
def shared_cluster(pytestconfig, request, cluster_pool, top):
    """
    shared_cluster(**shape) gives a cluster that other tests use too. If a daemon dies, the test
    fails and the next one gets a new cluster.
    """
    product = None if pytestconfig.getoption("--reference") else request.getfixturevalue("product")
    used = set()

    def get(**shape):
        key = frozenset(shape.items())
        if key not in cluster_pool:
            stack = contextlib.ExitStack()
            cluster_pool[key] = stack.enter_context(running_cluster(product, top, **shape)), stack
        used.add(key)
        return cluster_pool[key][0]

    yield get
    for key in used:
        if dead := cluster_pool[key][0].dead_daemons():
            cluster_pool.pop(key)[1].close()
            pytest.fail(f"{', '.join(dead)} died")


@pytest.fixture(params=WAYS_IN)
def way(request):
    """How programs reach the file system."""
    return request.param


@pytest.fixture
def place():
    """Where `shared_workdir` goes. harness/places.py gives many tests further values."""
    return "lwfs"


@pytest.fixture
def workdir_on(scratch, modules):
    """
    workdir_on(cluster, way=, user=, layout=) gives a new Workdir. Ask for this fixture after the
    one that gives the cluster, so that its processes are stopped first.
    """
    with contextlib.ExitStack() as stack:
        def make(cluster, **defaults):
            workdir = Workdir(cluster, scratch, modules, **defaults)
            stack.callback(workdir.stop_processes)
            return workdir
        yield make


@pytest.fixture
def shared_workdir(shared_cluster, workdir_on, place):
    """shared_workdir(way=, user=, **shape) gives a new Workdir on a shared cluster."""
    made = []

    def make(way="fuse", user=ME, **shape):
        layout = LAYOUTS.get(UNMOUNTED.get(place, place))
        if place in UNMOUNTED:
            shape["options"] = ("--no-mount",)
        if layout:
            shape = {"consistency": "close", **shape, **HADAFS_SHAPE}
        made.append(workdir_on(shared_cluster(**shape), way=way, user=user, layout=layout))
        return made[-1]

    yield make
    for workdir in made:
        workdir.stop_processes()
        workdir.remove()


@pytest.fixture
def workdir(shared_workdir, way):
    """A new directory on a shared cluster, by each way in."""
    return shared_workdir(way)


@pytest.fixture(params=["root", "user", "users-own-cluster"])
def anyones_workdir(request, shared_workdir, way):
    """As `workdir`, for root, for a user of root's cluster, and for a user who started one."""
    if request.param == "users-own-cluster":
        return shared_workdir(way, ORDINARY, owner=ORDINARY)
    need_root()
    return shared_workdir(way, ME if request.param == "root" else ORDINARY)


@pytest.fixture(params=["lwfs", "hadafs"])
def unmounted(request, shared_cluster, workdir_on):
    """A new directory on a shared cluster that mounts nothing, on each file system."""
    shape = {"consistency": "close", **HADAFS_SHAPE} if request.param == "hadafs" else {}
    workdir = workdir_on(shared_cluster(options=("--no-mount",), **shape), way="libio")
    yield workdir
    workdir.stop_processes()
    workdir.remove()


@pytest.fixture
def site_on(scratch, modules, program):
    """site_on(cluster) gives a plugins.Site. Ask for it after the fixture of the cluster."""
    with contextlib.ExitStack() as stack:
        def make(cluster):
            site = plugins.Site(cluster, scratch, modules, program)
            stack.callback(site.stop_processes)
            return site
        yield make


@pytest.fixture
def site(shared_cluster, site_on):
    """For HDF5 and NetCDF programs: a shared HADAFS group and two nodes, with nothing mounted."""
    return site_on(shared_cluster(**plugins.SHAPE))


@pytest.fixture
def report(scratch):
    return Report(scratch)


@pytest.fixture(params=["close", "strict"])
def consistency(request):
    return request.param


@pytest.fixture
def two_nodes(shared_workdir, gluster, place, consistency, way):
    """
    A new directory on a shared cluster of two nodes, each on its own server. The servers export one
    local directory, or each has its own mount of one GlusterFS volume, or they are a HADAFS group.
    """
    paths = {"server_paths": gluster()} if place == "gluster" else {}
    return shared_workdir(way, servers=2, nodes=2, consistency=consistency, **paths)


@pytest.fixture(scope="session")
def program(top):
    """program("stdio.c", *flags) compiles a file of programs/, once, and gives its path."""
    @functools.cache
    def build(name, *flags):
        source = HERE / "programs" / name
        compiler = "mpicc" if source.stem.startswith("mpi") else COMPILERS[source.suffix]
        need_programs(compiler)
        output = make_directory(top) / source.stem
        commands.run([compiler, "-O2", "-D_GNU_SOURCE", "-pthread", "-Wall", "-Werror", source,
                      "-o", output, *flags])
        return output
    return build


@pytest.fixture(autouse=True)
def prerequisites(request):
    """Checks what a test has declared with harness.cases.needs."""
    needs = getattr(request.function, "needs", {})
    if needs.get("root"):
        need_root()
    need_programs(*needs.get("programs", ()))
    need_modules(*needs.get("modules", ()))
