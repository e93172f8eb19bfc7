"""A test's own directory on a cluster, and the processes that it starts there."""
import functools
import json
import os
import secrets
import sys

from . import commands
from .process import Process
from .product import SANITIZER_MARKS
from .users import ME

WAYS_IN = ("fuse", "libio")
LAYOUT_XATTR = "system.hadafs.layout"


class Report:
    """What LIBIO says that it did, in the processes that were given `env` and have exited."""

    def __init__(self, scratch):
        self._path = scratch / f"report-{secrets.token_hex(4)}"
        self._path.touch()
        self._path.chmod(0o666)
        self.env = {"LIBIO_REPORT": str(self._path)}

    def lines(self):
        return [json.loads(line) for line in self._path.read_text().splitlines()]

    def total(self, field):
        return sum(line[field] for line in self.lines())


class Workdir:
    """
    Programs start in this directory as `node` sees it, and reach it by `way`, as `user`. They get
    $TMPDIR, which is `scratch`: a local directory that every user may write. On HADAFS, the
    directory is given `layout`. If the cluster mounts nothing, every way is LIBIO's.
    """

    def __init__(self, cluster, scratch, modules, *, way="fuse", user=ME, layout=None):
        self.cluster = cluster
        self.scratch = scratch
        self.way = way
        self.user = user
        self._modules = modules
        self._name = f"test-{secrets.token_hex(4)}"
        self._started = []
        self.is_on_hadafs = cluster.file_system == "hadafs"
        self.layout = layout if self.is_on_hadafs else None
        self._run_as_owner("mkdir", "-m", "777", self.path())
        if self.layout:
            script = "import os, sys; os.setxattr(*map(os.fsencode, sys.argv[1:]))"
            self._run_as_owner(sys.executable, "-S", "-c", script, self.path(), LAYOUT_XATTR,
                               layout)

    def _run_as_owner(self, *argv):
        launcher, env = self.cluster.launcher("libio" if self.cluster.mounts_nothing else "fuse")
        commands.run([*launcher, *argv], env=env, user=self.cluster.owner)

    def path(self, node=0):
        return self.cluster.mount(node) / self._name

    @property
    def backing(self):
        """The directory as the servers of LWFS see it."""
        assert not self.is_on_hadafs, "HADAFS has no backing directory; use stored()"
        return self.cluster.export / self._name

    def stored(self, function, name="."):
        """function(path) on what the servers have: in the export, or as the last node sees it."""
        if not self.is_on_hadafs:
            return function(self.backing / name)
        return self._witness.call(function, name)

    @functools.cached_property
    def _witness(self):
        return self.process(self.cluster.nodes - 1, way="fuse", user=self.cluster.owner)

    def _launch(self, node=0, way=None, user=None, env=None):
        way = "libio" if self.cluster.mounts_nothing else way or self.way
        launcher, settings = self.cluster.launcher(way, node)
        env = {**settings, "TMPDIR": str(self.scratch), "HOME": str(self.scratch), **(env or {})}
        options = {"env": env, "user": user or self.user}
        if self.cluster.mounts_nothing:
            return [*launcher, "env", f"--chdir={self.path(node)}"], options
        return launcher, {**options, "cwd": self.path(node)}

    def process(self, node=0, **where):
        """Starts a Process, which is stopped when the test ends."""
        launcher, options = self._launch(node, **where)
        self._started.append(Process(launcher, self._modules, **options))
        return self._started[-1]

    def start(self, *argv, **where):
        """Starts a Command, which is stopped when the test ends."""
        launcher, options = self._launch(**where)
        self._started.append(commands.Command([*launcher, *argv], **options))
        return self._started[-1]

    def run(self, *argv, check=True, timeout=commands.PATIENCE, **where):
        launcher, options = self._launch(**where)
        return commands.run([*launcher, *argv], check=check, timeout=timeout, **options)

    def stop_processes(self):
        errors = "".join([started.stop().stderr for started in self._started])
        self._started.clear()
        os.write(2, errors.encode())
        assert not any(mark in errors for mark in SANITIZER_MARKS), errors

    def remove(self):
        """Whatever a test has made can be removed through the mount."""
        self._run_as_owner("rm", "-rf", self.path())
