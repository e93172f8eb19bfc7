"""The NetCDF plugin, with nothing mounted."""
import pytest

from harness import commands
from harness.needs import need_modules
from harness.plugins import build_flags, tool

KINDS = {"NETCDF3_CLASSIC": "classic", "NETCDF3_64BIT_OFFSET": "64-bit offset",
         "NETCDF3_64BIT_DATA": "cdf5", "NETCDF4": "netCDF-4"}


@pytest.fixture(autouse=True)
def work():
    need_modules("netCDF4", "numpy")
    from harness import netcdf_work
    return netcdf_work


@pytest.fixture
def linked(product, program):
    return program("netcdf_calls.c", *build_flags(product, "hadafs-netcdf"))


@pytest.mark.parametrize("kind", KINDS)
def test_python_and_the_tools_make_the_files_that_a_local_disk_would_hold(site, work, report,
                                                                          scratch, kind):
    plain, writer = site.process("itself"), site.process("run", env=report.env)
    plain.call(work.write_sample, "local.nc", kind)
    written, read = site.served("write_bytes"), site.served("read_bytes")
    writer.call(work.write_sample, site.path("f.nc"), kind)
    writer.call(work.check_sample, site.path("f.nc"), kind)
    writer.exit()
    assert site.served("write_bytes") - written >= work.FIELD.nbytes
    assert site.served("read_bytes") - read >= work.FIELD.nbytes
    assert (report.total("write_bytes") == 0) == (kind == "NETCDF4"), "only that has the driver"

    def dump(way, path, *options):
        return site.run(way, tool("ncdump"), "-n", "sample", *options, path).stdout

    site.run("run", tool("nccopy"), site.path("f.nc", 1), site.path("copy.nc", 1), node=1)
    assert dump("run", site.path("copy.nc"), "-k") == f"{KINDS[kind]}\n"
    expected = dump("itself", "local.nc")
    assert dump("run", site.path("copy.nc")) == expected
    assert dump("itself", site.stage_out("copy.nc")) == expected
    commands.run([tool("h5diff") if kind == "NETCDF4" else "cmp", site.stage_out("f.nc"),
                  scratch / "local.nc"])


def test_a_program_that_links_the_plugin_is_served_on_hadafs_alone(site, linked):
    result = site.run("itself", linked, site.path("f.nc"), "local.nc")
    assert (result.stdout.split(), result.stderr) == (["1", "1", "0", "0"], "")


def test_mistakes_come_back_as_netcdf_reports_them(site, work):
    first, second = site.process("run"), site.process("run", node=1)
    with pytest.raises(FileNotFoundError):
        first.call(work.check_sample, site.path("missing.nc"), "NETCDF4")
    first.call(work.keep_new, site.path("f.nc"), "NETCDF4")
    first.call(work.add_records, 200)
    with pytest.raises(PermissionError):
        second.call(work.keep_new, site.path("f.nc", node=1), "NETCDF4")
    first.call(work.close)
    second.call(work.check_sample, site.path("f.nc", node=1), "NETCDF4")


def test_another_version_of_netcdf_is_refused(site, program, linked, product):
    # The plugin comes first, as it does before the real library.
    preload = [product.libio.parent / "libhadafs_netcdf.so",
               program("other_versions.c", "-shared", "-fPIC")]
    result = site.run("itself", linked, site.path("f.nc"), preload=preload)
    assert result.stdout.split() == ["0", "0"]
    assert result.stderr.count("the NetCDF plugin is off: it was built for NetCDF 4.") == 1
    assert not site.run("itself", linked, "local.nc", preload=preload).stderr
