"""The ROFS side of a cluster."""
import fcntl
import json
import os
import random
from pathlib import Path

from . import commands
from .mounts import mounts_under
from .needs import need
from .users import ME

NO_MOUNT = ("--no-mount",)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def make_tree(top, files, user=ME):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
    for path in [top, *top.rglob("*")]:
        os.chown(path, user.uid, user.gid)
    return top


def differences(source, mount, user=ME):
    return commands.run(["rsync", "-aHXnci", "--delete", f"{source}/", f"{mount}/"],
                        user=user).stdout


def loop_devices(image):
    """Those that a mount of that version has attached, on the whole machine."""
    found = []
    for setting in Path("/sys/block").glob("loop*/loop"):
        try:
            with open(f"/dev/{setting.parent.name}", "rb") as device:
                status = fcntl.ioctl(device, 0x4C05, bytes(232))  # LOOP_GET_STATUS64
        except OSError:
            continue
        if image["id"].encode() in status:
            found.append(setting.parent.name)
    return found


class Images:
    def __init__(self, cluster):
        self.cluster = cluster
        self.product = cluster.product

    def words(self, *words, node=0):
        return [self.product.rofs, "-c", self.cluster.config(node), *words]

    def run(self, *words, node=0, **options):
        options.setdefault("user", self.cluster.owner)
        return self.product.run(*self.words(*words, node=node), **options)

    def json(self, command, *words, **options):
        return json.loads(self.run(command, "--json", *words, **options).stdout)

    def refusal(self, *words, status=1, **options):
        """The one line in which rofs refuses."""
        result = self.run(*words, check=False, **options)
        assert (result.returncode, result.stderr.count("\n")) == (status, 1), result
        return result.stderr

    def build(self, source, label, *words, **options):
        return self.json("build", "--quick", source, label, *words, **options)

    def labels(self, *words, **options):
        return [f"{image['name']}:{image['version']}"
                for image in self.json("list", *words, **options)["images"]]

    def mount(self, label, *words, **options):
        """Only child processes may touch the path that it returns."""
        may_mount = commands.run(["test", "-w", "/dev/fuse"], check=False,
                                 user=options.get("user", self.cluster.owner))
        need(may_mount.returncode == 0, "a /dev/fuse that users may open")
        return Path(self.run("mount", label, *words, **options).stdout.rstrip("\n"))

    def mounts(self):
        return mounts_under(self.cluster.directory)

    def server(self, index=0):
        return self.cluster.server_status(index, "rofs")

    def stored(self, image, server=0):
        return self.cluster.directory / f"images/{server}/{image['id']}.img"

    def configure(self, **settings):
        """Changes [rofs], and restarts."""
        self.cluster.down()
        self.cluster.configure("rofs", **settings)
        self.cluster.up()
