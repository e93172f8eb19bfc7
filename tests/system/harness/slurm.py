"""
Debian's munged, slurmctld and slurmd, set up as docs/slurm.md says. They need the run's private
namespaces: a network of loopback alone, and an /etc that has the users and Spillway's config.
"""
import contextlib
import os
import pwd
import re
import shutil
import signal
from pathlib import Path

from . import commands
from .munge import Munged
from .needs import need, need_programs
from .users import ALICE, BOB, PROJECT_GROUP, User
from .waiting import wait_until

MANUAL = "docs/slurm.md"
GLUE = "share/spillway/slurm"
NAMES = {ALICE: "alice", BOB: "bob"}

BASICS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=slurm
AuthInfo=socket={munged}
StateSaveLocation={top}/state
SlurmdSpoolDir={top}/spool
SlurmctldPidFile={top}/state/slurmctld.pid
SlurmdPidFile={top}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1,sched_min_interval=0
ReturnToService=0
MinJobAge=3600
TmpFS={top}
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=node1 Default=YES MaxTime=10 State=UP
"""


def settings_of_the_manual():
    manual = (Path(__file__).resolve().parents[3] / MANUAL).read_text()
    return re.search(r"(?ms)^```\n(BurstBufferType=.*?)^```", manual)[1]


class Slurm:
    def __init__(self, cluster, directory):
        need_programs("slurmctld", "slurmd", "sbatch", "setpriv")
        self.cluster, self.directory = cluster, directory
        self.glue = directory / "glue"
        self.env = {"SLURM_CONF": str(directory / "slurm.conf"),
                    "PATH": f"{cluster.product.prefix}/bin:{commands.SEARCH_PATH}"}
        account = pwd.getpwnam("slurm")
        self.user = User(account.pw_uid, account.pw_gid)
        self._daemons = {}
        self._scripts = 0
        self._abandoned = set()

    @contextlib.contextmanager
    def running(self):
        # Slurm resolves with AI_ADDRCONFIG, to which 127.0.0.1 alone is no IPv4.
        commands.run(["ip", "address", "replace", "127.0.0.2/8", "dev", "lo"])
        with self._own_etc(), Munged(self.directory / "munge") as munged:
            self._configure(munged)
            try:
                self.start("slurmctld")
                self.start("slurmd")
                wait_until(lambda: self.node_state() == "idle", "the node to register")
                yield self
            finally:
                self._stop_all()

    @contextlib.contextmanager
    def _own_etc(self):
        upper, work = self.directory / "etc", self.directory / "etc-work"
        upper.mkdir()
        work.mkdir()
        users = "".join(f"{name}:x:{user.uid}:{user.gid}::/:/bin/sh\n"
                        for user, name in NAMES.items())
        (upper / "passwd").write_text(users + Path("/etc/passwd").read_text())
        (upper / "group").write_text(f"project:x:{PROJECT_GROUP}:{','.join(NAMES.values())}\n"
                                     + Path("/etc/group").read_text())
        config = self.cluster.config().read_text()
        key = shutil.copy(re.search(r"(?m)^key = (.*)", config)[1], self.directory / "key")
        os.chown(key, self.user.uid, self.user.gid)
        (upper / "spillway.conf").write_text(re.sub(r"(?m)^key = .*", f"key = {key}", config))
        mounted = commands.run(["mount", "-t", "overlay", "overlay", "/etc", "-o",
                                f"lowerdir=/etc,upperdir={upper},workdir={work}"], check=False)
        need(mounted.returncode == 0, f"overlayfs: {mounted.stderr}")
        try:
            yield
        finally:
            commands.run(["umount", "--lazy", "/etc"])

    def _configure(self, munged):
        """The glue names the prefix that it was built for, which is not where the tests have it."""
        product = self.cluster.product
        prefix = f"/{product.prefix.relative_to(product.destdir)}"
        shutil.copytree(product.prefix / GLUE, self.glue)
        for path in self.glue.iterdir():
            path.write_text(path.read_text().replace(f"{prefix}/{GLUE}", str(self.glue))
                            .replace(f"{prefix}/bin/spillway", str(product.spillway)))
        for name in "burst_buffer.lua", "job_submit.lua", "burst_buffer.conf":
            (self.directory / name).symlink_to(self.glue / name)
        for name in "state", "spool":
            (self.directory / name).mkdir()
        os.chown(self.directory / "state", self.user.uid, self.user.gid)
        (self.directory / "slurm.conf").write_text(
            BASICS.format(top=self.directory, munged=munged.socket)
            + settings_of_the_manual().replace(f"/usr/{GLUE}", str(self.glue)))

    def start(self, daemon):
        is_node = daemon == "slurmd"
        self._daemons[daemon] = commands.Command(
            ["setpriv", "--pdeathsig", "TERM", daemon, "-D", *(["-N", "node1"] * is_node)],
            env=self.env, cwd=self.directory / "state", **({} if is_node else {"user": self.user}))
        if not is_node:
            wait_until(lambda: not self._daemons[daemon].is_running()
                       or self.run("scontrol", "ping", check=False).returncode == 0, daemon)
        assert self._daemons[daemon].is_running()

    def stop(self, daemon, number=signal.SIGTERM):
        command = self._daemons.pop(daemon)
        command.send_signal(number)
        print(f"--- {daemon}\n{command.wait().stderr[-6000:]}")

    def _stop_all(self):
        try:
            if len(self._daemons) == 2 and (jobs := self.queue()):
                self.run("scancel", "--hurry", *jobs, check=False)
                wait_until(lambda: not self.queue(), "the jobs to end")
        finally:
            for daemon in list(self._daemons):
                self.stop(daemon)

    def logs(self):
        return "".join(f"--- {name}\n{daemon.output()[1][-5000:]}"
                       for name, daemon in self._daemons.items())

    def run(self, *argv, **options):
        return commands.run(argv, env=self.env, **options)

    def sbatch(self, script, *options, user=ALICE, cwd=None, **more):
        self._scripts += 1
        path = self.directory / f"script-{self._scripts}"
        path.write_bytes(os.fsencode(script))
        return self.run("sbatch", "--parsable", *options, path, user=user, cwd=cwd, **more)

    def submit(self, script, *options, **more):
        return self.sbatch(script, *options, **more).stdout.strip()

    def queue(self):
        return self.run("squeue", "--noheader", "--array", "--format=%A").stdout.split()

    def node_state(self):
        return self.run("sinfo", "--noheader", "--format=%T", check=False).stdout.strip()

    def show(self, job):
        return self.run("scontrol", "show", "job", job).stdout

    def field(self, job, name):
        found = re.search(rf"\b{name}=(\S*)", self.show(job))
        return found and found[1]

    def bbstat(self, user=ALICE):
        return self.run("scontrol", "show", "bbstat", user=user).stdout

    def has_abandoned(self, job):
        """scancel kills a pending job's scripts, and now and then the teardown that it began."""
        if f"teardown for JobId={job} terminated" in self._daemons["slurmctld"].output()[1]:
            self._abandoned.add(job)
        return job in self._abandoned

    def buffers(self):
        """The jobs that hold part of the pool. Slurm goes on counting those it has abandoned."""
        shown = self.run("scontrol", "show", "burst").stdout
        return set(re.findall(r"JobID=(\d+)", shown)) - self._abandoned

    def wait(self, job, timeout=commands.PATIENCE):
        """Gives its state, once its buffer has been seen to."""
        wait_until(lambda: self.field(job, "BurstBufferState") == "complete"
                   and job not in self.queue(), f"job {job} to end", timeout)
        return self.field(job, "JobState")
