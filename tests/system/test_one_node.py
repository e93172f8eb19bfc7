"""
The processes of one node see a local file system, whichever way each comes in, with their
descriptors held open and nothing closed or synced.
"""
import errno
import itertools
import mmap
import os
import resource

import pytest

from harness.cases import KIB, MIB, PAGE, blob, create, get, put, refused, same
from harness.workdir import WAYS_IN

MAPPINGS = []


@pytest.fixture(params=itertools.product(WAYS_IN, repeat=2), ids="-then-".join)
def pair(request, shared_workdir):
    workdir = shared_workdir()
    return [workdir.process(way=way) for way in request.param]


def map_shared(path):
    fd = create(path)
    MAPPINGS.append(mmap.mmap(fd, 0))
    os.close(fd)


def load():
    return MAPPINGS[-1][:]


def store(at, data):
    MAPPINGS[-1][at:at + len(data)] = data


@pytest.mark.parametrize("access", [os.O_RDONLY, os.O_RDWR], ids=["read-only", "read-write"])
@pytest.mark.parametrize("reader_is_first", [True, False], ids=["reader-first", "writer-first"])
def test_read_sees_the_latest_write(pair, access, reader_is_first):
    writer, reader = pair
    want = bytearray(blob(200_000))
    writer.call(put, "f", want)
    if reader_is_first:
        source = reader.os.open("f", access)
        same(reader.os.pread(source, MIB, 0), want, "before any write")
    out = writer.call(create, "f")
    for n, (at, size) in enumerate([(0, 1), (PAGE - 1, 2), (199_999, 70_000), (7, MIB), (9, 9)]):
        writer.os.pwrite(out, blob(size, n + 1), at)
        want[at:at + size] = blob(size, n + 1)
        if n == 0 and not reader_is_first:
            source = reader.os.open("f", access)
        same(reader.os.pread(source, 2 * MIB, 0), want, f"after write {n}")


def test_size_follows_the_latest_write(pair):
    writer, watcher = pair
    out = writer.call(create, "f")
    held = watcher.os.open("f", os.O_WRONLY)
    asks = {"stat": lambda: watcher.os.stat("f").st_size,
            "fstat": lambda: watcher.os.fstat(held).st_size,
            "SEEK_END": lambda: watcher.os.lseek(held, 0, os.SEEK_END),
            "SEEK_HOLE": lambda: watcher.os.lseek(held, 0, os.SEEK_HOLE)}
    for n, name in enumerate([*asks] * 2):
        writer.os.write(out, blob(5000))
        same(asks[name](), 5000 * (n + 1), name)


def test_later_write_wins(pair):
    fds = [process.os.open("f", os.O_WRONLY | os.O_CREAT) for process in pair]
    for n in range(20):
        for turn in (n % 2, 1 - n % 2):
            pair[turn].os.pwrite(fds[turn], b"%d" % turn * PAGE, n * PAGE)
    same(pair[0].call(get, "f"), (b"1" * PAGE + b"0" * PAGE) * 10, "content")


def test_truncate_comes_after_earlier_writes(pair):
    writer, other = pair
    out = writer.call(create, "f")
    for n in range(5):
        writer.os.pwrite(out, blob(256 * KIB, n), 0)
        other.os.truncate("f", 10)
        same(writer.os.pread(out, MIB, 0), blob(256 * KIB, n)[:10], f"after truncate {n}")


def test_append_comes_after_earlier_writes(pair):
    writer, appender = pair
    out = writer.call(create, "f")
    log = appender.os.open("f", os.O_WRONLY | os.O_APPEND)
    for n in range(5):
        writer.os.pwrite(out, b"w" * 5000, n * 5001)
        appender.os.write(log, b"a")
        same(appender.os.lseek(log, 0, os.SEEK_CUR), (n + 1) * 5001, "offset after an append")
    same(writer.call(get, "f"), (b"w" * 5000 + b"a") * 5, "content")


def test_offset_is_right_when_appends_move_to_the_kernel(workdir):
    process = workdir.process()
    log = process.os.open("f", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    process.os.write(log, b"a" * 5000)
    process.call(resource.setrlimit, resource.RLIMIT_FSIZE, (MIB, MIB))  # LIBIO steps aside
    process.os.close(process.os.dup(log))
    process.os.write(log, b"b")
    same(process.os.lseek(log, 0, os.SEEK_CUR), 5001, "offset")


def test_mapping_and_descriptor_see_each_other(pair):
    writer, mapper = pair
    want = bytearray(blob(5 * PAGE))
    fd = writer.call(create, "f")
    writer.os.write(fd, want)
    same(writer.os.pread(fd, MIB, 0), want, "read before the mapping")
    mapper.call(map_shared, "f")
    for n in range(4):
        same(mapper.call(load), want, f"mapping in round {n}")
        mapper.call(store, n * PAGE + 10, b"stored")
        want[n * PAGE + 10:n * PAGE + 16] = b"stored"
        same(writer.os.pread(fd, MIB, 0), want, f"read in round {n}")
        writer.os.pwrite(fd, b"written", n * PAGE + 13)
        want[n * PAGE + 13:n * PAGE + 20] = b"written"
    mapper.kill()
    same(writer.os.pread(fd, MIB, 0), want, "read after the mapper's death")


def test_names_change_at_once(pair):
    one, other = pair
    top = one.os.getcwd()
    for n in range(3):
        refused(errno.ENOENT, "stat before mkdir", other.os.stat, f"{top}/d")
        links = other.os.stat(".").st_nlink
        one.os.mkdir(f"{top}/d")
        assert (other.os.listdir("."), other.os.stat(".").st_nlink) == (["d"], links + 1)

        one.call(put, f"{top}/d/f", b"x" * n)
        one.os.link("d/f", "d/g")
        assert (other.os.stat("d/f").st_size, other.os.stat("d/g").st_nlink) == (n, 2)
        one.os.unlink(f"{top}/d/f")
        refused(errno.ENOENT, "stat after unlink", other.os.stat, "d/f")
        assert (other.os.listdir("d"), other.os.stat("d/g").st_nlink) == (["g"], 1)

        one.os.rename("d", "e")
        refused(errno.ENOENT, "stat after rename", other.os.stat, f"{top}/d/g")
        other.os.unlink(f"{top}/e/g")
        one.os.rmdir("e")
