"""Times, modes and extended attributes, and the tools that copy them."""
import errno
import os
import stat
import time

from harness.cases import (MIB, as_plain_user, blob, check, create, everyday_case, fork, get,
                           make_tree, needs, put, refused, run, same, snapshot)

OLD_NS = 1_234_567_890_123_456_789


@everyday_case
def test_mtime_survives_close():
    """A time set after the last write survives close and any delayed flush, to the nanosecond."""
    fd = create("f")
    os.write(fd, blob(200_000))
    os.utime(fd, ns=(OLD_NS, OLD_NS))
    os.close(fd)
    run("cp", "-p", "f", "g")
    for pause in (0, 1.3):  # the second look is after cached attributes have expired
        time.sleep(pause)
        same([os.stat(n).st_mtime_ns for n in "fg"], [OLD_NS] * 2, f"mtimes after {pause} s")
    same(get("g"), blob(200_000), "copy")
    with open("f", "r+b") as f:
        f.write(b"x")
    check(
        abs(os.stat("f").st_mtime - time.time()) < 300,
        "an in-place write did not bring mtime up to date",
    )


@everyday_case
def test_tar_restores_a_fresh_tree():
    """
    tar packs a just-written tree without 'changed as we read it' and restores links, modes and
    times.
    """
    make_tree("t")
    put("t/fresh", blob(MIB))
    run("tar", "--format=posix", "-cf", "t.tar", "t")
    os.mkdir("out")
    run("tar", "-xpf", "t.tar", "-C", "out")
    same(snapshot("out/t"), snapshot("t"), "unpacked tree")
    same(get("out/t/a/f4"), blob(MIB + 1, 4), "unpacked data")


@needs(programs=["rsync"])
@everyday_case
def test_second_rsync_finds_nothing_to_do(scratch):
    """rsync -aH copies a tree in and out exactly, and a second pass finds nothing to do."""
    src, back = f"{scratch}/src", f"{scratch}/back"
    make_tree(src)
    run("rsync", "-aH", f"{src}/", "in/")
    same(run("rsync", "-aHi", f"{src}/", "in/"), "", "second pass")
    run("rsync", "-aH", "in/", f"{back}/")
    same(snapshot(back), snapshot(src), "tree after the round trip")


@everyday_case
def test_setgid_directory_hands_down_its_group():
    """
    The caller's umask applies, and a setgid directory of a secondary group hands down group and
    bit.
    """

    def body():
        gid = next((g for g in os.getgroups() if g != os.getegid()), os.getegid())
        os.mkdir("proj")
        os.chown("proj", -1, gid)
        os.chmod("proj", 0o2770)
        os.chown("proj", os.geteuid(), gid)
        os.umask(0o007)
        os.mkdir("proj/sub")
        put("proj/sub/f", b"shared")
        got = [
            (oct(stat.S_IMODE(s.st_mode)), s.st_gid)
            for s in map(os.stat, ["proj", "proj/sub", "proj/sub/f"])
        ]
        same(got, [("0o2770", gid), ("0o2770", gid), ("0o660", gid)], "modes and groups")
        same(get("proj/sub/f"), b"shared", "content")

    as_plain_user(body)


@everyday_case
def test_user_xattrs_survive_rename_and_copy():
    """
    User attributes, empty and binary too, survive rename and cp -a, and honour create/replace
    flags.
    """
    put("f", b"x")
    want = {"user.empty": b"", "user.sum": bytes(range(256)) * 2}
    for key, value in want.items():
        os.setxattr("f", key, value)
    refused(errno.EEXIST, "XATTR_CREATE", os.setxattr, "f", "user.sum", b"1", os.XATTR_CREATE)
    refused(errno.ENODATA, "XATTR_REPLACE", os.setxattr, "f", "user.none", b"1", os.XATTR_REPLACE)
    os.rename("f", "g")
    run("cp", "-a", "g", "h")
    same(
        {k: os.getxattr("h", k) for k in os.listxattr("h") if k.startswith("user.")},
        want,
        "attributes",
    )
    os.removexattr("g", "user.sum")
    refused(errno.ENODATA, "removed attribute", os.getxattr, "g", "user.sum")


@everyday_case
def test_open_descriptor_outlives_its_permissions():
    """As git and cp need, a file created read-only can be filled, and chmod revokes nothing."""

    def body():
        fd = create("f", os.O_EXCL, 0o444)
        os.write(fd, blob(100_000))
        os.chmod("f", 0)
        os.ftruncate(fd, 50_000)
        fork(os.pwrite, fd, b"child", 50_000)()
        os.fsync(fd)
        same(os.pread(fd, MIB, 0), blob(100_000)[:50_000] + b"child", "content")
        refused(errno.EACCES, "a new open", get, "f")

    as_plain_user(body)


@everyday_case
def test_closed_directory_refuses_its_owner():
    def body():
        os.mkdir("d")
        put("d/f", b"x")
        os.stat("d/f")
        os.chmod("d", 0o500)
        refused(errno.EACCES, "unlink", os.unlink, "d/f")
        refused(errno.EACCES, "mkdir", os.mkdir, "d/new")
        os.chmod("d", 0o600)
        refused(errno.EACCES, "stat", os.stat, "d/f")
        os.chmod("d", 0o700)
        same(get("d/f"), b"x", "content")

    as_plain_user(body)


@everyday_case
def test_reading_and_closing_change_no_modification_time():
    fd = create("f")
    os.write(fd, blob(300_000))
    before = os.stat("f")
    os.pread(fd, MIB, 0)
    os.close(fd)
    get("f")
    after = os.stat("f")
    same((after.st_mtime_ns, after.st_ctime_ns), (before.st_mtime_ns, before.st_ctime_ns), "times")
