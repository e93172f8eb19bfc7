"""Jobs under a real Slurm get their buffer, their input and their images, and leave nothing."""
import json
import os
import signal

import pytest

from conftest import make_directory, remove_directory, running_cluster
from harness import commands
from harness.cases import MIB, blob
from harness.images import Images, make_tree
from harness.jobs import Jobs
from harness.mounts import mounts_under
from harness.needs import need, need_programs
from harness.slurm import Slurm
from harness.users import ALICE, BOB, PROJECT_GROUP
from harness.waiting import wait_until

pytestmark = pytest.mark.unsanitized

BUFFER = "pool=default capacity=64MiB"


@pytest.fixture(scope="module")
def running_slurm(private_mounts, installed, top):
    need(private_mounts, "root, and private namespaces")
    directory = make_directory(top)
    with running_cluster(installed, top, servers=2) as cluster:
        source = make_tree(cluster.export / "library", {"physics.py": b"ANSWER = 42\n"}, ALICE)
        Images(cluster).build(source, "library:1", "--share", PROJECT_GROUP, user=ALICE)
        with Slurm(cluster, directory).running() as slurm:
            yield slurm
    remove_directory(directory)


class Site:
    """`home` is Alice's directory as the servers see it, and `lwfs` as she does."""

    def __init__(self, slurm, scratch):
        self.slurm, self.scratch, self.cluster = slurm, scratch, slurm.cluster
        self.jobs = Jobs(slurm.cluster, scratch)
        self.home, self.lwfs = self.jobs.home()

    def script(self, directives, body):
        """In the body, `reach NAME` tells the test, and `await NAME` waits for it."""
        return ("#!/bin/sh\n#SBATCH -N 1\n" + "".join(f"#BB_LUA {line}\n" for line in directives)
                + f"set -e\nreach() {{ touch {self.scratch}/$1; }}\n"
                + f"await() {{ until [ -e {self.scratch}/$1 ]; do sleep 0.05; done; }}\n" + body)

    def submit(self, directives, body, *options, user=ALICE):
        return self.slurm.submit(self.script(directives, body), "-o", self.scratch / "%j.out",
                                 *options, user=user, cwd=self.lwfs if user == ALICE else None)

    def reached(self, name):
        wait_until((self.scratch / name).exists, f"a job to reach {name}")

    def allow(self, name):
        (self.scratch / name).touch()

    def output(self, job):
        return (self.scratch / f"{job}.out").read_text()

    def images(self):
        return [path.name for path in mounts_under(self.cluster.directory / "rofs")]

    def assigned(self):
        listed = json.loads(self.cluster.spillway("assign", "--json").stdout)
        return [each["job"] for each in listed["assignments"]]

    def check_nothing_is_left(self):
        wait_until(lambda: not self.slurm.queue(), "the queue to empty")
        assert self.jobs.ids() == []
        assert self.images() == []
        assert {path.name for path in (self.cluster.directory / "run/jobs").glob("*")} <= {".lock"}
        assert self.assigned() == []
        wait_until(lambda: not self.jobs.pieces(), "the content to go")
        wait_until(lambda: self.slurm.node_state() == "idle", "the node to be idle, not drained")
        assert not self.slurm.buffers()


@pytest.fixture
def site(running_slurm, scratch):
    site = Site(running_slurm, scratch)
    try:
        yield site
        site.check_nothing_is_left()
    finally:
        print(running_slurm.logs(), *(path.read_text() for path in scratch.glob("*.out")))
        if jobs := running_slurm.queue():
            running_slurm.run("scancel", "--hurry", *jobs, check=False)
        site.jobs.tear_all_down()


def test_mpi_job_stages_in_imports_checkpoints_and_stages_out(site, report):
    need_programs("mpirun")
    bench = site.cluster.product.bench
    make_tree(site.home / "my input", {"deep/mesh": blob(3 * MIB)}, ALICE)
    job = site.submit([BUFFER,
                       f"stage_in source='{site.lwfs}/my input/' destination=input/",
                       "stage_out source=ckpt/ destination=%d/runs/%u-%j/",
                       "rofs image=library"], f"""
        cd "$HADAFS_JOB_DIR"
        mkdir ckpt
        cp input/deep/mesh ckpt
        PYTHONPATH={site.cluster.directory}/rofs/library python3 -Bc 'import physics
print(physics.ANSWER)' >ckpt/answer
        export LIBIO_REPORT={report.env["LIBIO_REPORT"]}
        srun --mpi=pmix spillway run {bench} checkpoint -wkF --grid 40x40x40 -o ckpt/state
        reach written; await looked""", "-n", "2")
    site.reached("written")
    assert f"{job} alice running 64.0 MiB" in " ".join(site.slurm.bbstat().split())
    assert commands.run(["ls", site.jobs.directory(job)], user=BOB, check=False).returncode
    site.cluster.spillway("assign", "--job", job, "lwfsd-1")
    site.allow("looked")
    assert site.slurm.wait(job) == "COMPLETED"

    result = site.home / f"runs/alice-{job}"
    assert (result / "mesh").read_bytes() == blob(3 * MIB)
    assert (result / "answer").read_text() == "42\n"
    assert {path.stat().st_uid for path in (site.home / "runs").rglob("*")} == {ALICE.uid}
    commands.run(["mpirun", "-np", "1", bench, "checkpoint", "-rF", "-o", result / "state"])
    assert [line["write_bytes"] >= 40**3 * 40 for line in report.lines()] == [True, True]


def test_cancelled_job_stages_out_what_it_wrote_as_it_ended(site):
    job = site.submit([BUFFER, "stage_out source=last destination=%d/", "rofs image=library:1"], """
        trap 'reach told; await noticed; echo saved >"$HADAFS_JOB_DIR/last"; exit 1' TERM
        reach running; while :; do sleep 0.1 || :; done""")
    site.reached("running")
    site.slurm.run("scancel", job, user=ALICE)
    site.reached("told")
    wait_until(lambda: "waiting for its nodes" in site.slurm.bbstat(), "the stage-out to wait")
    site.allow("noticed")
    assert site.slurm.wait(job) == "CANCELLED"
    assert (site.home / "last").read_text() == "saved\n"


def test_jobs_that_end_before_they_write_leave_nothing(site):
    make_tree(site.home / "input", {"f": b"x"}, ALICE)
    directives = [BUFFER, "stage_in source=%d/input destination=.",
                  "stage_out source=ckpt/ destination=%d/out/"]
    failed = site.submit(directives, "exit 3", "--exclusive")
    assert site.slurm.wait(failed) == "FAILED"

    blocker = site.submit([], "reach running; await end", "--exclusive")
    site.reached("running")
    pending = site.submit(directives, "true")
    wait_until(lambda: site.slurm.field(pending, "BurstBufferState") == "staged-in", "stage-in")
    assert site.slurm.field(pending, "JobState") == "PENDING"
    assert site.jobs.shell(pending, "cat input/f").stdout == "x"
    assert site.slurm.buffers() == {pending}
    site.slurm.run("scancel", pending, user=ALICE)
    wait_until(lambda: site.slurm.field(pending, "BurstBufferState") == "complete"
               or site.slurm.has_abandoned(pending), "its teardown to end")
    assert site.slurm.field(pending, "JobState") == "CANCELLED"
    if site.slurm.has_abandoned(pending):
        site.jobs.run("teardown", pending, "--hurry")
    site.allow("end")
    wait_until(lambda: site.slurm.field(blocker, "JobState") == "COMPLETED", "a plain job to end")
    assert not (site.home / "out").exists()


def test_failed_stage_out_keeps_the_data_and_tells_the_user_where(site):
    (site.home / "roots").mkdir()
    job = site.submit([BUFFER, "stage_out source=result destination=%d/roots/"],
                      'echo precious >"$HADAFS_JOB_DIR/result"')
    site.slurm.wait(job)
    kept = str(site.jobs.directory(job))
    assert f"its data is kept in {kept}" in site.slurm.show(job)
    assert "Permission denied" in site.slurm.show(job)
    assert f"in {kept}" in site.slurm.bbstat()
    assert site.jobs.shell(job, "cat result").stdout == "precious\n"
    site.slurm.run(site.slurm.glue / "sweep", "--grace", "0", user=site.slurm.user)

    os.chown(site.home / "roots", ALICE.uid, ALICE.gid)
    for verb in "stage-out", "teardown":
        site.slurm.run("spillway", "job", verb, job, user=ALICE)
    assert (site.home / "roots/result").read_text() == "precious\n"


def test_two_jobs_share_an_image_until_the_last_has_ended(site):
    usual = site.cluster.directory / "rofs/library"
    reading = f'cat {usual}/physics.py "$ROFS_JOB_DIR/library/physics.py"'
    jobs = [site.submit(["rofs image=library"],
                        f"reach {name}-runs; await {name}-may-end; {reading}", user=user)
            for name, user in (("first", ALICE), ("second", BOB))]
    site.reached("first-runs")
    site.reached("second-runs")
    for name, job in zip(("first", "second"), jobs):
        assert site.images() == ["library"]
        site.allow(f"{name}-may-end")
        assert site.slurm.wait(job) == "COMPLETED"
        assert site.output(job) == "ANSWER = 42\n" * 2


def test_controller_restarts_while_one_job_runs_and_another_stages_out(site):
    def submit(name):
        directives = BUFFER, f"stage_out source={name} destination=%d/", "rofs image=library"
        return site.submit(directives, f"""
            trap '' TERM
            reach {name}-runs; await {name}-may-end
            echo {name} >"$HADAFS_JOB_DIR/{name}" """)

    running, ending = submit("running"), submit("ending")
    site.reached("running-runs")
    site.reached("ending-runs")
    site.slurm.run("scancel", ending, user=ALICE)
    wait_until(lambda: site.jobs.show(ending)["state"] == "staging-out", "the stage-out to begin")
    site.slurm.stop("slurmctld")
    site.allow("ending-may-end")
    site.slurm.start("slurmctld")
    site.allow("running-may-end")
    assert [site.slurm.wait(job) for job in (running, ending)] == ["COMPLETED", "CANCELLED"]
    for name in "running", "ending":
        assert (site.home / name).read_text() == f"{name}\n"


@pytest.mark.parametrize("line, cause", [
    ("#BB_LUA stage_ot source=a destination=%d/", 'did you mean "stage_out"?'),
    ("#BB_LUA pool=defualt capacity=1G", "use pool=default"),
    ("#BB_LUA pool=default capacity=1.5T", '"1.5T" is no capacity'),
    ("#BB_LUA capacity=1G", "it lacks pool="),
    ("#bb_lua pool=default capacity=1G", 'start it with exactly "#BB_LUA "'),
    ("#BB_LUA stage_in source=/etc/shadow destination=.", "not on the global file system"),
    ("#BB_LUA rofs image=$(reboot)", "is not NAME or NAME:VERSION"),
], ids=lambda value: value[:24] if value.startswith("#") else "")
def test_sbatch_refuses_a_typo_with_its_line_and_cause(site, line, cause):
    ended = site.slurm.sbatch(f"#!/bin/sh\n#SBATCH -N 1\n{line}\ntrue\n", check=False)
    assert ended.returncode != 0
    assert f"line 3 ({line}): " in ended.stderr and cause in ended.stderr, ended.stderr


def test_burst_buffer_hook_refuses_a_typo_by_itself(site):
    """It alone checks at a site that does without job_submit.lua, as it does here for sbatch."""
    link = site.slurm.directory / "job_submit.lua"
    link.unlink()
    link.write_text("function slurm_job_submit() return 0 end\n"
                    "function slurm_job_modify() return 0 end\n")
    try:
        ended = site.slurm.sbatch("#!/bin/sh\n#BB_LUA rofs imag=library\ntrue\n", check=False)
    finally:
        text = (site.slurm.glue / "job_submit.lua").read_text()
        later = link.stat().st_mtime + 1  # Slurm reloads it by its time, in seconds
        link.write_text(text)
        os.utime(link, (later, later))
    assert "burst_buffer/lua: spillway: line 2" in ended.stderr and '"image"?' in ended.stderr


def test_mistakes_hold_the_job_and_drain_no_node(site):
    images = Images(site.cluster)
    bobs, _ = site.jobs.home(BOB)
    images.build(make_tree(bobs / "private", {"f": b"secret"}, BOB), "bobs", user=BOB)
    mistakes = {"rofs image=bobs": "bobs", "rofs image=absent": "absent",
                f"stage_in source={bobs}/private destination=.": "Permission denied",
                "stage_in source=%d/late destination=.": "No such file"}
    jobs = [site.submit([BUFFER, line], 'cat "$HADAFS_JOB_DIR/late"') for line in mistakes]
    for job, cause in zip(jobs, mistakes.values()):
        wait_until(lambda: site.slurm.field(job, "Priority") == "0"
                   and site.slurm.field(job, "BurstBufferState") in ("complete", "pending"),
                   "the job to be held")
        assert cause in site.slurm.show(job).partition("SystemComment=")[2]
    site.slurm.run("scancel", *jobs[:-1], user=ALICE)
    make_tree(site.home, {"late": b"there now"}, ALICE)
    site.slurm.run("scontrol", "release", jobs[-1])
    assert site.slurm.wait(jobs[-1]) == "COMPLETED"
    assert site.output(jobs[-1]) == "there now"


def test_image_that_vanishes_before_the_start_fails_only_its_job(site):
    images = Images(site.cluster)
    images.build(make_tree(site.home / "tree", {"f": b"x"}, ALICE), "fleeting:1", user=ALICE)
    site.submit([], "reach running; await end", "--exclusive")
    site.reached("running")
    job = site.submit(["rofs image=fleeting"], 'spillway run cat "$ROFS_JOB_DIR/fleeting/f"')
    wait_until(lambda: site.slurm.field(job, "BurstBufferState") == "staged-in", "the setup")
    images.run("remove", "fleeting:1", user=ALICE)
    site.allow("end")
    assert site.slurm.wait(job) == "FAILED"
    assert "cannot mount fleeting:1" in site.output(job)


def test_directive_text_meets_no_shell_and_the_capacity_holds(site):
    name = "$(echo a); `echo b` \"&| $HOME"
    make_tree(site.home, {name: b"plain text"}, ALICE)
    directives = "pool=default capacity=2MB", f"stage_in source='%d/{name}' destination=f"
    job = site.submit(directives, """
        cd "$HADAFS_JOB_DIR"; cat f; spillway job show --json "$SLURM_JOB_ID" >&2
        dd if=/dev/zero of=large bs=1M count=3 conv=fsync""", "-e", site.scratch / "errors")
    assert site.slurm.wait(job) == "FAILED"
    assert site.output(job) == "plain text"
    shown, end = json.JSONDecoder().raw_decode(errors := (site.scratch / "errors").read_text())
    assert shown["capacity"] == 2_000_000
    assert "Disk quota exceeded" in errors[end:]


def test_while_hadafs_is_down_jobs_run_and_no_node_is_drained(site):
    servers = [f"hadafsd-{number}" for number in range(site.cluster.servers)]
    try:
        for server in servers:
            site.cluster.kill(server)
        job = site.submit([], "true")
        wait_until(lambda: site.slurm.field(job, "JobState") == "COMPLETED", "a plain job to end")
        assert "spillway: " in site.slurm.bbstat()
    finally:
        site.cluster.up()


def test_sweep_clears_up_after_a_job_that_slurm_has_lost(site):
    site.jobs.setup(f"stage_out source=f destination={site.lwfs}/", "rofs image=library", job="999")
    site.jobs.run("attach", "999")
    site.jobs.shell("999", "echo orphan >f")
    by_hand = site.jobs.setup(job="999-by-hand")
    alive = site.submit([BUFFER], "reach running; await end")
    site.reached("running")
    site.slurm.run("env", "SQUEUE_USERS=root", site.slurm.glue / "sweep", "--grace", "0",
                   user=site.slurm.user)
    site.slurm.run(site.slurm.glue / "sweep", "--grace", "0", "--local")
    assert site.jobs.ids() == [alive, by_hand]
    assert (site.home / "f").read_text() == "orphan\n"
    site.jobs.run("teardown", by_hand)
    site.allow("end")
    assert site.slurm.wait(alive) == "COMPLETED"


@pytest.mark.long
def test_job_that_times_out_stages_out(site):
    job = site.submit([BUFFER, "stage_out source=f destination=%d/"],
                      'echo so far >"$HADAFS_JOB_DIR/f"; sleep 600', "--time=1")
    assert site.slurm.wait(job, 200) == "TIMEOUT"
    assert (site.home / "f").read_text() == "so far\n"


@pytest.mark.long
def test_job_that_was_staged_in_when_the_controller_restarted_is_staged_in_again(site):
    make_tree(site.home, {"f": b"input"}, ALICE)
    site.submit([], "reach running; await end", "--exclusive")
    site.reached("running")
    job = site.submit([BUFFER, "stage_in source=%d/f destination=."], 'cat "$HADAFS_JOB_DIR/f"')
    wait_until(lambda: site.slurm.field(job, "BurstBufferState") == "staged-in", "the stage-in")
    site.slurm.stop("slurmctld")
    site.slurm.start("slurmctld")
    site.allow("end")
    assert site.slurm.wait(job, 200) == "COMPLETED"
    assert site.output(job) == "input"


@pytest.mark.long
def test_array_tasks_and_a_requeued_job_each_get_their_own(site):
    array = site.submit([BUFFER, "stage_out source=f destination=%d/task-%a"],
                        'echo "$SLURM_ARRAY_TASK_ID" >>"$HADAFS_JOB_DIR/f"', "--array=1-3")
    job = site.submit([BUFFER, "stage_out source=./ destination=%d/runs/"], """
        touch "$HADAFS_JOB_DIR/run${SLURM_RESTART_COUNT:-0}"; ls "$HADAFS_JOB_DIR"
        [ -n "$SLURM_RESTART_COUNT" ] || { reach running; sleep 600; }""")
    site.reached("running")
    site.slurm.run("scontrol", "requeue", job)
    wait_until(lambda: not site.slurm.queue(), f"jobs {array} and {job}", 300)
    assert [(site.home / f"task-{n}").read_text() for n in (1, 2, 3)] == ["1\n", "2\n", "3\n"]
    assert sorted(os.listdir(site.home / "runs")) == ["run0", "run1"]
    assert site.output(job) == "run1\n"


@pytest.mark.long
def test_job_whose_node_dies_stages_out_without_it(site):
    job = site.submit([BUFFER, "stage_out source=f destination=%d/", "rofs image=library"],
                      'echo so far >"$HADAFS_JOB_DIR/f"; reach running; await end', "--no-requeue")
    site.reached("running")
    site.slurm.stop("slurmd", signal.SIGKILL)
    site.slurm.run("scontrol", "update", "node=node1", "state=down", "reason=dead")
    assert site.slurm.wait(job, 200) == "NODE_FAIL"
    assert (site.home / "f").read_text() == "so far\n"
    site.allow("end")
    site.slurm.start("slurmd")
    site.slurm.run("scontrol", "update", "node=node1", "state=resume")
    site.jobs.run("sweep", "--local", "--grace", "0", "--alive", "")
