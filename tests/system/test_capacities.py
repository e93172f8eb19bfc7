"""A job's directory holds its capacity and no more, by every way in and across servers."""
import errno
import os
import signal
from pathlib import Path

import pytest

from harness import commands
from harness.cases import KIB, MIB, blob, create, get, put, refused, same
from harness.jobs import Jobs
from harness.needs import need_root
from harness.places import HADAFS_SHAPE
from harness.process import together
from harness.users import ALICE
from harness.waiting import wait_until
from harness.workdir import LAYOUT_XATTR

CAPACITY = 16 * MIB


class Bounded:
    def __init__(self, workdir):
        self.workdir, self.cluster = workdir, workdir.cluster
        self.jobs = Jobs(workdir.cluster, workdir.scratch)
        self.job = self.jobs.setup(capacity=CAPACITY)

    def process(self, node=0, job=None, **where):
        process = self.workdir.process(node, user=ALICE, **where)
        process.os.chdir(self.jobs.directory(job or self.job, node))
        return process

    def uses(self, size):
        """The disk may need a few blocks to map a piece that has holes."""
        return size <= self.jobs.show(self.job)["used"] <= size + 64 * KIB


@pytest.fixture
def bounded(shared_workdir):
    need_root()
    bounded = Bounded(shared_workdir(consistency="close", **HADAFS_SHAPE))
    yield bounded
    bounded.workdir.stop_processes()
    bounded.jobs.tear_all_down()


def fill(name, step=256 * KIB, flags=0):
    """Writes until it is refused, and gives the size. What is there must be what was written."""
    fd, data = create(str(name), flags), blob(step)
    with pytest.raises(OSError) as refusal:
        try:
            for _ in range(4 * CAPACITY // step):
                os.write(fd, data)
            os.fsync(fd)
        finally:
            os.close(fd)
    assert refusal.value.errno == errno.EDQUOT
    content = get(str(name))
    same(content, (data * (len(content) // step + 1))[:len(content)], "what fitted")
    return len(content)


def is_nearly_the_capacity(size, slack=MIB):
    return CAPACITY - slack <= size <= CAPACITY


@pytest.mark.parametrize("way, env, layout, flags", [
    ("fuse", {}, b"local", 0), ("fuse", {}, b"striped 64k", os.O_APPEND),
    ("libio", {"HADAFS_TRANSPORT": "tcp"}, b"striped 64k", 0), ("libio", {}, b"local", os.O_APPEND),
], ids=["fuse", "fuse-striped-append", "libio-striped", "libio-append"])
def test_job_is_stopped_at_its_capacity_and_others_go_on(bounded, way, env, layout, flags):
    process = bounded.process(way=way, env=env)
    process.os.setxattr(".", LAYOUT_XATTR, layout)
    size = process.call(fill, "f", flags=flags)
    assert is_nearly_the_capacity(size) and bounded.uses(size)
    other = bounded.process(job=bounded.jobs.setup(capacity=CAPACITY), way=way)
    other.call(put, "f", bytes(CAPACITY))
    bounded.workdir.process().call(put, "outside", bytes(CAPACITY + MIB))
    process.os.unlink("f")
    process.call(put, "again", bytes(CAPACITY - MIB))


def test_lent_descriptor_is_stopped_too(bounded):
    process = bounded.process(way="libio")
    fd = process.call(create, "f")
    process.os.write(fd, bytes(256 * KIB))
    links = [os.readlink(link) for link in Path(f"/proc/{process.command.pid}/fd").iterdir()]
    assert any("/ssd/" in link for link in links)
    process.os.close(fd)
    assert is_nearly_the_capacity(process.call(fill, "f"))


def test_allowances_of_idle_borrowers_go_back_to_the_job(bounded):
    process = bounded.process(way="libio")
    for number in range(30):
        process.os.write(process.call(create, f"idle{number}"), bytes(64 * KIB))
    assert is_nearly_the_capacity(bounded.process(1).call(fill, "f") + 30 * 64 * KIB)


def test_writers_on_several_servers_share_one_capacity(bounded):
    writers = [bounded.process(node, way=way) for node in (0, 1) for way in ("fuse", "libio")]
    late = 2 * 256 * KIB  # a write of each borrower may outlast its loan
    assert CAPACITY - 2 * MIB <= sum(together(writers, fill)) <= CAPACITY + late


def set_aside(rank, size):
    try:
        os.posix_fallocate(create(f"f{rank}"), 0, size)
    except OSError as error:
        return error.errno
    return 0


def test_only_one_of_two_large_reservations_is_granted(bounded):
    outcomes = together([bounded.process(0), bounded.process(1)], set_aside, 10 * MIB)
    assert sorted(outcomes) == [0, errno.EDQUOT]


def rewrite_and_shrink():
    fd = create("f")
    os.posix_fallocate(fd, 0, CAPACITY)
    for seed in 1, 2:
        os.pwrite(fd, blob(CAPACITY, seed), 0)
        os.fsync(fd)
    refused(errno.EDQUOT, "one more byte", put, "g", b"x")
    assert os.statvfs(".").f_bavail == 0
    os.ftruncate(fd, CAPACITY // 2)
    sparse = create("sparse")
    os.pwrite(sparse, bytes(CAPACITY // 2 - MIB), 100 * CAPACITY)
    os.close(sparse)
    assert os.statvfs(".").f_blocks * os.statvfs(".").f_frsize == CAPACITY


def test_rewrites_and_holes_are_free_and_truncation_gives_room_back(bounded):
    bounded.process().call(rewrite_and_shrink)


def cross(outside):
    put("inside", b"i")
    put(f"{outside}/outside", b"o")
    os.mkdir("below")
    for function in os.link, os.rename:
        refused(errno.EXDEV, "going in", function, f"{outside}/outside", "in")
        refused(errno.EXDEV, "going out", function, "inside", f"{outside}/out")
        function("inside", f"below/{function.__name__}")


def test_files_cross_its_edge_only_as_copies(bounded):
    bounded.process().call(cross, bounded.workdir.path())


def test_count_survives_a_crash_and_a_change_of_the_group(start_cluster, workdir_on):
    need_root()
    bounded = Bounded(workdir_on(start_cluster(file_system="hadafs", servers=3, nodes=2)))
    process = bounded.process()
    process.os.mkdir("striped")
    process.os.setxattr("striped", LAYOUT_XATTR, b"striped 64k")
    process.call(put, "striped/f", blob(9 * MIB))
    bounded.process(1).call(put, "g", blob(3 * MIB))
    bounded.cluster.kill("hadafsd-1", signal.SIGKILL)
    bounded.cluster.up()
    wait_until(lambda: bounded.uses(12 * MIB), "the count to be whole")
    bounded.cluster.hadash("group", "remove", "default", "hadafsd-2")
    assert bounded.uses(12 * MIB)
    assert is_nearly_the_capacity(process.call(fill, "h") + 12 * MIB)
    bounded.cluster.hadash("fsck")


def test_input_that_does_not_fit_fails_the_stage_in(bounded):
    home, lwfs = bounded.jobs.home()
    commands.run(["sh", "-c", "for n in $(seq 20); do head -c 1M /dev/urandom >$n; done"],
                 cwd=home, user=ALICE)
    job = bounded.jobs.setup(f"stage_in source={lwfs}/ destination=.", capacity="4MiB")
    assert "Disk quota exceeded" in bounded.jobs.refusal("stage-in", job)
    assert bounded.jobs.show(job)["used"] <= 4 * MIB
