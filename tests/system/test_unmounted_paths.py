"""With nothing mounted, LIBIO walks paths itself, and must end where the kernel would."""
import errno
import os
import random
import stat

import pytest

from harness.cases import get, put, refused, run, same
from harness.mounts import mounts_under

# A loop is rare, since it takes 80 requests to find.
NAMES = ["d", "d", "e", "f", "new", ".", "..", "to-d", "to-f", "to-none", "absolute", "out"] * 8
NAMES.append("loop")


def plant(top, outside):
    """`top` has links that lead out of it, and `outside` one that leads back in."""
    os.makedirs(f"{top}/d/e")
    for directory in (top, f"{top}/d", f"{top}/d/e", outside):
        put(f"{directory}/f", directory[len(top):].encode() if directory != outside else b"out")
        for name, target in [("to-d", "d"), ("to-f", "../f"), ("to-none", "new"), ("loop", "loop"),
                             ("absolute", f"{top}/d/"), ("out", outside)]:
            os.symlink(target, f"{directory}/{name}")


def outcome(operation, path, start):
    def kind(status):
        return stat.S_IFMT(status.st_mode)

    def read(flags):
        fd = os.open(path, flags, dir_fd=start)
        try:
            return os.read(fd, 99)
        finally:
            os.close(fd)

    try:
        return {
            "stat": lambda: kind(os.stat(path, dir_fd=start)),
            "lstat": lambda: kind(os.lstat(path, dir_fd=start)),
            "read": lambda: read(os.O_RDONLY),
            "read-no-link": lambda: read(os.O_RDONLY | os.O_NOFOLLOW),
            "create": lambda: read(os.O_RDWR | os.O_CREAT),
            "create-new": lambda: read(os.O_RDWR | os.O_CREAT | os.O_EXCL),
            "readlink": lambda: bool(os.readlink(path, dir_fd=start)),
            "mkdir": lambda: os.mkdir(path, dir_fd=start),
            "rmdir": lambda: os.rmdir(path, dir_fd=start),
            "unlink": lambda: os.unlink(path, dir_fd=start),
            "symlink": lambda: os.symlink("f", path, dir_fd=start),
        }[operation]()
    except OSError as error:
        return errno.errorcode[error.errno]


def wander(top, outside, seed, steps):
    """Does random things by random paths, and returns what came of each."""
    # Nested, so that no run of ".." leads out of the test's own directories.
    top, outside = f"{top}/1/2/3/4/5", f"{outside}/1/2/3/4/5"
    os.makedirs(outside)
    plant(top, outside)
    os.chdir(f"{top}/d")
    starts, dice, found = [None, os.open(top, os.O_RDONLY)], random.Random(seed), []
    for _ in range(steps):
        operation = dice.choice(["stat", "lstat", "read", "read-no-link", "readlink"] * 3
                                + ["create", "create-new", "mkdir", "rmdir", "unlink", "symlink"])
        path = dice.choice(["/", "/", "//"]).join(dice.choices(NAMES, k=dice.randint(1, 4)))
        if operation in ("rmdir", "unlink") and dice.random() < 0.97:
            path = os.path.join(os.path.dirname(path), "new")
        if operation == "rmdir" and path.endswith(".."):
            continue  # it is refused with EINVAL, as POSIX has it, where Linux gives ENOTEMPTY
        path += dice.choice(["", "", "", "/"])
        prefix, start = dice.choice(["", "", f"{top}/", f"{outside}/"]), dice.choice(starts)
        found.append((operation, bool(prefix), path,
                      outcome(operation, prefix + path, start)))
    return found


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.long)
                                       for n in range(2, 12))])
def test_random_paths_end_where_the_kernels_do(unmounted, scratch, full, seed):
    steps = 3000 if full else 600
    got = unmounted.process().call(wander, str(unmounted.path()), f"{scratch}/out", seed, steps)
    want = unmounted.process().call(wander, f"{scratch}/local", f"{scratch}/beside", seed, steps)
    for step, (ours, kernels) in enumerate(zip(got, want)):
        same(ours, kernels, f"step {step}")
    assert len({step[-1] for step in got}) > 10


def test_final_dot_is_kept_on_a_path_that_leads_out(unmounted, scratch):
    process = unmounted.process()
    process.os.symlink(scratch, "out")
    for path in "out/.", "out/./":
        assert process.call(outcome, "create-new", path, None) == "EEXIST"


def test_libc_finds_what_it_does_on_a_local_disk(unmounted, scratch, program):
    tour = program("libc_tour.c", "-D_FORTIFY_SOURCE=2")
    local = unmounted.run("env", f"--chdir={scratch}", tour).stdout.splitlines()
    assert sorted(unmounted.run(tour).stdout.splitlines()) == sorted(local)
    assert "glob: t/link/a.c" in local
    assert not mounts_under(unmounted.cluster.directory)
    assert not unmounted.cluster.mount().exists()


def through_proc():
    here = os.getcwd()
    fd = os.open("f", os.O_WRONLY | os.O_CREAT)
    same(os.readlink(f"/proc/self/fd/{fd}"), f"{here}/f", "the link to a descriptor")
    same(os.readlink("/proc/self/cwd"), here, "the link to the working directory")
    run("sh", "-c", "{ echo one; echo two >> /dev/stdout; } > /proc/self/cwd/f")
    os.unlink("f")
    same(get(f"/dev/fd/{fd}"), b"one\ntwo\n", "a deleted file")


def test_links_in_proc_lead_to_the_real_files(unmounted):
    unmounted.process().call(through_proc)


def test_paths_lead_between_both_file_systems_and_the_local_disk(unmounted):
    top, cluster = unmounted.path(), unmounted.cluster
    other = "hadafs" if cluster.file_system == "lwfs" else "lwfs"
    script = f"""
        set -e
        echo moved > f
        mv f ../../{other}/{top.name}
        cd -P ../..
        /bin/pwd
        cat {other}/{top.name}
        mv {other}/{top.name} {cluster.file_system}/{top.name}/back
        ls {top}
    """
    assert unmounted.run("bash", "-c", script).stdout == f"{cluster.directory}\nmoved\nback\n"


def test_empty_mount_point_gets_no_file(start_cluster, scratch):
    cluster = start_cluster(options=["--no-mount"])
    cluster.mount().mkdir()
    (scratch / "link").symlink_to(cluster.mount())
    cluster.spillway("run", "sh", "-c", f"echo > by-cwd; echo > {scratch}/link/by-link",
                     cwd=cluster.mount(), env=cluster.product.libio_env)
    assert sorted(os.listdir(cluster.export)) == ["by-cwd", "by-link"]
    assert not os.listdir(cluster.mount())


@pytest.mark.unsanitized  # instrumented code needs more stack
def test_local_path_through_a_link_needs_little_stack(unmounted, program):
    unmounted.run(program("small_stack.c", "-Wl,-z,now"), "/dev/null", "/proc/self/maps")


def test_copy_within_a_file_may_not_overlap(unmounted):
    process = unmounted.process()
    process.call(put, "f", b"0123456789")
    fd = process.os.open("f", os.O_RDWR)
    refused(errno.EINVAL, "an overlap", process.os.copy_file_range, fd, fd, 5, 0, 4)
    assert process.os.copy_file_range(fd, fd, 1000, 0, 10) == 10
    same(process.call(get, "f"), b"0123456789" * 2, "content")
