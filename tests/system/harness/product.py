"""The build under test, installed where every user can read it."""
import ctypes
import json
import os
import shutil
from pathlib import Path

from . import commands
from .users import ME, User

SANITIZER_MARKS = ("runtime error:", "ERROR: AddressSanitizer", "ERROR: LeakSanitizer",
                   ": ThreadSanitizer")
THREADED = ("lwfs/lwfsd", "lwfs/mount.lwfs", "hadafs/hadafsd", "hadafs/mount.hadafs",
            "rofs/rofsd")
ADDR_NO_RANDOMIZE = 0x40000


class Product:
    def __init__(self, build, directory):
        options = json.loads((build / "meson-info/intro-buildoptions.json").read_text())
        options = {option["name"]: option["value"] for option in options}
        self.build = build
        self.destdir = directory / "installed"
        self.prefix = self.destdir / Path(options["prefix"]).relative_to("/")
        self.spillway = self.prefix / "bin/spillway"
        self.hadash = self.prefix / "bin/hadash"
        self.bench = self.prefix / "bin/spillway-bench"
        self.lwfsd = self.prefix / "sbin/lwfsd"
        self.mount_lwfs = self.prefix / "sbin/mount.lwfs"
        self.hadafsd = self.prefix / "sbin/hadafsd"
        self.mount_hadafs = self.prefix / "sbin/mount.hadafs"
        self.rofsd = self.prefix / "sbin/rofsd"
        self.rofs = self.prefix / "bin/rofs"
        self.libio = self.prefix / options["libdir"] / "libio.so"
        self.sanitized = "address" in options["b_sanitize"]
        self._reports = directory / "sanitizer-reports"
        self._reports.mkdir()
        self._reports.chmod(0o1777)
        self._install(build)

        # What the product's own programs need in their environment, and what a host of LIBIO does.
        self.env = {}
        self.libio_env = {}
        if self.sanitized:
            self._watch_sanitizers()

    def _install(self, build):
        # Meson writes a log into the build, which must stay its owner's.
        status = build.stat()
        builder = User(status.st_uid, status.st_gid) if ME.uid == 0 else ME
        self.destdir.mkdir()
        os.chown(self.destdir, builder.uid, builder.gid)
        commands.run(["meson", "install", "-C", build, "--no-rebuild", "--destdir", self.destdir],
                     user=builder, env={"PATH": os.environ["PATH"]})

    def _watch_sanitizers(self):
        log = f"log_path={self._reports}/report"
        self.env = {"ASAN_OPTIONS": log,
                    "UBSAN_OPTIONS": f"{log}:halt_on_error=1:print_stacktrace=1"}
        # The host's leaks are not LIBIO's, and ASan's runtime has to be loaded before it.
        runtime = commands.run(["gcc", "-print-file-name=libasan.so"]).stdout.strip()
        self.libio_env = {**self.env, "LD_PRELOAD": runtime,
                          "ASAN_OPTIONS": f"{log}:detect_leaks=0:verify_asan_link_order=0"}

    def watch_threads(self, build):
        """Puts the daemons and mounts of a build with ThreadSanitizer in the place of its own."""
        for program in THREADED:
            shutil.copy(build / program, self.prefix / "sbin")
        suppressions = shutil.copy(Path(__file__).with_name("races.supp"), self.destdir)
        self.env["TSAN_OPTIONS"] = (f"log_path={self._reports}/report:suppressions={suppressions}:"
                                    "report_thread_leaks=0:atexit_sleep_ms=0")
        ctypes.CDLL(None).personality(ADDR_NO_RANDOMIZE)  # its runtime needs that on new kernels

    def start(self, *argv, env=None, **options):
        """Starts one of the product's programs, and returns its Command."""
        return commands.Command(argv, env={**self.env, **(env or {})}, **options)

    def run(self, *argv, env=None, **options):
        """Runs one of the product's programs to its end, as commands.run does."""
        return commands.run(argv, env={**self.env, **(env or {})}, **options)

    def take_sanitizer_reports(self):
        """The reports written since the last call."""
        reports = []
        for path in self._reports.iterdir():
            reports.append(path.read_text(errors="replace"))
            path.unlink()
        return [report for report in reports if any(mark in report for mark in SANITIZER_MARKS)]
