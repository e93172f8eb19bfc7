"""
The plugins with conda-forge's current HDF5 and NetCDF, in the environment $SPILLWAY_CONDA:

    micromamba create -p DIR -c conda-forge hdf5 libnetcdf h5py netcdf4
"""
import os
import sys
from pathlib import Path

import pytest

from harness import commands
from harness.needs import need_programs

SOURCE = Path(__file__).resolve().parents[2]
TESTS = ("test_hdf5.py", "test_netcdf.py", "test_format_failures.py")
LONG = 900

pytestmark = [pytest.mark.long, pytest.mark.unsanitized]


@pytest.fixture
def conda():
    if not os.environ.get("SPILLWAY_CONDA"):
        pytest.skip(f"needs $SPILLWAY_CONDA; see {Path(__file__).name}")
    return Path(os.environ["SPILLWAY_CONDA"])


def test_the_plugins_pass_their_tests_when_built_for_them(conda, scratch):
    need_programs("meson", "ninja")

    # The environment has its own copies of other libraries too, which must not be found.
    for name in "hdf5.pc", "netcdf.pc":
        (scratch / name).symlink_to(conda / "lib/pkgconfig" / name)
    env = {**os.environ, "PKG_CONFIG_PATH": str(scratch), "SPILLWAY_BUILD": str(scratch / "build"),
           "SPILLWAY_FORMATS": str(conda)}
    commands.run(["meson", "setup", scratch / "build", SOURCE, "-Dwerror=true", "-Dtests=disabled",
                  "-Dmpi=disabled", "-Dhdf5=enabled", "-Dhdf5_package=hdf5", "-Dnetcdf=enabled"],
                 env=env)
    commands.run(["ninja", "-C", scratch / "build"], env=env, timeout=LONG)
    result = commands.run([sys.executable, "-B", "-m", "pytest", "-q", *TESTS],
                          cwd=SOURCE / "tests/system", env=env, timeout=LONG)
    print(result.stdout)
    assert "skipped" not in result.stdout


def test_plugins_for_older_libraries_refuse_them_and_lose_nothing(conda, site):
    script = ("import sys, netCDF4; netCDF4.Dataset(sys.argv[1], 'w').close();"
              "netCDF4.Dataset(sys.argv[1]).close()")
    result = site.run("run", conda / "bin/python", "-c", script, site.path("f.nc"))
    assert "the HDF5 driver is off" in result.stderr and "the NetCDF plugin is off" in result.stderr
    assert not site.run("run", sys.executable, "-c", script, site.path("f.nc")).stderr

    result = site.run("variable", conda / "bin/h5ls", site.path("f.nc"), check=False)
    assert result.returncode != 0 and "it was built for HDF5 1." in result.stderr
