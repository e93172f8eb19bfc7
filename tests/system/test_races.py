"""Processes that race on one node all finish, and get what a local file system would give."""
import errno
import fcntl
import functools
import itertools
import mmap
import os
import random
import signal
import threading
import time

from harness.cases import KIB, PAGE, case, create, get, needs, put, ranks, same
from harness.places import HADAFS_SHAPE, LAYOUTS
from harness.process import together

# What a local file system also says when names come and go.
ORDINARY_ERRORS = {errno.EAGAIN, errno.EBADF, errno.EEXIST, errno.EINVAL, errno.EISDIR,
                   errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.ENXIO, errno.EPERM}


def use_a_mapping(fd):
    """In a child, since a truncation may kill it with SIGBUS."""
    pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGBUS, signal.SIG_DFL)  # or ASan would report it
            view = memoryview(mmap.mmap(fd, 0))
            view[len(bytes(view)) // 2] = 1
            os.pwrite(fd, view[:2 * PAGE], 100)
            os.preadv(fd, [view[:2 * PAGE]], PAGE)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)


def lock_and_unlock(function, fd):
    function(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    function(fd, fcntl.LOCK_UN)


def operations(dice):
    def path():
        return dice.choice(["", "", "a/", "b/"]) + dice.choice("abffg")

    def reopen():
        flags = dice.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR])
        flags |= dice.choice([0, 0, os.O_TRUNC, os.O_APPEND]) | dice.choice([0, os.O_CREAT])
        fds.append(os.open(path(), flags))
        os.close(fds.pop(0))

    def fd():
        return dice.choice(fds)

    def size():
        return dice.choice([1, 100, PAGE, 5000, 70 * KIB, 600 * KIB])

    def offset():
        return dice.randrange(300 * KIB)

    fds = [os.open("first", os.O_RDWR | os.O_CREAT) for _ in range(4)]
    return [
        reopen,
        reopen,
        lambda: use_a_mapping(fd()),
        lambda: lock_and_unlock(dice.choice([fcntl.flock, fcntl.lockf]), fd()),
        lambda: os.write(fd(), bytes(size())),
        lambda: os.pwrite(fd(), bytes(size()), offset()),
        lambda: os.pread(fd(), size(), offset()),
        lambda: os.ftruncate(fd(), offset()),
        lambda: os.posix_fallocate(fd(), offset(), size()),
        lambda: os.copy_file_range(fd(), fd(), size(), offset(), offset()),
        lambda: os.sendfile(fd(), fd(), offset(), size()),
        lambda: os.lseek(fd(), offset(), os.SEEK_HOLE),
        lambda: fcntl.fcntl(fd(), fcntl.F_SETFL, dice.choice([0, os.O_APPEND])),
        lambda: os.fchmod(fd(), 0o755),
        lambda: os.fstat(fd()),
        lambda: os.mkdir(dice.choice("ab")),
        lambda: os.link(path(), path()),
        lambda: dice.choice([os.rmdir, os.unlink, os.lstat])(path()),
        lambda: os.rename(path(), path()),
        lambda: [entry.stat() for entry in list(os.scandir(dice.choice(".ab")))],
    ]


def pester(thread, end):
    while time.monotonic() < end:
        signal.pthread_kill(thread, signal.SIGUSR1)
        time.sleep(0.001)


def race(rank, seconds):
    dice = random.Random(rank)
    choices = operations(dice)
    end = time.monotonic() + seconds
    signal.signal(signal.SIGUSR1, lambda *_: None)
    threading.Thread(target=pester, args=[threading.get_ident(), end]).start()
    while time.monotonic() < end:
        try:
            dice.choice(choices)()
        except OSError as error:
            if error.errno not in ORDINARY_ERRORS:
                raise


def test_racing_processes_finish_and_meet_only_ordinary_errors(start_cluster, workdir_on, place,
                                                               way, full):
    cluster = start_cluster(**(HADAFS_SHAPE if place in LAYOUTS else {}))
    workdir = workdir_on(cluster, way=way, layout=LAYOUTS.get(place))
    together([workdir.process() for _ in range(5)], race, 20 if full else 3)


def read_back_own_writes(seconds):
    fd, end = create("f"), time.monotonic() + seconds
    for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        os.pwrite(fd, b"%8d" % number, 0)
        same(os.pread(fd, 8, 0), b"%8d" % number, "what was just written")


def purge_and_refill(seconds):
    fd, end = create("f"), time.monotonic() + seconds
    while time.monotonic() < end:
        os.close(os.open("f", os.O_RDONLY))
        os.pread(fd, 8, 0)


def write_or_disturb(rank, seconds):
    (purge_and_refill if rank else read_back_own_writes)(seconds)


def test_write_is_read_back_while_others_open_and_read_the_file(workdir, full):
    workdir.run("truncate", "-s", 2 * PAGE, "f")
    together([workdir.process() for _ in range(3)], write_or_disturb, 10 if full else 1)


def fill_next_range(numbers, _rank):
    while number := os.read(numbers, 4):
        start = int(number) * 1000
        with open("f", "r+b") as file:
            if int(number) % 2:
                mmap.mmap(file.fileno(), 0)[start:start + 1000] = b"m" * 1000
            else:
                for part in range(10):
                    os.pwrite(file.fileno(), b"w" * 100, start + part * 100)


@needs(mount=True)
@case
def test_mapping_never_undoes_a_write_to_other_bytes_of_its_page(full):
    count = 2000 if full else 400
    numbers, supply = os.pipe()  # so that the ranks stay on the same page
    os.write(supply, b"".join(b"%4d" % number for number in range(count)))
    os.close(supply)
    put("f", bytes(count * 1000))
    ranks(3, functools.partial(fill_next_range, numbers))
    same(get("f"), (b"w" * 1000 + b"m" * 1000) * (count // 2), "content")


def rewrite_after_killing_a_writer(rounds):
    for _ in range(rounds):
        started, signal_start = os.pipe()
        if (pid := os.fork()) == 0:
            fd, data = create("f"), bytes(1000 * KIB)
            os.pwrite(fd, data, 0)
            os.write(signal_start, b"!")
            while True:
                os.pwrite(fd, data, 0)
        os.read(started, 1)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        put("f", b"new")
        os.close(started)
        os.close(signal_start)
        same(get("f"), b"new", "content")


@needs(mount=True)
def test_killed_writer_writes_nothing_once_it_is_reaped(workdir, full):
    process = workdir.process()
    for _ in range(25 if full else 1):
        process.call(rewrite_after_killing_a_writer, 40)
