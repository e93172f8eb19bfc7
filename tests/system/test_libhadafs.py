"""libhadafs gives programs a file system with nothing mounted. Most cases are in C."""
import functools
import re
import signal
from pathlib import Path

import pytest

from harness import commands
from harness.needs import need, need_programs, need_root
from harness.users import ALICE
from harness.waiting import wait_until

SOURCE = Path(__file__).resolve().parents[2]
SHAPE = {"file_system": "hadafs", "servers": 3, "options": ("--no-mount",)}


@pytest.fixture(scope="session")
def flags(installed):
    """What pkg-config says to build with."""
    need_programs("pkg-config")
    libraries = installed.libio.parent
    found = commands.run(["pkg-config", "--cflags", "--libs", "hadafs"], env={
        "PKG_CONFIG_PATH": str(libraries / "pkgconfig"),
        "PKG_CONFIG_SYSROOT_DIR": str(installed.destdir)})
    sanitizers = ["-fsanitize=address,undefined"] if installed.sanitized else []
    return (*found.stdout.split(), f"-Wl,-rpath,{libraries}", *sanitizers)


@pytest.fixture(scope="session")
def example(installed, flags, top):
    source = installed.prefix / "share/doc/spillway/examples/hadafs.c"
    commands.run(["gcc", "-Wall", "-Werror", source, "-o", top / "example", *flags])
    return top / "example"


@pytest.fixture
def group(shared_cluster):
    return shared_cluster(**SHAPE)


@pytest.fixture
def start_case(product, program, flags, scratch):
    """start_case(cluster, "calls", name) starts a case of programs/hadafs_calls.c."""
    def start(cluster, source, name, **env):
        return product.start(
            program(f"hadafs_{source}.c", *flags), name, cluster.mount() / scratch.name,
            cwd=scratch, env={"SPILLWAY_CONF": str(cluster.config()), **env})
    return start


@pytest.fixture
def greet(product, example):
    """Runs the example."""
    def run(config, path, env=None, **options):
        return product.run(example, path, env={"SPILLWAY_CONF": str(config), **(env or {})},
                           **options)
    return run


def must_pass(command):
    with command:
        result = command.wait()
    assert (result.returncode, result.stderr) == (0, "")


def edited_config(cluster, directory, **settings):
    text = cluster.config().read_text()
    for key, value in settings.items():
        text, count = re.subn(rf"^#? *{key} *=.*", f"{key} = {value}", text, flags=re.M)
        assert count, key
    (directory / "spillway.conf").write_text(text)
    return directory / "spillway.conf"


@pytest.mark.parametrize("name", [
    "paths_mean_what_they_do_to_the_kernel",
    "paths_stay_inside",
    "content_comes_back",
    "attributes_are_kept",
    "layouts_are_inherited",
    "a_listing_survives_deleting_its_entries",
    "locks_exclude_other_files",
])
def test_calls(group, start_case, name):
    must_pass(start_case(group, "calls", name))


@pytest.mark.parametrize("env", [{}, {"HADAFS_TRANSPORT": "tcp"}], ids=["unix", "tcp"])
@pytest.mark.parametrize("name", [
    "one_thread_has_one_socket",
    "a_read_sees_another_threads_write",
    "a_lock_or_strict_shows_another_connections_write",
    # ASan's allocator is not safe in the child of a process with threads.
    pytest.param("a_child_forked_among_threads_uses_every_handle", marks=pytest.mark.unsanitized),
    "a_killed_writer_loses_nothing",
    "exit_releases_locks_after_the_writes",
    "a_signal_ends_the_wait_for_a_lock",
])
def test_sharing(group, start_case, name, env):
    must_pass(start_case(group, "sharing", name, **env))


def test_a_late_error_comes_back(group, start_case):
    """Only by the socket: an error of a borrowed descriptor is never late."""
    must_pass(start_case(group, "sharing", "a_late_error_comes_back", HADAFS_TRANSPORT="tcp"))


def test_locks_of_a_killed_process_do_not_last_out_the_lease(start_cluster, start_case):
    cluster = start_cluster(**{**SHAPE, "servers": 1})
    cluster.configure("cluster", lease=86400)
    cluster.kill("hadafsd-0", signal.SIGTERM)
    cluster.up()
    must_pass(start_case(cluster, "sharing", "a_killed_process_soon_loses_its_locks"))


def test_names_spread_evenly_though_a_client_has_one_connection(product, start_cluster, start_case,
                                                                full):
    need(product.bench.exists(), "a build with MPI")
    need_programs("ldb")
    servers, names = (32, 100_000) if full else (4, 10_000)
    cluster = start_cluster(**{**SHAPE, "servers": servers})
    must_pass(start_case(cluster, "sharing", "one_thread_has_one_socket"))
    product.run(product.bench, "meta", "-a", "HADAFS", "-C", "-n", names, "-d", cluster.mount(),
                env={"ASAN_OPTIONS": "detect_leaks=0", "SPILLWAY_CONF": str(cluster.config())},
                timeout=300)
    cluster.down()
    for store in range(servers):
        keys = commands.run(["ldb", f"--db={cluster.directory}/ssd/{store}/db", "scan", "--hex",
                             "--no_value", "--from=0x6E", "--to=0x6F"]).stdout.split()
        assert len(keys) == pytest.approx(names / servers, rel=0.1)


def pass_after(command, action):
    with command:
        wait_until(lambda: any(command.output()), "the case to wait")
        action()
        command.send_signal(signal.SIGUSR1)
        must_pass(command)


def test_files_carry_on_after_a_restart_unless_they_lost_a_lock(start_cluster, start_case):
    cluster = start_cluster(**{**SHAPE, "servers": 1})
    bridge = str(cluster.pid("hadafsd-0"))
    pass_after(start_case(cluster, "sharing", "across_a_restart", BRIDGE_PID=bridge),
               lambda: (cluster.kill("hadafsd-0"), cluster.up()))


def test_a_call_gives_up_on_a_bridge_that_stays_away(start_cluster, start_case, greet):
    cluster = start_cluster(**{**SHAPE, "servers": 1})
    cluster.configure("hadafs", patience=1)
    pass_after(start_case(cluster, "sharing", "without_the_bridge"),
               functools.partial(cluster.kill, "hadafsd-0"))
    assert "nothing listens on" in greet(cluster.config(), "f", check=False).stderr


def test_the_example_and_a_mount_share_one_view(shared_workdir, greet):
    workdir = shared_workdir(file_system="hadafs")
    path = workdir.run("pwd").stdout.strip() + "/greeting"
    assert greet(workdir.cluster.config(), path).stdout == "Hello, HADAFS.\n"
    assert workdir.run("cat", "greeting").stdout == "Hello, HADAFS.\n"


def test_a_ticket_comes_from_a_local_server_or_else_the_key(group, greet, scratch):
    need_root()
    refused = greet(group.config(), f"{scratch.name}/f", user=ALICE, check=False)
    assert "No such file" in refused.stderr
    remote = edited_config(group, scratch, run_dir=scratch)
    greet(remote, scratch.name)
    refused = greet(remote, scratch.name, user=ALICE, check=False)
    assert "no hadafsd on this node" in refused.stderr and "cannot read the key" in refused.stderr


@pytest.mark.parametrize("settings, env, message", [
    ({"group": "other"}, {}, "is not in group other"),
    ({}, {"HADAFS_CONSISTENCY": "loose"}, "use close, strict or async"),
    ({}, {"HADAFS_TRANSPORT": "udp"}, "use auto or tcp"),
    ({}, {"SPILLWAY_CONF": "/nonexistent"}, "/nonexistent"),
])
def test_a_failure_to_connect_is_explained(group, greet, scratch, settings, env, message):
    result = greet(edited_config(group, scratch, **settings), "f", env, check=False)
    assert result.returncode == 1 and message in result.stderr


def test_the_header_the_exports_and_the_manual_list_the_same_calls(product):
    def calls(path):
        return set(re.findall(r"\b(hadafs_\w+)\(", (SOURCE / path).read_text()))

    library = product.libio.parent / "libhadafs.so.1"
    symbols = commands.run(["nm", "-D", "--defined-only", "-j", library]).stdout.split()
    assert {symbol.split("@")[0] for symbol in symbols} - {"HADAFS_1"} == calls("include/hadafs.h")
    assert calls("docs/man/hadafs.3.scd") == calls("include/hadafs.h")
