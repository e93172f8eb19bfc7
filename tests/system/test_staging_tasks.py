"""Tasks outlive commands and servers, and no failure leaves a partial file under its name."""
import os
import random
import signal

import pytest

from harness.cases import KIB, MIB, blob, create, put, same
from harness.mounts import mount_tmpfs
from harness.needs import need, need_root
from harness.staging import (LAYOUT, Stage, contents, differences, is_temporary, make_files,
                             random_files)
from harness.users import ALICE, BOB
from harness.waiting import wait_until

SHAPE = {"file_system": "hadafs", "servers": 3, "consistency": "strict"}
FILES = {**random_files(2, 36), "large": blob(5 * MIB)}
TOTAL = sum(map(len, FILES.values()))


@pytest.fixture
def stage(start_cluster, workdir_on):
    cluster = start_cluster(**SHAPE)
    return Stage(cluster, workdir_on(cluster))


@pytest.fixture(params=["stage-in", "stage-out"])
def direction(request):
    return request.param


def only_whole_files(stage, top, files=FILES):
    found = stage.process.call(contents, top)
    for name, data in found.items():
        if not is_temporary(name):
            same(data, files[name], name)
    return found


def wait_for_bytes(stage, command, count):
    def has_come():
        return any(task["state"] == "running" and task["bytes_copied"] >= count
                   for task in stage.json("tasks"))
    wait_until(lambda: has_come() or (command and not command.is_running()), f"{count} bytes")


def test_kills_at_random_points_leave_no_partial_file(stage, direction, full):
    dice = random.Random(direction)
    source, destination = stage.ends(direction)
    stage.process.call(make_files, source / "in", FILES)
    victims = ["command", "hadafsd-1", "hadafsd-0"] + ["hadafsd-2"] * full
    interrupted = 0
    for number, victim in enumerate(victims * (25 if full else 1)):
        copy = destination / str(number)
        stage.process.os.mkdir(copy)
        if direction == "stage-in" and number % 2:
            stage.process.os.setxattr(copy, LAYOUT, b"striped 64k")
        words = [direction, f"{source}/in/", copy]
        with stage.start(*words, "--bwlimit", "16M") as command:
            wait_for_bytes(stage, command, dice.randrange(TOTAL * 3 // 4))
            if victim != "command":
                stage.cluster.kill(victim)
                stage.cluster.up()
                command.wait()
            status = command.stop().returncode
        if victim != "command":  # its task goes on for a while, and so does the renaming
            found = only_whole_files(stage, copy)
            assert status == 1 or found == FILES
        interrupted += status != 0
        stage.hadash(*words)
        assert differences(source / "in", copy) == []
    assert interrupted


@pytest.mark.parametrize("direction, point", [
    ("stage-in", "copied"), pytest.param("stage-in", "renamed", marks=pytest.mark.long),
    ("stage-out", "renamed"), pytest.param("stage-out", "copied", marks=pytest.mark.long)])
def test_crash_within_a_move_loses_nothing(stage, direction, point):
    source, destination = stage.ends(direction)
    cluster, words = stage.cluster, [direction, "--move", f"{source}/", destination]
    victim = "hadafsd-1" if direction == "stage-in" else "hadafsd-0"
    stage.process.call(make_files, source, FILES)
    cluster.kill(victim, signal.SIGTERM)
    cluster.product.run(cluster.product.spillway, "up", cluster.directory,
                        env={"HADAFS_CRASH_AT": point})
    with stage.start(*words) as command:
        wait_until(lambda: victim in cluster.dead_daemons(), f"{victim} to reach {point}")
        cluster.up()
        assert command.wait().returncode == 1
    left = only_whole_files(stage, source)
    assert left and set(FILES) <= {*left, *only_whole_files(stage, destination)}
    stage.hadash(*words)
    assert stage.process.call(contents, destination) == FILES
    assert stage.process.call(contents, source) == {}


def test_interrupted_command_takes_its_task_along(stage):
    stage.process.call(make_files, ".", FILES)
    with stage.start("stage-out", "--bwlimit", "64k", f"{stage.near}/", stage.far) as command:
        wait_for_bytes(stage, command, 1)
        command.send_signal(signal.SIGINT)
        ended = command.wait()
    assert ended.returncode == 1 and "was cancelled" in ended.stderr
    assert stage.json("tasks") == []
    assert not any(map(is_temporary, only_whole_files(stage, stage.far)))


def test_full_destination_gets_whole_files_and_keeps_the_sources(
        private_mounts, scratch, start_cluster, workdir_on, full):
    need(private_mounts, "root, and a private mount namespace")
    dice = random.Random(3)
    mount_tmpfs(scratch / "disk", f"size={2 * TOTAL}")
    cluster = start_cluster(export=scratch / "disk", **SHAPE)
    for _ in range(40 if full else 2):
        stage = Stage(cluster, workdir_on(cluster))
        stage.process.call(make_files, ".", FILES)
        put(scratch / "disk/filler", bytes(TOTAL + dice.randrange(TOTAL)))
        words = ["stage-out", "--move", f"{stage.near}/", stage.far]
        errors = stage.json(*words, check=False)["errors"]
        copied, left = only_whole_files(stage, stage.far), stage.process.call(contents, ".")
        assert left and sorted([*copied, *left]) == sorted(FILES)
        assert errors and {(error["path"], error["cause"]) for error in errors} == {
            (f"{stage.far}/{name}", "No space left on device") for name in left}
        os.unlink(scratch / "disk/filler")
        stage.hadash(*words)
        assert contents(stage.far) == FILES
        stage.workdir.run("rm", "-r", stage.far)


def test_full_hadafs_gets_whole_files(private_mounts, scratch, start_cluster, workdir_on):
    need(private_mounts, "root, and a private mount namespace")
    mount_tmpfs(scratch / "ssd", "size=32m")
    cluster = start_cluster(file_system="hadafs", consistency="strict")
    cluster.down()
    cluster.configure("hadafsd-0", store=scratch / "ssd/store")
    put(scratch / "ssd/filler", bytes(20 * MIB))
    cluster.up()
    stage = Stage(cluster, workdir_on(cluster))
    make_files(stage.far, {"large": FILES["large"], "later/small": b"s"})
    words = ["stage-in", f"{stage.far}/", stage.near]
    assert f"{stage.near}/large: No space left" in stage.fails(*words)
    assert stage.process.call(contents, ".") == {"later/small": b"s"}
    os.unlink(scratch / "ssd/filler")
    stage.hadash(*words)
    assert differences(stage.far, stage.near) == []


@pytest.mark.unsanitized
def test_copy_that_is_wrong_or_not_synced_gets_no_name(start_cluster, program):
    cluster = start_cluster(options=["--no-mount"])
    near, far = cluster.mount(0, "hadafs"), cluster.export
    make_files(far / "in", {f"many/{number}": b"m" for number in range(40)} | {"one": b"1"})
    cluster.hadash("stage-in", f"{far}/in/", near)
    cluster.kill("hadafsd-0", signal.SIGTERM)
    cluster.product.run(cluster.product.spillway, "up", cluster.directory, "--no-mount",
                        env={"LD_PRELOAD": str(program("faulty_disk.c", "-shared", "-fPIC"))})
    for place, cause in {"rotting": "checksum", "dying": "Input/output error"}.items():
        for source, count in {"one": 1, "many/": 40}.items():
            ended = cluster.hadash("stage-out", "--move", f"{near}/{source}", f"{far}/{place}/",
                                   check=False)
            assert ended.returncode == 1 and ended.stderr.count(cause) == count
            assert contents(far / place) == {}
    cluster.hadash("stage-out", f"{near}/", far / "out")
    assert contents(far / "out") == contents(far / "in")


def test_with_a_server_down_the_rest_is_copied_and_nothing_deleted(stage):
    files = {str(number): b"x" for number in range(40)}
    make_files(stage.far, {"extra": b"e"})
    for number in range(100):  # until the directory is not that server's own
        stage.cluster.up()
        stage.process.call(make_files, stage.cluster.mount() / str(number), files)
        stage.cluster.kill("hadafsd-2")
        complaints = stage.fails("stage-out", "--delete", f"{stage.cluster.mount()}/{number}/",
                                 stage.far)
        assert "hadafsd-2 is down" in complaints
        if len(contents(stage.far)) > 1:
            break
    assert "nothing was deleted" in complaints
    assert 1 < len(only_whole_files(stage, stage.far, {**files, "extra": b"e"})) < len(files)
    assert "incomplete" in stage.fails("tasks")
    assert (stage.far / "extra").exists()


def test_copy_works_as_soon_as_the_servers_are_up(start_cluster):
    cluster = start_cluster(options=("--no-mount",), **SHAPE)
    make_files(cluster.export, {f"in/d{number % 12}/f{number}": b"x" for number in range(60)})
    cluster.hadash("stage-in", cluster.export / "in", cluster.mount() / "new")
    cluster.kill("hadafsd-2")
    cluster.hadash("stage-in", cluster.export / "in", cluster.mount() / "away", check=False)
    cluster.up()
    cluster.hadash("stage-in", cluster.export / "in", cluster.mount() / "back")


def test_detached_task_outlives_every_server(stage, direction):
    source, destination = stage.ends(direction)
    stage.process.call(make_files, source, FILES)
    task = stage.hadash(direction, "--detach", "--bwlimit", "8M", f"{source}/", destination).stdout
    for victim, number in (("hadafsd-0", signal.SIGKILL), ("hadafsd-2", signal.SIGKILL),
                           ("hadafsd-0", signal.SIGTERM)):
        wait_until(lambda: (now := stage.task(task.strip()))["bytes_copied"] or now["ended"],
                   "the task to go on")
        stage.cluster.kill(victim, number)
        stage.cluster.up()
    stage.hadash("wait", task)
    assert differences(source, destination) == []
    stage.cluster.down()
    stage.cluster.up()
    assert stage.json("wait", task.upper())["files_done"] == len(FILES)
    assert stage.hadash("tasks").stdout.split("\n")[1].split()[::3][:2] == [task.strip(), "done"]


def test_task_shows_a_destination_on_lwfs_as_it_was_typed(stage):
    destination = stage.cluster.mount(file_system="lwfs") / stage.far.name / "missing"
    task = stage.hadash("drain", stage.near, destination).stdout.strip()
    shown = stage.task(task)["destination"]
    stage.hadash("cancel", task)
    assert shown == f"{destination}/"


def test_tasks_are_their_users_own_and_keep_their_failures(start_cluster, workdir_on):
    need_root()
    cluster = start_cluster(**SHAPE)
    stage = Stage(cluster, workdir_on(cluster, user=ALICE), ALICE)
    stage.process.call(make_files, stage.far, {"slow/f": blob(8 * MIB), "bad/f": b"f"})
    stage.process.os.chmod(stage.far / "bad/f", 0)
    failing = stage.json("stage-in", "--detach", stage.far / "bad", stage.near, check=False)["id"]
    slow = stage.json("stage-in", "--detach", "--bwlimit=16k", stage.far / "slow", stage.near)["id"]
    assert stage.json("tasks", user=BOB) == []
    assert "another user's" in stage.fails("cancel", slow, user=BOB)
    assert len(stage.json("tasks", user=cluster.owner)) == 2
    assert "no task's id" in stage.fails("wait", "last", status=2)

    stage.fails("wait", failing)
    cluster.down()
    cluster.up()
    assert f"{stage.far}/bad/f: Permission denied" in stage.fails("wait", failing)
    wait_until(lambda: stage.task(slow)["bytes_copied"], "the task to go on")
    assert {entry.st_uid for entry in map(os.stat, cluster.directory.glob("ssd/*/*/*"))} == {0}
    stage.hadash("cancel", slow)
    assert "was cancelled" in stage.fails("wait", slow)
    assert stage.workdir.run("find", stage.near, "-type", "f").stdout == ""


def test_damaged_task_file_is_named_and_never_run(stage):
    task = stage.hadash("drain", stage.near, stage.far).stdout.strip()
    stage.cluster.down()
    stored, = stage.cluster.directory.glob(f"ssd/*/tasks/{task}")
    put(stored, stored.read_bytes().replace(b"global", b"globak"))
    stage.cluster.up()
    assert stage.json("tasks") == []
    assert f"tasks/{task} is damaged" in stage.cluster.logs()


def test_drain_copies_each_file_once_it_is_closed(stage):
    process, data = stage.process, blob(300 * KIB)
    process.call(make_files, "ckpt", {"earlier": b"e"})
    words = ["--exclude", "*.tmp", stage.near / "ckpt", stage.far / "out"]
    task = stage.hadash("drain", *words).stdout.strip()
    assert task in stage.fails("drain", *words)

    half, unwritten = process.call(create, "ckpt/half"), process.call(create, "ckpt/unwritten")
    process.os.write(half, data[:KIB])
    process.call(make_files, "ckpt", {"step/1": data, "next.tmp/2": b"2"})
    wait_until(lambda: (stage.far / "out/step/1").exists()
               and stage.task(task)["files_open"] == 2, "the closed file")
    assert contents(stage.far / "out") == {"earlier": b"e", "step/1": data}
    process.os.write(half, data[KIB:])
    process.os.close(half)
    process.os.close(unwritten)
    process.os.rename("ckpt/next.tmp", "ckpt/next")
    stage.hadash("wait", task)
    assert differences(stage.near / "ckpt", stage.far / "out") == []

    for victim in ("hadafsd-0", "hadafsd-1"):
        stage.cluster.kill(victim)
        stage.cluster.up()
        process.call(put, "ckpt/earlier", victim.encode())
        stage.hadash("wait", task)
        assert differences(stage.near / "ckpt", stage.far / "out") == []
    stage.hadash("cancel", task)
    assert stage.task(task)["state"] == "cancelled"
    assert "No such file" in stage.fails("drain", stage.near / "typo", stage.far)


@pytest.mark.long
def test_drain_misses_no_old_file_that_is_closed_or_moved_in(stage):
    process = stage.process
    process.call(make_files, ".", {"ckpt/last/f": b"old", "next/f": b"new", "other/last/f": b"top"})
    fd = process.call(create, "ckpt/log")
    process.os.write(fd, b"log")
    task = stage.hadash("drain", stage.near / "ckpt", stage.far).stdout.strip()
    wait_until(lambda: (stage.far / "last/f").exists() and stage.task(task)["files"] == 1,
               "the drain to stop looking at old files")
    process.os.close(fd)
    process.os.rename("ckpt/last", "before")
    process.os.rename("next", "ckpt/last")
    wait_until(lambda: (stage.far / "log").exists()
               and (stage.far / "last/f").read_bytes() == b"new", "the drain to notice", 30)
    stage.hadash("wait", task)
    assert contents(stage.far) == {"log": b"log", "last/f": b"new"}
    process.os.rename("ckpt", "done")
    process.os.rename("other", "ckpt")
    wait_until(lambda: contents(stage.far)["last/f"] == b"top", "the directory in its place")


@pytest.mark.parametrize("is_awaited", [True, pytest.param(False, marks=pytest.mark.long)])
@pytest.mark.unsanitized
def test_drain_copies_an_old_file_again_if_its_copy_is_deleted(stage, is_awaited):
    stage.process.call(make_files, "ckpt", {"f": b"f", "open": b""})
    stage.process.call(create, "ckpt/open")
    task = stage.hadash("drain", stage.near / "ckpt", stage.far).stdout.strip()
    wait_until(lambda: (stage.far / "f").exists() and stage.task(task)["files"] == 1,
               "the drain to stop looking at old files")
    (stage.far / "f").unlink()
    stage.process.exit()
    if is_awaited:
        stage.hadash("wait", task)
    else:
        wait_until((stage.far / "f").exists, "the next look at all files", 100)
    assert contents(stage.far) == {"f": b"f", "open": b""}


@pytest.mark.unsanitized
def test_tasks_are_listed_though_they_fill_several_replies(stage):
    """Long paths make few tasks take the room of many."""
    for number in range(150):
        name = f"{number}-{'x' * 3800}"
        stage.fails("stage-in", "--detach", stage.far / name, stage.near / name)
    listed = stage.json("tasks")
    assert sum(len(task["source"] + task["destination"]) for task in listed) > MIB
    assert len({task["id"] for task in listed}) == len(listed) == 150


def test_copy_follows_a_file_that_leaves_its_server(stage):
    """By the second copy the file has settled, and the mover reads its piece directly."""
    stage.process.call(put, "large", FILES["large"])
    words = ["stage-out", "--bwlimit", "5M", f"{stage.near}/"]
    stage.hadash(*words, stage.far / "first")
    with stage.start(*words, stage.far / "second") as command:
        wait_for_bytes(stage, command, 1)
        stage.hadash("group", "remove", "default", "hadafsd-0")
        ended = command.wait()
    assert (ended.returncode, ended.stderr) == (0, "")
    assert differences(stage.near, stage.far / "second") == []


def test_tasks_go_on_while_the_group_changes(stage):
    stage.process.call(make_files, "ckpt", FILES)
    stage.process.os.mkdir("ckpt/wide")
    stage.process.os.setxattr("ckpt/wide", LAYOUT, b"striped 64k")
    stage.process.call(make_files, "ckpt/wide", FILES)
    drain = stage.hadash("drain", stage.near / "ckpt", stage.far / "drained").stdout
    for change in ("remove", "add"):
        words = ["stage-out", "--delete", "--checksum", f"{stage.near}/ckpt/", stage.far / change]
        with stage.start("group", change, "default", "hadafsd-0") as regrouping:
            copied = stage.json(*words)["files_copied"]
            while regrouping.is_running():
                again = stage.json(*words)
                assert (again["files"], again["files_deleted"]) == (copied, 0)
            assert regrouping.wait().returncode == 0
        stage.process.call(put, f"ckpt/{change}", b"c")
        stage.hadash(*words)
        stage.hadash("wait", drain)
        for copy in (change, "drained"):
            assert differences(stage.near / "ckpt", stage.far / copy) == []
