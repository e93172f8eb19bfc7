"""
What can't work with nothing mounted fails, with the errno that docs/unmounted.md gives. Every
everyday case runs there but those in EVERYDAY, each of which fails by one of these limits.
"""
import ctypes
import errno
import importlib
import mmap
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from harness.cases import PAGE, blob, create, get, libc, put, refused, run, same
from harness.needs import need_programs, need_root

HERE = Path(__file__).parent

EVERYDAY = {
    "test_shared_mapping_agrees_with_read_and_write": "No such device",
    "test_mapping_reaches_bytes_that_were_just_written": "No such device",
    "test_sqlite_writers_keep_every_row": "disk I/O error",  # WAL mode maps a file shared
    "test_program_built_in_place_runs_at_once": "Operation not supported",
    "test_library_finds_its_dependency_by_origin": "cannot open shared object file",
}


def everyday_cases_that_need_a_mount():
    modules = [importlib.import_module(path.stem) for path in HERE.glob("test_everyday_*.py")]
    return {name: module.__name__ for module in modules for name, test in vars(module).items()
            if name.startswith("test_") and getattr(test, "needs", {}).get("mount")}


def run_case(module, name):
    getattr(importlib.import_module(module), name).body()


def test_no_other_everyday_case_is_left_out():
    assert sorted(everyday_cases_that_need_a_mount()) == sorted(EVERYDAY)


@pytest.mark.parametrize("unmounted", ["lwfs", pytest.param("hadafs", marks=pytest.mark.long)],
                         indirect=True)
@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_case_fails_by_its_limit(unmounted, name):
    need_programs("gcc", "make")
    with pytest.raises(Exception, match=EVERYDAY[name]):
        unmounted.process().call(run_case, everyday_cases_that_need_a_mount()[name], name)


def shared_mapping():
    put("f", blob(PAGE))
    for access in (mmap.ACCESS_WRITE, mmap.ACCESS_READ):
        refused(errno.ENODEV, "mmap", mmap.mmap, create("f"), 0, access=access)
    copy = mmap.mmap(os.open("f", os.O_RDONLY), 0, access=mmap.ACCESS_READ)
    os.write(create("f"), b"later")
    same(copy[:], blob(PAGE), "a mapping that only reads")


def binary():
    shutil.copy("/bin/true", "tool")
    refused(errno.EOPNOTSUPP, "exec", run, "./tool")


def library():
    shutil.copy(sys.modules["_ctypes"].__file__, "library.so")
    with pytest.raises(OSError, match=os.strerror(errno.ENOENT)):
        ctypes.CDLL(os.path.abspath("library.so"))


def fifo_and_socket():
    os.mkfifo("fifo")
    refused(errno.ENXIO, "open", os.open, "fifo", os.O_RDWR)
    refused(errno.ENOENT, "bind", socket.socket(socket.AF_UNIX).bind, "socket")


def calls_that_only_the_kernel_has():
    fd, (pipe, _) = create("f"), os.pipe()
    refused(errno.EINVAL, "splice", os.splice, pipe, fd, 1)
    refused(errno.ENOTTY, "ioctl", libc, "ioctl", fd, 0x541B, ctypes.create_string_buffer(4))
    refused(errno.ENOENT, "inotify", libc, "inotify_add_watch", libc("inotify_init"), b"f", 2)
    refused(errno.EOPNOTSUPP, "O_TMPFILE", os.open, ".", os.O_TMPFILE | os.O_RDWR)


def long_path():
    def descend():
        for _ in range(25):
            os.mkdir("d" * 200)
            os.chdir("d" * 200)
    top = os.getcwd()
    refused(errno.ENAMETOOLONG, "a path of 5,000 bytes", descend)
    os.chdir(top)
    for depth in range(20):  # rm could not reach the deepest
        os.rename("/".join(["d"] * depth + ["d" * 200]), "/".join(["d"] * (depth + 1)))
        if not os.listdir("/".join(["d"] * (depth + 1))):
            break


def directory_moved_by_another():
    top = os.getcwd()
    os.makedirs("a/b")
    os.chdir("a/b")
    os.rename(f"{top}/a", f"{top}/own")
    same(os.getcwd(), f"{top}/own/b", "after its own rename")
    run("mv", f"{top}/own", f"{top}/other")
    refused(errno.ESTALE, "getcwd", os.getcwd)
    refused(errno.ESTALE, "stat of ..", os.stat, "..")
    put("f", b"still here")
    same(get(f"{top}/other/b/f"), b"still here", "a file made by a relative path")


@pytest.mark.parametrize("limit", [
    shared_mapping, binary, library, fifo_and_socket, calls_that_only_the_kernel_has, long_path,
    directory_moved_by_another], ids=lambda limit: limit.__name__)
@pytest.mark.parametrize("unmounted", ["hadafs", pytest.param("lwfs", marks=pytest.mark.long)],
                         indirect=True)
def test_limit_has_its_errno(unmounted, limit):
    unmounted.process().call(limit)


def test_static_program_fails_loudly_and_harms_nothing(unmounted, program):
    static = program("raw_calls.c", "-static")
    ended = unmounted.run("sh", "-c", f'echo old > f; {static} "$PWD/f" 3<> f; cat <> f')
    assert ended.stdout.split() == ["ENOENT", "ENOENT", "EBADF", "EPERM", "EPERM", "EACCES", "old"]


def test_rights_that_no_ticket_can_state_are_refused(unmounted):
    need_root()
    process = unmounted.process()
    process.call(libc, "setfsuid", 61001)
    refused(errno.EPERM, "mkdir", process.os.mkdir, "d")
