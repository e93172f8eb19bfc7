"""A full disk reaches the program as ENOSPC, from write, fsync or close."""
import errno
import os

import pytest

from harness.cases import MIB, PAGE, blob, create, get, put, refused, same
from harness.mounts import mount_tmpfs
from harness.needs import need
from harness.waiting import wait_until

CAPACITY = 4 * MIB


@pytest.fixture
def workdir(private_mounts, scratch, start_cluster, workdir_on, way):
    need(private_mounts, "root, and a private mount namespace")
    mount_tmpfs(scratch / "disk", f"size={CAPACITY}")
    return workdir_on(start_cluster(export=scratch / "disk"), way=way)


def write_file(name, size, piece, finish):
    fd, data = create(name), blob(size)
    at = 0
    while at < size:
        at += os.write(fd, data[at:at + piece])
    finish(fd)


@pytest.mark.parametrize("piece", [PAGE, MIB], ids=["4k", "1m"])
@pytest.mark.parametrize("finish", [os.fsync, os.close], ids=["fsync", "close"])
def test_one_page_too_many_is_reported(workdir, piece, finish):
    writer = workdir.process()
    refused(errno.ENOSPC, "writing", writer.call, write_file, "f", CAPACITY + PAGE, piece, finish)
    kept = get(workdir.backing / "f")
    same(kept, blob(CAPACITY + PAGE)[:len(kept)], "what did fit")


def test_tools_say_that_the_disk_is_full(workdir, scratch):
    put(scratch / "large", b"line\n" * MIB)
    for argv in (["cp", scratch / "large", "f"], ["sort", scratch / "large", "-o", "f"],
                 ["dd", f"if={scratch}/large", "of=f", "bs=4k"]):
        ended = workdir.run(*argv, check=False)
        assert ended.returncode != 0 and "No space left on device" in ended.stderr, ended


def test_other_files_are_unharmed_and_deleting_makes_room(workdir):
    bystander, filler = workdir.process(), workdir.process()
    kept = bystander.call(create, "kept")
    bystander.call(write_file, "kept", MIB, PAGE, os.fsync)
    refused(errno.ENOSPC, "writing", filler.call, write_file, "big", 2 * CAPACITY, MIB, os.close)
    refused(errno.ENOSPC, "fallocate", filler.os.posix_fallocate, filler.call(create, "f"), 0, MIB)
    assert bystander.os.statvfs(".").f_bavail == 0
    bystander.os.pwrite(kept, b"in place", 0)
    bystander.os.close(kept)

    filler.kill()
    bystander.os.unlink("big")
    wait_until(lambda: bystander.os.statvfs(".").f_bavail > 0, "the space to come back")
    bystander.call(write_file, "new", 2 * MIB, PAGE, os.close)
    same(bystander.call(get, "kept"), b"in place" + blob(MIB)[8:], "the older file")
