"""Clients go on at another server when theirs fails, are told what that cost, and come back."""
import ctypes
import errno
import os
import signal
import time

import pytest

from harness import locks
from harness.cases import KIB, blob, create, get, put, refused, same
from harness.network import WAYS
from harness.waiting import wait_until


def write_and_sync(fd, data):
    os.write(fd, data)
    os.fsync(fd)


def each_way(node):
    return {way: node.process(way) for way in WAYS}


def at_once(processes, function, *arguments_by_way):
    """Has each way's process call function(), with its own of each of the arguments."""
    for way, process in processes.items():
        process.begin(function, *(arguments[way] for arguments in arguments_by_way))
    return {way: process.result() for way, process in processes.items()}


def for_all(value):
    return dict.fromkeys(WAYS, value)


NAMES = {way: way for way in WAYS}


def error_of(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return None


def errors(processes, function, *arguments_by_way):
    return at_once(processes, error_of, for_all(function), *arguments_by_way)


def await_open_files(server, count, processes=None, fds=None):
    """A process with no mount moves its files only when it uses them."""
    def has_them():
        if processes:
            at_once(processes, os.fstat, fds)
        return server.status()["open_files"] == count
    wait_until(has_them, f"{server.name} to have {count} open files")


def write_records(fd, first, end):
    for n in range(first, end):
        os.write(fd, b"%7d\n" % n)


def test_open_files_go_to_another_server_and_come_back(start_network, report):
    network = start_network().up()
    (home, other), node = network.servers, network.nodes[0]
    processes = {**each_way(node), "libio": node.process("libio", report.env)}
    fds = at_once(processes, create, NAMES)
    at_once(processes, write_records, fds, for_all(0), for_all(100))
    assert (home.status()["open_files"], other.status()["open_files"]) == (3, 0)

    home.kill()
    at_once(processes, write_records, fds, for_all(100), for_all(200))
    await_open_files(other, 3)
    at_once(processes, os.fsync, fds)
    assert other.status()["write_bytes"] >= 3 * 800

    network.up()
    await_open_files(home, 3, processes, fds)
    await_open_files(other, 0)
    at_once(processes, write_records, fds, for_all(200), for_all(10_000))
    at_once(processes, os.close, fds)
    for way in WAYS:
        same(get(network.export / way), b"".join(b"%7d\n" % n for n in range(10_000)), way)
    processes["libio"].exit()
    assert report.total("write_bytes") > 8 * 5000, "LIBIO did not go around the mount again"


def test_nodes_of_a_lost_server_spread_over_the_others(start_network):
    network = start_network(servers=3, nodes=4).up()
    neighbours = network.nodes[0], network.nodes[3]
    network.servers[0].kill()
    assert {node.server() for node in neighbours} == set(network.servers[1:])
    network.up()
    wait_until(lambda: all(node.server().index == 0 for node in neighbours), "their return")


def hold_a_lock_and_a_deleted_file(name, kind):
    locked, deleted = create(f"{name}.locked"), create(f"{name}.deleted")
    locks.lock(kind, locked)
    write_and_sync(locked, b"protected")
    write_and_sync(deleted, b"nameless")
    os.pread(locked, 9, 0)
    os.unlink(f"{name}.deleted")
    return locked, deleted


KINDS = dict(zip(WAYS, locks.KINDS))


def hold_both(processes, kinds=KINDS):
    held = at_once(processes, hold_a_lock_and_a_deleted_file, NAMES, kinds)
    return ({way: fds[n] for way, fds in held.items()} for n in range(2))


@pytest.mark.parametrize("kind", [None, pytest.param("fcntl", marks=pytest.mark.long)])
def test_what_a_failover_loses_gives_an_error(start_network, kind):
    network = start_network().up()
    processes, kinds = each_way(network.nodes[0]), for_all(kind) if kind else KINDS
    locked, deleted = hold_both(processes, kinds)
    logs = at_once(processes, create, NAMES, for_all(os.O_APPEND))
    at_once(processes, os.write, logs, for_all(b"before "))

    # Each append runs, and its reply is lost.
    network.nodes[0].drop(incoming=f"ip saddr {network.servers[0].address}")
    outcomes = errors(processes, os.write, logs, for_all(b"once "))
    at_once(processes, os.write, logs, for_all(b"after"))
    for way in WAYS:
        assert get(network.export / way) in (b"before once after", b"before after")
        assert outcomes[way] == "EIO" or get(network.export / way) == b"before once after"

    assert errors(processes, write_and_sync, locked, for_all(b" unprotected")) == for_all("EIO")
    wait_until(lambda: errors(processes, os.pread, locked, for_all(9), for_all(0))
               == for_all("EIO"), "reads under the lost lock to fail")
    assert errors(processes, write_and_sync, deleted, for_all(b"more")) == for_all("ESTALE")
    assert {get(network.export / f"{way}.locked") for way in WAYS} == {b"protected"}

    # The successor has had the old server let go of the locks, long before their lease ends.
    at_once(processes, locks.unlock, kinds, locked)
    at_once(processes, locks.lock, kinds, locked)


def overwrite(fd, data):
    os.pwrite(fd, data, 0)
    os.fsync(fd)


def test_server_that_wakes_drops_what_it_had_queued(start_network):
    network = start_network(cluster={"failover": 2}).up()
    home, node = network.servers[0], network.nodes[0]
    processes = each_way(node)
    fds = at_once(processes, create, NAMES, for_all(os.O_SYNC))
    at_once(processes, overwrite, fds, for_all(b"first"))
    written = home.status()["write_bytes"]

    # Neither a successor nor the clients can tell it that they have left.
    home.pause()
    for way, process in processes.items():
        process.begin_blocking(overwrite, fds[way], b"stale")
    home.cut()
    for process in processes.values():
        process.result()
    at_once(processes, overwrite, fds, for_all(b"fresh"))
    home.resume()
    assert home.status()["write_bytes"] == written
    home.kill(signal.SIGTERM)
    assert {get(network.export / way) for way in WAYS} == {b"fresh"}


@pytest.fixture
def moody(program, scratch):
    """Starts a server on programs/moody_disk.c, and returns the file for that mood."""
    def start(server, mood=None):
        server.env = {"LD_PRELOAD": str(program("moody_disk.c", "-shared", "-fPIC")),
                      "MOODS": str(scratch)}
        server.start()
        return scratch / f"{server.command.pid}.{mood}"
    return start


@pytest.mark.unsanitized
def test_slow_server_is_not_left_and_its_call_is_not_overtaken(start_network, moody):
    network = start_network(cluster={"failover": 2}, service={"threads": 2})
    (home, other), node = network.servers, network.nodes[0]
    jam = moody(home, "stuck")
    network.up()
    processes = each_way(node)
    fds = at_once(processes, create, NAMES, for_all(os.O_SYNC))
    jam.touch()
    for way, process in processes.items():
        process.begin_blocking(overwrite, fds[way], b"stale")
    time.sleep(4)  # twice `failover`, with every worker stuck
    assert other.status()["open_files"] == 0 and " left " not in node.log()

    # Now it is silent to the node. The successor hears that calls are under way, and waits.
    node.cut(home)
    time.sleep(3)
    assert " left " not in node.log()
    jam.unlink()
    for process in processes.values():
        process.result()
    at_once(processes, overwrite, fds, for_all(b"fresh"))
    home.kill(signal.SIGTERM)
    assert {get(network.export / way) for way in WAYS} == {b"fresh"}


def test_clients_wait_for_the_fence_which_hits_only_a_silent_server(start_network, scratch):
    calls, works = scratch / "calls", scratch / "works"
    network = start_network(
        service={"fence_command": f'echo "$1" "$2" >> {calls} && test -e {works}'}).up()
    home, node = network.servers[0], network.nodes[0]
    process = node.process("fuse")
    fd = process.call(create, "f")
    node.cut(home)
    process.call(write_and_sync, fd, b"one")
    assert not calls.exists()

    node.mend()
    await_open_files(network.servers[1], 0)
    home.pause()
    process.begin(write_and_sync, fd, b"two")
    wait_until(lambda: network.servers[1].log().count("fence_command failed") > 1, "two failures")
    assert not process.has_answered() and get(network.export / "f") == b"one"
    works.touch()
    process.result()
    assert set(calls.read_text().splitlines()) == {f"{home.address} 7100"}


def write_some(name):
    """Gives a descriptor with writes that the server has and has not synced, and one with none."""
    unsynced, closing, synced = (create(f"{name}.{n}") for n in range(3))
    for fd in (unsynced, closing, synced):
        write_records(fd, 0, 10)
        os.fstat(fd)
    os.fsync(synced)
    return unsynced, closing, synced


def write_in_all(processes):
    opened = at_once(processes, write_some, NAMES)
    return ({way: fds[n] for way, fds in opened.items()} for n in range(3))


@pytest.mark.parametrize("servers", [1, 2])
def test_power_loss_fails_the_next_fsync_or_close(start_network, servers):
    network = start_network(servers=servers).up()
    home, processes = network.servers[0], each_way(network.nodes[0])
    unsynced, closing, synced = write_in_all(processes)
    home.kill()
    home.boot_anew()
    if servers > 1:
        at_once(processes, os.fstat, unsynced)
        at_once(processes, write_and_sync, synced, for_all(b"elsewhere"))
    network.up()
    if servers > 1:
        def is_back():
            at_once(processes, os.fstat, synced)
            return home.status()["open_files"] == 7  # the mount's six, and the one in use
        wait_until(is_back, "their return")
    assert errors(processes, os.close, closing) == for_all("EIO")
    assert errors(processes, os.fsync, unsynced) == for_all("EIO")
    assert errors(processes, write_and_sync, synced, for_all(b"more")) == for_all(None)
    assert "may be lost" in network.nodes[0].log()


@pytest.mark.unsanitized
def test_fsync_after_a_failover_waits_until_the_old_server_has_synced(start_network, moody):
    network = start_network(apart=True)
    home = network.servers[0]
    moody(home)
    processes = each_way(network.up().nodes[0])
    unsynced, _, _ = write_in_all(processes)
    home.kill()
    at_once(processes, write_records, unsynced, for_all(10), for_all(20))
    at_once(processes, os.fstat, unsynced)
    for way, process in processes.items():
        process.begin(os.fsync, unsynced[way])

    journal = moody(home, "synced")
    for way, process in processes.items():
        process.result()
        assert f"{network.export / way}.0" in journal.read_text().splitlines()


def test_fsync_fails_while_the_old_server_stays_away_but_close_does_not(start_network):
    network = start_network(cluster={"lease": 1}, apart=True).up()
    home, node = network.servers[0], network.nodes[0]
    processes = each_way(node)
    unsynced, closing, synced = write_in_all(processes)
    home.cut()
    assert errors(processes, os.fsync, unsynced) == for_all("EIO")
    reader = processes["fuse"]
    refused(errno.EIO, "another open's fsync", reader.os.fsync, reader.os.open("libio.0", 0))
    assert errors(processes, write_and_sync, synced, for_all(b"more")) == for_all(None)
    assert errors(processes, os.write, unsynced, for_all(b"more")) == for_all(None)
    assert errors(processes, os.close, closing) == for_all(None)
    wait_until(lambda: "fuse.1 was closed with writes" in node.log(), "the warning")
    home.mend()
    wait_until(lambda: errors(processes, os.fsync, unsynced) == for_all(None), "fsync to succeed")


def test_soft_mount_gives_up_where_a_hard_one_waits(start_network):
    network = start_network(nodes=2).up()
    network.nodes[0].mount("soft=1")
    network.nodes[1].mount("soft,HARD")
    soft = {way: network.nodes[0].process(way) for way in WAYS[:2]}
    hard = network.nodes[1].process("libio")
    fds, kept = at_once(soft, create, NAMES, for_all(os.O_SYNC)), hard.call(create, "hard")
    for server in network.servers:
        server.pause()
    hard.begin(write_and_sync, kept, b"waited")
    assert set(errors(soft, os.write, fds, for_all(b"given up")).values()) == {"EIO"}
    refused(errno.EIO, "a lookup", soft["fuse"].os.stat, "unseen")
    assert not hard.has_answered()

    for server in network.servers:
        server.resume()
    hard.result()
    wait_until(lambda: not soft["fuse"].call(error_of, os.listdir), "the soft mount to recover")
    at_once(soft, overwrite, fds, for_all(b"again"))
    assert [get(network.export / name) for name in (*soft, "hard")] == [b"again"] * 2 + [b"waited"]


def deleted_files_of(server):
    directory = f"/proc/{server.command.pid}/fd"
    links = [error_of(os.readlink, path) or os.readlink(path)
             for path in (f"{directory}/{fd}" for fd in os.listdir(directory))]
    return [link for link in links if link.endswith(".deleted (deleted)")]


def test_node_that_vanishes_loses_its_locks_and_files_but_an_idle_one_does_not(start_network):
    network = start_network(servers=1, nodes=2, cluster={"lease": 2}).up()
    server, (vanishing, idle) = network.servers[0], network.nodes
    processes, bystanders = each_way(vanishing), each_way(idle)
    locked, _ = hold_both(processes)
    kept = at_once(bystanders, create, {way: f"{way}.kept" for way in WAYS})
    at_once(bystanders, locks.lock, KINDS, kept)
    rival = idle.process("fuse")
    assert len(deleted_files_of(server)) >= 3

    vanishing.cut()
    for way in WAYS:
        rival.call(locks.lock, KINDS[way], rival.call(create, f"{way}.locked"))
    await_open_files(server, 6)
    wait_until(lambda: not deleted_files_of(server), "the deleted files to be freed")
    assert errors(bystanders, write_and_sync, kept, for_all(b"still mine")) == for_all(None)
    vanishing.mend()
    assert errors(processes, write_and_sync, locked, for_all(b"late")) == for_all("EIO")


def through_libhadafs(library, config, data, state={}):
    """Writes to one file, which stays open from call to call."""
    if not state:
        calls = state["calls"] = ctypes.CDLL(str(library), use_errno=True)
        calls.hadafs_connect.restype = calls.hadafs_open.restype = ctypes.c_void_p
        connection = ctypes.c_void_p(calls.hadafs_connect(os.fsencode(config), 0))
        assert connection
        state["file"] = ctypes.c_void_p(
            calls.hadafs_open(connection, b"library", os.O_WRONLY | os.O_CREAT, 0o644))
    for at in range(0, len(data), KIB):
        assert state["calls"].hadafs_write(state["file"], data[at:at + KIB], KIB) == KIB
    assert state["calls"].hadafs_fsync(state["file"]) == 0, os.strerror(ctypes.get_errno())


def test_hadafs_clients_go_to_another_bridge(start_network, product):
    network = start_network(file_system="hadafs", servers=2).up()
    (home, other), node = network.servers, network.nodes[0]
    processes = each_way(node)
    library = node.process("fuse", product.libio_env)
    arguments = product.libio.with_name("libhadafs.so"), node.config("unmounted")
    fds = at_once(processes, create, NAMES)
    for part in range(3):
        if part == 1:
            node.cut(home)
        elif part == 2:
            assert other.status()["open_files"] == 4
            node.mend()
            await_open_files(home, 3, processes, fds)
        library.begin(through_libhadafs, *arguments, blob(64 * KIB, part))
        at_once(processes, write_and_sync, fds, for_all(blob(64 * KIB, part)))
        library.result()
    for name in (*WAYS, "library"):
        same(library.call(get, name), b"".join(blob(64 * KIB, n) for n in range(3)), name)


def test_hadafs_clients_outlive_their_bridge(start_network):
    network = start_network(file_system="hadafs", nodes=2, service={"patience": 1}, apart=True).up()
    processes, maker = each_way(network.nodes[1]), network.nodes[0].process("fuse")
    names = list(map(str, range(16)))  # their content is on server 0, and some records are too
    for name in names:
        maker.call(put, name, name.encode())
    for process in processes.values():
        process.call(get, names[0])
    where = network.product.run(*network.nodes[0].enter, network.product.hadash, "-c",
                                network.nodes[0].config("fuse"), "where",
                                *(network.nodes[0].path("fuse") / name for name in names)).stdout
    name = next(name for name, line in zip(names, where.splitlines())
                if line.endswith("record on hadafsd-0"))
    fds = at_once(processes, os.open, for_all(name), for_all(os.O_RDWR))
    at_once(processes, os.write, fds, for_all(b"pending"))
    at_once(processes, os.fstat, fds)
    network.servers[1].kill()
    at_once(processes, overwrite, fds, for_all(b"bridged"))
    assert at_once(processes, os.pread, fds, for_all(9), for_all(0)) == for_all(b"bridged")


def test_power_loss_behind_a_bridge_fails_the_next_fsync(start_network):
    network = start_network(file_system="hadafs", nodes=2, apart=True).up()
    holder, processes = network.servers[0], each_way(network.nodes[1])
    maker = network.nodes[0].process("fuse")
    for name in (f"{way}.{n}" for way in WAYS for n in range(3)):
        maker.call(put, name, b"its content is on server 0")
    unsynced, restarted, synced = write_in_all(processes)
    holder.kill()
    network.up()
    assert errors(processes, os.fsync, restarted) == for_all(None)
    holder.kill()
    holder.boot_anew()
    network.up()
    assert errors(processes, write_and_sync, unsynced, for_all(b"more")) == for_all("EIO")
    assert errors(processes, write_and_sync, synced, for_all(b"more")) == for_all(None)
