"""
Under LIBIO, over 99% of a program's file bytes never reach the mount process. The same work by FUSE
is the control: there the mount's counters must show them all.
"""
import os
import sys

import pytest

from harness.cases import MIB, PAGE, blob, create, get, put, same
from harness.needs import need_programs
from harness.waiting import wait_until

# Sorted lines, so that every tool, sort too, makes a faithful copy.
DATA = b"".join(b"%063d\n" % n for n in range(2 * MIB // 64))

PYTHON_COPY = """
import sys
with open(sys.argv[1]) as source, open(sys.argv[2], "w") as target:
    target.writelines(source)
"""
SHUTIL_COPY = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"


def mpi(layer, style):
    def command(program, source, target):
        need_programs("mpirun")
        return ["mpirun", "-np", "2", "--mca", "io", layer, program("mpi_copy.c"), style, source,
                target]
    return pytest.param(command, id=f"mpi-{layer}-{style}", marks=pytest.mark.unsanitized)


def tool(name, *words):
    return pytest.param(lambda _, *paths: [word.format(*paths) for word in words], id=name)


def compiled(name, file, *words):
    return pytest.param(lambda program, *paths: [program(file), *words, *paths], id=name)


COPIERS = [
    tool("cp", "cp", "{0}", "{1}"),
    tool("cat", "sh", "-c", "cat < {0} > {1}"),
    tool("dd-4k", "dd", "if={0}", "of={1}", "bs=4k"),
    tool("dd-1m", "dd", "if={0}", "of={1}", "bs=1M"),
    tool("sort", "sort", "{0}", "-o", "{1}"),
    tool("python", sys.executable, "-c", PYTHON_COPY, "{0}", "{1}"),
    tool("python-shutil", sys.executable, "-c", SHUTIL_COPY, "{0}", "{1}"),
    compiled("stdio-blocks", "stdio_copy.c", "blocks"),
    compiled("stdio-lines", "stdio_copy.c", "lines"),
    compiled("stdio-wide", "stdio_copy.c", "wide"),
    compiled("c++", "stream_copy.cc"),
    compiled("fortran", "unit_copy.f90"),
    mpi("ompio", "independent"),
    mpi("ompio", "collective"),
    mpi("romio321", "collective"),
    mpi("ompio", "nonblocking"),
    mpi("romio321", "nonblocking"),
]


def assert_route(workdir, report, counter, *argv):
    """Runs a program that moves DATA in the direction of `counter`, and checks how it went."""
    def counts():
        status = workdir.cluster.status()
        return status["mounts"][0][counter], status["servers"][0][counter]

    before = counts()
    workdir.run(*argv, env=report.env)
    by_mount, by_server = (now - then for now, then in zip(counts(), before))
    assert by_server >= len(DATA)
    if workdir.way == "libio":
        assert by_mount < len(DATA) / 100, report.lines()
        assert report.total(counter) > len(DATA) * 0.99, report.lines()
    else:
        assert by_mount >= len(DATA)


@pytest.mark.parametrize("copier", COPIERS)
def test_file_bytes_take_the_way_they_were_given(workdir, scratch, program, report, copier):
    put(scratch / "in", DATA)
    assert_route(workdir, report, "write_bytes",
                 *copier(program, scratch / "in", workdir.path() / "out"))
    same(get(workdir.backing / "out"), DATA, "what was written")

    put(workdir.backing / "in", DATA)
    assert_route(workdir, report, "read_bytes",
                 *copier(program, workdir.path() / "in", scratch / "out"))
    same(get(scratch / "out"), DATA, "what was read")


def test_aio_behaves_and_takes_the_way_it_was_given(workdir, scratch, program, report):
    put(scratch / "in", DATA)
    command = [program("aio_copy.c"), scratch / "in", workdir.path() / "out"]
    assert_route(workdir, report, "write_bytes", *command)
    same(get(workdir.backing / "out"), DATA, "what was written")
    assert_route(workdir, report, "read_bytes", command[0], command[2], scratch / "out")
    same(get(scratch / "out"), DATA, "what was read")


def test_tar_takes_the_way_it_was_given(workdir, scratch, report):
    size = len(DATA) // 128
    parts = {f"part{n}": DATA[n * size:(n + 1) * size] for n in range(128)}
    (workdir.backing / "tree").mkdir()
    for name, part in parts.items():
        put(workdir.backing / "tree" / name, part)
    (workdir.backing / "out").mkdir()

    assert_route(workdir, report, "read_bytes", "tar", "-cf", scratch / "tree.tar", "tree")
    assert_route(workdir, report, "write_bytes", "tar", "-xf", scratch / "tree.tar", "-C", "out")
    same({path.name: get(path) for path in (workdir.backing / "out/tree").iterdir()}, parts, "tree")


def apply_to_all(call, paths):
    for path in paths:
        call(path)


@pytest.mark.parametrize("relative", [False, True], ids=["absolute", "relative"])
@pytest.mark.parametrize("call", [os.stat, os.lstat, os.unlink, os.mkdir], ids=lambda f: f.__name__)
def test_metadata_calls_are_bypassed_and_counted(shared_workdir, report, call, relative):
    workdir, names = shared_workdir("libio"), [f"n{n}" for n in range(50)]
    if call is not os.mkdir:
        for name in names:
            put(workdir.backing / name, b"")
    process = workdir.process(env=report.env)
    process.call(apply_to_all, call, [n if relative else workdir.path() / n for n in names])
    process.exit()
    assert len(names) <= report.total("metadata_ops") < 2 * len(names)
    assert len(os.listdir(workdir.backing)) == (0 if call is os.unlink else len(names))


def write_files(count, sizes):
    for number in range(count):
        fd = create(str(number))
        for size in sizes:
            os.write(fd, bytes(size))
        os.close(fd)


@pytest.mark.parametrize("sizes, at_server", [
    ([PAGE], ["LOOKUP", "CREATE", "WRITE_STAGED", "CLOSE"]),
    ([PAGE, MIB], ["LOOKUP", "CREATE", "WRITE_STAGED", "WRITE", "FENCE", "CLOSE"])])
def test_new_file_takes_one_claim_and_a_fence_only_if_a_write_was_not_staged(
        start_cluster, workdir_on, sizes, at_server):
    cluster, count = start_cluster(), 40
    process = workdir_on(cluster).process(way="libio")
    before = cluster.server_status()["requests"], cluster.mount_status()["requests"]
    process.call(write_files, count, sizes)
    after = cluster.server_status()["requests"], cluster.mount_status()["requests"]
    at_mount = ["LOOKUP", "CREATE", "claim", "FLUSH"]
    assert [round((now - then) / count) for now, then in zip(after, before)] == [
        len(at_server), len(at_mount)]


@pytest.mark.unsanitized  # dd asks aligned_alloc for a size that ASan refuses
def test_report_has_one_exact_line_for_each_process(shared_workdir, report):
    workdir = shared_workdir("libio")
    writer = workdir.start("dd", "if=/dev/zero", "of=f", "bs=1000", "count=7", env=report.env)
    assert writer.wait().returncode == 0
    reader = workdir.start("dd", "if=f", "of=/dev/null", "bs=300", "count=2", env=report.env)
    assert reader.wait().returncode == 0
    fields = ("pid", "program", "read_bytes", "write_bytes", "fallbacks")
    assert [tuple(line[field] for field in fields) for line in report.lines()] == [
        (writer.pid, "dd", 0, 7000, {}), (reader.pid, "dd", 600, 0, {})]


def test_libio_steps_aside_for_a_fuse_reader_and_comes_back(shared_workdir, report):
    def goes_by_mount():
        before = workdir.cluster.mount_status()["write_bytes"]
        writer.os.pwrite(fd, blob(PAGE), 0)
        writer.os.fsync(fd)
        return workdir.cluster.mount_status()["write_bytes"] > before

    workdir = shared_workdir()
    writer, reader = workdir.process(way="libio", env=report.env), workdir.process(way="fuse")
    fd = writer.call(create, "f")
    assert not goes_by_mount()
    held = reader.os.open("f", os.O_RDONLY)
    assert goes_by_mount()
    reader.os.close(held)
    wait_until(lambda: not goes_by_mount(), "the bypass to resume")
    writer.exit()
    assert sum(report.lines()[0]["fallbacks"].values()) >= 1
