"""
Tests whose whole body runs in a child process, in a new directory on the mount, and the helpers
that they use.
"""
import contextlib
import ctypes
import errno
import importlib
import inspect
import os
import random
import stat
import subprocess
import traceback

from .users import ORDINARY

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = 4096
AT_FDCWD = -100


def _run_body(module, name, fixtures):
    getattr(importlib.import_module(module), name).body(**fixtures)


def _in_child(body, workdir_fixture):
    def test(**fixtures):
        process = fixtures.pop(workdir_fixture).process()
        process.call(_run_body, body.__module__, body.__name__, fixtures)

    names = [workdir_fixture, *inspect.signature(body).parameters]
    test.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names])
    test.__name__, test.__doc__, test.body = body.__name__, body.__doc__, body
    return test


def case(body):
    """Runs `body` by each way in. Its parameters are fixtures, whose values are copied to it."""
    return _in_child(body, "workdir")


def everyday_case(body):
    """As `case`, and as root, as a user of root's cluster and as a user who started one."""
    return _in_child(body, "anyones_workdir")


def needs(*, root=False, programs=(), modules=(), lwfs=False, mount=False):
    """
    Declares a test's prerequisites, and goes above `case`. `lwfs` keeps it off HADAFS, and `mount`
    off clusters that mount nothing.
    """
    def declare(test):
        test.needs = {"root": root, "programs": programs, "modules": modules, "lwfs": lwfs,
                      "mount": mount}
        return test
    return declare


def check(holds, why):
    if not holds:
        raise AssertionError(why)


def same(got, want, what):
    """Fails with the first difference, in few words however large the values are."""
    if got == want:
        return
    if isinstance(got, (bytes, bytearray)) and isinstance(want, (bytes, bytearray)):
        at = len(os.path.commonprefix([bytes(got), bytes(want)]))
        raise AssertionError(f"{what}: {len(got)} bytes, want {len(want)}; at offset {at} "
                             f"got {bytes(got[at:at + 12])!r}, want {bytes(want[at:at + 12])!r}")
    if isinstance(got, dict) and isinstance(want, dict):
        key = next(k for k in [*want, *got] if k not in got or k not in want or got[k] != want[k])
        got, want, what = got.get(key), want.get(key), f"{what}, at {key!r}"
    raise AssertionError(f"{what}: got {repr(got)[:200]}, want {repr(want)[:200]}")


def refused(codes, what, function, *arguments, **keywords):
    """The call must fail with the errno `codes`, or with one of them if it is a tuple."""
    codes = codes if isinstance(codes, tuple) else (codes,)
    want = "/".join(errno.errorcode[code] for code in codes)
    try:
        function(*arguments, **keywords)
    except OSError as error:
        check(error.errno in codes, f"{what}: got {errno.errorcode[error.errno]}, want {want}")
    else:
        raise AssertionError(f"{what}: succeeded, want {want}")


def blob(size, seed=0):
    return random.Random(seed).randbytes(size)


def put(path, data):
    with open(path, "wb") as file:
        file.write(data)


def get(path):
    with open(path, "rb") as file:
        return file.read()


def create(path, flags=0, mode=0o644):
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, mode)


def mode_of(path):
    return oct(stat.S_IMODE(os.lstat(path).st_mode))


def run(*argv, **options):
    """Runs a program that must succeed, and returns its output."""
    ended = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                           errors="replace", **options)
    check(ended.returncode == 0,
          f"{argv[0]} exited {ended.returncode}: {(ended.stderr or ended.stdout)[-2000:]}")
    return ended.stdout


def fork(function, *arguments):
    """Starts `function` in a forked process. Returns a function that waits for its success."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        code = 1
        try:
            function(*arguments)
            code = 0
        except BaseException:
            with contextlib.suppress(OSError):
                os.write(writer, traceback.format_exc().encode()[-PAGE:])
        finally:
            os._exit(code)
    os.close(writer)

    def join():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        why = os.read(reader, PAGE).decode(errors="replace") if code else ""
        os.close(reader)
        check(code == 0, f"in a child: {why or code}")
    return join


def ranks(count, function):
    """Runs function(0) to function(count - 1) at once, each in its own process."""
    for join in [fork(function, rank) for rank in range(count)]:
        join()


def become(user):
    os.setgroups(user.groups)
    os.setgid(user.gid)
    os.setuid(user.uid)


def as_plain_user(function):
    """Runs `function` without root's privileges, in a directory that its user owns."""
    os.mkdir("home")
    if os.geteuid() == 0:
        os.chown("home", ORDINARY.uid, ORDINARY.gid)

    def body():
        os.chdir("home")
        if os.geteuid() == 0:
            become(ORDINARY)
        function()
    fork(body)()


def libc(name, *arguments):
    """Calls a C function, found as a program would find it. Integers are passed as longs."""
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2


def rename_with(flags, old, new):
    libc("renameat2", AT_FDCWD, os.fsencode(old), AT_FDCWD, os.fsencode(new), flags)


def make_tree(top):
    """A small tree with each common kind of entry, and old modification times."""
    os.makedirs(f"{top}/a/b")
    os.mkdir(f"{top}/empty")
    for n, size in enumerate([0, 1, PAGE - 1, PAGE + 1, MIB + 1]):
        put(f"{top}/a/f{n}", blob(size, n))
    put(f"{top}/a/b/tool", b"#!/bin/sh\n")
    os.chmod(f"{top}/a/b/tool", 0o750)
    os.link(f"{top}/a/f2", f"{top}/hard")
    os.symlink("a/f3", f"{top}/soft")
    os.symlink("nowhere", f"{top}/dangling")
    for n, path in enumerate(snapshot(top)):
        os.utime(f"{top}/{path}", (10**9, 10**9 + n), follow_symlinks=False)


def snapshot(top):
    """What a faithful copy of the tree must keep, by relative path."""
    found = {}
    for where, directories, files in os.walk(top):
        for name in directories + files:
            path = os.path.join(where, name)
            status = os.lstat(path)
            body = None
            if stat.S_ISLNK(status.st_mode):
                body = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                body = (status.st_nlink, get(path))
            found[os.path.relpath(path, top)] = (oct(status.st_mode), status.st_mtime_ns, body)
    return found
