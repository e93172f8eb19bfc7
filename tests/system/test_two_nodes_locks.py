"""flock, fcntl and open-file-description locks hold between two nodes on two servers."""
import os

import pytest

from harness.cases import create
from harness.locks import EXCLUSIVE, KINDS, RANGE_KINDS, SHARED, conflict, lock, try_lock, unlock
from harness.process import together
from harness.waiting import wait_until


class Holder:
    """A process on `node` that has the file open."""

    def __init__(self, workdir, node, kind):
        self.process = workdir.process(node)
        self._file = kind, self.process.call(create, "f")

    def do(self, function, *arguments):
        return self.process.call(function, *self._file, *arguments)

    def wait_for_lock(self):
        self.process.begin_blocking(lock, *self._file)

    def close(self):
        self.process.os.close(self._file[1])


@pytest.fixture
def holders(two_nodes, kind):
    return Holder(two_nodes, 0, kind), Holder(two_nodes, 1, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_only_shared_locks_are_held_together(holders):
    here, there = holders
    assert here.do(try_lock, EXCLUSIVE)
    assert not there.do(try_lock, EXCLUSIVE)
    assert not there.do(try_lock, SHARED)
    assert here.do(try_lock, SHARED)
    assert there.do(try_lock, SHARED)
    assert not there.do(try_lock, EXCLUSIVE)
    here.do(unlock)
    assert there.do(try_lock, EXCLUSIVE)


@pytest.mark.parametrize("kind", RANGE_KINDS)
def test_range_locks_cover_their_bytes_and_no_others(holders):
    here, there = holders
    assert here.do(try_lock, EXCLUSIVE, 100, 100)
    assert there.do(conflict, 150, 1) == (EXCLUSIVE, 100, 100)
    assert there.do(conflict, 200, 0) is None
    assert not there.do(try_lock, SHARED, 199, 5)
    assert there.do(try_lock, EXCLUSIVE, 0, 100)
    here.do(unlock, 140, 20)
    assert there.do(try_lock, EXCLUSIVE, 140, 20)
    assert not there.do(try_lock, EXCLUSIVE, 160, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_waiter_gets_the_lock_when_its_holder_unlocks_or_dies(holders):
    here, there = holders
    here.do(lock)
    there.wait_for_lock()
    here.do(unlock)
    there.process.result()

    here.wait_for_lock()
    there.process.kill()
    here.process.result()


@pytest.mark.parametrize("kind", KINDS)
def test_close_frees_the_lock_for_another_node(holders):
    here, there = holders
    here.do(lock)
    assert not there.do(try_lock)
    here.close()
    wait_until(lambda: there.do(try_lock), "the lock to be freed")


def count_up(rank, kind, times):
    fd = create("count")
    for _ in range(times):
        lock(kind, fd)
        value = int(os.pread(fd, 20, 0) or b"0")
        os.pwrite(fd, b"%d" % (value + 1), 0)
        unlock(kind, fd)
    os.close(fd)


@pytest.mark.parametrize("kind", KINDS)
def test_lock_sees_what_another_node_wrote_before_it_unlocked(two_nodes, kind, full):
    times = 250 if full else 25
    together([two_nodes.process(rank % 2) for rank in range(4)], count_up, kind, times)
    assert two_nodes.run("cat", "count").stdout == str(4 * times)
