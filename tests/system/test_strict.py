"""Strict consistency: a call that has returned is seen by every later call, on any node."""
import errno
import mmap
import os

import pytest

from harness.cases import MIB, blob, create, get, mode_of, put, refused, same


@pytest.fixture
def consistency():
    return "strict"


@pytest.fixture
def nodes(two_nodes):
    return two_nodes.process(0), two_nodes.process(1)


def test_read_sees_another_nodes_write_with_no_close_or_sync(nodes):
    fds = [node.call(create, "f") for node in nodes]
    want = bytearray()
    for turn, (at, size) in enumerate([(0, 10), (0, 10), (5, 70_000), (4090, 12), (70_005, 1)]):
        writer, reader = turn % 2, 1 - turn % 2
        want[at:at + size] = blob(size, turn)
        nodes[writer].os.pwrite(fds[writer], blob(size, turn), at)
        same(nodes[reader].os.pread(fds[reader], MIB, 0), want, f"after write {turn}")
        same(nodes[writer].os.pread(fds[writer], MIB, 0), want, f"after own write {turn}")


def test_sequential_reader_is_served_nothing_read_ahead(nodes):
    here, there = nodes
    here.call(put, "f", blob(MIB))
    out, source = here.call(create, "f"), there.os.open("f", os.O_RDONLY)
    for n in range(8):
        here.os.pwrite(out, blob(8192, n + 1), n * 8192)
        same(there.os.read(source, 8192), blob(8192, n + 1), f"block {n}")


def test_size_is_current_by_stat_fstat_and_seek(nodes):
    here, there = nodes
    out, source = here.call(create, "f"), there.os.open("f", os.O_RDONLY)
    asks = [lambda: there.os.stat("f").st_size, lambda: there.os.fstat(source).st_size,
            lambda: there.os.lseek(source, 0, os.SEEK_END)]
    for size_there in asks:
        here.os.pwrite(out, b"x", 9999)
        assert size_there() == 10_000
        here.os.ftruncate(out, 7)
        assert size_there() == 7


def test_names_are_current(nodes):
    here, there = nodes
    refused(errno.ENOENT, "stat before mkdir", there.os.stat, "d")
    here.os.mkdir("d")
    assert there.os.listdir("d") == []
    here.call(put, "d/f", b"x")
    assert there.os.listdir("d") == ["f"]
    assert there.os.stat("d/f").st_size == 1
    here.os.rename("d", "e")
    refused(errno.ENOENT, "stat under the old name", there.os.stat, "d/f")
    assert there.call(get, "e/f") == b"x"
    here.os.unlink("e/f")
    refused(errno.ENOENT, "stat after unlink", there.os.stat, "e/f")


def test_attributes_are_current(nodes):
    here, there = nodes
    here.call(put, "f", b"")
    for n, mode in enumerate([0o600, 0o640, 0o755]):
        here.os.chmod("f", mode)
        assert there.call(mode_of, "f") == oct(mode)
        here.os.utime("f", (n + 1, n + 1))
        assert there.os.stat("f").st_mtime == n + 1
        here.os.setxattr("f", "user.step", b"%d" % n)
        assert there.os.getxattr("f", "user.step") == b"%d" % n


def read_mapped(path, flags):
    with mmap.mmap(create(path), 0, flags) as mapping:
        return mapping[:]


def test_shared_mapping_is_refused_and_private_works(product, nodes):
    here, there = nodes
    here.call(put, "f", blob(10_000))
    refused(errno.ENODEV, "a shared mapping", there.call, read_mapped, "f", mmap.MAP_SHARED)
    same(there.call(read_mapped, "f", mmap.MAP_PRIVATE), blob(10_000), "a private mapping")
