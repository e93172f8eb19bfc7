"""Servers that lose touch for a while lose no write, and keep no lock or space for ever."""
import contextlib
import errno
import fcntl
import os
import select
import shutil
import signal
import socket
import threading

import pytest

from harness.cases import KIB, blob, create, get, refused, same
from harness.waiting import wait_until

NAMES = list(map(str, range(24)))  # so that each server is home to some


class Cable:
    """Relays to a loopback address, except while it is cut."""

    def __init__(self, target):
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._peers = {}
        self.port = self._listener.getsockname()[1]
        self.is_cut = self._has_ended = False
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _drop(self, end):
        if other := self._peers.pop(end, None):
            del self._peers[other]
            other.close()
        end.close()

    def _accept(self):
        near = self._listener.accept()[0]
        try:
            far = socket.create_connection(self._target)
        except OSError:
            near.close()
        else:
            self._peers.update({near: far, far: near})

    def _pass_on(self, end):
        with contextlib.suppress(OSError, KeyError):
            if not self.is_cut and (data := end.recv(64 * KIB)):
                self._peers[end].sendall(data)
                return
        self._drop(end)

    def _run(self):
        while not self._has_ended:
            for end in select.select([self._listener, *self._peers], [], [], 0.02)[0]:
                if end is self._listener:
                    self._accept()
                else:
                    self._pass_on(end)
            for end in list(self._peers) if self.is_cut else []:
                self._drop(end)

    def close(self):
        self._has_ended = True
        self._thread.join()
        for end in [self._listener, *self._peers]:
            end.close()


@pytest.fixture
def pair(start_cluster):
    return start_cluster(file_system="hadafs", servers=2, nodes=2)


@pytest.fixture
def cable(pair):
    """What server 0 asks of server 1 goes by it."""
    ports = [int(pair.server_status(index)["address"].rpartition(":")[2]) + 1 for index in (0, 1)]
    with contextlib.closing(Cable(("127.0.0.1", ports[1]))) as made:
        pair.configure("hadafs", mesh=f"127.0.0.1:{ports[0]}, 127.0.0.1:{made.port}")
        # A mount that stayed would hear of the restart late, and check its files by the cut cable.
        for daemon in "mount-hadafs-0", "hadafsd-0":
            pair.kill(daemon, signal.SIGTERM)
        pair.up()
        yield made


def count_pieces(cluster):
    return len(list(cluster.directory.glob("ssd/*/data/*/*")))


def write_to_all(fds, data):
    for fd in fds:
        os.write(fd, data)
        os.fstat(fd)


def create_all(prefix=""):
    return [create(prefix + name) for name in NAMES]


def close_all(fds):
    for fd in fds:
        os.close(fd)


def test_size_follows_a_writer_whose_bridge_was_cut_off(pair, cable, workdir_on):
    workdir = workdir_on(pair)
    writer = workdir.process()
    fds, deleted = writer.call(create_all), writer.call(create_all, "deleted")
    for fd in fds + deleted:
        writer.os.write(fd, b"before ")
        writer.os.fsync(fd)
    for name in NAMES:
        writer.os.unlink("deleted" + name)
    cable.is_cut = True
    wait_until(lambda: count_pieces(pair) < 2 * len(NAMES), "server 1 to give up on server 0")
    for fd in fds:
        writer.os.write(fd, b"after")
    writer.call(close_all, fds)
    cable.is_cut = False
    assert {workdir.stored(get, name) for name in NAMES} == {b"before after"}


def is_free(name):
    with open(name) as file, contextlib.suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def test_a_close_that_could_not_be_passed_on_still_unlocks(pair, cable, workdir_on):
    workdir = workdir_on(pair)
    holder, other = workdir.process(0), workdir.process(1)
    before = pair.server_status()["open_files"]
    fds = holder.call(create_all)
    for fd in fds:
        holder.call(fcntl.flock, fd, fcntl.LOCK_EX)
    cable.is_cut = True
    holder.call(close_all, fds)
    wait_until(lambda: pair.server_status()["open_files"] <= before, "the bridge to close them")
    cable.is_cut = False
    for name in NAMES:
        wait_until(lambda: other.call(is_free, name), f"the lock on {name} to end")


def test_size_follows_a_writer_whose_home_lost_its_last_changes(pair, workdir_on, scratch):
    workdir, tables = workdir_on(pair), pair.directory / "ssd/1/db"
    writer = workdir.process()
    fds = writer.call(create_all)
    shutil.copytree(tables, scratch / "db")
    writer.call(write_to_all, fds, b"before ")
    pair.kill("hadafsd-1")
    shutil.rmtree(tables)
    shutil.copytree(scratch / "db", tables)
    pair.up()
    writer.os.listdir(".")
    for fd in fds:
        writer.os.write(fd, b"after")
    writer.call(close_all, fds)
    assert {workdir.stored(get, name) for name in NAMES} == {b"before after"}


def test_a_truncation_that_a_server_misses_leaves_no_holes(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs", servers=3, consistency="strict")
    cluster.down()
    cluster.configure("hadafs", patience=1)
    cluster.up()
    process, names = workdir_on(cluster, layout="striped 4k").process(), NAMES[:3]
    fds = [process.call(create, name) for name in names]
    process.call(write_to_all, fds, blob(24 * KIB))
    cluster.kill("hadafsd-2")
    for fd in fds:
        refused(errno.EIO, "truncating", process.os.ftruncate, fd, 1)
    cluster.up()
    for name in names:
        same(process.call(get, name), blob(24 * KIB), name)
