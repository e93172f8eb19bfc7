"""The examples in docs/hdf5-and-netcdf.md work as they are printed."""
import re
import sys
from pathlib import Path

import pytest

from harness.commands import SEARCH_PATH
from harness.needs import need_modules, need_programs

PAGE = Path(__file__).resolve().parents[2] / "docs/hdf5-and-netcdf.md"


@pytest.mark.unsanitized
@pytest.mark.parametrize("language", ["C", "Fortran", "Python"])
def test_example(site, product, scratch, language):
    need_programs("cc", "gfortran", "pkg-config", "nf-config", "h5dump", "ncdump")
    need_modules("h5py", "netCDF4")
    name, source, script, expected = re.search(
        rf"^## {language}\n\n`(.*?)`.*?^```\w+\n(.*?)^```.*?^```sh\n(.*?# prints (.*?)\n)```",
        PAGE.read_text(), re.M | re.S).groups()
    (scratch / name).write_text(source)
    libraries = product.libio.parent
    result = site.run("itself", "sh", "-ec", script, env={
        "HADAFS": str(site.cluster.mount()),
        "PATH": f"{product.spillway.parent}:{Path(sys.executable).parent}:{SEARCH_PATH}",
        "PKG_CONFIG_PATH": str(libraries / "pkgconfig"),
        # The build is installed elsewhere than its prefix says.
        "CPATH": str(product.prefix / "include"),
        "LIBRARY_PATH": str(libraries),
        "LD_LIBRARY_PATH": str(libraries),
    })
    assert expected in result.stdout and not result.stderr
