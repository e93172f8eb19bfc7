"""
Programs that use HDF5 or NetCDF on HADAFS. The libraries, their tools and their Python are the
system's, or those under $SPILLWAY_FORMATS.
"""
import os
import secrets
import sys
from pathlib import Path

from . import commands
from .needs import need
from .process import Process
from .product import SANITIZER_MARKS

PREFIX = Path(os.environ.get("SPILLWAY_FORMATS", sys.prefix))
SHAPE = {"file_system": "hadafs", "servers": 3, "nodes": 2, "options": ("--no-mount",)}


def tool(name):
    need((PREFIX / "bin" / name).exists(), f"the program {name}")
    return PREFIX / "bin" / name


def build_flags(product, package):
    """What pkg-config says to build with, and where the libraries are."""
    libraries = product.libio.parent
    found = commands.run(
        ["pkg-config", "--cflags", "--libs", package],
        env={"PKG_CONFIG_PATH": f"{libraries}/pkgconfig:{PREFIX}/lib/pkgconfig"})
    return (f"-I{product.prefix}/include", f"-L{libraries}", *found.stdout.split(),
            f"-Wl,-rpath,{libraries}:{PREFIX}/lib",
            *(["-fsanitize=address,undefined"] if product.sanitized else []))


class Site:
    """
    A test's own names on a cluster. A program starts in `scratch`, and gets to HADAFS by a `way`:

    run       spillway run --plugins
    libio     spillway run
    shim      the preloaded shim, and no LIBIO
    variable  HDF5_DRIVER, and nothing preloaded
    itself    nothing but $SPILLWAY_CONF
    """

    def __init__(self, cluster, scratch, modules, program):
        self.cluster = cluster
        self.scratch = scratch
        self._libraries = cluster.product.libio.parent
        self._modules = modules
        self._program = program
        self._prefix = secrets.token_hex(4)
        self._started = []
        need((self._libraries / "libhadafs_netcdf.so").exists(), "a build with HDF5 and NetCDF")

    def path(self, name, node=0):
        return str(self.cluster.mount(node) / f"{self._prefix}-{name}")

    def _launch(self, way, node=0, env=None, preload=()):
        product = self.cluster.product
        settings = {**product.libio_env, "SPILLWAY_CONF": str(self.cluster.config(node))}
        first = []
        if product.sanitized:
            first = [settings["LD_PRELOAD"],
                     self._program("asan_first.c", "-shared", "-fPIC", "-Wl,-z,initfirst")]
        shim = [self._libraries / "libhadafs_hdf5_shim.so"] if way == "shim" else []
        settings["LD_PRELOAD"] = ":".join(map(str, [*first, *shim, *preload]))
        if way == "variable":
            settings.update(HDF5_DRIVER="hadafs", HDF5_PLUGIN_PATH=f"{self._libraries}/hdf5/plugin")
        launcher = {"run": [product.spillway, "run", "--plugins"],
                    "libio": [product.spillway, "run"]}.get(way, [])
        return launcher, {"env": {**settings, **(env or {})}, "cwd": self.scratch}

    def process(self, way, **where):
        launcher, options = self._launch(way, **where)
        self._started.append(Process(launcher, self._modules, tool("python3"), **options))
        return self._started[-1]

    def start(self, way, *argv, stdin, **where):
        launcher, options = self._launch(way, **where)
        self._started.append(commands.Command([*launcher, *argv], stdin=stdin, **options))
        return self._started[-1]

    def run(self, way, *argv, check=True, **where):
        launcher, options = self._launch(way, **where)
        return commands.run([*launcher, *argv], check=check, **options)

    def stage_out(self, name):
        """Gives a copy on the global file system, asked for by the other node."""
        copy = self.cluster.export / f"{self._prefix}-{name}"
        self.cluster.hadash("stage-out", self.path(name, node=1), copy, node=1)
        return copy

    def served(self, counter):
        return sum(server[counter] for server in self.cluster.status()["servers"]
                   if server["name"].startswith("hadafsd"))

    def stop_processes(self):
        errors = "".join([started.stop().stderr for started in self._started])
        self._started.clear()
        assert not any(mark in errors for mark in SANITIZER_MARKS), errors
