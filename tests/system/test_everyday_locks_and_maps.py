"""Locks and shared mappings among the processes of one node."""
import errno
import fcntl
import mmap
import os
import time

from harness.cases import (MIB, PAGE, blob, create, everyday_case, fork, get, needs, put, ranks,
                           refused, same)


@everyday_case
def test_locked_counter_loses_no_update():
    """Blocking flock and fcntl locks each let four processes count to 100 with no lost update."""
    for lock in (fcntl.flock, fcntl.lockf):
        put("count", b"0")

        def rank(_):
            fd = os.open("count", os.O_RDWR)
            for _ in range(25):
                lock(fd, fcntl.LOCK_EX)
                n = int(os.pread(fd, 20, 0))
                time.sleep(0.0005)
                os.pwrite(fd, b"%d" % (n + 1), 0)
                lock(fd, fcntl.LOCK_UN)

        ranks(4, rank)
        same(get("count"), b"100", f"counter under {lock.__name__}")


@needs(mount=True)
@everyday_case
def test_shared_mapping_agrees_with_read_and_write():
    """
    A shared mapping and read/write see each other's changes, even once its descriptor is closed.
    """
    want = bytearray(blob(3 * 4096 + 100))
    fd = create("f")
    os.write(fd, want)
    m = mmap.mmap(fd, len(want))
    same(m[:], want, "mapping after write")
    os.pwrite(fd, b"by pwrite", 5000)
    want[5000:5009] = b"by pwrite"
    same(m[:], want, "mapping after a later pwrite")
    os.close(fd)
    m[4090:4100] = want[4090:4100] = b"by mapping"
    m.flush()
    same(get("f"), want, "read after msync")
    m[-4:] = want[-4:] = b"last"
    m.close()
    same(get("f"), want, "read after munmap")


@needs(mount=True)
@everyday_case
def test_sqlite_writers_keep_every_row():
    """Three SQLite writers keep every row and a sound database, in rollback and in WAL mode."""
    import sqlite3

    for mode in ("delete", "wal"):
        db = sqlite3.connect(mode)
        same(db.execute(f"pragma journal_mode={mode}").fetchone(), (mode,), "journal mode")
        db.execute("create table t(n, body)")
        db.close()

        def rank(me):
            db = sqlite3.connect(mode, timeout=50)
            for n in range(me, 18, 3):
                with db:
                    db.execute("insert into t values(?, ?)", (n, blob(3000, n)))
            db.close()

        ranks(3, rank)
        db = sqlite3.connect(mode)
        same(db.execute("pragma integrity_check").fetchall(), [("ok",)], "integrity")
        same(
            dict(db.execute("select * from t")),
            {n: blob(3000, n) for n in range(18)},
            f"{mode} rows",
        )
        db.close()


@everyday_case
def test_closing_a_flocked_file_frees_it_at_once():
    for _ in range(200):
        fd = create("f")
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(fd)
    holder = create("f")
    fcntl.flock(holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    refused(errno.EAGAIN, "a second lock", fcntl.flock, create("f"), fcntl.LOCK_SH | fcntl.LOCK_NB)


@everyday_case
def test_record_lock_survives_io_and_ends_at_any_close():
    def try_lock():
        fcntl.lockf(create("f"), fcntl.LOCK_EX | fcntl.LOCK_NB)

    fd = create("f")
    fcntl.lockf(fd, fcntl.LOCK_EX)
    os.write(fd, blob(MIB))
    os.pread(fd, MIB, 0)
    os.stat("f")
    fork(refused, (errno.EAGAIN, errno.EACCES), "a lock on a locked file", try_lock)()
    os.close(os.open("f", os.O_RDONLY))
    fork(try_lock)()


@needs(mount=True)
@everyday_case
def test_mapping_reaches_bytes_that_were_just_written():
    fd = create("f")
    for n in range(1, 4):
        os.write(fd, blob(5000, n))
        want = b"".join(blob(5000, part) for part in range(1, n + 1))
        for flags in (mmap.MAP_PRIVATE, mmap.MAP_SHARED):
            with mmap.mmap(fd, 0, flags) as mapping:
                same(mapping[:], want, f"mapping of {n} parts")


@everyday_case
def test_private_mapping_changes_nothing_in_the_file():
    put("f", blob(3 * PAGE))
    with mmap.mmap(create("f"), 0, mmap.MAP_PRIVATE) as mapping:
        mapping[PAGE - 2:PAGE + 2] = b"mine"
        same(mapping[PAGE - 2:PAGE + 2], b"mine", "the mapping")
    same(get("f"), blob(3 * PAGE), "the file")
