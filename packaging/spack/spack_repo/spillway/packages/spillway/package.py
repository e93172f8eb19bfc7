from spack_repo.builtin.build_systems.meson import MesonPackage

from spack.package import depends_on, license, requires, variant, version

# Each is a Meson option: (whether it is on by default, what it gives, what it needs).
FEATURES = {
    "hdf5": (True, "the HDF5 driver", ["hdf5@1.10.2:"]),
    "netcdf": (True, "the NetCDF plugin", ["netcdf-c"]),
    "mpi": (True, "spillway-bench", ["mpi"]),
    "rdma": (True, "the verbs transport", ["rdma-core"]),
    "munge": (True, "logging in by MUNGE", ["munge"]),
}


class Spillway(MesonPackage):
    """An I/O stack for HPC clusters: I/O forwarding, a burst buffer, and read-only images.
    Build it in a clone, with: spack dev-build spillway@develop"""

    license("BSD-3-Clause")

    version("develop")

    depends_on("c", type="build")
    depends_on("meson@1:", type="build")
    depends_on("uthash", type="build")

    # LIBIO has these two built in.
    depends_on("libinih default_library=shared,static")
    depends_on("libsodium cflags=-fPIC")

    depends_on("libfuse@3.14:")
    depends_on("jansson")
    depends_on("rocksdb")
    depends_on("xxhash")
    depends_on("isa-l")
    depends_on("libiscsi")
    depends_on("libmd")
    depends_on("libmicrohttpd")
    depends_on("ncurses")
    depends_on("squashfs-tools-ng")
    depends_on("squashfs+lz4", type="run")
    depends_on("squashfuse+lz4", type="run")

    for feature, (default, gives, needs) in FEATURES.items():
        variant(feature, default=default, description=f"Build {gives}")
        for need in needs:
            depends_on(need, when=f"+{feature}")

    requires("+hdf5", when="+netcdf")
    requires("platform=linux")

    def meson_args(self) -> list[str]:
        # Spack has no scdoc, so the man pages are installed only as their sources.
        arguments = ["-Dauto_features=disabled", "-Dhdf5_package=hdf5"]
        return arguments + [f"-D{name}=enabled" for name in FEATURES
                            if self.spec.satisfies(f"+{name}")]
