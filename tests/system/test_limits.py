"""Each stated limit refuses at once, refuses only its user, and gives back what was counted."""
import contextlib
import errno
import os
import resource
import select
import signal
import struct

import pytest

from harness import wire
from harness.cases import create, refused
from harness.cluster import FILE_SYSTEMS
from harness.images import NO_MOUNT
from harness.needs import need_root
from harness.users import ALICE, BOB
from harness.waiting import wait_until

STRANGERS_PER_HOST = 1024


@pytest.fixture(params=FILE_SYSTEMS)
def server(request, start_cluster, workdir_on):
    need_root()
    cluster = start_cluster(options=NO_MOUNT, file_system=request.param)
    cluster.spillway("run", "--", "chmod", "777", cluster.mount(), env=cluster.product.libio_env)
    return cluster


def limit(cluster, **settings):
    cluster.reload(f"{cluster.file_system}d-0", cluster.file_system, **settings)


def test_connections_per_user(server, connect):
    def log_in(user):
        return connect(server, bare=True).log_in(wire.ticket_for(server, user),
                                                 server.export_name())

    limit(server, connections_per_user=3)
    held = [connect(server, ALICE) for _ in range(3)]
    assert log_in(ALICE) == errno.EUSERS
    assert f"refused user {ALICE.uid} another connection" in server.logs()
    told = server.spillway("run", "--", "ls", server.mount(), user=ALICE, check=False,
                           env=server.product.libio_env)
    assert "raise connections_per_user" in told.stderr
    assert log_in(BOB) == 0
    held[0].create("f")
    held.pop().close()
    wait_until(lambda: log_in(ALICE) == 0, "the closed connection's place")


def test_mount_gives_an_error_to_a_user_who_has_no_connection_left(cluster, workdir_on, connect):
    need_root()
    workdir = workdir_on(cluster, user=ALICE)
    limit(cluster, connections_per_user=1)
    held = connect(cluster, ALICE)
    assert "Too many users" in workdir.run("touch", "f", check=False).stderr
    held.close()
    wait_until(lambda: workdir.run("touch", "f", check=False).returncode == 0, "a connection")


def in_turn(function, *arguments):
    """The mount's upkeep also takes a user's only connection, for a moment."""
    while True:
        try:
            return function(*arguments)
        except OSError as error:
            if error.errno != errno.EUSERS:
                raise


def test_mount_that_ends_sends_every_file_by_a_users_only_connection(cluster, workdir_on):
    need_root()
    workdir = workdir_on(cluster, user=ALICE)
    limit(cluster, connections_per_user=1)
    writer = workdir.process()
    descriptors = {name: writer.call(in_turn, create, name) for name in "abcdef"}
    for name, fd in descriptors.items():
        writer.call(in_turn, os.write, fd, name.encode())
    cluster.kill("mount-lwfs-0", signal.SIGTERM)
    assert "".join((workdir.backing / name).read_text() for name in descriptors) == "abcdef"


def test_open_files_per_user(server, connect):
    limit(server, open_files_per_user=4)
    first, second, bob = connect(server, ALICE), connect(server, ALICE), connect(server, BOB)
    for _ in range(10):
        assert first.open((1 << 40, 1, "missing"))[0] == errno.ESTALE
    tokens = [connection.create(f"f{n}") for n, connection in enumerate([first, second] * 2)]
    assert second.open(wire.ROOT)[0] == errno.EMFILE
    assert second.ask(wire.CREATE, wire.in_root("late", 2) + bytes(16))[0] == errno.EMFILE
    assert second.look_up("late")[0] == errno.ENOENT
    assert bob.open(wire.ROOT)[0] == 0
    first.must(wire.CLOSE, bytes(4) + tokens[0])
    assert second.open(wire.ROOT)[0] == 0


def test_program_gets_emfile_until_it_closes_a_file(cluster, workdir_on, way):
    process = workdir_on(cluster, way=way).process()
    limit(cluster, open_files_per_user=5)
    fds = [process.call(create, f"f{n}") for n in range(5)]
    refused(errno.EMFILE, "a sixth open", process.call, create, "f5")
    process.os.close(fds[0])
    wait_until(lambda: cluster.server_status()["open_files"] == 4, "the close")
    process.call(create, "f5")


def test_owners_of_locks_count_as_open_files(start_cluster, connect):
    server = start_cluster(options=NO_MOUNT)
    limit(server, open_files_per_user=4)
    connection = connect(server)

    def lock(token, owner):
        one_byte = struct.pack("<QQQI", owner, owner, owner, 2)
        return connection.ask(wire.LOCK, bytes(4) + token + one_byte)[0]

    for _ in range(2):
        token = connection.create("f")
        assert [lock(token, owner) for owner in range(1, 5)] == [0, 0, 0, errno.ENOLCK]
        connection.must(wire.CLOSE, bytes(4) + token)


@pytest.mark.parametrize("service", ["lwfs", "mesh",
                                     pytest.param("rofs", marks=pytest.mark.unsanitized)])
def test_one_host_cannot_fill_a_server_with_strangers(start_cluster, service):
    """A sanitized rofsd may start threads so slowly that the first strangers time out."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    cluster = start_cluster(options=NO_MOUNT)
    service, step = ("hadafs", 1) if service == "mesh" else (service, 0)
    host, port = cluster.server_status(0, service)["address"].split(":")
    address = f"{host}:{int(port) + step}"
    with contextlib.ExitStack() as stack:
        for _ in range(min(STRANGERS_PER_HOST, most // 4) + 1):
            last = stack.enter_context(wire.Connection(address, "127.0.0.2"))
        assert last.is_hung_up_on()
        refusal = "refused 127.0.0.2: too many connections have not logged in"
        wait_until(lambda: refusal in cluster.logs(), "the refusal is logged")
        assert cluster.server_status(0, service)["up"]


def has_been_dropped(connection):
    return select.select([connection], [], [], 0)[0] and connection.is_hung_up_on()


@pytest.fixture
def narrow(start_cluster):
    """A server with two threads."""
    need_root()
    cluster = start_cluster(options=NO_MOUNT)
    cluster.down()
    cluster.configure("lwfs", threads=2)
    cluster.up()
    cluster.export.chmod(0o777)
    return cluster


def test_clients_that_stop_reading_hold_up_nobody_and_lose_nothing(narrow, connect):
    data = os.urandom(wire.BULK_MAX)
    (narrow.export / "big").write_bytes(data)
    deaf = [connect(narrow, ALICE) for _ in range(6)]
    for connection in deaf:
        token = connection.open((0, 0, "big"))[1]
        request = wire.frame(wire.READ, bytes(4) + token + struct.pack("<QQ", 0, len(data)))
        connection.sendall(request * 40)
    bob = connect(narrow, BOB)
    bob.write(bob.create("f"), b"served")
    assert narrow.server_status()["read_bytes"] < 40 * len(deaf) * len(data)
    assert all(deaf[0].reply(wire.READ) == (0, data) for _ in range(40))


def test_clients_that_stop_in_a_write_give_way_to_others(narrow, connect):
    """Were each waited for in turn, for 30 s or even for 1 s, Bob would run out of patience."""
    stalled = [connect(narrow, ALICE) for _ in range(200)]
    start = wire.header(wire.WRITE, 28, wire.BULK_MAX) + bytes(4) + stalled[0].create("torn")
    bob = connect(narrow, BOB)
    for connection in stalled:
        connection.sendall(start + bytes(16) + b"x")
    bob.write(bob.create("f"), b"served")
    assert any(map(has_been_dropped, stalled))


def test_strangers_that_stop_in_a_frame_give_way_to_others(narrow, connect):
    """Bob must not have to wait until their time to log in is over, as the witness's then is."""
    bob, witness = connect(narrow, BOB), connect(narrow, bare=True)
    stalled = [connect(narrow, bare=True) for _ in range(40)]
    for connection in stalled:
        connection.greet()
    for connection in stalled:
        connection.sendall(wire.header(wire.PEER, 12, 64) + bytes(12))
    bob.write(bob.create("f"), b"served")
    assert not has_been_dropped(witness)


@pytest.mark.long
def test_crowd_of_empty_sessions_does_not_outlive_its_clients(start_cluster, connect):
    cluster = start_cluster(options=NO_MOUNT)
    cluster.reload("lwfsd-0", "cluster", lease=3600)
    address, ticket = cluster.server_status()["address"], wire.ticket_for(cluster, ALICE)
    with connect(cluster) as holder:
        token = holder.create("f")
    for _ in range(20_000):
        with wire.Connection(address) as connection:
            assert connection.log_in(ticket, cluster.export) == 0
    wait_until(lambda: cluster.server_status()["sessions"] <= 16384, "the sessions to go")
    connect(cluster).write(token, b"still open")
