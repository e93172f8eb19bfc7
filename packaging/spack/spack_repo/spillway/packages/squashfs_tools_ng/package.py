from spack_repo.builtin.build_systems.autotools import AutotoolsPackage

from spack.package import depends_on, license, version


class SquashfsToolsNg(AutotoolsPackage):
    """libsquashfs, with which rofsd reads an image's tables. Spack's own repository lacks it."""

    git = "https://github.com/AgentD/squashfs-tools-ng.git"

    license("LGPL-3.0-or-later")

    version("1.2.0", tag="v1.2.0", commit="f2a3ad56e40c9711b23371238f9fa07dd24245f1")

    depends_on("c", type="build")
    for tool in ("autoconf", "automake", "libtool", "m4", "pkgconfig"):
        depends_on(tool, type="build")
    depends_on("lz4")
    depends_on("zlib-api")

    def configure_args(self) -> list[str]:
        return ["--without-tools", "--with-lz4", "--with-gzip", "--without-xz", "--without-zstd",
                "--without-lzo", "--without-bzip2", "--without-selinux"]
