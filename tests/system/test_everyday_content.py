"""Sizes and contents, which network file systems get silently wrong."""
import errno
import fcntl
import os

from harness.cases import (KIB, MIB, blob, check, create, everyday_case, fork, get, put, ranks,
                           refused, run, same)


@everyday_case
def test_overwrite_keeps_the_tail():
    """Rewriting the start of an existing file keeps its size and the rest of its bytes."""
    old = blob(70_001)
    put("f", old)
    with open("f", "r+b") as f:
        f.write(b"header")
    same(os.stat("f").st_size, len(old), "size")
    same(get("f"), b"header" + old[6:], "content")


@everyday_case
def test_size_is_right_while_the_file_is_open():
    """
    Before any close or fsync, stat, fstat, SEEK_END and a second reader agree with the writer.
    """
    fd, want = create("f"), b""
    reader = os.open("f", os.O_RDONLY)
    for i, size in enumerate([1, 5000, MIB]):
        same(os.read(reader, 10), b"", "read at end of file")
        part = blob(size, i)
        same(os.write(fd, part), size, "write count")
        want += part
        same(
            [os.stat("f").st_size, os.fstat(fd).st_size, os.lseek(fd, 0, os.SEEK_END)],
            [len(want)] * 3,
            "sizes",
        )
        same(os.read(reader, 2 * MIB), part, "what a tailing reader sees")


@everyday_case
def test_truncated_bytes_come_back_as_zeros():
    """
    Bytes cut off by truncate come back as zeros, whether regrown by truncate or by a later write.
    """
    data = blob(3 * MIB)
    fd = create("f")
    os.write(fd, data)
    os.fsync(fd)
    os.ftruncate(fd, 1001)
    os.pwrite(fd, b"end", 2 * MIB)
    same(get("f"), data[:1001].ljust(2 * MIB, b"\0") + b"end", "regrown by write")
    os.truncate("f", 7)
    os.truncate("f", 9000)
    os.close(fd)
    same(get("f"), data[:7].ljust(9000, b"\0"), "regrown by truncate")


@everyday_case
def test_interleaved_records_stay_intact():
    """
    Four processes writing interleaved odd-sized records to one file leave every record intact.
    """
    size, rounds = 47_001, 12

    def rank(me):
        fd = os.open("ckpt", os.O_WRONLY | os.O_CREAT, 0o644)
        for n in reversed(range(me, 4 * rounds, 4)):
            same(os.pwrite(fd, blob(size, n), n * size), size, "write count")
        os.close(fd)

    ranks(4, rank)
    same(get("ckpt"), b"".join(blob(size, n) for n in range(4 * rounds)), "shared file")


@everyday_case
def test_recreated_name_holds_only_new_data():
    """
    A name deleted and at once re-created holds only the new data, for this and other processes.
    """
    for n in range(15):
        want = blob(30_000 - 1500 * n, n)
        put("out", want[:100])

        def other():
            with open("out", "ab") as f:
                f.write(want[100:])

        fork(other)()
        same(get("out"), want, f"generation {n}")
        os.unlink("out")
        refused(errno.ENOENT, "stat after unlink", os.stat, "out")


@everyday_case
def test_sparse_files_hide_no_data():
    """
    SEEK_DATA/SEEK_HOLE never hide data, cp keeps a sparse file's bytes, and offsets past 4 GiB
    work.
    """
    want = bytearray(6 * MIB)
    fd = create("f")
    for at in (MIB + 5, 4 * MIB - 2):
        os.pwrite(fd, b"island", at)
        want[at:at + 6] = b"island"
    os.ftruncate(fd, len(want))
    seen, at = bytearray(len(want)), 0
    while at < len(want):
        try:
            at = os.lseek(fd, at, os.SEEK_DATA)
        except OSError as e:
            same(e.errno, errno.ENXIO, "SEEK_DATA errno")
            break
        end = os.lseek(fd, at, os.SEEK_HOLE)
        check(at < end <= len(want), f"SEEK_HOLE from {at} gave {end}")
        seen[at:end], at = os.pread(fd, end - at, at), end
    same(seen, want, "data found by SEEK_DATA")
    for how in ("auto", "always"):
        run("cp", f"--sparse={how}", "f", how)
        same(get(how), want, f"cp --sparse={how}")
    os.pwrite(fd, b"far", (5 << 30) + 1)
    same(os.fstat(fd).st_size, (5 << 30) + 4, "size past 4 GiB")
    same(os.pread(fd, 99, 5 << 30), b"\0far", "data past 4 GiB")


@everyday_case
def test_kernel_copies_agree_with_read_and_write():
    """
    sendfile, copy_file_range, writev/preadv and posix_fallocate agree with plain reads and writes.
    """
    data = blob(300_000)
    src, dst = create("src"), create("dst")
    same(os.writev(src, [data[:7], b"", data[7:]]), len(data), "writev count")
    os.write(dst, b"<")
    at = 0
    while at < len(data):
        n = (
            os.sendfile(dst, src, at, 100_000)
            if at < 100_000
            else os.copy_file_range(src, dst, MIB, at)
        )
        check(n > 0, f"copy stopped at {at}")
        at += n
    os.write(dst, b">")
    os.posix_fallocate(dst, 0, 400_000)
    head, rest = bytearray(3), bytearray(399_997)
    same(os.preadv(dst, [head, rest], 0), 400_000, "preadv count")
    same(head + rest, (b"<" + data + b">").ljust(400_000, b"\0"), "copy")
    same(os.stat("dst").st_size, 400_000, "size after posix_fallocate")


@everyday_case
def test_appending_processes_lose_no_line():
    """Four processes appending lines to one log lose none, tear none and keep their own order."""

    def lines(me):
        return [b"%d %03d %s\n" % (me, n, b"x" * (n % 50)) for n in range(200)]

    def rank(me):
        fd = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        for line in lines(me):
            os.write(fd, line)
        os.close(fd)

    ranks(4, rank)
    got = get("log").splitlines(True)
    same(len(got), 800, "line count")
    for me in range(4):
        same([x for x in got if x.startswith(b"%d " % me)], lines(me), f"writer {me}")


@everyday_case
def test_open_with_truncate_empties_the_file_for_every_descriptor():
    first = create("f")
    os.write(first, blob(200_000))
    reader = os.open("f", os.O_RDONLY)
    same(os.read(reader, 10), blob(200_000)[:10], "first read")
    put("f", b"short")
    same(os.read(reader, 10), b"", "read past the new end")
    os.write(first, b"late")
    same(get("f"), b"short".ljust(200_000, b"\0") + b"late", "content")


@everyday_case
def test_append_follows_a_log_that_was_truncated():
    """The copy-and-truncate style of log rotation."""
    log = create("log", os.O_APPEND)
    os.write(log, blob(5000))
    fork(os.truncate, "log", 0)()
    os.write(log, b"fresh")
    same(os.lseek(log, 0, os.SEEK_CUR), 5, "offset")
    same(get("log"), b"fresh", "content")


@everyday_case
def test_append_flag_can_be_set_and_cleared_on_an_open_file():
    fd = create("f")
    os.write(fd, b"0123456789")
    os.lseek(fd, 0, os.SEEK_SET)
    fcntl.fcntl(os.dup(fd), fcntl.F_SETFL, os.O_APPEND)
    os.write(fd, b"end")
    fcntl.fcntl(fd, fcntl.F_SETFL, 0)
    os.pwrite(fd, b"ab", 0)
    same(get("f"), b"ab23456789end", "content")


@everyday_case
def test_sequential_reader_sees_a_change_just_ahead_of_it():
    """What was read ahead is not served once another process has rewritten it."""
    want = bytearray(blob(3 * MIB))
    put("f", want)
    reader = os.open("f", os.O_RDONLY)
    got = b"".join(os.read(reader, 64 * KIB) for _ in range(4))
    for at in (300 * KIB, 2 * MIB):
        fork(lambda: os.pwrite(create("f"), b"changed", at))()
        want[at:at + 7] = b"changed"
    while part := os.read(reader, 64 * KIB):
        got += part
    same(got, want, "content")


@everyday_case
def test_short_and_empty_transfers_leave_the_offset_where_they_ended():
    fd = create("f")
    os.write(fd, b"12345")
    os.lseek(fd, 3, os.SEEK_SET)
    same((os.read(fd, MIB), os.lseek(fd, 0, os.SEEK_CUR)), (b"45", 5), "short read")
    os.lseek(fd, 100, os.SEEK_SET)
    same((os.read(fd, 10), os.write(fd, b"")), (b"", 0), "past the end")
    same((os.lseek(fd, 0, os.SEEK_CUR), os.fstat(fd).st_size), (100, 5), "offset and size")
