"""Each call that LIBIO takes over behaves as the kernel's would, limits and refusals included."""
import errno
import os
import resource

import pytest

from harness import commands
from harness.cases import MIB, PAGE, blob, create, get, mode_of, put, refused
from harness.needs import need, need_programs


@pytest.fixture
def way():
    return "libio"


def test_every_form_of_every_call_goes_around_the_kernel(workdir, program, scratch):
    workdir.run(program("every_call.c"), scratch / "local")


def defined_names(library):
    listing = commands.run(["nm", "--dynamic", "--defined-only", library]).stdout
    return {line.split()[-1].split("@")[0] for line in listing.splitlines()}


@pytest.mark.unsanitized
def test_library_exports_only_wrappers_and_its_header_and_needs_only_libc(product):
    need_programs("nm", "objdump", "gcc")
    libc = commands.run(["gcc", "-print-file-name=libc.so.6"]).stdout.strip()
    assert defined_names(product.libio) - defined_names(libc) == {"libio_counter", "LIBIO_1"}
    headers = commands.run(["objdump", "-p", product.libio]).stdout.splitlines()
    needed = [line.split()[1] for line in headers if "NEEDED" in line]
    assert [name for name in needed if not name.startswith("ld-")] == ["libc.so.6"]


def test_limit_on_file_size_holds(workdir):
    process = workdir.process()
    process.call(resource.setrlimit, resource.RLIMIT_FSIZE, (PAGE, PAGE))
    fd = process.call(create, "f")
    assert process.os.write(fd, blob(2 * PAGE)) == PAGE
    refused(errno.EFBIG, "write", process.os.write, fd, b"x")


def test_mkdir_follows_each_change_of_umask(workdir, report):
    process = workdir.process(env=report.env)
    for mask in (0o022, 0o077, 0):
        process.os.umask(mask)
        process.os.mkdir(f"d{mask}")
        assert mode_of(workdir.backing / f"d{mask}") == oct(0o777 & ~mask)
    process.exit()
    assert report.total("metadata_ops") >= 3


def test_read_only_view_of_the_mount_is_not_changed(workdir, scratch, private_mounts):
    need(private_mounts, "root, and a private mount namespace")
    view, process = scratch / "view", workdir.process()
    view.mkdir()
    process.call(put, "f", b"x")
    process.os.mkdir("d")
    commands.run(["mount", "--bind", "-o", "ro", workdir.path(), view])
    try:
        assert process.os.stat(view / "f").st_size == 1
        refused(errno.EROFS, "unlink", process.os.unlink, view / "f")
        refused(errno.EROFS, "mkdir", process.os.mkdir, view / "e")
    finally:
        commands.run(["umount", "--lazy", view])


def test_directory_made_again_under_its_old_name_is_the_new_one(workdir):
    process = workdir.process()
    for round in range(20):
        process.os.mkdir("d")
        refused(errno.ENOENT, "stat", process.os.stat, "d/f")
        process.call(put, "d/f", blob(round))
        assert process.os.stat("d/f").st_size == round
        process.os.unlink("d/f")
        process.os.rmdir("d")


def test_report_goes_where_a_relative_name_first_led_and_stays_json(workdir, scratch, report):
    odd = scratch / 'a"b\\c\né'
    odd.symlink_to("/bin/bash")
    relative = os.path.relpath(report.env["LIBIO_REPORT"], workdir.path())
    workdir.run(odd, "-c", "echo hello > f; cd /", env={"LIBIO_REPORT": relative})
    assert [(line["program"], line["write_bytes"]) for line in report.lines()] == [("a?b?c???", 6)]
    assert get(workdir.backing / "f") == b"hello\n"


def test_report_that_cannot_be_written_is_named_and_harms_nothing(workdir, scratch):
    ended = workdir.run("true", env={"LIBIO_REPORT": str(scratch / "missing/report")})
    assert "missing/report: No such file or directory" in ended.stderr


def test_small_limit_on_file_size_does_not_kill_a_small_writer(workdir):
    workdir.run("bash", "-c", "ulimit -f 100; dd if=/dev/zero of=f bs=4k count=5")
    assert get(workdir.backing / "f") == bytes(5 * PAGE)


def test_sendfile_to_a_pipe_sends_what_fits(workdir):
    put(workdir.backing / "f", blob(MIB))
    process = workdir.process()
    _, pipe = process.os.pipe()
    assert 0 < process.os.sendfile(pipe, process.os.open("f", os.O_RDONLY), 0, MIB) < MIB


def test_open_descriptor_is_no_staler_than_a_later_open(shared_workdir):
    workdir = shared_workdir("libio", servers=2, nodes=2)
    here, there = workdir.process(0), workdir.process(1)
    there.call(put, "f", b"o" * 2 * PAGE)
    early = here.os.open("f", os.O_RDONLY)
    assert here.os.read(early, 4) == b"oooo"
    there.call(put, "f", b"N" * 2 * PAGE)
    assert here.os.read(here.os.open("f", os.O_RDONLY), 4) == b"NNNN"
    assert here.os.read(early, 4) == b"NNNN"


@pytest.mark.unsanitized  # instrumented code needs more stack
def test_first_calls_fit_on_a_small_signal_stack(workdir, program, report):
    workdir.run(program("small_stack.c", "-Wl,-z,now"), "f", "f", env=report.env)
    assert (report.total("write_bytes"), report.total("metadata_ops")) == (1, 1)
