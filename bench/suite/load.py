"""
load.py PREFIX WRITERS READERS BLOCK FROM UNTIL: processes that write or read a file each, round and
round, and print the bytes of the calls that ended between two times on the monotonic clock. They
also stop once there is a file named "stop" in $TMPDIR. Every file is checked afterwards.
"""
import itertools
import multiprocessing
import os
import sys
import time

FILE_SIZE = 16 << 20


def pattern(number: int, size: int) -> bytes:
    return bytes([1 + number % 255]) * size


def work(path: str, writes: bool, size: int, start: float, end: float) -> int:
    """A reader's file is a hole, which it drops from the cache after each round."""
    stop = os.path.join(os.environ["TMPDIR"], "stop")
    blocks, moved, count = FILE_SIZE // size, 0, 0
    data = pattern(os.getpid(), size) if writes else bytes(size)
    fd = os.open(path, os.O_WRONLY | os.O_CREAT)
    if not writes:
        os.ftruncate(fd, FILE_SIZE)
        os.close(fd)
        fd = os.open(path, os.O_RDONLY)
    for count in itertools.count():
        offset = count % blocks * size
        if not writes and offset == 0:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        if not (os.pwrite(fd, data, offset) == size if writes
                else os.pread(fd, size, offset) == data):
            raise ValueError(f"{path}: a call went wrong at {offset}")
        now = time.monotonic()
        if now > end or os.path.exists(stop):
            break
        moved += size if now >= start else 0
    os.close(fd)
    with open(path, "rb") as file:
        if writes and file.read() != data * min(count + 1, blocks):
            raise ValueError(f"{path}: the content is wrong")
    os.unlink(path)
    return moved


def main(prefix: str, *words: str) -> None:
    writers, readers, size = map(int, words[:3])
    start, end = map(float, words[3:])
    tasks = [(f"{prefix}-{number}", number < writers, size, start, end)
             for number in range(writers + readers)]
    with multiprocessing.Pool(len(tasks)) as pool:
        print(sum(pool.starmap(work, tasks, chunksize=1)))


if __name__ == "__main__":
    main(*sys.argv[1:])
