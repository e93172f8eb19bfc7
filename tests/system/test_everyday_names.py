"""Files are known by identity, not by path, and paths resolve as on a local disk."""
import contextlib
import errno
import os
import shutil
import stat
import tempfile

from harness.cases import (RENAME_NOREPLACE, check, create, everyday_case, fork, get, mode_of, put,
                           ranks, refused, rename_with, same)


@everyday_case
def test_deleted_open_file_stays_usable():
    """A deleted open file stays fully usable, and leaves nothing behind that blocks rmdir."""
    os.mkdir("d")
    fd = create("d/f")
    os.write(fd, b"before")
    os.unlink("d/f")
    same(os.listdir("d"), [], "listing")
    os.rmdir("d")
    os.write(fd, b" after!!")
    os.ftruncate(fd, 12)
    os.fsync(fd)
    st = os.fstat(fd)
    same((st.st_size, st.st_nlink), (12, 0), "size and link count")
    same(os.pread(fd, 99, 0), b"before after", "content")
    os.close(fd)
    with tempfile.TemporaryFile(dir=".") as f:
        f.write(b"scratch")
        f.seek(0)
        same(f.read(), b"scratch", "TemporaryFile")
    same(os.listdir("."), [], "leftovers")


@everyday_case
def test_reader_racing_a_rename_sees_one_whole_version():
    """While a file is repeatedly replaced by rename, a reader always opens one whole version."""
    put("latest", bytes([0]) * 5000)

    def writer():
        try:
            for n in range(1, 151):
                put("tmp", bytes([n]) * (5000 + n))
                os.rename("tmp", "latest")
        finally:
            os.write(w, b".")

    r, w = os.pipe()
    os.set_blocking(r, False)
    join, done = fork(writer), False
    while not done:
        with contextlib.suppress(BlockingIOError):
            done = bool(os.read(r, 1))
        got = get("latest")
        check(got, "reader saw an empty file")
        same(got, got[:1] * (5000 + got[0]), "version")
    join()
    same(got[0], 150, "last version")


@everyday_case
def test_rename_noreplace_spares_a_taken_name():
    """
    renameat2(RENAME_NOREPLACE) moves to a free name and refuses a taken one, harming neither file.
    """
    put("a", b"A")
    put("b", b"B")
    refused(errno.EEXIST, "onto a taken name", rename_with, RENAME_NOREPLACE, "a", "b")
    rename_with(RENAME_NOREPLACE, "a", "c")
    same({n: get(n) for n in os.listdir(".")}, {"b": b"B", "c": b"A"}, "files")


@everyday_case
def test_hard_links_share_one_inode():
    """Two links share one inode number, link count and content, and one outlives the other."""
    put("a", b"first")
    os.link("a", "b")
    a, b = os.stat("a"), os.stat("b")
    same((b.st_ino, a.st_nlink, b.st_nlink), (a.st_ino, 2, 2), "inode and link counts")
    with open("b", "ab") as f:
        f.write(b" second")
    same(get("a"), b"first second", "through the other name")
    os.unlink("a")
    same((get("b"), os.stat("b").st_nlink), (b"first second", 1), "survivor")


@everyday_case
def test_exclusive_create_has_one_winner():
    """Of four processes racing to O_EXCL-create or mkdir a name, exactly one wins each time."""

    def rank(me):
        won = []
        for n in range(40):
            with contextlib.suppress(FileExistsError):
                if n % 2:
                    os.mkdir(f"n{n}")
                else:
                    os.close(create(f"n{n}", os.O_EXCL))
                won.append(n)
        put(f"won{me}", bytes(won))

    ranks(4, rank)
    same(sorted(b"".join(get(f"won{me}") for me in range(4))), list(range(40)), "names won")


@everyday_case
def test_paths_resolve_with_the_usual_errors(scratch):
    """
    Dots, doubled slashes, symlinks and odd names resolve as the kernel does, with the usual errnos.
    """
    top = os.getcwd()
    os.makedirs("a/b")
    put("a/f", b"inner")
    put("f", b"outer")
    os.symlink("a/b", "link")
    os.symlink("loop", "loop")
    put(f"{scratch}/away", b"elsewhere")
    os.symlink(f"{scratch}/away", "out")
    os.symlink(f"{top}/a", f"{scratch}/in")
    for path, want in [
        ("link/../f", b"inner"),
        (f"{top}//a/./b/../../f", b"outer"),
        (f"{top}/link/../f", b"inner"),
        (f"{top}/out", b"elsewhere"),
        (f"{scratch}/in/f", b"inner"),
    ]:
        same(get(path), want, path)
    odd = [
        b"sp ace",
        b"new\nline",
        b"-rf",
        "\u6570\u636e".encode(),
        b"latin\xe9",
        b"Case",
        b"case",
        b"n" * 255,
    ]
    for name in odd:
        put(b"a/b/" + name, name)
    same({n: get(b"a/b/" + n) for n in os.listdir(b"a/b")}, {n: n for n in odd}, "odd names")
    refused(errno.ENAMETOOLONG, "256-byte name", put, "n" * 256, b"")
    refused(errno.ENOTDIR, "file with trailing slash", get, "f/")
    refused(errno.ENOENT, "missing parent", put, "none/f", b"")
    refused(errno.ELOOP, "symlink loop", get, "loop")
    refused(errno.EISDIR, "directory opened for writing", put, "a", b"")
    refused((errno.ENOTEMPTY, errno.EEXIST), "rmdir of a full directory", os.rmdir, "a")
    refused(errno.EINVAL, "directory moved into itself", os.rename, "a", "a/b/c")
    refused(
        errno.EBADF, "write to a read-only descriptor", os.write, os.open("f", os.O_RDONLY), b"x"
    )


@everyday_case
def test_replaced_open_file_keeps_its_own_content():
    old = create("f")
    os.write(old, b"old")
    put("new", b"replacement")
    os.rename("new", "f")
    os.write(old, b" and more")
    os.fchmod(old, 0o600)
    same((os.pread(old, 99, 0), os.fstat(old).st_nlink), (b"old and more", 0), "the old file")
    same((get("f"), mode_of("f")), (b"replacement", "0o644"), "the new file")


@everyday_case
def test_open_files_and_working_directory_follow_a_renamed_ancestor():
    top = os.getcwd()
    os.makedirs("a/b")
    fd, directory = create("a/b/f"), os.open("a/b", os.O_RDONLY)
    os.chdir("a/b")
    fork(os.rename, f"{top}/a", f"{top}/z")()
    os.makedirs(f"{top}/a/b")
    os.write(fd, b"moved")
    os.mkdir("by-cwd")
    os.mkdir("by-descriptor", dir_fd=directory)
    same(os.stat("f").st_size, 5, "size by a relative path")
    same(sorted(os.listdir(f"{top}/z/b")), ["by-cwd", "by-descriptor", "f"], "the moved directory")
    same(os.listdir(f"{top}/a/b"), [], "the directory that took its name")


@everyday_case
def test_name_can_change_its_type_at_once():
    for _ in range(5):
        put("x", b"file")
        same(get("x"), b"file", "file")
        os.unlink("x")
        os.mkdir("x")
        put("x/inner", b"inner")
        same(os.listdir("x"), ["inner"], "directory")
        shutil.rmtree("x")
        os.symlink("target", "x")
        same(os.readlink("x"), "target", "symlink")
        os.unlink("x")
        refused(errno.ENOENT, "after unlink", os.open, "x", os.O_RDONLY | os.O_NOFOLLOW)


@everyday_case
def test_stat_unlink_and_mkdir_give_the_usual_errors():
    os.mkdir("d")
    put("f", b"")
    os.symlink("nowhere", "dangling")
    os.symlink("d", "to-d")
    for top in (".", os.getcwd()):
        for code, call, path in [
            (errno.ENOENT, os.stat, "dangling"),
            (errno.ENOTDIR, os.stat, "f/"),
            (errno.ENOTDIR, os.stat, "f/."),
            (errno.ENOENT, os.stat, "none/../f"),
            (errno.ENAMETOOLONG, os.stat, "n" * 256),
            (errno.EISDIR, os.unlink, "d"),
            (errno.ENOTDIR, os.unlink, "f/"),
            (errno.ENOTDIR, os.unlink, "to-d/"),
            (errno.ENOENT, os.unlink, "none"),
            (errno.EEXIST, os.mkdir, "dangling"),
            (errno.EEXIST, os.mkdir, "d/."),
            (errno.ENOTDIR, os.mkdir, "f/d"),
            (errno.ENOENT, os.mkdir, "none/d"),
        ]:
            refused(code, f"{call.__name__} {top}/{path}", call, f"{top}/{path}")
    refused(errno.ENOENT, "an empty path", os.stat, "")
    check(stat.S_ISDIR(os.lstat("to-d/").st_mode), "a trailing slash did not follow the link")
    same(sorted(os.listdir(".")), ["d", "dangling", "f", "to-d"], "names left")
