"""Directory listings, and the tools that walk them."""
import os
import stat

from harness.cases import check, create, everyday_case, make_tree, put, run, same


@everyday_case
def test_deleting_while_listing_visits_each_entry_once():
    """
    Deleting each entry as it is listed visits all 1200 exactly once and empties the directory.
    """
    os.mkdir("d")
    names = [f"sample-{n:05}-{'x' * 100}" for n in range(1200)]
    for name in names:
        os.close(create(f"d/{name}"))
    seen = []
    for entry in os.scandir("d"):
        seen.append(entry.name)
        os.unlink(entry.path)
    same(len(seen), len(names), "entries listed")
    same(sorted(seen), names, "names listed")
    os.rmdir("d")


@everyday_case
def test_find_du_and_df_describe_what_was_written():
    """
    find's predicates, du and statvfs describe what was written; a directory's mtime tracks its
    entries.
    """
    make_tree("t")
    same(run("find", "t", "-type", "f", "-size", "+1000k").split(), ["t/a/f4"], "find -size")
    same(sorted(run("find", "t", "-empty").split()), ["t/a/f0", "t/empty"], "find -empty")
    same(
        sorted(run("find", "t", "-samefile", "t/hard").split()),
        ["t/a/f2", "t/hard"],
        "find -samefile",
    )
    put("t/a/b/new", b"x")
    same(
        sorted(run("find", "t", "-mindepth", "1", "-mtime", "-1").split()),
        ["t/a/b", "t/a/b/new"],
        "find -mtime",
    )
    os.fsync(os.open("t/a/f4", os.O_RDWR))
    used = int(run("du", "-k", "t/a/f4").split()[0])
    check(used >= 1024, f"du gives {used} KiB for 1 MiB of random data")
    fs = os.statvfs(".")
    check(
        fs.f_frsize > 0 and 0 < fs.f_bavail <= fs.f_bfree <= fs.f_blocks and fs.f_namemax >= 255,
        f"statvfs: {fs}",
    )


@everyday_case
def test_rewound_directory_lists_what_is_there_now():
    directory = os.open(".", os.O_RDONLY)
    put("a", b"")
    put("b", b"")
    same(sorted(os.listdir(directory)), ["a", "b"], "first listing")
    os.unlink("a")
    os.mkdir("c")
    same(sorted(os.listdir(directory)), ["b", "c"], "listing after rewinddir")


@everyday_case
def test_listing_keeps_every_old_entry_while_others_come_and_go():
    old = {f"old-{n:04}-{'x' * 150}" for n in range(400)}
    for name in old:
        os.mknod(name)
    seen = []
    for n, entry in enumerate(os.scandir(".")):
        seen.append(entry.name)
        if n < 200:
            os.mknod(f"new-{n}")
            if n % 2:
                os.unlink(f"new-{n - 1}")
    same(sorted(name for name in seen if name in old), sorted(old), "old entries listed")


@everyday_case
def test_listing_agrees_with_stat_on_type_and_inode():
    make_tree("t")
    listed = {
        e.name: (e.inode(), e.is_symlink(), e.is_dir(follow_symlinks=False))
        for e in os.scandir("t")
    }
    statuses = {name: os.lstat(f"t/{name}") for name in ("a", "empty", "hard", "soft", "dangling")}
    same(
        listed,
        {
            name: (s.st_ino, stat.S_ISLNK(s.st_mode), stat.S_ISDIR(s.st_mode))
            for name, s in statuses.items()
        },
        "entries",
    )
    same(run("ls", "-a", "t/empty").split(), [".", ".."], "dot entries")
    by_descriptor = os.fstat(os.open("t/hard", os.O_RDONLY))
    check(os.path.samestat(statuses["hard"], by_descriptor), "stat and fstat name different files")
