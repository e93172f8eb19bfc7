"""Parallel HDF5 and PnetCDF, by MPI-IO and LIBIO, with two ranks on each of two nodes."""
import pytest

from harness import commands
from harness.cases import get, same
from harness.needs import need, need_programs
from harness.places import HADAFS_SHAPE, LAYOUTS

FILES = ("field.h5", "field.nc")
DATA_SIZE = 2 * 3 * 128 * 2000 * 8


@pytest.fixture(scope="session")
def writer(program):
    need_programs("mpirun", "pkg-config", "h5diff")
    found = commands.run(["pkg-config", "--cflags", "--libs", "hdf5-openmpi", "pnetcdf"],
                         check=False)
    need(found.returncode == 0, "parallel HDF5 and PnetCDF")
    return program("mpi_formats.c", *found.stdout.split())


@pytest.fixture(scope="session")
def reference(writer, top):
    """A directory with the files as they come out on a local disk."""
    (top / "formats").mkdir()
    commands.run(["mpirun", "-np", 4, writer], cwd=top / "formats")
    return top / "formats"


def test_the_plugins_keep_parallel_hdf5_apart_from_netcdfs_serial_one(site, program):
    need_programs("pkg-config")
    found = commands.run(["pkg-config", "--cflags", "--libs", "hdf5-openmpi"], check=False)
    need(found.returncode == 0, "parallel HDF5")
    both = program("mpi_two_builds.c", *found.stdout.split(), "-lnetcdf")
    assert not site.run("run", both, "local.h5", "local.nc").stderr
    site.run("run", both, site.path("f.h5"), site.path("f.nc"))
    for name in "f.h5", "f.nc":
        commands.run(["h5diff", site.stage_out(name), site.scratch / name.replace("f.", "local.")])


@pytest.mark.parametrize("options", [(), ("--no-mount",)], ids=["mounted", "unmounted"])
@pytest.mark.parametrize("layer", ["ompio", "romio321"])
@pytest.mark.parametrize("file_system", ["lwfs", "hadafs"])
def test_two_nodes_write_what_one_disk_would_hold(shared_cluster, workdir_on, report, scratch,
                                                  writer, reference, file_system, layer, options):
    shape = {**HADAFS_SHAPE, "file_system": file_system, "consistency": "close"}
    cluster = shared_cluster(**shape, **({"options": options} if options else {}))
    workdir = workdir_on(cluster, way="libio", layout=LAYOUTS["hadafs-striped"])

    def ranks_on(node):
        launcher, env = cluster.launcher("libio", node)
        return ["-np", 2, "env", *(f"{name}={value}" for name, value in env.items()), *launcher,
                "env", f"--chdir={workdir.path(node)}", writer]

    commands.run(["mpirun", "--mca", "io", layer, *ranks_on(0), ":", *ranks_on(1)], env=report.env)

    # LIBIO leaves a call to the kernel when it meets another rank's open or close on its node.
    assert report.total("write_bytes") > DATA_SIZE / 2, report.lines()
    for name in FILES:
        (scratch / name).write_bytes(workdir.stored(get, name))
    commands.run(["h5diff", scratch / "field.h5", reference / "field.h5"])
    same(get(scratch / "field.nc"), get(reference / "field.nc"), "PnetCDF's file")
