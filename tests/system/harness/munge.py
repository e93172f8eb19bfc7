"""A real munged on a socket of its own, and a node that has MUNGE in the place of the key."""
import os
import re
import signal
import struct

from . import commands, wire
from .mounts import detach_mounts_under
from .needs import need_programs, need_root
from .users import ME
from .waiting import wait_until

PURPOSE = b"Spillway ticket\0"


class Munged:
    def __init__(self, directory):
        need_root()
        need_programs("munged", "munge")
        directory.mkdir()
        self._directory = directory
        self._daemon = None
        self.socket = directory / "socket"
        (directory / "key").touch(0o600)
        (directory / "key").write_bytes(os.urandom(128))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._daemon.stop()

    def start(self):
        files = [f"--{kind}-file={self._directory / kind}" for kind in ("key", "pid", "seed")]
        self._daemon = commands.Command(["munged", "--foreground", "--force", *files,
                                         "--group-update-time=-1", f"--socket={self.socket}"])
        wait_until(lambda: self.socket.exists() or not self._daemon.is_running(), "munged")
        assert self._daemon.is_running(), self._daemon.output()

    def stop(self):
        self._daemon.send_signal(signal.SIGTERM)
        self._daemon.wait()

    def ticket(self, maker, claimed=None, *, purpose=PURPOSE, options=("--restrict-uid=0",)):
        """What wire.Connection.log_in takes. `maker` encodes it, and says they are `claimed`."""
        who, secret = claimed or maker, os.urandom(32)
        payload = self._directory / "payload"
        payload.write_bytes(purpose + secret + wire.credential(who))
        encoded = commands.run(["munge", f"--socket={self.socket}", f"--input={payload}", *options],
                               user=maker).stdout.strip()
        return secret + struct.pack("<I", 2) + wire.string(encoded)


class KeylessNode:
    """It has no key file and no server's socket, and mounts only what it is told to."""

    def __init__(self, cluster, directory, munged):
        self.product = cluster.product
        self.directory = directory
        self.config = directory / "spillway.conf"
        self._mounts = []
        text = cluster.config().read_text()
        for name in ("lwfs", "hadafs", "rofs", "run", "log"):
            (directory / name).mkdir(parents=True)
            text = re.sub(rf"(?m)^(mount|run_dir|log_dir) = .*/{name}$",
                          rf"\1 = {directory / name}", text)
        text = re.sub(r"(?m)^munge(_socket)? = .*\n", "", text)
        text = re.sub(r"(?m)^key = .*", f"key = {directory}/no-key\nfuse = no\nmunge = yes\n"
                      f"munge_socket = {munged.socket}", text)
        self.config.write_text(text)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for mount in self._mounts:
            mount.send_signal(signal.SIGTERM)
            mount.wait()
        detach_mounts_under(self.directory)

    def mount(self, file_system):
        program = getattr(self.product, f"mount_{file_system}")
        mount = self.product.start(program, "-c", self.config, "--foreground")
        point = self.directory / file_system
        log = self.directory / f"log/mount-{file_system}.log"
        self._mounts.append(mount)
        wait_until(lambda: not mount.is_running() or log.exists() and "mounted" in log.read_text(),
                   "the mount")
        assert mount.is_running(), mount.output()
        return point

    def run(self, program, *words, user=ME, **options):
        """Runs one of the product's programs, named as Product does."""
        return self.product.run(getattr(self.product, program), "-c", self.config, *words,
                                user=user, **options)

    def run_with_libio(self, *argv, env=None, **options):
        return self.run("spillway", "run", "--", *argv,
                        env={**self.product.libio_env, **(env or {})}, **options)
