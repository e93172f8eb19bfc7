"""spillway up, down, status, run and env."""
import contextlib
import json
import os
import re
import shutil
import socket
import stat
from pathlib import Path

import pytest

from harness.cluster import FILE_SYSTEMS, Cluster
from harness.commands import Command, pause_process, run
from harness.mounts import mounts_under
from harness.needs import need, need_root
from harness.users import ALICE, ME, ORDINARY
from harness.waiting import wait_until

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture
def spillway(product):
    """Runs the command, and lets it fail."""
    return lambda *words, **options: product.run(product.spillway, *words, check=False, **options)


@pytest.fixture
def unstarted(product, scratch):
    """unstarted(name) gives a Cluster that the test starts in its own way. It is taken down."""
    need(os.access("/dev/fuse", os.W_OK), "a /dev/fuse that may be opened")
    with contextlib.ExitStack() as stack:
        def make(name="cluster"):
            cluster = Cluster(product, scratch / name)
            stack.callback(cluster.destroy)
            return cluster
        yield make


def assert_fails(result, message, status=1):
    assert result.returncode == status, result.stderr
    assert message in result.stderr
    assert result.stderr.startswith("spillway: ") and result.stderr.count("\n") == 1


def assert_gone(cluster):
    assert (cluster.processes(), mounts_under(cluster.directory)) == ([], [])


def pids(cluster):
    return {path.stem: int(path.read_text()) for path in (cluster.directory / "run").glob("*.pid")}


def addresses(cluster, file_system=""):
    return [server["address"] for server in cluster.status()["servers"]
            if server["name"].startswith(file_system)]


def of_mounts(cluster, field, file_system):
    return [mount[field] for mount in cluster.status()["mounts"]
            if mount["name"].startswith(f"mount-{file_system}")]


def write(path, text, **options):
    run(["sh", "-c", 'printf %s "$2" >"$1"', "sh", path, text], **options)


def read(path):
    return run(["cat", path]).stdout


def freeze(cluster, daemon):
    pid = cluster.pid(daemon)
    pause_process(pid)
    wait_until(lambda: all("(stopped)" in path.read_text()
                           for path in Path(f"/proc/{pid}/task").glob("*/status")), "it to stop")


# The command line

@pytest.mark.parametrize("words, message", [
    ([], "no command was given"),
    (["stauts"], 'did you mean "status"?'),
    (["up"], "no directory was given"),
    (["up", "a", "b"], 'unexpected argument "b"'),
    (["up", "a", "--sevrers=2"], "did you mean --servers?"),
    (["up", "a", "--servers"], "--servers needs a value"),
    (["up", "a", "--servers", "0"], "from 1 to 256"),
    (["up", "a", "--nodes", "2x"], "from 1 to 256"),
    (["up", "a", "--consistency", "weak"], "takes close, strict or async"),
    (["up", "a", "--address", "here"], "takes an IP address"),
    (["up", "a", "--no-mount=1"], "--no-mount takes no value"),
    (["up", "a", "-c", "other.conf"], "leave out -c"),
    (["status", "-x"], "unknown option -x"),
    (["run", "--"], "no program was given"),
])
def test_bad_usage_exits_2_and_does_nothing(spillway, scratch, words, message):
    assert_fails(spillway(*words, cwd=scratch), message, status=2)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("words, message", [
    (["up", "a", "--export", "missing"], "cannot export missing: No such file"),
    (["up", "a\nb"], r"a\nb has a control character"),
    (["down", "."], "holds no cluster"),
    (["down", "missing"], "cannot use missing"),
])
def test_what_cannot_be_done_exits_1_and_does_nothing(spillway, scratch, words, message):
    assert_fails(spillway(*words, cwd=scratch), message)
    assert not list(scratch.iterdir())


def test_output_that_is_lost_is_a_failure(product):
    result = product.run("sh", "-c", '"$0" env >/dev/full', product.spillway, check=False)
    assert_fails(result, "No space left")


# up

def test_nodes_share_files_and_spread_over_the_servers(start_cluster):
    cluster = start_cluster(servers=2, nodes=3)
    names = set()
    for name in FILE_SYSTEMS:
        write(cluster.mount(2, name) / "f", name)
        assert read(cluster.mount(1, name) / "f") == name
        first, second = addresses(cluster, name)
        assert of_mounts(cluster, "server", name) == [first, second, first]
        names |= {f"{name}d-0", f"{name}d-1", *(f"mount-{name}-{node}" for node in range(3))}
    assert (cluster.export / "f").read_text() == "lwfs"
    assert sorted(os.listdir(cluster.directory / "ssd")) == ["0", "1"]
    names |= {"rofsd-0", "rofsd-1"}
    assert set(pids(cluster)) == {log.stem for log in cluster.directory.glob("log/*")} == names


def test_ports_are_on_loopback_and_never_lent_out(start_cluster):
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    for address in addresses(start_cluster(servers=12, options=["--no-mount"])):
        host, port = address.split(":")
        assert host == "127.0.0.1" and not first <= int(port) <= last


def test_directory_may_be_relative_and_oddly_named(spillway, product, unstarted, scratch):
    cluster = unstarted("it's a #1, \"odd\" $café\\")
    result = spillway("up", cluster.directory.name, "--nodes", "2", cwd=scratch)
    assert result.returncode == 0, result.stderr
    *tries, down = re.findall(r"(?m)^  ((?:dd|/).*)", result.stdout)
    for suggestion in tries:
        run(["sh", "-c", suggestion.replace("25k", "2")],
            env=product.libio_env if " run " in suggestion else product.env)
    assert (cluster.export / "zeros").stat().st_size == 8192
    cluster.kill("mount-lwfs-1")
    product.run("sh", "-c", down)
    assert_gone(cluster)


def test_roots_cluster_serves_every_user_whatever_the_umask(product, unstarted):
    need_root()
    cluster = unstarted()
    product.run("sh", "-c", 'umask 077; "$0" up "$1" --nodes 2', product.spillway,
                cluster.directory)
    write(cluster.mount(1) / "hers", "x", user=ALICE)
    write(cluster.mount(0) / "roots", "x")
    assert [(cluster.export / name).stat().st_uid for name in ("hers", "roots")] == [ALICE.uid, 0]
    assert stat.S_IMODE(cluster.export.stat().st_mode) == 0o1777
    cluster.spillway("status", user=ALICE)


def test_users_cluster_is_not_taken_over_by_root(start_cluster, spillway):
    need_root()
    cluster = start_cluster(owner=ORDINARY)
    cluster.down()
    assert_fails(spillway("up", cluster.directory), f"belongs to user {ORDINARY.uid}")


def test_daemons_keep_nothing_of_their_starter(product, unstarted, scratch):
    cluster = unstarted()
    # The pipeline ends only if no daemon holds on to the pipe.
    product.run("sh", "-c", '"$0" run "$0" up "$1" 7>&1 2>&1 | cat', product.spillway,
                cluster.directory, cwd=scratch, env=product.libio_env)
    need_root()
    assert len(pids(cluster)) == 5
    for pid in pids(cluster).values():
        assert "libio.so" not in Path(f"/proc/{pid}/maps").read_text()
        assert os.readlink(f"/proc/{pid}/cwd") == "/"


@pytest.mark.parametrize("victim", ["lwfsd-1", "mount-lwfs-1", "hadafsd-1", "mount-hadafs-1"])
@pytest.mark.parametrize("owner", ["me", "ordinary"])
def test_up_again_restarts_only_what_died(start_cluster, victim, owner):
    cluster = start_cluster(servers=2, nodes=2, owner=ME if owner == "me" else ORDINARY,
                            file_system="lwfs" if "lwfs" in victim else "hadafs")
    write(cluster.mount(1) / "f", "kept", user=cluster.owner)
    before, ports = pids(cluster), addresses(cluster)
    cluster.kill(victim)
    cluster.up()
    assert {name for name, pid in pids(cluster).items() if pid != before[name]} == {victim}
    assert addresses(cluster) == ports
    assert run(["cat", cluster.mount(1) / "f"], user=cluster.owner).stdout == "kept"
    assert mounts_under(cluster.directory) == cluster.mounts()


def test_up_names_a_daemon_that_lives_but_does_not_answer(cluster, spillway):
    before = pids(cluster)
    freeze(cluster, "lwfsd-0")
    assert_fails(spillway("up", cluster.directory), f"lwfsd-0 runs as process {before['lwfsd-0']}")
    assert pids(cluster) == before


def test_edits_are_kept_and_reach_every_node_not_edited_itself(start_cluster, spillway):
    cluster = start_cluster(nodes=3)
    cluster.down()
    cluster.configure("lwfs", consistency="strict")
    cluster.config(2).write_text(cluster.config(2).read_text() + "# mine\n")
    texts = [cluster.config(node).read_text() for node in (0, 2)]
    cluster.up()
    assert of_mounts(cluster, "consistency", "lwfs") == ["strict", "strict", "close"]
    cluster.down()
    assert_fails(spillway("up", cluster.directory, "--servers", "2"), "which you have changed")
    assert [cluster.config(node).read_text() for node in (0, 2)] == texts


def test_option_that_differs_is_refused_while_up_and_applied_when_down(cluster, spillway, scratch):
    cluster.configure("lwfs", threads="7 # mine")
    port = addresses(cluster)[0]
    changes = [("--servers", 2), ("--consistency", "strict"), ("--export", scratch)]
    for option, value in [*changes, ("--address", "127.0.0.2")]:
        assert_fails(spillway("up", cluster.directory, option, value), f"{option} differs")
    assert spillway("up", cluster.directory, "--servers=1", "--consistency=close").returncode == 0
    cluster.down()
    assert spillway("up", cluster.directory, *sum(changes, ())).returncode == 0
    write(cluster.mount() / "f", "moved")
    assert (scratch / "f").read_text() == "moved"
    assert addresses(cluster)[0] == port and len(addresses(cluster, "lwfs")) == 2
    assert cluster.mount_status()["consistency"] == "strict"
    assert "threads = 7 # mine\n" in cluster.config().read_text()


def test_async_is_for_hadafs_and_gives_lwfs_close(start_cluster, spillway):
    cluster = start_cluster(consistency="strict")
    cluster.down()
    for _ in ("while down", "while up"):
        assert spillway("up", cluster.directory, "--consistency", "async").returncode == 0
    assert [mount["consistency"] for mount in cluster.status()["mounts"]] == ["close", "async"]


def test_group_keeps_its_size_for_as_long_as_it_has_stores(start_cluster, spillway):
    def resize(count):
        result = spillway("up", cluster.directory, "--servers", count)
        assert result.returncode == 0, result.stderr
        return result.stderr, [len(addresses(cluster, name)) for name in FILE_SYSTEMS]

    cluster = start_cluster(servers=3, file_system="hadafs")
    write(cluster.mount() / "f", "kept")
    cluster.down()
    warning, counts = resize(1)
    assert "[hadafs] keeps its 3 servers" in warning and counts == [1, 3]
    assert read(cluster.mount() / "f") == "kept"
    cluster.down()
    shutil.rmtree(cluster.directory / "ssd")
    assert resize(2) == ("", [2, 2])


def test_file_system_without_servers_stays_off(cluster):
    cluster.down()
    cluster.configure("hadafs", servers=None)
    cluster.up()
    assert set(pids(cluster)) == {"lwfsd-0", "mount-lwfs-0", "rofsd-0"}
    cluster.spillway("status")


def test_export_may_not_lie_under_the_clusters_own_mount(unstarted, spillway):
    cluster = unstarted()
    inside, beside = cluster.mount() / "data", cluster.directory / "lwfs-data"
    run(["mkdir", "-p", inside, beside])
    assert_fails(spillway("up", cluster.directory, "--export", inside), "hidden by the mount")
    assert spillway("up", cluster.directory, "--export", beside).returncode == 0


def test_nodes_can_be_added_but_not_dropped(cluster, spillway):
    before = pids(cluster)
    assert spillway("up", cluster.directory, "--nodes", "2").returncode == 0
    assert cluster.mount_status(1)["up"] and before.items() < pids(cluster).items()
    assert_fails(spillway("up", cluster.directory, "--nodes", "1"), "fewer than the 2")


def test_no_mount_starts_servers_and_status_is_content(start_cluster):
    cluster = start_cluster(options=["--no-mount", "--address", "127.0.0.2"])
    assert not mounts_under(cluster.directory)
    assert json.loads(cluster.spillway("status", "--json").stdout)["mounts"] == []
    assert addresses(cluster)[0].startswith("127.0.0.2:")


def test_ups_at_once_start_one_cluster(product, unstarted):
    cluster = unstarted()
    ups = [product.start(product.spillway, "up", cluster.directory) for _ in range(4)]
    assert [(r.returncode, r.stderr) for r in [up.wait() for up in ups]] == [(0, "")] * 4
    names = [Path(f"/proc/{pid}/comm").read_text().strip() for pid in cluster.processes()]
    assert sorted(name for name in names if name != "spillway-guard") == [
        "hadafsd", "lwfsd", "mount.hadafs", "mount.lwfs", "rofsd"]
    assert mounts_under(cluster.directory) == cluster.mounts()


def test_failed_up_says_why_and_leaves_nothing_it_started(start_cluster, spillway):
    cluster = start_cluster(servers=2, nodes=2)
    host, port = addresses(cluster)[1].split(":")
    cluster.down()
    with socket.create_server((host, int(port))):
        result = spillway("up", cluster.directory)
    assert_fails(result, "lwfsd-1 did not start")
    assert port in result.stderr
    assert_gone(cluster)

    cluster.config(1).write_text(cluster.config(1).read_text().replace("/key\n", "/lost-key\n"))
    assert_fails(spillway("up", cluster.directory), "lost-key")
    assert_gone(cluster)


@pytest.mark.parametrize("text", ["[lwfs]\nservers = localhost\n", "my notes\n"])
def test_foreign_config_is_left_alone(spillway, scratch, text):
    (scratch / "spillway.conf").write_text(text)
    for command in ("up", "down"):
        assert_fails(spillway(command, scratch), str(scratch / "spillway.conf"))
    assert {path.name: path.read_text() for path in scratch.iterdir()} == {"spillway.conf": text}


# down

def test_down_keeps_data_and_can_be_repeated(cluster):
    for mount in cluster.mounts():
        write(mount / "f", "kept")
    cluster.down()
    assert_gone(cluster)
    assert not pids(cluster)
    cluster.down()
    cluster.up()
    assert [read(mount / "f") for mount in cluster.mounts()] == ["kept", "kept"]


@pytest.mark.parametrize("daemon", ["lwfsd-0", "mount-lwfs-0"])
@pytest.mark.parametrize("harm", [Cluster.kill, freeze], ids=["dead", "stopped"])
def test_down_works_on_a_busy_mount_whatever_is_harmed(cluster, daemon, harm):
    with Command(["sh", "-c", "exec 3>held; echo in; exec sleep 600"], cwd=cluster.mount()) as user:
        wait_until(lambda: user.output()[0], "the mount to be busy")
        harm(cluster, daemon)
        with Command(["mkdir", cluster.mount() / "waiting"]) as waiter:
            cluster.down()
            assert_gone(cluster)
            waiter.wait()


def test_down_needs_no_valid_config(cluster):
    cluster.kill("mount-lwfs-0")
    cluster.kill("mount-hadafs-0")
    cluster.config().write_text("broken")
    cluster.down()
    assert_gone(cluster)


def test_down_spares_a_process_that_only_has_a_daemons_id(cluster):
    cluster.kill("lwfsd-0")
    with Command(["sleep", "600"]) as bystander:
        (cluster.directory / "run/lwfsd-0.pid").write_text(f"{bystander.pid}\n")
        cluster.down()
        assert bystander.is_running()


def test_down_kills_a_daemon_that_will_not_end(cluster, spillway):
    cluster.kill("lwfsd-0")
    script = 'trap "" TERM; exec 3>"$0"; flock 3; echo $$ >&3; echo held; exec sleep 600'
    with Command(["sh", "-c", script, cluster.directory / "run/lwfsd-0.pid"]) as stubborn:
        wait_until(lambda: stubborn.output()[0], "the pid file to be held")
        result = spillway("down", cluster.directory)
        assert result.returncode == 0 and "was killed" in result.stderr
        assert not stubborn.is_running()


# status

def test_status_counts_what_went_through(cluster):
    write(cluster.mount() / "f", "x" * 5000)
    write(cluster.mount(0, "hadafs") / "f", "x" * 70)
    (server, bridge, _), (mount, burst) = cluster.status().values()
    assert [(member["name"], member["write_bytes"]) for member in (bridge, burst)] == [
        ("hadafsd-0", 70), ("mount-hadafs-0", 70)]
    assert set(server) >= {"name", "up", "address", "requests", "read_bytes", "write_bytes",
                           "connections", "sessions", "open_files"}
    assert (server["name"], server["up"], server["write_bytes"]) == ("lwfsd-0", True, 5000)
    assert (mount["name"], mount["up"], mount["write_bytes"]) == ("mount-lwfs-0", True, 5000)
    assert re.search(rf"(?m)^lwfsd-0 +up +\d+ +0 B +4.9 KiB +{server['address']} by tcp$",
                     cluster.spillway("status").stdout)


@pytest.mark.parametrize("harm", [Cluster.kill, freeze], ids=["dead", "stopped"])
def test_status_names_what_is_down(start_cluster, harm):
    cluster = start_cluster(servers=2, nodes=2)
    harm(cluster, "lwfsd-0")
    harm(cluster, "mount-lwfs-1")
    harm(cluster, "mount-hadafs-0")
    result = cluster.spillway("status", "--json", check=False)
    assert_fails(result, "lwfsd-0, mount-hadafs-0, mount-lwfs-1 are down")
    states = [[member["up"] for member in group] for group in json.loads(result.stdout).values()]
    assert states == [[False, *[True] * 5], [True, False, False, True]]


def test_status_on_one_node_shows_only_its_mounts(start_cluster):
    cluster = start_cluster(nodes=3)
    assert [(mount["name"], mount["path"]) for mount in cluster.status(node=1)["mounts"]] == [
        (f"mount-{name}-1", str(cluster.mount(1, name))) for name in FILE_SYSTEMS]


# run and env

def test_run_gives_the_programs_status_or_a_shells(spillway, product, scratch):
    (scratch / "data").touch()
    assert spillway("run", "sh", "-c", "exit 7", env=product.libio_env).returncode == 7
    assert_fails(spillway("run", "no-such-program"), "command not found", status=127)
    assert_fails(spillway("run", scratch / "data"), "Permission denied", status=126)


def test_run_adds_libio_once_and_keeps_other_preloads(spillway, product):
    others = [*product.libio_env.get("LD_PRELOAD", "").split(), "libm.so.6", "libdl.so.2"]
    result = spillway("run", product.spillway, "run", "--", "printenv", "LD_PRELOAD",
                      env={**product.libio_env, "LD_PRELOAD": " ".join(others)})
    assert result.stdout == ":".join([*others, str(product.libio)]) + "\n"


def test_env_sets_in_a_shell_what_run_sets(spillway, product, scratch):
    config = scratch / "it's $(a) \"conf\""
    config.touch()
    show = 'echo "$LD_PRELOAD|$SPILLWAY_CONF"'
    options = {"cwd": scratch, "env": product.libio_env}
    by_run = spillway("-c", config.name, "run", "sh", "-c", show, **options)
    by_env = product.run("sh", "-c", f'eval "$("$0" env -c "$1")"; {show}', product.spillway,
                         config.name, **options)
    as_json = json.loads(spillway("env", "--json", "-c", config.name, **options).stdout)
    assert by_run.stdout == by_env.stdout == "|".join(as_json.values()) + "\n"
    assert by_run.stdout.endswith(f"{product.libio}|{config}\n")


def test_moved_installation_finds_its_own_library(product, scratch):
    def maps_under(name):
        shutil.copytree(product.prefix, scratch / name, symlinks=True)
        return product.run(scratch / name / "bin/spillway", "run", "cat", "/proc/self/maps",
                           env=product.libio_env, check=False)

    assert f"{scratch}/my tools/lib/libio.so" in maps_under("my tools").stdout
    assert_fails(maps_under("a:b"), "no colon")
