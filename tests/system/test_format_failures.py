"""A full buffer or a dead server is an error of HDF5's or NetCDF's: no crash, and no short file."""
import socket

import pytest

from harness import commands
from harness.mounts import mount_tmpfs
from harness.needs import need, need_modules
from harness.plugins import SHAPE, build_flags, tool
from harness.waiting import wait_until


@pytest.fixture(autouse=True)
def hdf5():
    need_modules("h5py", "numpy")
    from harness import hdf5_work
    return hdf5_work


@pytest.fixture(autouse=True)
def netcdf():
    need_modules("netCDF4")
    from harness import netcdf_work
    return netcdf_work


@pytest.fixture
def group(start_cluster):
    group = start_cluster(**{**SHAPE, "servers": 1, "nodes": 1})
    group.configure("hadafs", patience=1)
    return group


@pytest.fixture
def small_group(private_mounts, group):
    need(private_mounts, "root, and a private mount namespace")
    disk = group.directory / "ssd/0"
    group.down()
    commands.run(["rm", "-r", disk])
    mount_tmpfs(disk, "size=32M")
    try:
        group.up()
        yield group
    finally:
        group.down()
        commands.run(["umount", "--lazy", disk])


class Writers:
    """Programs of every kind that have written a little, which their library still holds."""

    def __init__(self, site, program, hdf5, netcdf):
        self._hdf5, self._netcdf = hdf5, netcdf
        env = {"HADAFS_TRANSPORT": "tcp"}  # a borrowed descriptor works on for a moment
        self.h5py, self.classic, self.netcdf4 = (site.process(way, env=env)
                                                 for way in ("shim", "run", "run"))
        self.h5py.begin(hdf5.keep_open, site.path("f.h5"), "w")
        self.classic.begin(netcdf.keep_new, site.path("classic.nc"), "NETCDF3_CLASSIC")
        self.netcdf4.begin(netcdf.keep_new, site.path("f.nc"), "NETCDF4")
        linked = program("hdf5_calls.c", *build_flags(site.cluster.product, "hadafs-hdf5"))
        self._signal, far_end = socket.socketpair()
        with far_end:
            self.exiting, *self.closing = (
                site.start("itself", linked, case, site.path(case), stdin=far_end, env=env)
                for case in ("exit", "close", "close_early", "close_at_exit"))
        for process in self.h5py, self.classic, self.netcdf4:
            process.result()
        self.h5py.call(hdf5.put_many, 100, 100)
        for process in self.classic, self.netcdf4:
            process.call(netcdf.add_records, 5)
        wait_until(lambda: all(any(each.output()) for each in [self.exiting, *self.closing]),
                   "the opens")

    def assert_all_fail_to_close(self, cause):
        self._signal.close()
        closings = [(self.h5py, self._hdf5.close, cause), (self.classic, self._netcdf.close, cause),
                    (self.netcdf4, self._netcdf.close, "HDF error")]
        for process, close, _ in closings:
            process.begin(close)
        for process, _, message in closings:
            with pytest.raises((OSError, RuntimeError), match=message):
                process.result()
            process.exit()
        for closed in [each.wait() for each in self.closing]:
            assert closed.returncode == 3, closed
            assert "HDF5-DIAG" in closed.stderr and cause in closed.stderr
        exited = self.exiting.wait()
        assert exited.returncode == 0 and f"exit: writes were lost: {cause}" in exited.stderr


def test_a_full_buffer(small_group, site_on, program, hdf5, netcdf):
    site = site_on(small_group)
    writers = Writers(site, program, hdf5, netcdf)
    filler = site.process("shim")
    filler.call(hdf5.keep_open, site.path("large.h5"), "w")
    with pytest.raises(OSError, match="No space left on device"):
        filler.call(hdf5.put_many, 1000, 10_000)
    with pytest.raises((OSError, RuntimeError), match="No space left on device"):
        filler.call(hdf5.close)
    filler.exit()

    # What is left might still take a few small writes, so the disk loses some of the reserve.
    (small_group.directory / "ssd/0/ballast").write_bytes(bytes(4 << 20))
    prober = site.process("libio")
    wait_until(lambda: prober.os.statvfs(small_group.mount()).f_bavail == 0, "the server to see")
    writers.assert_all_fail_to_close("No space left on device")


@pytest.mark.unsanitized  # a diskless file grows by realloc, which is too slow under ASan
@pytest.mark.parametrize("kind, options, message", [
    ("netCDF-4", ["-h", "64M"], "HDF error"),  # its chunks wait for the flush before the close
    ("classic", ["-w"], "No space left on device"),  # it is all in memory until the close
], ids=["flush", "diskless"])
def test_a_copy_that_overflows_at_its_end_fails_cleanly(small_group, site_on, netcdf, kind, options,
                                                        message):
    site = site_on(small_group)
    netcdf.write_large(site.scratch / "large.nc")
    ended = site.run("run", tool("nccopy"), "-k", kind, *options, "large.nc", site.path("f.nc"),
                     check=False)
    assert ended.returncode == 1 and message in ended.stderr, ended


def test_a_dead_server(group, site_on, program, hdf5, netcdf):
    site = site_on(group)
    writers = Writers(site, program, hdf5, netcdf)
    group.kill("hadafsd-0")
    writers.assert_all_fail_to_close("Input/output error")
    newcomer = site.process("shim")
    with pytest.raises(OSError, match="nothing listens on"):
        newcomer.call(hdf5.keep_open, site.path("f.h5"), "r")
    newcomer.call(hdf5.write_items, "local.h5", x=1)
    group.up()
    newcomer.call(hdf5.write_items, site.path("new.h5"), x=1)
