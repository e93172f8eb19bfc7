"""Programs on a server's own node use its SSD directly, and nothing is the worse for it."""
import contextlib
import errno
import os
import signal
from pathlib import Path

import pytest

from harness import commands
from harness.cases import KIB, MIB, PAGE, blob, create, get, libc, put, refused, same
from harness.mounts import mount_tmpfs
from harness.needs import need
from harness.places import HADAFS_SHAPE
from harness.waiting import wait_until

SYS_DUP3 = {"x86_64": 292, "aarch64": 24}


@pytest.fixture
def own_node(shared_workdir):
    return shared_workdir("libio", consistency="close", **HADAFS_SHAPE)


def borrowed(process):
    """The numbers of its descriptors that are on a store."""
    links = Path(f"/proc/{process.command.pid}/fd").iterdir()
    return [int(link.name) for link in links if "/ssd/" in os.readlink(link)]


def scatter_and_gather(fd, count):
    """Backwards, so that nothing can be read ahead."""
    for number in reversed(range(count)):
        os.pwrite(fd, blob(PAGE, number), number * PAGE)
        same(os.pread(fd, PAGE, number * PAGE), blob(PAGE, number), f"page {number}")


@pytest.mark.parametrize("env, is_lent", [({}, True), ({"HADAFS_TRANSPORT": "tcp"}, False)],
                         ids=["lent", "tcp"])
def test_bytes_pass_the_server_by_and_are_counted_there(own_node, env, is_lent):
    process, before = own_node.process(env=env), own_node.cluster.server_status()
    fd = process.call(create, "f")
    process.call(scatter_and_gather, fd, 1000)
    assert len(borrowed(process)) == is_lent
    process.os.close(fd)
    assert not borrowed(process)
    after = own_node.cluster.server_status()
    assert (after["requests"] - before["requests"] < 1000) == is_lent
    for counter in "read_bytes", "write_bytes":
        assert after[counter] - before[counter] >= 1000 * PAGE
    same(own_node.stored(get, "f"), b"".join(blob(PAGE, n) for n in range(1000)), "content")


def test_close_range_returns_the_loan(own_node):
    process = own_node.process()
    fd = process.call(create, "f")
    process.call(scatter_and_gather, fd, 10)
    assert borrowed(process)
    process.call(libc, "close_range", fd, fd, 0)
    assert not borrowed(process)


def test_nothing_is_lent_unless_the_server_is_told_to(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs")
    cluster.configure("hadafs", pass_descriptors=None)
    cluster.kill("hadafsd-0", signal.SIGTERM)
    cluster.up()
    process = workdir_on(cluster, way="libio").process()
    process.call(scatter_and_gather, process.call(create, "f"), 10)
    assert not borrowed(process)


def test_a_reader_is_lent_no_right_to_write(own_node):
    process = own_node.process()
    process.call(put, "f", blob(MIB))
    same(process.os.read(process.os.open("f", os.O_RDONLY), MIB), blob(MIB), "content")
    [lent] = borrowed(process)
    refused(errno.EBADF, "writing", process.os.pwrite, lent, b"x", 0)


def replace_unseen(fd, path):
    """By a raw system call, which no wrapper sees."""
    libc("syscall", SYS_DUP3[os.uname().machine], create(path), fd, 0)


def test_a_file_that_takes_over_the_number_is_left_alone(own_node):
    process, victim = own_node.process(), own_node.scratch / "victim"
    fd = process.call(create, "f")
    process.os.write(fd, blob(MIB, 1))
    [lent] = borrowed(process)
    process.call(replace_unseen, lent, victim)
    process.os.write(fd, blob(MIB, 2))
    process.os.close(fd)
    process.os.write(lent, b"still open")
    assert victim.read_bytes() == b"still open"
    same(own_node.stored(get, "f"), blob(MIB, 1) + blob(MIB, 2), "content")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_size_follows_a_writer_across_a_restart(start_cluster, workdir_on, how):
    cluster = start_cluster(**HADAFS_SHAPE)
    workdir = workdir_on(cluster, way="libio")
    process, names = workdir.process(), "abcdef"  # so that some have their home elsewhere
    fds = [process.call(create, name) for name in names]
    for fd in fds:
        process.os.write(fd, blob(64 * KIB, 1))
    assert len(borrowed(process)) == len(names)
    cluster.kill("hadafsd-0", how)
    cluster.up()
    for fd in fds:
        process.os.write(fd, blob(64 * KIB, 2))
    process.kill()
    for name in names:
        same(workdir.stored(get, name), blob(64 * KIB, 1) + blob(64 * KIB, 2), name)


def test_idle_borrowers_keep_no_room_from_others(private_mounts, start_cluster, workdir_on):
    need(private_mounts, "root, and a private mount namespace")
    cluster = start_cluster(file_system="hadafs")
    disk = cluster.directory / "ssd"
    cluster.down()
    mount_tmpfs(disk, "size=32M")
    with contextlib.ExitStack() as stack:
        stack.callback(commands.run, ["umount", disk])
        stack.callback(cluster.down)
        cluster.up()
        workdir = workdir_on(cluster, way="libio")
        stack.callback(workdir.stop_processes)
        idler = workdir.process()
        for number in range(30):
            idler.os.write(idler.call(create, str(number)), blob(64 * KIB))
        assert len(borrowed(idler)) == 30
        wait_until(lambda: workdir.run("sh", "-c", "head -c 12M /dev/zero > large", way="fuse",
                                       check=False).returncode == 0, "room for 12 of 22 MiB")
