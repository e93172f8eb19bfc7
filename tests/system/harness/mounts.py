"""The mount table, and the private namespaces in which root runs the tests."""
import ctypes
import os
import re
import stat
from pathlib import Path

from .commands import run

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000


def mounts_under(directory):
    """The mount points at or below `directory`, deepest first. Touches none of them."""
    lines = Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines()
    points = (re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), line.split(" ")[4])
              for line in lines)
    return sorted((Path(point) for point in points if Path(point).is_relative_to(directory)),
                  reverse=True)


def detach_mounts_under(directory):
    for point in mounts_under(directory):
        if os.geteuid() == 0:
            run(["umount", "--lazy", "--no-canonicalize", "--internal-only", point], check=False)
        else:
            run(["fusermount3", "-u", "-z", point], check=False)


def enter_private_namespace(network=True):
    """
    From now on no mount is seen by, or can be left on, the machine; and no other run can take the
    port of a server that a test has stopped. False if not allowed.
    """
    if ctypes.CDLL(None).unshare(CLONE_NEWNS | (CLONE_NEWNET if network else 0)) != 0:
        return False
    run(["mount", "--make-rprivate", "/"])
    if network:
        run(["ip", "link", "set", "lo", "up"])
    return True


def mount_tmpfs(directory, options):
    os.makedirs(directory, exist_ok=True)
    run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", directory])


def open_fuse_to_users(scratch):
    """Gives /dev/fuse its usual mode, 0666, in the private namespace only."""
    device = os.stat("/dev/fuse")
    if device.st_mode & stat.S_IWOTH:
        return
    mount_tmpfs(scratch, "mode=700")
    os.mknod(scratch / "fuse", stat.S_IFCHR, device.st_rdev)
    os.chmod(scratch / "fuse", 0o666)
    run(["mount", "--bind", scratch / "fuse", "/dev/fuse"])
