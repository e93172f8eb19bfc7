"""A place on each side of a copy by hadash, and ways to fill and compare trees."""
import base64
import json
import os
import random
import socket
from pathlib import Path

from . import commands
from .cases import KIB, MIB, blob, put
from .needs import need_programs
from .users import ME

LAYOUT = "system.hadafs.layout"
ODD_NAMES = ("two words", "line\nbreak", "it's \"quoted\"", "-n", "--delete", "*?[a]\\", "é ☃",
             os.fsdecode(b"not \xff\xfe utf-8"), "n" * 255, " ", "...")


class Stage:
    """`far` is a new directory of the global file system, and `near` one of HADAFS."""

    def __init__(self, cluster, workdir, user=ME):
        need_programs("rsync")
        self.cluster, self.workdir, self.user = cluster, workdir, user
        self.process = workdir.process()
        self.near = Path(self.process.os.getcwd())
        self.far = cluster.export / self.near.name
        self.far.mkdir()
        os.chown(self.far, user.uid, user.gid)
        workdir.run("sh", "-c", f"chmod 755 . && chown {user.uid}:{user.gid} .", user=cluster.owner)

    def hadash(self, *arguments, **options):
        return self.cluster.hadash(*arguments, **{"user": self.user, **options})

    def start(self, *arguments):
        product = self.cluster.product
        return product.start(product.hadash, "-c", self.cluster.config(), *arguments,
                             user=self.user)

    def json(self, *arguments, **options):
        return json.loads(self.hadash("--json", *arguments, **options).stdout)

    def fails(self, *arguments, status=1, **options):
        """Gives its complaints."""
        ended = self.hadash(*arguments, check=False, **options)
        assert ended.returncode == status, ended
        return ended.stderr

    def task(self, task_id):
        listed = self.json("tasks", check=False)
        return next((task for task in listed if task["id"] == task_id), None)

    def ends(self, direction):
        """The source's side and the destination's."""
        return (self.far, self.near) if direction == "stage-in" else (self.near, self.far)


def differences(source, copy, *options):
    """What rsync would still do, with times to the nanosecond."""
    return commands.run(["rsync", "-aHXnci", "--delete", "--modify-window=-1", *options,
                         f"{source}/", f"{copy}/"], timeout=600).stdout.splitlines()


def name_in(entry, key="path"):
    exact = entry.get(f"{key}_base64")
    return os.fsdecode(base64.b64decode(exact)) if exact else entry[key]


def contents(top):
    """Each plain file's bytes, by its path from `top`."""
    return {str(path.relative_to(top)): path.read_bytes()
            for path in Path(top).rglob("*") if path.is_file() and not path.is_symlink()}


def is_temporary(path):
    return os.path.basename(path).startswith(".hadash-")


def make_files(top, files):
    for name, data in files.items():
        os.makedirs(Path(top, name).parent, exist_ok=True)
        put(Path(top, name), data)


def random_files(seed, count):
    dice = random.Random(seed)
    sizes = [1, 100, 5 * KIB, 5 * KIB, 70 * KIB, 300 * KIB]
    return {f"d{number % 5}/f{number}": blob(dice.choice(sizes), dice.random())
            for number in range(count)}


def make_awkward_tree(top):
    os.makedirs(top)
    back = os.getcwd()
    os.chdir(top)
    make_files(".", {f"odd/{name}/{name}": os.fsencode(name) for name in ODD_NAMES})
    make_files(".", {"empty": b"", "zeros": bytes(MIB), "large": blob(5 * MIB + 1), "secret": b"s",
                     "closed/inside": b"i", "setuid": b"u", "/".join("d" * 12) + "/deep": b"d"})
    os.mkdir("vacant")
    with open("sparse", "wb") as file:
        for offset in (0, 3 * MIB + 5, 9 * MIB):
            os.pwrite(file.fileno(), blob(5000, offset), offset)
        file.truncate(16 * MIB)
    for number, target in enumerate(("large", "odd", "/etc/passwd", "nowhere\n", "x" * 1000)):
        os.symlink(target, f"link{number}")
    for name in ("twin", "closed/twin", "odd/twin"):
        os.link("secret", name)
    os.link("link0", "linked-link", follow_symlinks=False)
    os.mkfifo("fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    for name in ("secret", "closed", "."):
        os.setxattr(name, "user.note", blob(200))
        os.setxattr(name, "user.empty", b"")
    if os.geteuid() == 0:
        os.setxattr("empty", "trusted.mark", b"t")
        os.mknod("device", 0o020640, os.makedev(1, 3))
        for name in ("setuid", "vacant", "link1"):
            os.lchown(name, 61001, 61000)
    for name, mode in ("secret", 0o400), ("setuid", 0o6755), ("vacant", 0o3770), ("closed", 0o555):
        os.chmod(name, mode)
    for name, time in ("empty", 1), ("link1", 1234567890_123456789), ("vacant", 2**32 * 10**9 + 7):
        os.utime(name, ns=(time, time), follow_symlinks=False)
    os.chdir(back)
