"""A bad frame costs its sender the connection, and nobody else anything. A bad server is named."""
import errno
import json
import os
import signal
import struct

import pytest

from harness import commands, wire
from harness.mounts import mounts_under
from harness.needs import need_root
from harness.users import ORDINARY
from harness.waiting import wait_until
from harness.wire import BODY_MAX, BULK_MAX, HELLO, LOGIN, LOOKUP, WRITE, frame, header, in_root

# What is sent, and what the log calls it.
AT_FIRST = {
    "http": (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "an oversized"),
    "zeros": (bytes(100), "a malformed"),
    "wrong-magic": (frame(HELLO, b"NOPE" + wire.hello()[4:]), "a malformed"),
    "short-hello": (frame(HELLO, wire.hello()[:-1]), "a malformed"),
    "hello-with-data": (frame(HELLO, wire.hello(), b"x"), "a malformed"),
    "no-hello": (frame(wire.STATUS), "a malformed"),
}
AFTER_HELLO = {
    "no-login": (frame(LOOKUP, in_root("f")), "a malformed"),
    "short-login": (frame(LOGIN, bytes(40)), "a malformed"),
    "long-login": (header(LOGIN, BODY_MAX + 1), "an oversized"),
}
AFTER_LOGIN = {
    "long-body": (header(LOOKUP, 0xffffffff), "an oversized"),
    "long-data": (header(WRITE, 20, BULK_MAX + 1), "an oversized"),
    "unknown-operation": (frame(999, in_root("f")), "a malformed"),
    "unknown-flag": (frame(LOOKUP, in_root("f", flags=1 << 31)), "a malformed"),
    "unended-name": (frame(LOOKUP, in_root("f")[:-1] + b"x"), "a malformed"),
    "spare-byte": (frame(LOOKUP, in_root("f") + b"\0"), "a malformed"),
    "dot-dot": (frame(LOOKUP, in_root("../key")), "a malformed"),
    "absolute-name": (frame(LOOKUP, in_root("/")), "a malformed"),
}
BAD_FRAMES = {**AT_FIRST, **AFTER_HELLO, **AFTER_LOGIN}

BAD_SERVERS = {
    "newer": (frame(HELLO, b"SPIL" + struct.pack("<I", 7), status=errno.EPROTONOSUPPORT),
              "speaks protocol version 7 and this node version 1; upgrade the older one"),
    "http": (b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak Spillway's protocol"),
    "hangs-up": (b"", "does not speak Spillway's protocol"),
}


@pytest.fixture
def server(start_cluster):
    return start_cluster(options=["--no-mount"])


def ticket_of(cluster):
    return wire.fetch_ticket(cluster.directory / "run/lwfsd-0.sock")


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_bad_frame_costs_only_its_senders_connection(server, connect, name):
    sent, called = BAD_FRAMES[name]
    bystander = connect(server)
    token = bystander.create("f")
    sender = connect(server, bare=name not in AFTER_LOGIN)
    if name in AFTER_HELLO:
        sender.greet()
    sender.sendall(sent)
    assert sender.is_hung_up_on()
    assert f"dropped a client that sent {called} frame: 127.0.0.1" in server.logs()
    bystander.write(token, b"unharmed")
    assert (server.export / "f").read_bytes() == b"unharmed"


def test_strangers_cannot_fill_the_log(server, connect):
    for _ in range(100):
        with connect(server, bare=True) as sender:
            sender.sendall(bytes(100))
            assert sender.is_hung_up_on()
        with connect(server, bare=True) as sender:
            assert sender.log_in(bytes(32) + ticket_of(server)[32:], "") == errno.EKEYREJECTED
    log = (server.directory / "log/lwfsd-0.log").read_text()
    assert log.count("dropped a client") == 60
    assert log.count("refused the ticket of 127.0.0.1: its key is not this cluster's") == 60


def test_clients_that_stop_in_a_header_hold_no_thread(server, connect):
    server.down()
    server.configure("lwfs", threads=1)
    server.up()
    stalled = [connect(server) for _ in range(3)]
    request = frame(LOOKUP, in_root("f"))
    for connection in stalled:
        connection.sendall(request[:10])
    connect(server).create("f")
    for connection in stalled:
        connection.sendall(request[10:])
        assert not connection.is_hung_up_on()


def test_client_that_vanishes_in_a_write_leaves_nothing_in_the_next(server, connect):
    writer, bystander = connect(server), connect(server)
    start = header(WRITE, 28, BULK_MAX) + bytes(4) + writer.create("torn") + bytes(16)
    writer.sendall(start + b"x" * (BULK_MAX // 3))
    writer.close()
    wait_until(lambda: server.server_status()["connections"] == 2, "the writer to be dropped")
    data = os.urandom(BULK_MAX)
    bystander.write(bystander.create("f"), data)
    assert (server.export / "f").read_bytes() == data


@pytest.mark.long
def test_client_that_never_logs_in_is_dropped(server, connect):
    member, stranger = connect(server), connect(server, bare=True)
    assert stranger.is_hung_up_on()
    member.create("f")


def test_client_of_another_version_is_told_the_servers(server, connect):
    connection = connect(server, bare=True)
    status, body = connection.ask(HELLO, wire.hello(version=7))
    assert (status, body[:8]) == (errno.EPROTONOSUPPORT, wire.hello()[:8])
    assert connection.is_hung_up_on()


def test_no_ticket_is_given_over_tcp(server, connect):
    connection = connect(server, bare=True)
    connection.greet()
    assert connection.ask(wire.TICKET) == (errno.EOPNOTSUPP, b"")


def test_users_server_lets_in_nobody_else(start_cluster, connect):
    need_root()
    cluster = start_cluster(owner=ORDINARY, options=["--no-mount"])
    assert connect(cluster, bare=True).log_in(ticket_of(cluster), cluster.export) == errno.EACCES


@pytest.mark.parametrize("file_system", ["lwfs", "hadafs"])
def test_an_open_that_names_no_access_needs_the_right_to_read(start_cluster, file_system):
    """Or it would list any directory."""
    need_root()
    cluster = start_cluster(file_system=file_system)
    commands.run(["chmod", "711", cluster.mount()])
    cluster.configure(file_system, root_squash="yes")
    cluster.kill(f"{file_system}d-0", signal.SIGTERM)
    cluster.up()
    ticket = wire.fetch_ticket(cluster.directory / f"run/{file_system}d-0.sock")
    export = cluster.export if file_system == "lwfs" else "default"
    with wire.Connection(cluster.server_status()["address"]) as connection:
        assert connection.log_in(ticket, export) == 0
        assert connection.ask(wire.OPEN, bytes(20) + wire.string(""))[0] == errno.EACCES


@pytest.mark.parametrize("name", BAD_SERVERS)
def test_status_says_what_is_wrong_with_a_server(product, scratch, name):
    answer, message = BAD_SERVERS[name]
    with wire.mock_server(answer) as address:
        (scratch / "conf").write_text(f"[lwfs]\nservers = {address}\n")
        result = product.run(product.spillway, "status", "--json", "-c", scratch / "conf",
                             check=False)
    assert result.returncode == 1
    assert json.loads(result.stdout)["servers"][0]["error"].startswith(f"{address} {message}")


@pytest.mark.parametrize("name", BAD_SERVERS)
def test_mount_says_what_is_wrong_with_a_server(product, server, scratch, name):
    answer, message = BAD_SERVERS[name]
    with wire.mock_server(answer) as address:
        result = product.run(product.mount_lwfs, "-c", server.config(), f"{address}:/data", scratch,
                             check=False)
    assert (result.returncode, mounts_under(scratch)) == (1, [])
    assert result.stderr.startswith(f"mount.lwfs: {address} {message}")
