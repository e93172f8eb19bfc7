"""`spillway job` by hand: each step can be run again, acts as the user, and loses no output."""
import contextlib
import json
import os
import signal

import pytest

from harness import commands
from harness.cases import MIB, blob
from harness.images import NO_MOUNT, Images, make_tree
from harness.jobs import Jobs
from harness.mounts import mount_tmpfs, mounts_under
from harness.munge import KeylessNode, Munged
from harness.needs import need, need_root
from harness.places import HADAFS_SHAPE
from harness.staging import contents
from harness.users import ALICE, BOB, ORDINARY
from harness.waiting import wait_until


@pytest.fixture
def jobs(shared_cluster, scratch):
    need_root()
    jobs = Jobs(shared_cluster(consistency="close", **HADAFS_SHAPE), scratch)
    yield jobs
    jobs.tear_all_down()


def image(jobs, label, content):
    source = make_tree(jobs.home()[0] / "tree", {"f": content}, ALICE)
    Images(jobs.cluster).build(source, label, user=ALICE)


def read(path):
    return commands.run(["cat", path], user=ALICE).stdout


def test_every_step_can_be_run_twice(jobs):
    home, lwfs = jobs.home()
    make_tree(home / "in", {"a/b": blob(MIB), "closed/c": b"c"}, ALICE)
    (home / "in/closed").chmod(0o555)
    image(jobs, "twice", b"image")
    directives = (f"stage_in source={lwfs}/in/ destination=x/y/", "rofs image=twice",
                  f"stage_out source=x/y/a destination={lwfs}/deep/er/%j/")
    job = jobs.setup(*directives)
    image(jobs, "twice", b"a later version")
    jobs.setup(*directives, job=job)
    for verb in "stage-in", "start", "attach":
        jobs.run(verb, job)
        jobs.run(verb, job)
    env = json.loads(jobs.run("env", "--json", job, user=ALICE).stdout)
    assert env["HADAFS_JOB_DIR"] == str(jobs.directory(job))
    assert read(f"{env['ROFS_JOB_DIR']}/twice/f") == "image"
    jobs.shell(job, "echo changed >x/y/a/b")
    jobs.run("stage-in", job)
    assert jobs.show(job)["nodes"] == 1
    for verb in "detach", "stage-out", "teardown":
        jobs.run(verb, job)
        jobs.run(verb, job)
    assert contents(home / "deep") == {f"er/{job}/a/b": b"changed\n"}
    assert (jobs.ids(), mounts_under(jobs.cluster.directory / "rofs")) == ([], [])
    for verb in "attach", "detach", "teardown":
        jobs.run(verb, "unknown")
    assert "no such job" in jobs.refusal("stage-out", "unknown")


def test_user_runs_a_job_on_a_cluster_of_their_own(shared_cluster, scratch):
    jobs = Jobs(shared_cluster(consistency="close", owner=ORDINARY), scratch)
    home, lwfs = jobs.home(ORDINARY)
    script = jobs.script("pool=default capacity=1M", "stage_out source=f destination=%d/")
    jobs.run("setup", "mine", "--script", script, cwd=lwfs)
    jobs.shell("mine", "echo mine >f", user=ORDINARY)
    for verb in "attach", "detach", "stage-out", "teardown":
        jobs.run(verb, "mine")
    assert contents(home) == {"f": b"mine\n"}


def test_node_with_munge_and_no_key_attaches(start_cluster, scratch):
    with Munged(scratch / "munge") as munged:
        cluster = start_cluster(options=NO_MOUNT)
        cluster.down()
        cluster.configure("cluster", munge="yes", munge_socket=munged.socket)
        cluster.up()
        jobs, node = Jobs(cluster, scratch), KeylessNode(cluster, scratch / "node", munged)
        image(jobs, "private", b"image")
        job = jobs.setup("rofs image=private")
        with node:
            assert "administrator" in node.run("spillway", "job", "attach", job, user=ALICE,
                                               check=False).stderr
            node.run("spillway", "job", "attach", job)
            assert read(node.directory / f"run/jobs/{job}/private/f") == "image"
            node.run("spillway", "job", "detach", job)
            assert mounts_under(node.directory) == []
            node.run("spillway", "job", "teardown", job, user=ALICE)


def test_users_reach_only_their_own_jobs_and_can_not_set_one_up(jobs):
    job = jobs.setup()
    assert (jobs.ids(user=ALICE), jobs.ids(user=BOB)) == ([job], [])
    for words in ("show", job), ("teardown", "--force", job), ("stage-out", job):
        assert "takes an administrator" in jobs.refusal(*words, user=BOB)
    for words in ("setup", "more", "--capacity", "1T"), ("attach", job):
        assert "takes an administrator" in jobs.refusal(*words, user=ALICE)
    assert "Permission denied" in commands.run(["ls", jobs.directory(job)], user=BOB,
                                               check=False).stderr
    setup = "setup", job, "--group", BOB.gid, "--capacity"
    assert "another user's job" in jobs.refusal(*setup, "16M", "--user", BOB.uid)
    assert "other directives" in jobs.refusal(*setup, "1T", "--user", ALICE.uid)
    assert jobs.show(job)["capacity"] == 16 * MIB


def test_copies_have_only_the_users_rights(jobs):
    bobs, bobs_lwfs = jobs.home(BOB)
    make_tree(bobs, {"secret": b"s"}, BOB)
    job = jobs.setup(f"stage_in source={bobs_lwfs}/secret destination=.")
    assert "Permission denied" in jobs.refusal("stage-in", job)
    assert (jobs.show(job)["state"], jobs.shell(job, "ls").stdout) == ("failed", "")

    job = jobs.setup(f"stage_out source=secret destination={bobs_lwfs}/new/er/")
    jobs.shell(job, "echo forged >secret")
    assert "Permission denied" in jobs.refusal("stage-out", job)
    assert os.listdir(bobs) == ["secret"]


def test_output_that_has_not_left_is_removed_only_by_force(jobs):
    home, lwfs = jobs.home()
    directives = (f"stage_out source=slip destination={lwfs}/",
                  f"stage_out source=log destination={lwfs}/")
    job = jobs.setup(*directives)
    jobs.run("stage-in", job)
    jobs.shell(job, "echo r >result; echo l >log")
    where = f"kept in {jobs.directory(job)}"
    assert where in jobs.refusal("teardown", job)
    assert "slip: No such file" in jobs.refusal("stage-out", job)
    assert contents(home) == {"log": b"l\n"}
    assert where in jobs.refusal("teardown", "--hurry", job)
    assert where in jobs.run("teardown", "--or-keep", job).stderr
    jobs.setup(*directives, job=job)
    assert where in jobs.refusal("teardown", "--hurry", job)
    jobs.run("sweep", "--alive", "", "--grace", "0", "--discard-after", "1d")
    assert jobs.shell(job, "cat result").stdout == "r\n"
    jobs.run("teardown", "--force", job, user=ALICE)

    job = jobs.setup(*directives)
    jobs.shell(job, "echo r >result")
    jobs.run("teardown", "--hurry", job)
    assert jobs.ids() == []


@pytest.mark.parametrize("stage_out_ran", [True, False])
def test_job_that_is_queued_again_keeps_what_did_not_leave(jobs, stage_out_ran):
    home, lwfs = jobs.home()
    make_tree(home, {"state": b"old"}, ALICE)
    (home / "out").mkdir()
    directives = (f"stage_in source={lwfs}/state destination=.",
                  f"stage_out source=state destination={lwfs}/out/")
    job = jobs.setup(*directives)
    for verb in "stage-in", "start":
        jobs.run(verb, job)
    jobs.shell(job, "printf newer 1<>state")
    if stage_out_ran:
        assert "Permission denied" in jobs.refusal("stage-out", job)
    jobs.setup(*directives, job=job)
    jobs.run("stage-in", job)
    assert "is kept" in jobs.refusal("teardown", "--hurry", job)
    assert (jobs.show(job)["state"], jobs.shell(job, "cat state").stdout) == ("kept", "newer")


def test_destination_of_several_copies_is_a_directory(jobs):
    home, lwfs = jobs.home()
    make_tree(home, {"a": b"a", "b": b"b"}, ALICE)
    job = jobs.setup(*(f"stage_in source={lwfs}/{name} destination=in" for name in "ab"),
                     *(f"stage_out source=in/{name} destination={lwfs}/out" for name in "ab"))
    for verb in "stage-in", "stage-out", "teardown":
        jobs.run(verb, job)
    assert contents(home / "out") == {"a": b"a", "b": b"b"}


def test_directories_that_lead_to_a_destination_are_made_past_links(jobs):
    home, lwfs = jobs.home()
    make_tree(home, {"real/deep/f": b""}, ALICE)
    for name, target in ("near", "real/deep"), ("far", lwfs / "real"):
        (home / name).symlink_to(target)
    job = jobs.setup(*(f"stage_out source=r destination={lwfs}/{way}/new/"
                       for way in ("near/a", "near/../b", "far/c")))
    jobs.shell(job, "touch r")
    jobs.run("stage-out", job)
    assert set(contents(home / "real")) == {"deep/f", "deep/a/new/r", "b/new/r", "c/new/r"}


def test_link_from_a_jobs_directory_to_lwfs_makes_nothing_in_hadafs(jobs):
    home, lwfs = jobs.home()
    make_tree(home, {"f": b""}, ALICE)
    job = jobs.setup(f"stage_in source={lwfs}/f destination=out/new/")
    jobs.shell(job, f"ln -s {lwfs} out")
    assert "leads out" in jobs.refusal("stage-in", job)
    assert home.name not in commands.run(["ls", jobs.cluster.mount(0, "hadafs")]).stdout
    jobs.shell(job, f"mkdir real && ln -sfn {jobs.directory(job)}/real/absent out")
    jobs.run("stage-in", job)
    jobs.shell(job, "test -f real/absent/new/f")


def test_job_that_ran_though_its_input_failed_loses_no_output(jobs):
    home, lwfs = jobs.home()
    make_tree(home, {"in": b"i"}, ALICE)
    idle, busy = (jobs.setup(f"stage_in source={lwfs}/in destination=.",
                             f"stage_in source={lwfs}/absent destination=.",
                             f"stage_out source=./ destination={lwfs}/%j/") for _ in range(2))
    for job in idle, busy:
        jobs.refusal("stage-in", job)
    jobs.shell(busy, "echo r >result")
    for job in idle, busy:
        jobs.run("stage-out", job)
        jobs.run("teardown", job)
    assert contents(home) == {"in": b"i", f"{busy}/in": b"i", f"{busy}/result": b"r\n"}


def test_output_of_a_node_that_outlived_the_stage_out_is_not_lost(jobs):
    home, lwfs = jobs.home()
    job = jobs.setup(f"stage_out source=./ destination={lwfs}/")
    jobs.run("attach", job)
    for name in "first", "second":
        assert "never detached" in jobs.run("stage-out", "--wait", "0", job).stderr
        jobs.shell(job, f"echo x >{name}")
    assert "is kept" in jobs.refusal("teardown", job)
    jobs.run("stage-out", "--wait", "0", job)
    jobs.shell(job, "echo x >third")
    jobs.run("sweep", "--alive", "", "--grace", "0")
    assert (jobs.ids(), sorted(os.listdir(home))) == ([], ["first", "second", "third"])


def test_stage_out_waits_for_nodes_but_not_for_ever(jobs):
    home, lwfs = jobs.home()
    job = jobs.setup(f"stage_out source=f destination={lwfs}/")
    for node in "n1", "n2":
        jobs.run("attach", "--node", node, job)
    with jobs.start("stage-out", job) as stage_out:
        wait_until(lambda: jobs.show(job)["state"] == "staging-out", "it to begin")
        jobs.run("detach", "--node", "n1", job)
        jobs.shell(job, "echo late >f")
        jobs.run("detach", "--node", "n2", job)
        assert stage_out.wait().returncode == 0
    assert contents(home) == {"f": b"late\n"}
    jobs.run("attach", "--node", "dead", job)
    assert "1 of its nodes never detached" in jobs.run("stage-out", "--wait", "0", job).stderr
    jobs.run("teardown", job)


def test_other_version_goes_beside_the_first_and_a_busy_image_goes_later(jobs):
    for version in "12":
        image(jobs, f"tool:{version}", version.encode())
    first, second = (jobs.setup(f"rofs image=tool:{version}") for version in "12")
    links = jobs.cluster.directory / "run/jobs"
    for job in first, second:
        jobs.run("attach", job)
    assert [read(links / job / "tool/f") for job in (first, second)] == ["1", "2"]
    ran = jobs.cluster.spillway("run", "true", env={**jobs.cluster.product.libio_env,
                                                    "ROFS_JOB_DIR": str(links / second)})
    assert "is not tool:2 on this node; use $ROFS_JOB_DIR/tool" in ran.stderr

    with commands.Command(["sh", "-c", "echo; exec sleep 60"], cwd=links / first / "tool") as user:
        wait_until(lambda: user.output()[0], "a process to be in the image")
        assert "is busy" in jobs.refusal("detach", first)
    assert jobs.show(first)["nodes"] == 0
    jobs.run("detach", second)
    assert mounts_under(jobs.cluster.directory / "rofs") == mounts_under(links.parent) == []
    assert os.listdir(links) == [".lock"]


@pytest.mark.parametrize("making", ["ln -s $1 taken", "mkdir taken", "touch taken"])
def test_root_mounts_on_nothing_that_a_user_has_put_in_the_usual_place(jobs, scratch, making):
    image(jobs, "taken", b"image")
    job = jobs.setup("rofs image=taken")
    usual, run = jobs.cluster.directory / "rofs", jobs.cluster.directory / "run"
    (scratch / "elsewhere").mkdir()
    commands.run(["sh", "-c", making, "sh", scratch / "elsewhere"], user=ALICE, cwd=usual)
    try:
        jobs.run("attach", job)
        assert mounts_under(usual) == mounts_under(scratch) == []
        assert read(run / f"jobs/{job}/taken/f") == "image"
    finally:
        jobs.run("detach", job)
        commands.run(["rm", "-d", usual / "taken"])
    assert mounts_under(run) == []


def test_sweep_spares_the_living_the_young_and_the_kept(jobs):
    home, lwfs = jobs.home()
    alive, dead, stuck = (jobs.setup(f"stage_out source={source} destination={lwfs}/")
                          for source in ("a", "d", "slip"))
    for job in alive, dead, stuck:
        jobs.run("attach", job)
        jobs.shell(job, "echo x >a; echo x >d")
    assert "--alive" in jobs.refusal("sweep", status=2)
    assert "no list" in jobs.refusal("sweep", "--alive", "-")
    jobs.run("sweep", "--alive", "")
    assert len(jobs.ids()) == 3
    swept = jobs.run("sweep", "--alive", f"1, {alive}\n", "--grace", "0", check=False)
    assert swept.returncode == 1 and f"kept in {jobs.directory(stuck)}" in swept.stderr
    assert (sorted(jobs.ids()), os.listdir(home)) == (sorted([alive, stuck]), ["d"])
    jobs.run("sweep", "--alive", alive, "--grace", "0", "--discard-after", "0")
    jobs.run("sweep", "--alive", alive, "--grace", "0", "--local")
    assert jobs.ids() == [alive]
    assert sorted(os.listdir(jobs.cluster.directory / "run/jobs")) == [".lock", alive]


@contextlib.contextmanager
def held_up(jobs, source, destination):
    """A copy waits while an earlier task of its user's has the same paths. This one is slow."""
    def hadash(*words):
        return jobs.cluster.hadash(*words, user=ALICE).stdout.strip()

    task = hadash("stage-in", "--detach", "--bwlimit", "16k", source, destination)
    try:
        yield
    finally:
        hadash("cancel", task)


def tasks_of(jobs, job):
    listed = json.loads(jobs.cluster.hadash("tasks", "--json").stdout)
    return [task["state"] for task in listed if job in task["destination"]]


def test_copy_outlives_its_command_and_is_waited_for_again(jobs):
    home, lwfs = jobs.home()
    make_tree(home, {"f": blob(4 * MIB)}, ALICE)
    job = jobs.setup(f"stage_in source={lwfs}/ destination=in/")
    with contextlib.ExitStack() as stack:
        with held_up(jobs, f"{lwfs}/", f"{jobs.directory(job)}/in/"):
            with jobs.start("stage-in", job) as first:
                wait_until(lambda: "waiting" in tasks_of(jobs, job), "the copy to wait")
                assert "copy 1 of 1: " in jobs.run("list").stdout
                first.send_signal(signal.SIGKILL)
            second = stack.enter_context(jobs.start("stage-in", job))
        assert second.wait().returncode == 0
    assert sorted(tasks_of(jobs, job)) == ["cancelled", "done", "done"]
    jobs.shell(job, f"cmp in/f {home}/f")


def test_hurried_teardown_ends_the_copies(jobs):
    home, lwfs = jobs.home()
    make_tree(home, {"f": blob(4 * MIB)}, ALICE)
    job = jobs.setup(*(f"stage_in source={lwfs}/ destination={name}/" for name in ("in", "more")))
    with held_up(jobs, f"{lwfs}/", f"{jobs.directory(job)}/in/"):
        with jobs.start("stage-in", job) as stage_in:
            wait_until(lambda: "waiting" in tasks_of(jobs, job), "the copy to wait")
            jobs.run("teardown", "--hurry", job)
            assert stage_in.wait().returncode == 1
    assert (jobs.ids(), len(tasks_of(jobs, job))) == ([], 2)


def test_job_on_a_full_disk_can_be_staged_out_and_torn_down(private_mounts, start_cluster, scratch):
    need(private_mounts, "root, and a private mount namespace")
    cluster = start_cluster(file_system="hadafs")
    cluster.down()
    mount_tmpfs(scratch / "ssd", "size=48m")
    cluster.configure("hadafsd-0", store=scratch / "ssd/store")
    cluster.up()
    jobs = Jobs(cluster, scratch)
    home, lwfs = jobs.home()
    before = json.loads(jobs.run("pool", "--json").stdout)["size"]
    job = jobs.setup(f"stage_out source=f destination={lwfs}/", capacity="1G")
    assert "No space left" in jobs.shell(job, "dd if=/dev/zero of=f bs=4k", check=False).stderr
    assert abs(json.loads(jobs.run("pool", "--json").stdout)["size"] - before) < 2 * MIB
    for verb in "stage-out", "teardown":
        jobs.run(verb, job)
    assert (home / "f").stat().st_size > before - 2 * MIB and jobs.ids() == []


def test_directory_of_jobs_that_a_user_made_first_is_not_trusted(cluster, scratch):
    need_root()
    commands.run(["mkdir", "-p", cluster.mount(0, "hadafs") / "spillway-jobs/1/data"], user=ALICE)
    jobs = Jobs(cluster, scratch)
    assert "is not root's alone" in jobs.refusal("setup", "1", "--capacity", "1M")
    assert jobs.ids() == []


@pytest.mark.parametrize("words, cause", [
    ([], "no command"), (["stagein", "1"], 'did you mean "stage-in"?'),
    (["setup", "1"], "--script"),
    (["show"], "no argument"), (["show", "../1"], "is no job's id"), (["list", "1"], "unexpected"),
    (["stage-out", "--wait", "soon", "1"], "is no time"),
    (["setup", "1", "--capacity", "lots"], "takes a size")])
def test_bad_usage_is_named(jobs, words, cause):
    assert cause in jobs.refusal(*words, status=2)
