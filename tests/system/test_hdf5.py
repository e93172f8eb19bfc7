"""The HDF5 driver. Nothing is mounted, and unless a test says so, LIBIO is not loaded."""
import errno
import os
import re

import pytest

from harness import commands
from harness.needs import need_modules
from harness.plugins import build_flags, tool
from harness.process import together


@pytest.fixture(autouse=True)
def work():
    need_modules("h5py", "numpy")
    from harness import hdf5_work
    return hdf5_work


def hdf5_version():
    return commands.run([tool("h5ls"), "--version"]).stdout


@pytest.fixture(params=["shim", "variable"])
def way(request):
    """The ways to the driver for a program that does not ask for it."""
    if request.param == "variable" and re.search(r" 1\.1[0-3]\.", hdf5_version()):
        pytest.skip("HDF5_DRIVER needs HDF5 1.14")
    return request.param


@pytest.fixture
def linked(product, program):
    return program("hdf5_calls.c", *build_flags(product, "hadafs-hdf5"))


def test_h5py_and_the_tools_make_the_files_that_a_local_disk_would_hold(site, way, work, scratch):
    plain, writer, reader = site.process("itself"), site.process(way), site.process(way, node=1)
    plain.call(work.write_sample, "local.h5")
    size = (scratch / "local.h5").stat().st_size
    written, read = site.served("write_bytes"), site.served("read_bytes")
    writer.call(work.write_sample, site.path("f.h5"))
    assert site.served("write_bytes") - written > 0.9 * size
    reader.call(work.check_sample, site.path("f.h5", node=1))
    assert site.served("read_bytes") - read > 0.9 * size
    assert "libio" not in writer.call(work.libraries) + reader.call(work.libraries)

    site.run(way, tool("h5repack"), "-f", "GZIP=1", site.path("f.h5"), site.path("packed.h5"))
    dumps = [site.run(way, tool("h5dump"), "-g", "small", "-d", "texts", path).stdout
             for path in (site.path("packed.h5"), "local.h5")]
    assert dumps[0].replace(site.path("packed.h5"), "local.h5") == dumps[1]
    for name in "f.h5", "packed.h5":
        compared = commands.run([tool("h5diff"), site.stage_out(name), scratch / "local.h5"])
        assert not compared.stdout
    assert site.stage_out("f.h5").stat().st_size == size


def test_a_program_can_link_the_driver_and_ask_for_it(site, work, linked):
    reader = site.process("shim")
    for path in site.path("f.h5"), "local.h5":
        assert not site.run("itself", linked, "write", path).stderr
        assert reader.call(work.read_item, path, "number") == 42


def test_small_writes_are_gathered(site, work):
    writer = site.process("shim", env={"HADAFS_TRANSPORT": "tcp"})  # else nothing is a request
    writer.call(work.write_small_datasets, site.path("warm.h5"), 1)
    before = site.served("requests")
    writer.call(work.write_small_datasets, site.path("f.h5"), 1000)
    assert site.served("requests") - before < 100


def test_a_path_outside_works_as_before(site, way, work, scratch):
    process = site.process(way)
    work.write_sample(scratch / "plain.h5")
    process.call(work.write_sample, "f.h5")
    commands.run([tool("h5diff"), scratch / "f.h5", scratch / "plain.h5"])
    assert ("libhadafs.so" in process.call(work.libraries)) == (way == "variable")
    assert "field" in process.call(work.link, "links.h5", other="plain.h5")[0]
    process.call(work.keep_open, "f.h5", "r+")
    process.call(work.sync)
    with pytest.raises(BlockingIOError):
        work.check_sample(scratch / "f.h5")


def test_links_lead_in_and_out(site, way, work, scratch):
    process = site.process(way)
    work.write_items(scratch / "outside.h5", x=1)
    process.call(work.write_items, site.path("inside.h5"), x=2)
    process.call(work.link, site.path("f.h5"), out=str(scratch / "outside.h5"),
                 near=os.path.basename(site.path("inside.h5")))
    assert process.call(work.read_item, site.path("f.h5"), "out/x") == 1
    assert process.call(work.read_item, site.path("f.h5"), "near/x") == 2

    (scratch / "alias.h5").symlink_to(site.path("inside.h5"))
    process.call(work.keep_open, "alias.h5", "r+")
    assert process.call(work.read_item, site.path("f.h5"), "near/x") == 2, "while that is open"
    assert process.call(work.is_the_kept_file, os.path.relpath(site.path("inside.h5"), scratch))


def test_the_shim_passes_for_the_default_driver(site, work):
    process = site.process("run")
    process.call(work.write_sample, site.path("f.h5"), userblock_size=2048)
    assert "libhadafs_hdf5.so" in process.call(work.libraries)
    assert process.call(work.driver_name, site.path("f.h5")) == "sec2"
    process.call(work.keep_open, site.path("f.h5"), "r+")
    process.call(work.sync)
    site.run("libio", "cp", tool("h5dump"), site.path("other"))
    alone = site.process("shim")
    assert alone.call(work.is_hdf5, site.path("f.h5"))
    assert not alone.call(work.is_hdf5, site.path("other"))


def test_a_file_is_made_with_the_umask_of_the_moment(site, work):
    process = site.process("run")
    for mask in 0o027, 0o002:
        process.os.umask(mask)
        process.call(work.write_items, site.path(mask))
        assert process.os.stat(site.path(mask)).st_mode & 0o777 == 0o666 & ~mask


def test_a_flush_survives_the_writer(site, work):
    writer, reader = site.process("shim"), site.process("itself")
    writer.call(work.keep_open, site.path("f.h5"), "w")
    writer.call(work.put, "x", [1, 2, 3])
    writer.call(work.flush)
    writer.kill()
    assert reader.call(work.read_item, site.stage_out("f.h5"), "x") == [1, 2, 3]


def test_a_flush_waits_for_the_disks_only_if_asked(site, work):
    process = site.process("shim")

    def requests_for_idle_flushes(setting):
        process.os.putenv("HADAFS_HDF5_SYNC", setting)
        process.call(work.keep_open, site.path(setting), "w")
        before = site.served("requests")
        for _ in range(50):
            process.call(work.flush)
        return site.served("requests") - before

    assert requests_for_idle_flushes("no") < 50 <= requests_for_idle_flushes("Yes")


def test_replacing_a_file_leaves_nothing_of_it(site, work, scratch):
    for locking in "TRUE", "FALSE":
        process = site.process("shim", env={"HDF5_USE_FILE_LOCKING": locking})
        process.call(work.write_items, "local.h5", x=1)
        process.call(work.write_items, site.path("f.h5"), x=work.FIELD)
        process.call(work.write_items, site.path("f.h5"), x=1)
        assert site.stage_out("f.h5").read_bytes() == (scratch / "local.h5").read_bytes()


def test_mistakes_come_back_as_hdf5_reports_them(site, way, work):
    process = site.process(way)
    with pytest.raises(FileNotFoundError, match="missing.h5"):
        process.call(work.keep_open, site.path("missing.h5"), "r")
    process.call(work.write_items, site.path("f.h5"))
    with pytest.raises(FileExistsError):
        process.call(work.keep_open, site.path("f.h5"), "x")
    site.run("libio", "cp", tool("h5dump"), site.path("other"))
    with pytest.raises(OSError, match="signature not found"):
        process.call(work.keep_open, site.path("other"), "r")
    process.os.putenv("HADAFS_HDF5_SYNC", "perhaps")
    with pytest.raises(OSError, match="HADAFS_HDF5_SYNC.*write yes or no"):
        process.call(work.keep_open, site.path("f.h5"), "r")


def test_a_second_writer_is_refused_and_harms_nothing(site, work):
    first, second = site.process("shim"), site.process("shim", node=1)
    first.call(work.keep_open, site.path("f.h5"), "w")
    first.call(work.put, "x", work.FIELD)
    first.call(work.flush)
    for mode in "w", "r+", "r":
        with pytest.raises(OSError, match="unable to lock file") as refusal:
            second.call(work.keep_open, site.path("f.h5", node=1), mode)
        assert refusal.value.errno == errno.EAGAIN
    first.call(work.close)
    assert second.call(work.read_item, site.path("f.h5", node=1), "x") == work.FIELD.tolist()


@pytest.mark.parametrize("layout, locking", [("local", "TRUE"), ("striped 4k", "FALSE")])
def test_a_reader_on_another_node_follows_a_swmr_writer(site, work, full, layout, locking):
    setter = site.process("libio")
    setter.os.mkdir(site.path("d"))
    setter.os.setxattr(site.path("d"), "system.hadafs.layout", layout.encode())
    env = {"HDF5_USE_FILE_LOCKING": locking}
    writer, reader = site.process("shim", env=env), site.process("shim", node=1, env=env)
    writer.call(work.start_series, site.path("d/f.h5"))
    reader.call(work.keep_open, site.path("d/f.h5", node=1), "r", swmr=True)
    together([writer, reader], work.extend_or_follow, 600 if full else 100)


def test_nobody_can_empty_a_file_under_its_swmr_writer(site, work):
    writer, other = site.process("shim"), site.process("shim", node=1)
    writer.call(work.start_series, site.path("f.h5"))
    writer.call(work.extend_series, 5)
    with pytest.raises(OSError, match="unable to lock file"):
        other.call(work.keep_open, site.path("f.h5", node=1), "w")
    writer.call(work.close)
    assert len(other.call(work.read_item, site.path("f.h5", node=1), "series")) == 5


def test_another_version_of_hdf5_is_refused(site, program, linked, scratch, work):
    pretender = program("other_versions.c", "-shared", "-fPIC")
    work.write_items(scratch / "local.h5", x=1)
    refused = site.run("itself", linked, "write", site.path("f.h5"), preload=[pretender],
                       check=False)
    assert refused.returncode == 2 and "and the program has 9.8.7" in refused.stderr

    def list_file(path):
        return site.run("shim", tool("h5ls"), path, preload=[pretender], check=False).stderr

    assert list_file(site.path("f.h5")).count("the HDF5 driver is off: it was built for HDF5") == 1
    assert not list_file("local.h5")


def test_a_bad_config_is_named(site, work, scratch):
    work.write_items(scratch / "local.h5", x=1)
    (scratch / "bad.conf").write_text("[hadafs]\nmuont = /hadafs\n")
    env = {"SPILLWAY_CONF": "bad.conf"}
    assert "bad.conf:2" in site.run("shim", tool("h5ls"), "local.h5", env=env).stderr
    refused = site.run("run", "true", env=env, check=False)
    assert refused.returncode == 1 and "bad.conf:2" in refused.stderr
