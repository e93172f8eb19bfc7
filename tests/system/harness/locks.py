"""The three kinds of advisory lock, behind one call."""
import errno
import fcntl
import os
import struct

KINDS = ("flock", "fcntl", "ofd")
RANGE_KINDS = ("fcntl", "ofd")
SHARED, EXCLUSIVE, UNLOCKED = fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK

_FLOCK = struct.Struct("hhqqi4x")
_FLOCK_MODES = {SHARED: fcntl.LOCK_SH, EXCLUSIVE: fcntl.LOCK_EX, UNLOCKED: fcntl.LOCK_UN}
_TRY = {"fcntl": fcntl.F_SETLK, "ofd": fcntl.F_OFD_SETLK}
_WAIT = {"fcntl": fcntl.F_SETLKW, "ofd": fcntl.F_OFD_SETLKW}
_ASK = {"fcntl": fcntl.F_GETLK, "ofd": fcntl.F_OFD_GETLK}


def lock(kind, fd, mode=EXCLUSIVE, start=0, length=0, wait=True):
    if kind == "flock":
        fcntl.flock(fd, _FLOCK_MODES[mode] | (0 if wait else fcntl.LOCK_NB))
    else:
        command = (_WAIT if wait else _TRY)[kind]
        fcntl.fcntl(fd, command, _FLOCK.pack(mode, os.SEEK_SET, start, length, 0))


def unlock(kind, fd, start=0, length=0):
    lock(kind, fd, UNLOCKED, start, length, wait=False)


def try_lock(kind, fd, mode=EXCLUSIVE, start=0, length=0):
    """Returns whether the lock was granted."""
    try:
        lock(kind, fd, mode, start, length, wait=False)
    except OSError as error:
        if error.errno not in (errno.EAGAIN, errno.EACCES):
            raise
        return False
    return True


def conflict(kind, fd, start=0, length=0):
    """The (mode, start, length) of a lock that stands in the way of an exclusive one, or None."""
    answer = fcntl.fcntl(fd, _ASK[kind], _FLOCK.pack(EXCLUSIVE, os.SEEK_SET, start, length, 0))
    mode, _, start, length, _ = _FLOCK.unpack(answer)
    return None if mode == UNLOCKED else (mode, start, length)
