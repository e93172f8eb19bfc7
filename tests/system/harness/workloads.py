"""
What programs do during the fault test, and the checker. A workload lives in a child process and
notes how each of its calls ended. Its check() compares those notes with the export.
"""
import errno
import mmap
import os
import random
import time

from . import locks
from .cases import KIB, RENAME_EXCHANGE, get, put, rename_with
from .waiting import wait_until

RECORD = 32


def record(*words):
    return " ".join(map(str, words)).encode().ljust(RECORD - 1) + b"\n"


def records(data):
    return [data[at:at + RECORD] for at in range(0, len(data), RECORD)]


def outcome(function, *arguments):
    """Whether it worked. Only EIO, which says that its fate is unknown, is let through as False."""
    try:
        function(*arguments)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return False
    return True


def write_all(fd, data, at=None):
    written = os.write(fd, data) if at is None else os.pwrite(fd, data, at)
    assert written == len(data), f"wrote {written} of {len(data)} bytes"


class Writer:
    """Streams to one file, and overwrites the few blocks of another. It must see no error."""

    BLOCKS, SIZES = 3, (4 * KIB, 64 * KIB, 300 * KIB)

    def __init__(self, name, seed):
        self.name, self.random = name, random.Random(seed)
        self.blocks = os.open(f"{name}.blocks", os.O_RDWR | os.O_CREAT)
        self.stream = os.open(f"{name}.stream", os.O_WRONLY | os.O_CREAT)
        self.notes = {"versions": {}, "streamed": 0}
        self.version = 0

    @classmethod
    def place(cls, block):
        return sum(cls.SIZES[:block])

    @classmethod
    def content(cls, block, version):
        return record(block, version) * (cls.SIZES[block] // RECORD)

    def step(self):
        versions = self.notes["versions"]
        for _ in range(self.random.randrange(1, 6)):
            write_all(self.stream, record(self.notes["streamed"]))
            self.notes["streamed"] += 1
        self.version += 1
        block = self.version % self.BLOCKS
        write_all(self.blocks, self.content(block, self.version), self.place(block))
        versions[block] = self.version
        if self.random.random() < 0.2:
            block = self.random.choice(list(versions))
            got = os.pread(self.blocks, self.SIZES[block], self.place(block))
            assert got == self.content(block, versions[block]), f"read back {got[:RECORD]}"
        if self.random.random() < 0.03:
            os.fsync(self.random.choice((self.blocks, self.stream)))

    def rest(self):
        """The descriptors stay open for the whole test. Closing a duplicate publishes them."""
        os.close(os.dup(self.blocks))
        os.close(os.dup(self.stream))

    @classmethod
    def check(cls, export, notes_by_name):
        for name, notes in notes_by_name.items():
            stored = get(export / f"{name}.blocks")
            for block, version in notes["versions"].items():
                got = stored[cls.place(block):cls.place(block + 1)]
                if got != cls.content(block, version):
                    yield f"lost: {name} wrote version {version}, but has {set(records(got))}"
            if get(export / f"{name}.stream") != b"".join(map(record, range(notes["streamed"]))):
                yield f"lost: {name}'s stream is not its {notes['streamed']} records"


class Appender:
    """All of them append to one file."""

    def __init__(self, name, seed):
        self.name = name
        self.fd = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.notes = {"count": 0, "doubtful": set()}

    def step(self):
        if not outcome(write_all, self.fd, record(self.name, self.notes["count"])):
            self.notes["doubtful"].add(self.notes["count"])
        self.notes["count"] += 1

    def rest(self):
        pass

    @staticmethod
    def check(export, notes_by_name):
        found = {name.encode(): [] for name in notes_by_name}
        for line in records(get(export / "log")):
            words = line.split()
            if len(words) != 2 or words[0] not in found or not line.endswith(b"\n"):
                yield f"torn: the log has {line}"
                return
            found[words[0]].append(int(words[1]))
        for name, notes in notes_by_name.items():
            numbers = found[name.encode()]
            if len(set(numbers)) != len(numbers):
                yield f"twice: an append of {name} is in the log more than once"
            elif numbers != sorted(numbers) or numbers and numbers[-1] >= notes["count"]:
                yield f"late: an append of {name} came after its next"
            if missing := set(range(notes["count"])) - notes["doubtful"] - set(numbers):
                yield f"lost: {name}'s appends {sorted(missing)[:9]}"


class Renamer:
    """Exchanges two files, which done twice is undone, and moves a third along a row of names."""

    def __init__(self, name, seed):
        self.name = name
        os.mkdir(name)
        for each in ("a", "b", "0"):
            put(f"{name}/{each}", each.encode())
        self.notes = {"a": b"a", "moves": 0, "doubtful": set()}

    def step(self):
        notes, a, b = self.notes, f"{self.name}/a", f"{self.name}/b"
        if outcome(rename_with, RENAME_EXCHANGE, a, b):
            notes["a"] = b"b" if notes["a"] == b"a" else b"a"
        else:
            notes["doubtful"].add(notes["moves"])
            notes["a"] = get(a)
        old, new = (f"{self.name}/{notes['moves'] + n}" for n in range(2))
        if not outcome(os.rename, old, new):
            notes["doubtful"].add(notes["moves"])
            if not os.path.exists(new):
                return
        notes["moves"] += 1

    def rest(self):
        pass

    @staticmethod
    def check(export, notes_by_name):
        for name, notes in notes_by_name.items():
            if set(os.listdir(export / name)) != {"a", "b", str(notes["moves"])}:
                yield f"lost: {name} made {notes['moves']} moves to {os.listdir(export / name)}"
            elif get(export / name / "a") != notes["a"]:
                yield f"twice: an exchange of {name} was undone"


class Locker:
    """
    Under a lock it finds the end of a shared file, and then writes there in its own time. Two that
    both think that they have the lock write to the same place.
    """

    KINDS = ("flock", "fcntl")

    def __init__(self, name, seed):
        self.name, self.random = name, random.Random(seed)
        self.fds = {kind: os.open(kind, os.O_RDWR | os.O_CREAT) for kind in self.KINDS}
        self.notes = {"confirmed": [], "doubtful": set()}
        self.count = 0

    def write_under_lock(self, kind, fd):
        end = os.fstat(fd).st_size // RECORD
        for place in range(end, end + 3):
            self.count += 1
            write_all(fd, record(self.name, self.count), place * RECORD)
            os.fsync(fd)
            self.notes["confirmed"].append((kind, place, self.count))
            time.sleep(self.random.random() / 50)

    def step(self):
        kind = self.random.choice(self.KINDS)
        fd = self.fds[kind]
        if not locks.try_lock(kind, fd):
            return
        held = outcome(self.write_under_lock, kind, fd)
        if not (outcome(locks.unlock, kind, fd) and held):
            self.notes["doubtful"].add(self.count)
            outcome(os.close, fd)
            self.fds[kind] = os.open(kind, os.O_RDWR)

    def rest(self):
        pass

    @classmethod
    def check(cls, export, notes_by_name):
        stored = {kind: records(get(export / kind)) for kind in cls.KINDS}
        for name, notes in notes_by_name.items():
            for kind, place, count in notes["confirmed"]:
                if stored[kind][place:place + 1] != [record(name, count)]:
                    yield (f"unprotected: {name}'s write {count} under {kind} gave way to "
                           f"{stored[kind][place:place + 1]}")


WORKLOADS = (Writer, Appender, Renamer, Locker)


class Dials:
    """A local file shared with the workloads: whether to go on, and the steps of each."""

    def __init__(self, path):
        self.path = path
        with open(path, "a+b") as file:
            file.truncate(mmap.PAGESIZE)
            self._numbers = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")

    def __reduce__(self):
        return Dials, (self.path,)

    def set_running(self, running):
        self._numbers[0] = running

    def is_running(self):
        return self._numbers[0]

    def count_step(self, slot):
        self._numbers[slot + 1] += 1

    def steps(self, slot):
        return self._numbers[slot + 1]


_own = []


def prepare(workload, name, seed):
    _own.append(workload(name, seed))


def work(dials, slot):
    """Returns the notes so far."""
    while dials.is_running():
        _own[0].step()
        dials.count_step(slot)
        time.sleep(0.02)
    _own[0].rest()
    return _own[0].notes


class Crew:
    """One process for each workload in each of `places`, which are (node, way)."""

    def __init__(self, network, places, seed):
        self._network = network
        self._dials = Dials(network.directory / "dials")
        self._members = [(workload, f"{workload.__name__.lower()}{n}", node.process(way))
                         for n, (node, way) in enumerate(places) for workload in WORKLOADS]
        for workload, name, process in self._members:
            process.call(prepare, workload, name, f"{seed} {name}")
        self.notes = {workload: {} for workload in WORKLOADS}

    def begin(self):
        self._dials.set_running(True)
        for slot, (_, _, process) in enumerate(self._members):
            process.begin(work, self._dials, slot)

    def await_steps(self, count):
        """This is the check for hangs. A process that has met an error raises it here."""
        goals = [self._dials.steps(slot) + count for slot in range(len(self._members))]
        for slot, (_, name, process) in enumerate(self._members):
            wait_until(lambda: self._dials.steps(slot) >= goals[slot] or process.has_answered(),
                       f"{name} to go on")
            if process.has_answered():
                process.result()

    def rest(self):
        self._dials.set_running(False)
        for workload, name, process in self._members:
            self.notes[workload][name] = process.result()

    def findings(self):
        return [finding for workload, notes in self.notes.items()
                for finding in workload.check(self._network.export, notes)]

    def errors(self):
        """How many calls have given EIO."""
        return sum(len(notes.get("doubtful", ())) for each in self.notes.values()
                   for notes in each.values())
