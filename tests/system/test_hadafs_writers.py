"""After a failure, a file's home learns again who writes it, and a stall costs nobody a lock."""
import fcntl
import os
import signal
import time

import pytest

from harness.cases import create, get, put
from harness.commands import pause_process
from harness.waiting import wait_until

NAMES = list(map(str, range(16)))  # so that each server is home to some


@pytest.fixture
def start_pair(start_cluster):
    def start(**settings):
        cluster = start_cluster(file_system="hadafs", servers=2, nodes=2, consistency="strict")
        if settings:
            cluster.down()
            cluster.configure("cluster", **settings)
            cluster.up()
        return cluster
    return start


def create_all():
    """Every other one has been written."""
    fds = [create(name) for name in NAMES]
    for fd in fds[::2]:
        os.write(fd, b"before ")
        os.fsync(fd)
    return fds


def finish_all(fds):
    for fd in fds:
        os.write(fd, b"after")
        os.close(fd)


def start_move(cluster, workdir):
    return cluster.product.start(cluster.product.hadash, "-c", cluster.config(), "stage-out",
                                 "--move", f"{workdir.path()}/", f"{cluster.export}/")


@pytest.mark.parametrize("victim, number", [
    ("hadafsd-0", signal.SIGKILL), ("hadafsd-1", signal.SIGKILL),
    pytest.param("hadafsd-0", signal.SIGTERM, marks=pytest.mark.long)],
    ids=["bridge", "home", "bridge-stopped"])
def test_move_leaves_files_that_were_open_before_a_restart(start_pair, workdir_on, victim, number):
    cluster = start_pair(failover=1) if number == signal.SIGTERM else start_pair()
    workdir = workdir_on(cluster)
    writer = workdir.process()
    writer.call(put, "closed", b"done")
    fds = writer.call(create_all)
    cluster.kill(victim, number)
    cluster.up()
    with start_move(cluster, workdir) as move:
        done = move.wait()
    assert done.returncode == 1 and "open for writing" in done.stderr
    assert sorted(writer.os.listdir(".")) == sorted(NAMES)
    assert get(cluster.export / "closed") == b"done"
    writer.call(finish_all, fds)
    assert [workdir.stored(get, name) for name in NAMES] == [b"before after", b"after"] * 8


def test_move_waits_for_a_writer_that_has_no_mount(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs", options=("--no-mount",))
    workdir = workdir_on(cluster)
    writer = workdir.process()
    fd = writer.call(create, "f")
    writer.os.write(fd, b"before ")
    cluster.kill("hadafsd-0")
    cluster.up()
    with start_move(cluster, workdir) as move:
        time.sleep(3)  # a mount would long have been back
        writer.os.write(fd, b"after")
        assert move.wait().returncode == 1
    assert writer.call(get, "f") == b"before after"


def count_live(cluster, witness):
    """A live file's size is that of its piece, so it follows one that grows behind its back."""
    pieces = list(cluster.directory.glob("ssd/0/data/*/*"))
    size = max(piece.stat().st_size for piece in pieces) + 1
    for piece in pieces:
        os.truncate(piece, size)
    return [witness.os.stat(name).st_size for name in NAMES[::2]].count(size)


def test_file_whose_writer_died_with_the_servers_does_not_stay_live(start_pair, workdir_on):
    cluster = start_pair()
    workdir = workdir_on(cluster)
    survivor = workdir.process(1)
    fd = survivor.call(create, "survivor")
    survivor.os.write(fd, b"before ")
    workdir.process().call(create_all)
    assert count_live(cluster, survivor) == len(NAMES[::2])
    for daemon in ("hadafsd-0", "hadafsd-1", "mount-hadafs-0"):
        cluster.kill(daemon)
    cluster.up()
    wait_until(lambda: count_live(cluster, survivor) == 0, "the sizes to be published")
    survivor.os.write(fd, b"after")
    assert workdir.process().call(get, "survivor") == b"before after"


def lock_all():
    fds = create_all()
    for fd in fds:
        fcntl.flock(fd, fcntl.LOCK_EX)
    return fds


@pytest.mark.long
def test_home_that_stalls_keeps_the_locks_of_other_bridges(start_pair, workdir_on):
    cluster = start_pair()
    holder = workdir_on(cluster).process()
    fds = holder.call(lock_all)
    home = cluster.pid("hadafsd-1")
    for stall in (1.5, 12):
        pause_process(home)
        time.sleep(stall)
        os.kill(home, signal.SIGCONT)
        time.sleep(6)
    holder.call(finish_all, fds)
