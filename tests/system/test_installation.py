"""What `meson install` gives beside the programs: the ABI, pkg-config files, units, the module."""
import difflib
import json
import os
import shutil
from pathlib import Path

import pytest

from harness import commands
from harness.needs import need, need_programs

pytestmark = pytest.mark.unsanitized

SOURCE = Path(__file__).resolve().parents[2]
MODULES = "/usr/share/modules/init/bash"


def abi_changes(prefix):
    found = commands.run([SOURCE / "scripts/abi", prefix]).stdout.splitlines()
    recorded = (SOURCE / "packaging/abi.txt").read_text().splitlines()
    return [line for line in difflib.ndiff(recorded, found) if line[0] in "+-"]


@pytest.fixture
def libraries(product):
    need((product.libio.parent / "libhadafs_netcdf.so").exists(), "a build with HDF5 and NetCDF")
    return product.libio.parent


def test_abi_is_the_recorded_one(product, libraries):
    changes = abi_changes(product.prefix)
    assert not changes, "\n".join(["the ABI has changed; see CONTRIBUTING.md", *changes])


def test_abi_check_sees_a_changed_type_value_symbol_and_soname(product, libraries, scratch):
    shutil.copytree(product.prefix / "include", scratch / "include")
    shutil.copytree(libraries, scratch / "lib", symlinks=True)
    header = scratch / "include/hadafs.h"
    header.write_text(header.read_text().replace("HADAFS_STRICT 2", "HADAFS_STRICT 7")
                      .replace("off_t hadafs_lseek", "int hadafs_lseek"))
    library = (scratch / "lib/libio.so").resolve()
    library.write_bytes(library.read_bytes().replace(b"libio_counter\0", b"libio_kounter\0")
                        .replace(b"libio.so.1\0", b"libio.so.7\0"))
    changes = "\n".join(abi_changes(scratch))
    for change in ("+ #define HADAFS_STRICT 7", "+ int hadafs_lseek(", "- libio_counter@@LIBIO_1",
                   "+ [libio.so.7]"):
        assert change in changes


def test_every_file_lies_under_the_prefix(product):
    files = [path for path in product.destdir.rglob("*") if not path.is_dir()]
    assert files and all(path.is_relative_to(product.prefix) for path in files)


@pytest.mark.parametrize("package, header, check", [
    ("libio", "libio.h", 'libio_counter("read_bytes") == 0'),
    ("hadafs", "hadafs.h", '!hadafs_connect("/nonexistent", 0)'),
    ("hadafs-hdf5", "hadafs_hdf5.h", "H5FD_HADAFS >= 0"),
    ("hadafs-netcdf", "hadafs_netcdf.h", "nc_inq_hadafs(-1, 0) == nc_sync(-1)"),
])
def test_pkg_config_builds_a_program(product, libraries, scratch, package, header, check):
    need_programs("cc", "pkg-config")
    (scratch / "main.c").write_text(f"#include <{header}>\nint main() {{ return !({check}); }}\n")
    commands.run(["sh", "-ec", "cc -Werror main.c $(pkg-config --cflags --libs $0); ./a.out",
                  package],
                 cwd=scratch, env={"PKG_CONFIG_PATH": str(libraries / "pkgconfig"),
                                   # The build is installed elsewhere than its prefix says.
                                   "CPATH": str(product.prefix / "include"),
                                   "LIBRARY_PATH": str(libraries),
                                   "LD_LIBRARY_PATH": str(libraries)})


def test_module_leads_to_the_programs_and_libraries(product):
    need(os.path.exists(MODULES), "the package environment-modules")
    show = "/usr/bin/python3 -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    ended = commands.run(["bash", "-ec", f"""source {MODULES}; module use "$0"
        {show}; module load spillway; {show}; module unload spillway; {show}""",
                          product.prefix / "share/modulefiles"])
    before, loaded, after = map(json.loads, ended.stdout.splitlines())
    for variable, name in (("PATH", "spillway"), ("PATH", "lwfsd"), ("LD_LIBRARY_PATH", "libio.so"),
                           ("PKG_CONFIG_PATH", "hadafs.pc")):
        assert any(Path(f"{product.destdir}{directory}/{name}").exists()
                   for directory in loaded[variable].split(":")), variable
        assert after.get(variable) == before.get(variable)
