"""
Machines on one network, each in mount, network, UTS and PID namespaces of its own. One has the
host's /usr, /etc and /var under overlays, and none of its other files, so whatever is installed
there ends with it. Nothing is booted: stand_ins/ has what takes the place of systemd and of scp.
"""
import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from .commands import Command, run
from .mounts import detach_mounts_under, mount_tmpfs
from .waiting import PATIENCE, wait_until

STAND_INS = Path(__file__).parent / "stand_ins"
NAMESPACES = ("--mount", "--net", "--uts", "--ipc", "--pid")

# The first process of a machine. It lives until its input ends, and takes all others with it.
INIT = """
cd "$1"
mount --rbind . . && cd "$1"
mount -t proc proc proc
pivot_root . mnt && cd / && umount --lazy /mnt
hostname "$0"
echo ready
read -r
"""


def bind(source, target):
    target.mkdir(parents=True, exist_ok=True)
    run(["mount", "--rbind", source, target])


def cover(root, changes):
    """Makes `root` a writable likeness of the host."""
    for name in ("usr", "etc", "var"):
        upper, work = changes / name, changes / f"{name}-work"
        for directory in (upper, work, root / name):
            directory.mkdir(parents=True)
        run(["mount", "-t", "overlay", "overlay", root / name, "-o",
             f"lowerdir=/{name},upperdir={upper},workdir={work}"])
    for link in Path("/").iterdir():
        if link.is_symlink() and os.readlink(link).startswith("usr/"):
            (root / link.name).symlink_to(os.readlink(link))
    for name in ("proc", "mnt", "root", "home", "tmp", "run/lock", "run/systemd/system"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for name in ("dev", "sys"):
        bind(f"/{name}", root / name)


def forget_the_host(root):
    """It has no mirror to ask, no mounts to make, and no rule against starting services."""
    for name in ("var/lib/apt/lists", "etc/apt/sources.list.d", "etc/systemd/system", "usr/local"):
        mount_tmpfs(root / name, "mode=755")
    for name in ("etc/apt/sources.list", "usr/sbin/policy-rc.d", "var/lib/man-db/auto-update",
                 "etc/resolv.conf", "etc/hosts", "etc/fstab", "etc/spillway.conf"):
        (root / name).unlink(missing_ok=True)
    for rule in (root / "etc/dpkg/dpkg.cfg.d").glob("*"):
        rule.unlink()
    (root / "etc/fstab").touch()


class Machine:
    def __init__(self, name, root, stack):
        self.name, self.root, self._stack = name, root, stack
        self.pid = None

    def start(self):
        reading, writing = os.pipe()
        holder = Command(["unshare", *NAMESPACES, "--fork", "bash", "-ec", INIT, self.name,
                          self.root], stdin=reading)
        os.close(reading)
        self._stack.callback(holder.wait)
        self._stack.callback(os.close, writing)
        wait_until(lambda: holder.output()[0] or not holder.is_running(), self.name)
        assert holder.is_running(), holder.output()
        self.pid = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())

    def begin(self, script, user="root"):
        become = [] if user == "root" else [
            "setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        home = "/root" if user == "root" else f"/home/{user}"
        return Command(["nsenter", *NAMESPACES, f"--target={self.pid}", *become, "env", "-C", home,
                        f"HOME={home}", f"USER={user}", "bash", "-exc", script])

    def run(self, script, **options):
        """Runs a shell script that must succeed, and returns what it printed."""
        return run_on([self], script, **options)[0]


def run_on(machines, script, timeout=3 * PATIENCE, **options):
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(each.begin(script, **options)) for each in machines]
        results = [command.wait(timeout) for command in started]
    for machine, ended in zip(machines, results):
        assert ended.returncode == 0, f"on {machine.name}:\n{ended.stdout}{ended.stderr}"
    return [ended.stdout for ended in results]


def connect(machines, stack):
    switch = stack.enter_context(Command(["unshare", "--net", "sh", "-c", "echo; exec cat"],
                                         stdin=subprocess.PIPE))
    wait_until(lambda: switch.output()[0], "the switch")

    def configure(pid, *lines):
        run(["nsenter", "--net", f"--target={pid}", "sh", "-ec",
             "\n".join(f"ip {line}" for line in lines)])

    configure(switch.pid, "link add switch up type bridge")
    hosts = "127.0.0.1 localhost\n"
    for number, machine in enumerate(machines, 1):
        configure(switch.pid, f"link add port{number} type veth peer eth0 netns {machine.pid}",
                  f"link set port{number} master switch up")
        configure(machine.pid, "link set lo up", f"address add 192.0.2.{number}/24 dev eth0",
                  "link set eth0 up")
        hosts += f"192.0.2.{number} {machine.name}\n"
    for machine in machines:
        (machine.root / "etc/hosts").write_text(hosts)


@contextlib.contextmanager
def machines(directory, disks):
    """
    `disks` is {machine's name: {path: the host's directory to put there}}. Gives {name: Machine}.
    The caller is root, in a private mount namespace.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(detach_mounts_under, directory)
        mount_tmpfs(directory, "mode=755")
        made = {name: Machine(name, directory / name, stack) for name in disks}
        for name, machine in made.items():
            cover(machine.root, directory / f"{name}-changes")
            forget_the_host(machine.root)
            (machine.root / "usr/bin/systemctl").rename(machine.root / "usr/bin/systemctl.real")
            for stand_in in STAND_INS.iterdir():
                shutil.copy(stand_in, machine.root / "usr/bin")
            for path, source in disks[name].items():
                bind(source, machine.root / path.lstrip("/"))
        for machine in made.values():
            for peer in made.values():
                bind(peer.root / "etc", machine.root / "run/peers" / peer.name / "etc")
            machine.start()
        connect(made.values(), stack)
        yield made
