"""Servers and nodes in network namespaces, on one switch, with nftables to cut them off."""
import contextlib
import json
import os
import secrets
import signal
import uuid
from pathlib import Path

from . import commands
from .mounts import detach_mounts_under, mounts_under
from .process import Process
from .product import SANITIZER_MARKS
from .waiting import wait_until

WAYS = ("fuse", "libio", "unmounted")
STATUS_XATTR = "system.lwfs.status"
BOOT_ID = "/proc/sys/kernel/random/boot_id"

# Threads that were stopped in these are not about to touch a file. The kernel's numbers differ.
_IDLE_CALLS = {"x86_64": {35, 128, 202, 219, 230, 232, 271, 281, 7},
               "aarch64": {22, 73, 98, 101, 115, 128, 137}}


class Host:
    """A network namespace. It lasts as long as the pipe to the `cat` in it."""

    def __init__(self, stack, address=None):
        self.address = address
        reading, writing = os.pipe()
        stack.callback(os.close, writing)
        holder = stack.enter_context(commands.Command(["unshare", "--net", "cat"], stdin=reading))
        os.close(reading)
        self.pid = holder.pid
        wait_until(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "cat\n", "a namespace")
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def shell(self, *lines):
        commands.run([*self.enter, "sh", "-ec", "\n".join(lines)])

    def drop(self, *, incoming=None, outgoing=None):
        """Each is None, or an nftables match such as "ip saddr 10.0.0.1", or "" for all."""
        rules = "".join(f"chain cut_{hook} {{ type filter hook {hook} priority 0; {match} drop; }};"
                        for hook, match in (("input", incoming), ("output", outgoing))
                        if match is not None)
        commands.run([*self.enter, "nft", f"table ip cut {{ {rules} }}"])

    def cut(self, other=None):
        """From `other`, or from everyone."""
        self.drop(incoming=f"ip saddr {other.address}" if other else 'iif != "lo"',
                  outgoing=f"ip daddr {other.address}" if other else 'oif != "lo"')

    def mend(self):
        commands.run([*self.enter, "nft", "flush ruleset"])


class Server(Host):
    def __init__(self, network, stack, index):
        super().__init__(stack, f"10.77.0.{index + 1}")
        self._network = network
        self.index = index
        self.name = f"{network.file_system}d-{index}"
        self.command = None
        self._boot = None
        self.env = {}

    def start(self):
        network = self._network
        boot = ["unshare", "--mount", "sh", "-c", f'mount --bind "$0" {BOOT_ID} && exec "$@"',
                self._boot] if self._boot else []
        started = self.log().count(" serving ")
        self.command = network.start(
            *self.enter, *boot, network.product.prefix / f"sbin/{network.file_system}d",
            "-c", network.directory / "servers.conf", "--index", self.index, env=self.env)
        wait_until(lambda: self.log().count(" serving ") > started or not self.is_running(),
                   f"{self.name} to start")
        assert self.is_running(), self.command.wait().stderr

    def is_running(self):
        return self.command.is_running()

    def log(self):
        path = self._network.directory / f"log/{self.name}.log"
        return path.read_text() if path.exists() else ""

    def kill(self, number=signal.SIGKILL):
        if self.is_running():
            self.command.send_signal(number)
        self.command.wait()

    def boot_anew(self):
        """From its next start, it has another boot id."""
        self._boot = self._network.directory / f"boot-{secrets.token_hex(4)}"
        self._boot.write_text(f"{uuid.uuid4()}\n")

    def pause(self, *, anywhere=False):
        """Unless `anywhere`, no call is under way: only a fence could stop such a one."""
        idle = _IDLE_CALLS[os.uname().machine]

        def try_to_pause():
            commands.pause_process(self.command.pid)
            if anywhere or all(int(text.split()[0]) in idle
                               for text in commands.read_threads(self.command.pid, "syscall")):
                return True
            self.resume()
            return False
        wait_until(try_to_pause, "a moment with no call under way")

    def resume(self):
        self.command.send_signal(signal.SIGCONT)

    def status(self):
        done = self._network.spillway("status", "--json", host=self, check=False,
                                      config=self._network.directory / f"{self.name}.conf")
        return json.loads(done.stdout)["servers"][0]


class Node(Host):
    """Its home is the server with the same number."""

    def __init__(self, network, stack, index):
        super().__init__(stack, f"10.77.1.{index + 1}")
        self._network = network
        self.index = index
        self.directory = network.directory / f"node{index}"
        self.command = self._witness = None

    def path(self, way):
        return self.directory / ("unmounted" if way == "unmounted" else "mounted")

    def config(self, way):
        return self.path(way).with_suffix(".conf")

    def mount(self, options="hard"):
        network = self._network
        self.path("fuse").mkdir()
        self.command = network.start(
            *self.enter, network.product.prefix / f"sbin/mount.{network.file_system}", "-o",
            options, "--foreground", "-c", self.config("fuse"))
        wait_until(lambda: " mounted " in self.log() or not self.command.is_running(), "a mount")
        assert self.command.is_running(), self.command.wait().stderr

    def log(self):
        return self.command.output()[1] if self.command and self.command.is_running() else ""

    def server(self):
        """The one that its mount now sends new work to."""
        self._witness = self._witness or self.process("fuse")
        status = json.loads(self._witness.os.getxattr(".", STATUS_XATTR))
        return next(server for server in self._network.servers
                    if status["server"].startswith(f"{server.address}:"))

    def process(self, way, env=None):
        """A Process in the root of the file system."""
        product = self._network.product
        launcher = [] if way == "fuse" else [product.spillway, "-c", self.config(way), "run", "--"]
        if way != "unmounted" and not self.command:
            self.mount()
        process = Process([*self.enter, *launcher, "env", f"--chdir={self.path(way)}"],
                          self._network.modules,
                          env={**(product.libio_env if launcher else {}), **(env or {})})
        self._network.processes.append(process)
        return process


class Network:
    """
    `cluster` and `service` are further keys for [cluster], and for [lwfs] or [hadafs]. Servers that
    are `apart` have a boot id each, as on machines of their own.
    """

    def __init__(self, product, modules, directory, *, servers=2, nodes=1, file_system="lwfs",
                 cluster=None, service=None, apart=False):
        self.product, self.modules, self.directory = product, modules, directory
        self.file_system = file_system
        self.export = directory / "global"
        self.processes = []
        self._shape = servers, nodes
        self._cluster = {"key": directory / "key", "failover": 1, "spin_us": 0, **(cluster or {})}
        self._service = service or {}
        self._apart = apart
        self._daemons = []
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        with self._stack as stack:
            switch = Host(stack)
            self.servers = [Server(self, stack, index) for index in range(self._shape[0])]
            self.nodes = [Node(self, stack, index) for index in range(self._shape[1])]
            stack.callback(self._take_down)
            self._wire(switch, self.servers + self.nodes)
            self._configure()
            for server in self.servers if self._apart else ():
                server.boot_anew()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @staticmethod
    def _wire(switch, hosts):
        switch.shell("ip link add name switch up type bridge", *(
            f"ip link add name p{n} master switch up type veth peer name eth0 netns {host.pid}"
            for n, host in enumerate(hosts)))
        for host in hosts:
            host.shell(f"ip address add {host.address}/16 dev eth0", "ip link set eth0 up",
                       "ip link set lo up")

    def _write_config(self, path, servers, cluster, service, rest=""):
        served = {"export": self.export} if self.file_system == "lwfs" else {}
        sections = {
            "cluster": {**self._cluster, **cluster},
            self.file_system: {"servers": ",".join(server.address for server in servers),
                               "root_squash": "no", **served, **self._service, **service}}
        path.write_text("".join(
            f"[{title}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
            for title, keys in sections.items()) + rest)

    def _configure(self):
        for name in ("global", "log", "run"):
            (self.directory / name).mkdir()
        (self.directory / "key").touch(0o600)
        (self.directory / "key").write_text(secrets.token_hex(32) + "\n")
        stores = "".join(f"[{server.name}]\nstore = {self.directory / server.name}\n"
                         for server in self.servers if self.file_system == "hadafs")
        places = {"run_dir": self.directory / "run", "log_dir": self.directory / "log",
                  "state_dir": self.directory / "run"}
        self._write_config(self.directory / "servers.conf", self.servers, places, {}, stores)
        for server in self.servers:
            self._write_config(self.directory / f"{server.name}.conf", [server], {}, {})
        for node in self.nodes:
            node.directory.mkdir()
            for way, fuse in (("fuse", "yes"), ("unmounted", "no")):
                self._write_config(node.config(way), self.servers,
                                   {"node": node.index, "fuse": fuse, "run_dir": node.directory},
                                   {"mount": node.path(way)})

    def up(self):
        """Starts the servers that are not running."""
        for server in self.servers:
            if not server.command or not server.is_running():
                server.start()
        return self

    def start(self, *argv, **options):
        self._daemons.append(self.product.start(*argv, **options))
        return self._daemons[-1]

    def spillway(self, *arguments, host=None, config=None, **options):
        return self.product.run(*(host or self.nodes[0]).enter, self.product.spillway, "-c",
                                config or self.nodes[0].config("unmounted"), *arguments, **options)

    def _take_down(self):
        logs = [f"--- node{node.index}\n{node.log()[-6000:]}" for node in self.nodes]
        logs += [f"--- {server.name}\n{server.log()[-6000:]}" for server in self.servers]
        for process in self.processes:
            if process.command.is_running():
                process.command.send_signal(signal.SIGKILL)
        ended = [daemon.stop() for daemon in reversed(self._daemons)]
        detach_mounts_under(self.directory)
        errors = "".join(done.stderr for done in ended + [each.stop() for each in self.processes])
        print("".join(logs))
        assert not mounts_under(self.directory)
        assert not any(mark in errors for mark in SANITIZER_MARKS), errors
