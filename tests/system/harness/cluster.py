"""A cluster on this machine, started by `spillway up`."""
import json
import os
import re
import signal
from pathlib import Path

from .commands import end_process, find_processes
from .mounts import detach_mounts_under, mounts_under
from .product import SANITIZER_MARKS
from .users import ME
from .waiting import wait_until

FILE_SYSTEMS = ("lwfs", "hadafs")


class Cluster:
    """
    `server_paths`, if given, are where each server has the one export mounted. Every cluster has
    both file systems; `file_system` is the one that a method means when it is not told.
    """

    verbs_address = None  # from --verbs

    def __init__(self, product, directory, *, servers=1, nodes=1, consistency="close", export=None,
                 server_paths=(), owner=ME, options=(), file_system="lwfs"):
        export = server_paths[0] if server_paths else export
        self._server_paths = server_paths
        self.product = product
        self.directory = directory
        self.servers = servers
        self.nodes = nodes
        self.consistency = consistency
        self.export = export or directory / "global"
        self.owner = owner
        self.file_system = file_system
        self.mounts_nothing = "--no-mount" in options
        self._options = ["--servers", servers, "--nodes", nodes, "--consistency", consistency,
                         *(["--export", export] if export else []), *options]
        if self.verbs_address:
            self._options += ["--transport", "verbs", "--address", self.verbs_address]
        directory.mkdir(exist_ok=True)
        os.chown(directory, owner.uid, owner.gid)

    def _node_directory(self, node):
        return self.directory / f"node{node}" if node else self.directory

    def config(self, node=0):
        return self._node_directory(node) / "spillway.conf"

    def mount(self, node=0, file_system=None):
        """Only child processes may touch this path: a hung mount must not hang the tests."""
        return self._node_directory(node) / (file_system or self.file_system)

    def spillway(self, *arguments, node=0, **options):
        options.setdefault("user", self.owner)
        return self.product.run(self.product.spillway, "-c", self.config(node), *arguments,
                                **options)

    def hadash(self, *arguments, node=0, **options):
        options.setdefault("user", self.owner)
        return self.product.run(self.product.hadash, "-c", self.config(node), *arguments, **options)

    def up(self):
        """Starts the cluster, or whatever has died in it."""
        is_new = not self.config().exists()
        # The config remembers every option but this one.
        options = [option for option in self._options if is_new or option == "--no-mount"]
        self.product.run(self.product.spillway, "up", self.directory, *options, user=self.owner)
        if is_new and self._server_paths:
            self.down()
            for index, path in enumerate(self._server_paths):
                self.configure(f"lwfsd-{index}", path=path)
            self.up()

    def down(self):
        return self.product.run(self.product.spillway, "down", self.directory, user=self.owner)

    def configure(self, section, **settings):
        """Changes spillway.conf; None removes a key. Daemons see it after down() and up()."""
        text = self.config().read_text()
        if not re.search(rf"^\[{section}\]", text, re.MULTILINE):
            text += f"\n[{section}]\n"
        pattern = rf"(.*?)(^\[{section}\][^\n]*\n)(.*?)(^\[.*)?"
        head, title, body, tail = re.fullmatch(pattern, text, re.MULTILINE | re.DOTALL).groups("")
        for key, value in settings.items():
            body = re.sub(rf"^{key}\s*=.*\n", "", body, flags=re.MULTILINE)
            if value is not None:
                body = f"{key} = {value}\n{body}"
        self.config().write_text(head + title + body + tail)

    def reload(self, daemon, section, **settings):
        """Changes spillway.conf, and waits until `daemon` has read it again."""
        log = self.directory / "log" / f"{daemon}.log"
        before = log.read_text().count("reloaded")
        self.configure(section, **settings)
        os.kill(self.pid(daemon), signal.SIGHUP)
        wait_until(lambda: log.read_text().count("reloaded") > before, "the reload")

    def export_name(self):
        """What a client asks for when it logs in."""
        return self.export if self.file_system == "lwfs" else "default"

    def status(self, node=0):
        return json.loads(self.spillway("status", "--json", node=node, check=False).stdout)

    def server_status(self, index=0, file_system=None):
        name = f"{file_system or self.file_system}d-{index}"
        return next(server for server in self.status()["servers"] if server["name"] == name)

    def mount_status(self, node=0, file_system=None):
        path = str(self.mount(node, file_system))
        return next(mount for mount in self.status(node)["mounts"] if mount["path"] == path)

    def mounts(self):
        """Every mount path, in the order of mounts_under()."""
        return sorted((self.mount(node, name) for node in range(self.nodes)
                       for name in FILE_SYSTEMS), reverse=True)

    def launcher(self, way, node=0):
        """The words before a command, and the environment, that send its I/O by `way`."""
        if way == "fuse":
            return [], {}
        words = [self.product.spillway, "-c", self.config(node), "run", "--"]
        return words, self.product.libio_env

    def pid(self, daemon):
        """The process id of `daemon`, named as its pid file is: "lwfsd-0", "mount-lwfs-1"."""
        return int((self.directory / "run" / f"{daemon}.pid").read_text())

    def kill(self, daemon, number=signal.SIGKILL):
        pid = self.pid(daemon)
        assert pid in self.processes(), f"{daemon} is not running"
        end_process(pid, number)

    def processes(self):
        """The ids of the product's processes that were given a path in this cluster."""
        def is_ours(proc):
            return (Path(os.readlink(f"{proc}/exe")).is_relative_to(self.product.prefix)
                    and os.fsencode(f"{self.directory}/") in Path(proc, "cmdline").read_bytes())
        return find_processes(is_ours)

    def dead_daemons(self):
        running = self.processes()
        names = (path.stem for path in (self.directory / "run").glob("*.pid"))
        return [name for name in names if self.pid(name) not in running]

    def logs(self):
        return "".join(f"--- {path.name}\n{path.read_text(errors='replace')[-6000:]}"
                       for path in sorted((self.directory / "log").glob("*")))

    def destroy(self):
        """Takes the cluster down, by force if need be, and fails if force was needed."""
        try:
            warnings = self.down().stderr if self.config().exists() else ""
        finally:
            processes, mounts = self.processes(), mounts_under(self.directory)
            for pid in processes:
                end_process(pid)
            detach_mounts_under(self.directory)
        assert not processes and not mounts, f"spillway down left {processes} and {mounts}"
        assert "was killed" not in warnings, warnings
        logs = self.logs()
        assert not any(mark in logs for mark in SANITIZER_MARKS), logs


class LocalDirectory:
    """Stands in for a cluster under --reference, to show that a test asks only what POSIX does."""

    file_system = "lwfs"
    mounts_nothing = False

    def __init__(self, directory, *, consistency="close", server_paths=(), owner=ME, **_):
        self._paths = server_paths or (directory,)
        self.export = self._paths[0]
        self.consistency = consistency
        self.owner = owner

    def mount(self, node=0, file_system=None):
        return self._paths[node % len(self._paths)]

    def launcher(self, way, node=0):
        return [], {}

    def up(self):
        os.chown(self.export, self.owner.uid, self.owner.gid)

    def dead_daemons(self):
        return []

    def logs(self):
        return ""

    def destroy(self):
        pass
