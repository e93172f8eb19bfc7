"""A program that is run with LIBIO and without. It prints the figure that its arguments name."""
import os
import resource
import statistics
import sys
import time
from collections.abc import Iterable
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB


def start_time() -> float:
    """Microseconds to start a program that does nothing, and see it end."""
    environment = dict(os.environ)

    def once() -> float:
        started = time.perf_counter()
        os.waitpid(os.posix_spawn("/bin/true", ["true"], environment), 0)
        return (time.perf_counter() - started) * 1e6

    return statistics.median(once() for _ in range(300))


def write_then_read(fds: list[int], piece: int, pieces: int) -> None:
    """Goes round the files a piece at a time, so that all of them are in full flow at once."""
    def turns() -> Iterable[tuple[int, int, bytes]]:
        for offset in range(0, piece * pieces, piece):
            for fd in fds:
                yield fd, offset, (fd << 32 | offset).to_bytes(8, "little") * (piece // 8)

    for fd, offset, data in turns():
        os.pwrite(fd, data, offset)
    for fd, offset, data in turns():
        if os.pread(fd, piece, offset) != data:
            sys.exit(f"descriptor {fd}: wrong data at byte {offset}")


def peak_memory(directory: Path, files: int) -> float:
    """MiB resident at the peak, counting shared and file-backed pages."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    directory.mkdir()
    paths = [directory / str(number) for number in range(files)]
    fds = [os.open(path, os.O_RDWR | os.O_CREAT) for path in paths]
    write_then_read(fds, 4 * KIB, 4)
    write_then_read(fds[:64], 256 * KIB, 16)  # long enough for read-ahead to open right up
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    for fd, path in zip(fds, paths):
        os.close(fd)
        path.unlink()
    return int(status["VmHWM"].split()[0]) * KIB / MIB


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["start"]:
            print(start_time())
        case ["memory", where, count]:
            print(peak_memory(Path(where), int(count)))
        case _:
            sys.exit("usage: probes.py start | memory DIRECTORY FILES")
