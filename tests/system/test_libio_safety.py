"""LIBIO lives in other people's processes, and must survive whatever they do."""
import errno
import os
import re
import resource
import shlex
import subprocess
import sys
import time

import pytest

from harness import commands
from harness.cases import (KIB, MIB, become, blob, create, get, libc, make_tree, needs, put,
                           refused, same, snapshot)
from harness.needs import need, need_programs, need_root
from harness.users import ALICE, BOB
from harness.waiting import wait_until

CHILDREN = []
GREETING_BYTES = 100_000  # what write_and_greet.c writes


@pytest.fixture
def way():
    return "libio"


@pytest.fixture
def passes(product, workdir, program, report):
    """Runs a program that checks itself, and makes sure that it did so on the fast path."""
    def run(name, *arguments):
        workdir.run(program(name), *arguments, env=report.env)
        assert report.total("write_bytes") > 0, report.lines()
    return run


def test_threads_share_descriptors_and_lose_no_record(passes):
    passes("threads.c")


def test_cancelled_thread_leaves_no_lock_held(passes):
    passes("cancel.c")


def test_signal_handler_may_do_io_in_the_middle_of_io(passes):
    passes("signals.c")


def test_child_forked_among_busy_threads_can_do_io(passes):
    passes("fork_among_threads.c")


def test_vfork_child_leaves_its_parents_descriptors_alone(passes):
    passes("vfork.c")


def test_descriptor_keeps_its_data_and_offset_across_exec(workdir, program):
    workdir.run(program("exec_chain.c"))


@pytest.mark.parametrize("how", ["close", "close_range", "closefrom", "raw-close_range", "dup2"])
def test_io_goes_on_when_a_program_sweeps_its_descriptors(passes, how):
    passes("sweep.c", how)


def test_number_closed_behind_its_back_reaches_the_new_file(passes, scratch):
    passes("hidden_close.c", scratch / "local")


def test_duplicates_of_every_kind_stay_on_the_fast_path(workdir, report):
    process = workdir.process(env=report.env)
    fd = process.call(create, "f")
    twins = [process.call(libc, "dup", fd), process.os.dup2(fd, 40),
             process.os.dup2(fd, 41, inheritable=False), process.os.dup(fd)]
    process.os.close(fd)
    for n, twin in enumerate(twins):
        process.os.write(twin, b"%d" % n)
        process.os.close(twin)
    process.exit()
    assert get(workdir.backing / "f") == b"0123"
    assert report.total("write_bytes") == 4


def test_setuid_drops_rights_and_keeps_open_files(workdir):
    need_root()
    top, process = workdir.path(), workdir.process()
    process.os.mkdir(top / "roots", 0o700)
    fd = process.call(create, top / "roots/f", 0, 0o600)
    process.os.write(fd, b"as root, ")
    process.os.stat(top / "roots/f")

    process.call(become, ALICE)
    process.os.write(fd, b"as alice")
    assert process.os.pread(fd, 99, 0) == b"as root, as alice"
    refused(errno.EACCES, "stat", process.os.stat, top / "roots/f")
    refused(errno.EACCES, "unlink", process.os.unlink, top / "roots/f")
    refused(errno.EACCES, "mkdir", process.os.mkdir, top / "roots/d")
    process.os.mkdir(top / "alices")
    assert (workdir.backing / "alices").stat().st_uid == ALICE.uid


@needs(mount=True)
@pytest.mark.parametrize("switch", ["seteuid", "setfsuid"])
def test_each_change_of_identity_applies_at_once(workdir, switch):
    need_root()
    process = workdir.process()
    for n, uid in enumerate([0, ALICE.uid, 0, BOB.uid]):
        process.call(libc, switch, uid)
        process.os.mkdir(workdir.path() / f"d{n}")
        assert (workdir.backing / f"d{n}").stat().st_uid == uid


@pytest.mark.parametrize("libio_is_first", [True, False], ids=["libio-first", "libio-last"])
def test_another_preload_works_beside_it(product, workdir, program, report, libio_is_first):
    libraries = [product.libio, program("other_preload.c", "-shared", "-fPIC")]
    preload = [product.libio_env.get("LD_PRELOAD", ""), *libraries[::1 if libio_is_first else -1]]
    ended = workdir.run("env", "LD_PRELOAD=" + " ".join(map(str, preload)),
                        program("write_and_greet.c"), env=report.env)
    assert ended.stdout == "done\n"
    assert get(workdir.backing / "profile") == b"begin\nstdout\nend\n"
    assert report.total("write_bytes") >= GREETING_BYTES


def test_program_linked_by_pkg_config_needs_no_preload(product, workdir, program, report):
    need_programs("pkg-config")
    flags = commands.run(["pkg-config", "--define-prefix", "--cflags", "--libs", "libio"],
                         env={"PKG_CONFIG_PATH": str(product.libio.parent / "pkgconfig")}).stdout
    linked = program("write_and_greet.c", *shlex.split(flags), f"-Wl,-rpath,{product.libio.parent}",
                     *(["-fsanitize=address,undefined"] if product.sanitized else []))
    workdir.run(linked, way="fuse", env={**product.libio_env, **report.env})
    assert report.total("write_bytes") == GREETING_BYTES


def open_descriptors():
    return sorted(os.listdir("/proc/self/fd")), os.listdir("/proc/self/task") == [str(os.getpid())]


def test_program_that_touches_no_mount_is_left_alone(workdir, scratch, report):
    outcomes = {}
    for way in ("fuse", "libio"):
        process = workdir.process(way=way, env=report.env)
        process.os.chdir(scratch)
        process.call(make_tree, way)
        process.os.unlink(f"{way}/a/f0")
        refused(errno.ENOENT, "stat", process.os.stat, f"{way}/dangling")
        tree = {name: (mode, body) for name, (mode, _, body) in process.call(snapshot, way).items()}
        outcomes[way] = tree, process.call(open_descriptors)
        process.exit()
    assert outcomes["libio"] == outcomes["fuse"]
    assert not any(map(report.total, ("read_bytes", "write_bytes", "metadata_ops")))


def test_path_that_only_looks_like_the_mounts_is_local(cluster, workdir_on):
    process = workdir_on(cluster, way="libio").process()
    sibling = f"{cluster.mount()}-local"
    process.os.mkdir(sibling)
    process.os.mkdir(f"{cluster.mount()}/../outside")
    process.call(put, f"{sibling}/f", b"local")
    assert get(f"{sibling}/f") == b"local"
    assert (cluster.directory / "outside").is_dir()
    assert process.os.stat(f"{cluster.mount()}/..").st_dev == cluster.directory.stat().st_dev
    assert len(os.listdir(cluster.export)) == 1


def sizes_as_a_link_turns(targets):
    sizes = []
    for target in targets:
        os.symlink(target, "next")
        os.rename("next", "link")
        sizes += [os.stat("link/f").st_size for _ in range(3)]
    return sizes


@needs(mount=True)
def test_stat_is_not_misled_by_where_its_path_last_led(shared_workdir, scratch):
    workdir = shared_workdir("libio")
    for size, directory in enumerate([scratch, workdir.backing / "a", workdir.backing / "b"]):
        directory.mkdir(exist_ok=True)
        put(directory / "f", bytes(size))
    sizes = workdir.process().call(sizes_as_a_link_turns, ["a", "b", scratch] * 3)
    assert sizes == [1, 1, 1, 2, 2, 2, 0, 0, 0] * 3


def open_for_a_child(flags, script):
    """The child has no LIBIO, and stays until its parent goes."""
    get("other")  # so that the mount knows this process
    fd = os.open("f", flags)
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    CHILDREN.append(subprocess.Popen(
        [sys.executable, "-Iuc", f"import mmap, os; fd = {fd}; input(); {script}; os.read(0, 1)"],
        pass_fds=[fd], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))


def let_the_child_work():
    CHILDREN[-1].stdin.write(b"\n")
    return int(CHILDREN[-1].stdout.readline())


@needs(mount=True)
def test_reader_sees_what_a_child_without_libio_stores_in_a_cached_page(shared_workdir):
    workdir = shared_workdir("libio")
    for name in "f", "other":
        put(workdir.backing / name, b"old")
    reader, parent = workdir.process(), workdir.process()
    wait_until(lambda: time.time() > (workdir.backing / "f").stat().st_ctime + 3,
               "the file to be old enough to stay in the cache")
    workdir.process(way="fuse").call(get, "f")
    fd = reader.os.open("f", os.O_RDONLY)
    assert reader.os.pread(fd, 1, 2) == b"d"
    parent.call(open_for_a_child, os.O_RDWR, "m = mmap.mmap(fd, 3); m[:] = b'new'; print(0)")
    parent.call(let_the_child_work)
    assert reader.os.pread(fd, 3, 0) == b"new"


@needs(mount=True)
def test_child_without_libio_learns_where_its_append_ended(shared_workdir):
    workdir = shared_workdir("libio")
    put(workdir.backing / "other", b"o")
    other, parent = workdir.process(), workdir.process()
    parent.call(open_for_a_child, os.O_WRONLY | os.O_APPEND | os.O_CREAT,
                "os.write(fd, bytes(10)); print(os.lseek(fd, 0, os.SEEK_CUR))")
    other.os.write(other.os.open("f", os.O_WRONLY | os.O_APPEND), bytes(1000))
    assert parent.call(let_the_child_work) == 1010


@needs(mount=True)
def test_file_system_mounted_inside_the_mount_is_its_own(workdir, private_mounts):
    need(private_mounts, "root, and a private mount namespace")
    inner, process = workdir.path() / "inner", workdir.process()
    process.os.mkdir(inner)
    process.call(put, inner / "covered", b"")
    commands.run(["mount", "-t", "tmpfs", "tmpfs", inner])
    try:
        refused(errno.ENOENT, "stat of a covered file", process.os.stat, inner / "covered")
        process.os.mkdir(inner / "d")
        assert process.os.listdir(inner) == ["d"]
    finally:
        commands.run(["umount", "--lazy", inner])
    assert os.listdir(workdir.backing / "inner") == ["covered"]


def resident_bytes():
    return int(re.search(rb"VmRSS:\s*(\d+)", get("/proc/self/status"))[1]) * KIB


def stream_many_files(count):
    """Returns how much the process grew by writing and reading that many open files."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    before, piece = resident_bytes(), 16 * KIB
    fds = [create(f"f{n}") for n in range(count)]
    for part in range(4):
        for fd in fds:
            os.write(fd, blob(piece, fd * 4 + part))
    for part in range(4):
        for fd in fds:
            same(os.pread(fd, piece, part * piece), blob(piece, fd * 4 + part), f"descriptor {fd}")
    return resident_bytes() - before


def test_memory_stays_bounded_however_many_files_are_open(product, workdir, report, full):
    """A server that may have 20,000 descriptors lets a user open 4,000 files."""
    count, process = 3000 if full else 1200, workdir.process(env=report.env)
    growth = process.call(stream_many_files, count)
    process.exit()
    assert report.total("write_bytes") > 0.99 * count * 64 * KIB, report.lines()
    assert growth < 32 * MIB or product.sanitized
