"""
Long-lived processes take turns at random operations on a few files, by FUSE, LIBIO and mmap. Each
operation is repeated in a local directory, and must give the same result.
"""
import collections
import os
import random

import pytest

from harness.actor import perform
from harness.cases import KIB, MIB, PAGE, same, snapshot

NAMES = ("a", "b", "c")
SLOTS_EACH = 3

# LIBIO steps aside for a mapping or a FUSE reader, so some mixes must go without them.
MIXES = {
    "libio": (["libio"] * 3, False),
    "libio-and-fuse": (["libio", "libio", "libio", "fuse"], False),
    "libio-fuse-and-mmap": (["libio", "libio", "fuse"], True),
}


class Script:
    """Draws operations, knowing which files each process has open and mapped."""

    def __init__(self, seed, with_mappings, reference):
        self._random = random.Random(seed)
        self._with_mappings = with_mappings
        self._reference = reference
        self._open, self._mapped = set(), set()

    def _size(self):
        limit, = self._random.choices([20, 2 * PAGE, 200 * KIB, 2 * MIB], [20, 20, 10, 1])
        return self._random.randint(1, limit)

    def _offset(self):
        offset = self._size()
        return offset - offset % PAGE if self._random.random() < 0.3 else offset

    def _seed(self):
        return self._random.getrandbits(32)

    def _pick(self, weighted):
        return self._random.choices([entry[1:] for entry in weighted], [e[0] for e in weighted])[0]

    def _on_names(self):
        name, other = self._random.sample(NAMES, 2)
        return self._pick([(8, "stat", name), (2, "truncate", name, self._offset()), (1, "list"),
                           (1, "unlink", name), (1, "rename", name, other),
                           (1, "link", name, other)])

    def _opening(self, slot):
        flags = self._random.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR, os.O_RDWR])
        for flag, chance in [(os.O_CREAT, 0.8), (os.O_APPEND, 0.15), (os.O_TRUNC, 0.1)]:
            if self._random.random() < chance:
                flags |= flag
        return "open", slot, self._random.choice(NAMES), flags

    def _on_descriptor(self, slot):
        size, at, seed = self._size(), self._offset(), self._seed()
        target = self._random.choice(sorted(s for s in self._open if s[0] == slot[0]))
        return self._pick([
            (6, "read", slot, size), (6, "pread", slot, size, at), (3, "fstat", slot),
            (6, "write", slot, min(size, 100 * KIB), seed), (6, "pwrite", slot, size, seed, at),
            (2, "seek", slot, at, os.SEEK_SET), (1, "seek", slot, 0, os.SEEK_END),
            (1, "seek", slot, 0, os.SEEK_CUR), (1, "ftruncate", slot, at), (0.2, "fsync", slot),
            (1, "punch", slot, at, size), (1, "copy", slot, target, size, at, self._offset()),
            (4, "close", slot)])

    def _on_mapping(self, slot):
        if slot not in self._mapped:
            return "map", slot, self._random.choice(NAMES)
        if not (reach := self._reference.call(perform, "reach", slot)):
            return "unmap", slot
        at = self._offset() % reach
        size = min(self._size(), reach - at)
        return self._pick([(2, "load", slot, size, at), (2, "store", slot, size, self._seed(), at),
                           (2, "unmap", slot)])

    def next(self, process_count):
        """Returns which process acts, and what it does."""
        who = self._random.randrange(process_count)
        slot = who, self._random.randrange(SLOTS_EACH)
        draw = self._random.random()
        if draw < 0.15:
            return who, self._on_names()
        if self._with_mappings and (draw < 0.17 or draw < 0.5 and (who, 0) in self._mapped):
            return who, self._on_mapping((who, 0))
        return who, self._on_descriptor(slot) if slot in self._open else self._opening(slot)

    def note(self, operation, outcome):
        changes = {"open": self._open.add, "close": self._open.remove,
                   "map": self._mapped.add, "unmap": self._mapped.remove}
        if operation[0] in changes and outcome is None:
            changes[operation[0]](operation[1])


def contents(top):
    return {name: (mode, body) for name, (mode, _, body) in snapshot(top).items()}


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(n, marks=pytest.mark.long)
                                          for n in range(3, 13))])
@pytest.mark.parametrize("mix", MIXES)
def test_random_operations_agree_with_a_local_directory(shared_workdir, scratch, report, full, mix,
                                                        seed):
    ways, with_mappings = MIXES[mix]
    compare(shared_workdir(), ways, with_mappings, scratch, report, 10_000 if full else 2000, seed)


def test_random_operations_agree_with_nothing_mounted(unmounted, scratch, report, full):
    compare(unmounted, ["libio"] * 3, False, scratch, report, 10_000 if full else 1000, 1)


def compare(workdir, ways, with_mappings, scratch, report, steps, seed):
    processes = [workdir.process(way=way, env=report.env) for way in ways]
    reference = workdir.process(way="fuse")
    (scratch / "reference").mkdir()
    reference.os.chdir(scratch / "reference")

    script = Script(seed, with_mappings, reference)
    recent = collections.deque(maxlen=40)
    try:
        for step in range(steps):
            who, operation = script.next(len(processes))
            recent.append(f"step {step}: process {who} ({ways[who]}): {operation}")
            want = reference.call(perform, *operation)
            same(processes[who].call(perform, *operation), want, recent[-1])
            script.note(operation, want)
    finally:
        print(*recent, sep="\n")

    for process in processes:
        process.exit()
    want = contents(scratch / "reference")
    same(workdir.process().call(contents, "."), want, "the files on the mount")
    same(workdir.stored(contents), want, "the files on the servers")
    assert report.total("read_bytes") > 0 and report.total("write_bytes") > 0
