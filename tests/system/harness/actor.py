"""
The operations of the random test, as a process carries them out. Each returns something that must
be the same on any two correct file systems. A `slot` is the test's name for an open file.
"""
import errno
import mmap
import os

from .cases import blob, libc

KEEP_SIZE, PUNCH_HOLE = 1, 2


def _summary(status):
    return status.st_size, status.st_nlink, status.st_mode


class Actor:
    def __init__(self):
        self._fds = {}
        self._mappings = {}

    def open(self, slot, name, flags):
        self._fds[slot] = os.open(name, flags, 0o644)

    def close(self, slot):
        os.close(self._fds.pop(slot))

    def read(self, slot, size):
        return os.read(self._fds[slot], size)

    def pread(self, slot, size, at):
        return os.pread(self._fds[slot], size, at)

    def write(self, slot, size, seed):
        return os.write(self._fds[slot], blob(size, seed)), self.seek(slot, 0, os.SEEK_CUR)

    def pwrite(self, slot, size, seed, at):
        return os.pwrite(self._fds[slot], blob(size, seed), at)

    def seek(self, slot, offset, whence):
        return os.lseek(self._fds[slot], offset, whence)

    def fstat(self, slot):
        return _summary(os.fstat(self._fds[slot]))

    def fsync(self, slot):
        os.fsync(self._fds[slot])

    def ftruncate(self, slot, size):
        os.ftruncate(self._fds[slot], size)

    def punch(self, slot, at, size):
        libc("fallocate", self._fds[slot], KEEP_SIZE | PUNCH_HOLE, at, size)

    def copy(self, slot, target, size, at, to):
        done = 0
        while done < size and (step := os.copy_file_range(
                self._fds[slot], self._fds[target], size - done, at + done, to + done)):
            done += step
        return done

    def stat(self, name):
        return _summary(os.stat(os.path.abspath(name)))

    def truncate(self, name, size):
        os.truncate(name, size)

    def unlink(self, name):
        os.unlink(os.path.abspath(name))

    def rename(self, name, to):
        os.rename(name, to)

    def link(self, name, to):
        os.link(name, to)

    def list(self):
        return sorted(os.listdir("."))

    def map(self, slot, name):
        with open(name, "r+b") as file:
            if not os.fstat(file.fileno()).st_size:
                raise OSError(errno.EINVAL, "an empty file cannot be mapped")
            self._mappings[slot] = mmap.mmap(file.fileno(), 0)

    def unmap(self, slot):
        self._mappings.pop(slot).close()

    def reach(self, slot):
        """How much of the mapping is still inside its file."""
        return min(len(self._mappings[slot]), self._mappings[slot].size())

    def load(self, slot, size, at):
        return self._mappings[slot][at:at + size]

    def store(self, slot, size, seed, at):
        self._mappings[slot][at:at + size] = blob(size, seed)


_ACTOR = Actor()


def perform(operation, *arguments):
    """Returns the operation's value, or the name of its errno."""
    try:
        return getattr(_ACTOR, operation)(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
