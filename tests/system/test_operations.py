"""Every file operation does what it does on a local disk, or fails with an honest errno."""
import ctypes
import errno
import os
import re
import socket
import stat

from harness import commands
from harness.cases import (GIB, KIB, MIB, PAGE, RENAME_EXCHANGE, RENAME_NOREPLACE, blob, case,
                           check, create, fork, get, libc, mode_of, needs, put, refused,
                           rename_with, run, same)
from harness.users import ALICE, BOB
from harness.waiting import wait_until
from harness.workdir import LAYOUT_XATTR

KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE = 0x01, 0x02, 0x08, 0x10
UTIME_OMIT = (1 << 30) - 2


@case
def test_symlinks_keep_any_target():
    for n, target in enumerate([b"x", b"/absolute/../path", b"caf\xe9\n", b"t" * 4095]):
        os.symlink(target, f"link{n}")
        same(os.readlink(b"link%d" % n), target, "target")
        same(os.lstat(f"link{n}").st_size, len(target), "size")
    refused(errno.EEXIST, "a taken name", os.symlink, "y", "link0")
    put("link0", b"through")
    same(get("x"), b"through", "a file created through a dangling link")
    refused(errno.ELOOP, "O_NOFOLLOW", os.open, "link0", os.O_RDONLY | os.O_NOFOLLOW)
    refused(errno.EINVAL, "readlink of a file", os.readlink, "x")


@case
def test_hard_links_cross_directories_and_spare_directories():
    os.mkdir("d")
    put("f", b"x")
    os.symlink("f", "soft")
    os.link("f", "d/f")
    os.link("soft", "d/soft", follow_symlinks=False)
    same([os.lstat(name).st_nlink for name in ("f", "d/f", "soft")], [2, 2, 2], "link counts")
    refused(errno.EEXIST, "a taken name", os.link, "f", "d/soft")
    refused(errno.EPERM, "a directory", os.link, "d", "e")
    os.rename("f", "d/f")
    same(os.stat("f").st_nlink, 2, "links after a rename onto the same file")


@needs(mount=True)
@case
def test_fifos_and_sockets_carry_data():
    os.mkfifo("fifo", 0o640)
    same(oct(os.stat("fifo").st_mode), oct(stat.S_IFIFO | 0o640), "mode")
    join = fork(put, "fifo", blob(200_000))
    same(get("fifo"), blob(200_000), "what came through the FIFO")
    join()

    near, far = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(2))
    far.bind("socket")
    near.sendto(b"hello", "socket")
    same((far.recv(9), stat.S_ISSOCK(os.stat("socket").st_mode)), (b"hello", True), "socket")


@needs(root=True)
@case
def test_device_nodes_keep_their_numbers():
    for name, kind in [("character", stat.S_IFCHR), ("block", stat.S_IFBLK)]:
        os.mknod(name, kind | 0o600, os.makedev(4000, 70_000))
        status = os.stat(name)
        same((status.st_mode, status.st_rdev), (kind | 0o600, os.makedev(4000, 70_000)), name)


@needs(root=True)
@case
def test_chown_changes_what_it_names_and_nothing_else():
    def owners():
        return [(status.st_uid, status.st_gid) for status in map(os.lstat, ("f", "link"))]

    put("f", b"")
    os.symlink("f", "link")
    os.chown("link", ALICE.uid, -1)
    os.lchown("link", -1, BOB.gid)
    same(owners(), [(ALICE.uid, 0), (0, BOB.gid)], "owners")
    os.chmod("f", 0o6755)
    os.fchown(create("f"), BOB.uid, BOB.gid)
    same((owners()[0], mode_of("f")), ((BOB.uid, BOB.gid), "0o755"), "owner and set-id bits")


@case
def test_xattrs_report_their_size_and_refuse_small_buffers():
    os.mkdir("d")
    put("f", b"")
    for path in (b"d", b"f"):
        os.setxattr(path, "user.key", blob(1500))
        os.setxattr(path, "user.key", blob(2000), os.XATTR_REPLACE)
        small = ctypes.create_string_buffer(4)
        same(libc("getxattr", path, b"user.key", None, 0), 2000, "size of the value")
        same(libc("listxattr", path, None, 0), len("user.key") + 1, "size of the list")
        refused(errno.ERANGE, "getxattr", libc, "getxattr", path, b"user.key", small, 4)
        refused(errno.ERANGE, "listxattr", libc, "listxattr", path, small, 4)
        refused(errno.ENODATA, "removing what is not there", os.removexattr, path, "user.none")
    fd = create("f")
    os.unlink("f")
    same(os.getxattr(fd, "user.key"), blob(2000), "value on a deleted file")


def acl_of(path):
    return run("getfacl", "--omit-header", "--numeric", "--no-effective", path).split()


@needs(lwfs=True, programs=["setfacl", "getfacl"])
@case
def test_acl_and_mode_follow_each_other():
    put("f", b"")
    run("setfacl", "-m", f"u:{BOB.uid}:rwx", "f")
    same(mode_of("f"), "0o674", "mode after setfacl")
    os.chmod("f", 0o600)
    same(acl_of("f"), ["user::rw-", f"user:{BOB.uid}:rwx", "group::r--", "mask::---", "other::---"],
         "ACL after chmod")


@needs(lwfs=True, programs=["setfacl", "getfacl"])
@case
def test_default_acl_takes_the_place_of_the_umask():
    os.mkdir("plain")
    os.mkdir("shared")
    run("setfacl", "-d", "--set", f"u::rwx,g::rwx,o::rx,u:{BOB.uid}:rwx", "shared")
    os.umask(0o077)
    for parent, want in [("plain", ["0o600", "0o700", "0o600"]),
                         ("shared", ["0o664", "0o775", "0o664"])]:
        names = [os.path.abspath(f"{parent}/{name}") for name in ("file", "directory", "fifo")]
        put(names[0], b"")
        os.mkdir(names[1])
        os.mkfifo(names[2])
        same([mode_of(name) for name in names], want, f"modes in {parent}")
    check(f"default:user:{BOB.uid}:rwx" in acl_of("shared/directory"), "the ACL was not inherited")


@needs(programs=["setfacl", "getfacl"])
@case
def test_acl_is_kept_or_refused():
    put("f", b"")
    try:
        run("setfacl", "-m", f"u:{BOB.uid}:rwx", "f")
    except AssertionError as error:
        check(os.strerror(errno.EOPNOTSUPP) in str(error), error)
        same((mode_of("f"), len(acl_of("f"))), ("0o644", 3), "mode and entries after the refusal")
    else:
        check(f"user:{BOB.uid}:rwx" in acl_of("f"), "the ACL was not kept")


def test_layout_is_inherited_where_there_is_one(workdir):
    process = workdir.process()
    process.os.mkdir("d")
    process.call(put, "d/f", b"x")
    for name in (".", "d", "d/f"):
        if workdir.layout:
            assert process.os.getxattr(name, LAYOUT_XATTR).decode() == workdir.layout
        else:
            refused(errno.EOPNOTSUPP, "a layout", process.os.getxattr, name, LAYOUT_XATTR)


@case
def test_each_change_of_umask_applies_at_once():
    for mask in (0o022, 0o077, 0, 0o027):
        os.umask(mask)
        os.mkdir(os.path.abspath(f"d{mask}"))
        put(f"f{mask}", b"")
        same([mode_of(f"d{mask}"), mode_of(f"f{mask}")], [oct(0o777 & ~mask), oct(0o666 & ~mask)],
             f"modes under umask {mask:o}")


@case
def test_rename_exchange_swaps_a_file_and_a_directory():
    os.mkdir("a")
    put("a/inner", b"inner")
    fd = create("b")
    rename_with(RENAME_EXCHANGE, "a", "b")
    os.write(fd, b"file")
    same((get("a"), get("b/inner")), (b"file", b"inner"), "contents")
    refused(errno.ENOENT, "exchange with nothing", rename_with, RENAME_EXCHANGE, "a", "none")
    refused(errno.EINVAL, "both flags", rename_with, RENAME_EXCHANGE | RENAME_NOREPLACE, "a", "b")


@case
def test_rename_replaces_only_what_it_may():
    os.makedirs("full/inner")
    os.mkdir("empty")
    put("f", b"")
    refused(errno.EISDIR, "a file onto a directory", os.rename, "f", "empty")
    refused(errno.ENOTDIR, "a directory onto a file", os.rename, "empty", "f")
    refused((errno.ENOTEMPTY, errno.EEXIST), "onto a full directory", os.rename, "empty", "full")
    os.rename("full", "empty")
    same((sorted(os.listdir(".")), os.listdir("empty")), (["empty", "f"], ["inner"]), "names")


@case
def test_fallocate_reserves_punches_and_zeroes():
    def allocated():
        os.fsync(fd)
        return os.fstat(fd).st_blocks * 512

    fd = create("f")
    libc("fallocate", fd, KEEP_SIZE, 0, MIB)
    check(os.fstat(fd).st_size == 0 and allocated() >= MIB, f"after KEEP_SIZE: {os.fstat(fd)}")
    want = bytearray(blob(MIB))
    os.write(fd, want)
    same(os.pread(fd, MIB, 0), want, "content as written")

    libc("fallocate", fd, PUNCH_HOLE | KEEP_SIZE, 1000, 512 * KIB)
    want[1000:1000 + 512 * KIB] = bytes(512 * KIB)
    same(os.pread(fd, MIB, 0), want, "content after PUNCH_HOLE")
    check(allocated() < 768 * KIB, "PUNCH_HOLE freed no space")

    libc("fallocate", fd, ZERO_RANGE, MIB - 10, 30)
    same(os.pread(fd, 2 * MIB, 0), want[:-10] + bytes(30), "content after ZERO_RANGE")
    libc("fallocate", fd, 0, 0, 2 * MIB)
    same(os.stat("f").st_size, 2 * MIB, "size after a plain fallocate")


def supported(function, *arguments):
    """The call's value, or None if it says EOPNOTSUPP."""
    try:
        return function(*arguments)
    except OSError as error:
        same(error.errno, errno.EOPNOTSUPP, "errno")
        return None


@case
def test_collapse_range_works_or_says_that_it_cannot():
    fd, data = create("f"), blob(4 * PAGE)
    os.write(fd, data)
    worked = supported(libc, "fallocate", fd, COLLAPSE_RANGE, PAGE, PAGE) is not None
    same(get("f"), data[:PAGE] + data[2 * PAGE:] if worked else data, "content")


@case
def test_tmpfile_works_or_says_that_it_cannot():
    fd = supported(os.open, ".", os.O_TMPFILE | os.O_RDWR, 0o600)
    same(os.listdir("."), [], "listing")
    if fd is not None:
        os.write(fd, b"unnamed")
        os.link(f"/proc/self/fd/{fd}", "named", dst_dir_fd=os.open(".", os.O_RDONLY))
        same(get("named"), b"unnamed", "content")


@case
def test_seek_finds_real_holes():
    fd = create("f")
    for at in (0, GIB):
        os.pwrite(fd, blob(MIB), at)
    same([os.lseek(fd, 0, os.SEEK_HOLE), os.lseek(fd, MIB, os.SEEK_DATA),
          os.lseek(fd, GIB, os.SEEK_HOLE)], [MIB, GIB, GIB + MIB], "boundaries")
    refused(errno.ENXIO, "SEEK_DATA at the end", os.lseek, fd, GIB + MIB, os.SEEK_DATA)


@case
def test_times_are_kept_to_the_nanosecond():
    put("f", b"")
    os.mkdir("d")
    os.symlink("f", "link")
    for times in [(1, 999_999_999), (-10**18 + 7, 2**32 * 10**9 + 123_456_789)]:
        for name in ("link", "f", "d"):
            os.utime(name, ns=times, follow_symlinks=False)
            status = os.lstat(name)
            same((status.st_atime_ns, status.st_mtime_ns), times, f"times of {name}")
    libc("futimens", create("f"), (ctypes.c_long * 4)(5, 6, 0, UTIME_OMIT))
    same((os.stat("f").st_atime_ns, os.stat("f").st_mtime_ns), (5 * 10**9 + 6, times[1]), "times")


@needs(mount=True)
@case
def test_paths_may_be_deeper_than_path_max():
    top, name, depth = os.getcwd(), "d" * 200, 60
    for _ in range(depth):
        os.mkdir(name)
        os.chdir(name)
    put("f", b"deep")
    os.rename("f", "g")
    same((get("g"), os.stat("g").st_size, os.listdir(".")), (b"deep", 4, ["g"]), "the deep file")
    os.chdir(top)
    same(run("find", ".", "-type", "f", "-printf", "%d"), str(depth + 1), "depth found")


@case
def test_vectored_and_flagged_transfers_behave():
    fd = create("f", os.O_DSYNC)
    parts = [blob(n % 7, n) for n in range(1024)]
    want = b"".join(parts)
    same(os.pwritev(fd, parts, 0, os.RWF_SYNC), len(want), "bytes written")
    os.pwritev(fd, [b"tail"], 0, os.RWF_APPEND)
    first, rest = bytearray(10), bytearray(MIB)
    same(os.readv(fd, [first, rest]), len(want) + 4, "bytes read")
    same((first + rest)[:len(want) + 4], want + b"tail", "content")
    refused(errno.EINVAL, "too many parts", os.writev, fd, [b"x"] * 1025)
    refused(errno.EINVAL, "a negative offset", os.pread, fd, 1, -1)
    refused(errno.EBADF, "reading a write-only file", os.read, os.open("f", os.O_WRONLY), 1)
    refused(errno.EBADF, "reading an O_PATH file", os.read, os.open("f", os.O_PATH), 1)
    refused(errno.EISDIR, "reading a directory", os.read, os.open(".", os.O_RDONLY), 1)


@case
def test_one_call_moves_a_buffer_of_many_frames():
    fd, data = create("f"), blob(20 * MIB + 3)
    same(os.pwrite(fd, data, 5), len(data), "bytes written")
    same(os.pread(fd, 30 * MIB, 5), data, "content")


@needs(lwfs=True)
def test_statfs_describes_the_export(workdir):
    def shape(status):
        return status.f_blocks * status.f_frsize, status.f_files, status.f_namemax

    assert shape(workdir.process().os.statvfs(".")) == shape(os.statvfs(workdir.backing))


def copy_range(source, target, size):
    source, target = os.open(source, os.O_RDONLY), create(target)
    while size:
        step = os.copy_file_range(source, target, size)
        check(step, "the copy stopped short")
        size -= step
    os.close(target)


def bytes_on_the_wire(cluster):
    """What the server's TCP connections have carried, by the kernel's count."""
    port = cluster.server_status()["address"].rpartition(":")[2]
    sockets = commands.run(["ss", "--tcp", "--info", "--numeric", f"sport = :{port}"]).stdout
    return sum(map(int, re.findall(r"bytes_(?:sent|received):(\d+)", sockets)))


@needs(programs=["ss"])
def test_copy_file_range_moves_no_data_over_the_wire(cluster, workdir_on, way):
    size, workdir = 16 * MIB, workdir_on(cluster, way=way)
    copier = workdir.process()
    put(workdir.backing / "source", blob(size))
    copier.call(copy_range, "source", "copy", size)
    same(get(workdir.backing / "copy"), blob(size), "the copy")
    assert bytes_on_the_wire(cluster) < size // 100
    copier.call(get, "copy")
    assert bytes_on_the_wire(cluster) >= size, "a plain read does not show in the count either"


@needs(mount=True)
def test_server_lets_go_of_closed_files(product, workdir):
    def open_files():
        return workdir.cluster.server_status()["open_files"]

    wait_until(lambda: open_files() == 0, "earlier files to be released")
    holder = workdir.process()
    for n in range(20):
        holder.os.write(holder.call(create, f"f{n}"), b"x")
    assert open_files() >= 20
    holder.kill()
    wait_until(lambda: open_files() == 0, "the files to be released")
