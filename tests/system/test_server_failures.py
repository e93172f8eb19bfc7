"""A client waits for a dead server, can be interrupted meanwhile, and carries on at its return."""
import contextlib
import errno
import itertools
import mmap
import os
import re
import signal
import time

import pytest

from harness import locks
from harness.cases import MIB, PAGE, blob, create, get, put, refused, same
from harness.commands import pause_process
from harness.mounts import mounts_under
from harness.needs import need_root
from harness.waiting import wait_until

SERVER = "lwfsd-0"


def by_signal(*numbers):
    return pytest.mark.parametrize("number", numbers, ids=lambda number: number.name)


@pytest.fixture
def workdir(cluster, workdir_on, way):
    return workdir_on(cluster, way=way)


def restart(cluster, number=signal.SIGKILL):
    cluster.kill(SERVER, number)
    cluster.up()


def write_and_sync(fd, data):
    os.write(fd, data)
    os.fsync(fd)


@by_signal(signal.SIGTERM, signal.SIGKILL)
def test_open_files_carry_on_after_a_restart(cluster, workdir, number):
    process = workdir.process()
    process.os.makedirs("a/b")
    out, log = process.call(create, "a/b/out"), process.call(create, "log", os.O_APPEND)
    put(workdir.backing / "in", blob(16 * MIB))
    source, directory = process.os.open("in", os.O_RDONLY), process.os.open("a/b", os.O_RDONLY)
    process.os.rename("a", "moved")

    for n in range(3):
        if n:
            restart(cluster, number)
        process.os.write(out, blob(100_000, n))
        process.os.write(log, b"%d" % n)
        at = 7 * n * MIB
        same(process.os.pread(source, PAGE, at), blob(16 * MIB)[at:at + PAGE], f"read {n}")
        assert process.os.listdir(directory) == ["out"]
    process.os.close(out)
    want = b"".join(blob(100_000, n) for n in range(3))
    same(get(workdir.backing / "moved/b/out"), want, "the file written")
    assert get(workdir.backing / "log") == b"012"


def write_until(stop):
    """Writes numbered pages, 400 MiB at most, until `stop` exists. Returns how many."""
    fd = create(f"out{os.getpid()}")
    for n in itertools.count():
        if n % 50 == 0:
            time.sleep(0.005)
            if n >= 100_000 or os.path.exists(stop):
                os.close(fd)
                return n
        same(os.write(fd, page(n)), PAGE, "bytes written")


def page(n):
    return b"%15d\n" % n * (PAGE // 16)


@by_signal(signal.SIGTERM, signal.SIGKILL)
def test_running_writers_lose_nothing_in_a_restart(cluster, workdir, scratch, full, number):
    def wait_for_progress():
        wait_until(lambda: all(path.exists() for path in files), "the files")
        for writer, path in zip(writers, files):
            goal = path.stat().st_size + 100 * PAGE
            wait_until(lambda: path.stat().st_size > goal or writer.has_answered(), "more writes")

    writers = [workdir.process() for _ in range(3)]
    files = [workdir.backing / f"out{writer.os.getpid()}" for writer in writers]
    for writer in writers:
        writer.begin(write_until, scratch / "stop")
    for _ in range(15 if full else 2):
        wait_for_progress()
        restart(cluster, number)
    wait_for_progress()
    (scratch / "stop").touch()
    for writer, path in zip(writers, files):
        want = b"".join(map(page, range(writer.result())))
        same(get(path), want, path.name)


def write_pages_and_close(fd, first, end):
    for n in range(first, end):
        os.write(fd, page(n))
    os.close(fd)


def test_writes_that_the_server_never_read_are_sent_again(cluster, workdir):
    writer = workdir.process()
    fd = writer.call(create, "f")
    writer.call(write_and_sync, fd, page(0))
    pause_process(cluster.pid(SERVER))
    writer.begin_blocking(write_pages_and_close, fd, 1, 200)
    restart(cluster)
    writer.result()
    same(get(workdir.backing / "f"), b"".join(map(page, range(200))), "content")


def test_mount_that_ends_names_each_file_whose_writes_it_loses(cluster, workdir_on):
    """
    Each write is long enough to be sent at once, on a connection that is yet to be made. A new
    mount checks its open files one by one, so one write may have to wait for the server.
    """
    workdir = workdir_on(cluster)
    writers = {name: workdir.process() for name in "abcd"}
    descriptors = {name: writer.call(create, name) for name, writer in writers.items()}
    pause_process(cluster.pid(SERVER))
    for name, writer in writers.items():
        writer.begin(os.write, descriptors[name], bytes(300_000))
    wait_until(lambda: sum(writer.has_answered() for writer in writers.values()) >= 3, "the writes")
    cluster.kill("mount-lwfs-0", signal.SIGTERM)

    accepted = set()
    for name, writer in writers.items():
        with contextlib.suppress(OSError):
            writer.result()
            accepted.add((workdir.backing / name).stat().st_ino)
    named = set(map(int, re.findall(r": lost writes to inode (\d+)", cluster.logs())))
    assert len(accepted) >= 3 and accepted <= named
    assert "may have lost" not in cluster.logs()
    restart(cluster)


def test_file_replaced_during_a_restart_is_not_taken_for_the_open_one(cluster, workdir):
    process = workdir.process()
    put(workdir.backing / "f", b"original")
    fd = process.os.open("f", os.O_RDWR)
    cluster.kill(SERVER)
    os.unlink(workdir.backing / "f")
    put(workdir.backing / "f", b"stranger")
    cluster.up()
    refused((errno.ESTALE, errno.EIO), "read", process.os.read, fd, 99)
    refused((errno.ESTALE, errno.EIO), "write", process.call, write_and_sync, fd, b"oops")
    assert process.call(get, "f") == b"stranger"


@pytest.mark.parametrize("kind", locks.KINDS)
def test_lock_holder_learns_that_a_restart_lost_its_lock(cluster, workdir, kind):
    holder = workdir.process()
    fd = holder.call(create, "f")
    holder.call(locks.lock, kind, fd)
    holder.call(write_and_sync, fd, b"locked")
    restart(cluster)
    refused(errno.EIO, "I/O under the lost lock", holder.call, write_and_sync, fd, b" unlocked")
    assert get(workdir.backing / "f") == b"locked"

    with contextlib.suppress(OSError):
        holder.os.close(fd)
    fd = holder.call(create, "f", os.O_APPEND)
    assert holder.call(locks.try_lock, kind, fd)
    holder.call(write_and_sync, fd, b" again")
    assert get(workdir.backing / "f") == b"locked again"


def die_by_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def block_on_a_dead_server(workdir):
    """Kills the server, and returns processes that wait in a read, a write, an open and a stat."""
    put(workdir.backing / "in", b"input")
    put(workdir.backing / "unseen", b"unseen")
    processes = reader, writer, opener, looker = [workdir.process() for _ in range(4)]
    for process in processes:
        process.call(die_by_sigint)
    source, out = reader.os.open("in", os.O_RDONLY), writer.call(create, "out")
    workdir.cluster.kill(SERVER)
    reader.begin_blocking(os.read, source, 99)
    writer.begin_blocking(write_and_sync, out, b"output")
    opener.begin_blocking(get, "in")
    looker.begin_blocking(os.path.getsize, workdir.path() / "unseen")
    return processes


def test_calls_wait_for_a_dead_server_and_finish_at_its_return(cluster, workdir):
    processes = block_on_a_dead_server(workdir)
    cluster.up()
    assert [process.result() for process in processes] == [b"input", None, b"input", 6]
    assert get(workdir.backing / "out") == b"output"


@by_signal(signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
def test_signal_ends_a_process_that_waits_for_a_dead_server(cluster, workdir, number):
    processes = block_on_a_dead_server(workdir)
    for process in processes:
        process.command.send_signal(number)
    assert [process.command.wait().returncode for process in processes] == [-number] * 4
    cluster.up()
    assert workdir.run("cat", "in").stdout == "input"


def test_mount_answers_while_a_closed_file_waits_for_a_dead_server(cluster, workdir):
    process = workdir.process()
    put(workdir.backing / "in", b"input")
    fd = process.os.open("in", os.O_RDONLY)
    cluster.kill(SERVER)
    process.os.close(fd)
    assert cluster.mount_status()["up"]


def test_down_works_with_a_dead_server_and_fails_the_waiting_calls(cluster, workdir):
    processes = block_on_a_dead_server(workdir)
    cluster.down()
    assert cluster.processes() == [] and mounts_under(cluster.directory) == []
    for process in processes:
        with pytest.raises(OSError):
            process.result()


def change_a_mapping(fd, mappings=[]):
    os.ftruncate(fd, PAGE)
    mappings.append(mmap.mmap(fd, 0))
    mappings[-1][0] = 1


@by_signal(signal.SIGTERM, signal.SIGKILL)
def test_mount_can_be_ended_while_it_waits_for_a_mappings_writeback(cluster, workdir_on, number):
    if number == signal.SIGKILL:
        need_root()
    process = workdir_on(cluster).process()
    fd = process.call(create, "f")
    process.call(change_a_mapping, fd)
    cluster.kill(SERVER)
    process.begin_blocking(os.lseek, fd, 0, os.SEEK_HOLE)
    cluster.kill("mount-lwfs-0", number)
    with pytest.raises(OSError):
        process.result()
    cluster.down()


def test_up_replaces_a_killed_mount_and_keeps_the_data(cluster, workdir):
    process = workdir.process()
    process.call(write_and_sync, process.call(create, "f"), blob(100_000))
    cluster.kill("mount-lwfs-0")
    cluster.up()
    assert mounts_under(cluster.directory) == cluster.mounts()
    same(workdir.process().call(get, "f"), blob(100_000), "content")


def test_one_nodes_locks_are_freed_when_its_mount_dies(start_cluster, workdir_on):
    cluster = start_cluster(nodes=2)
    cluster.down()
    cluster.configure("cluster", lease=1)
    cluster.up()
    workdir = workdir_on(cluster)
    holder, waiter = workdir.process(0), workdir.process(1)
    holder.call(locks.lock, "flock", holder.call(create, "f"))
    waiter.begin_blocking(locks.lock, "flock", waiter.call(create, "f"))
    cluster.kill("mount-lwfs-0")
    waiter.result()
