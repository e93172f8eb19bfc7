"""hadash stage-in and stage-out give what rsync -aHSX gives, with the user's own rights."""
import os
import random
import re
import shutil
import sysconfig

import pytest

from harness import commands
from harness.cases import KIB, MIB, blob, get, put, same
from harness.needs import need_programs, need_root
from harness.places import HADAFS_SHAPE
from harness.staging import (LAYOUT, ODD_NAMES, Stage, contents, differences, make_awkward_tree,
                             make_files, name_in, random_files)
from harness.users import ALICE, BOB, ME, ORDINARY
from harness.waiting import wait_until


@pytest.fixture
def stage_for(shared_cluster, workdir_on):
    """Strict, so that the mount shows at once what the servers have done."""
    def make(user=ME, **shape):
        cluster = shared_cluster(consistency="strict", **HADAFS_SHAPE, **shape)
        return Stage(cluster, workdir_on(cluster, user=user), user)
    return make


@pytest.fixture
def stage(stage_for):
    return stage_for()


@pytest.fixture(params=["stage-in", "stage-out"])
def direction(request):
    return request.param


def pieces_by_server(cluster):
    return [set(store.glob("data/*/*")) for store in sorted(cluster.directory.glob("ssd/*"))]


def test_real_trees_go_in_and_out_unchanged(stage, full):
    python = sysconfig.get_path("stdlib")
    trees = ["/usr/include", python] if full else ["/usr/include/net", f"{python}/email"]
    stage.process.call(make_awkward_tree, stage.far / "tree")
    commands.run(["cp", "-a", *trees, stage.far / "tree"], timeout=600)
    before = pieces_by_server(stage.cluster)

    came = stage.json("stage-in", stage.far / "tree", stage.near, timeout=600)
    added = [len(now - old) for now, old in zip(pieces_by_server(stage.cluster), before)]
    assert len(added) == 3 and min(added) > came["files"] / 10
    assert differences(stage.far / "tree", stage.near / "tree") == []
    stage.hadash("stage-out", f"{stage.near}/tree/", stage.far / "back", timeout=600)
    assert differences(stage.far / "tree", stage.far / "back") == []
    for sparse in (stage.near / "tree/sparse", stage.far / "back/sparse", stage.far / "back/zeros"):
        assert stage.process.os.stat(sparse).st_blocks * 512 < 100 * KIB
    for again in (["stage-in", stage.far / "tree", stage.near],
                  ["stage-out", f"{stage.near}/tree/", stage.far / "back"]):
        done = stage.json(*again)
        assert (done["files_done"], done["files_copied"]) == (came["files"], 0)


@pytest.mark.parametrize("shape", [{}, {"owner": ORDINARY}], ids=["roots-cluster", "own-cluster"])
def test_an_ordinary_user_stages_an_awkward_tree_twice(stage_for, shape):
    stage = stage_for(ORDINARY, **shape)
    stage.process.call(make_awkward_tree, stage.far / "tree")
    for _ in range(2):
        stage.hadash("stage-in", stage.far / "tree", stage.near)
        stage.hadash("stage-out", "--delete", f"{stage.near}/tree/", stage.far / "back")
        assert differences(stage.far / "tree", stage.far / "back") == []
        stage.process.call(put, stage.far / "tree/closed/inside", b"in a read-only directory")


def write_every_other(path, data, first):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT)
    for offset in range(first * 100_000, len(data), 200_000):
        os.pwrite(fd, data[offset:offset + 100_000], offset)
    os.close(fd)


def bytes_written_by(cluster):
    """By each server's process, to files."""
    return [int(re.search(r"wchar: (\d+)", get(f"/proc/{pid}/io").decode())[1])
            for pid in (cluster.pid(f"hadafsd-{number}") for number in range(3))]


@pytest.mark.parametrize("stripe", ["4k", "256k"])
def test_striped_file_from_two_nodes_comes_out_identical(stage, stripe):
    data = blob(4 * MIB) + bytes(MIB) + blob(4 * MIB + 77, 1)
    stage.process.os.setxattr(".", LAYOUT, f"striped {stripe}".encode())
    for node in (0, 1):
        stage.workdir.process(node).call(write_every_other, "shared", data, node)
    before = bytes_written_by(stage.cluster)
    stage.hadash("stage-out", stage.near / "shared", stage.far)
    written = [now - old for now, old in zip(bytes_written_by(stage.cluster), before)]
    same(get(stage.far / "shared"), data, "the copy")
    if stripe != "4k":
        assert all(2 * MIB < each < 4 * MIB for each in written), "each moves its own stripes"
    stage.hadash("stage-in", "--move", stage.far / "shared", stage.near / "back")
    same(stage.process.call(get, "back"), data, "the copy's copy")


def test_large_files_are_spread_by_size_and_leave_from_their_servers(stage):
    make_files(stage.far / "in", {str(number): blob(4 * MIB, number) for number in range(6)})
    for words in (["stage-in", stage.far / "in", stage.near],
                  ["stage-out", stage.near / "in", stage.far / "out"]):
        before = bytes_written_by(stage.cluster)
        stage.hadash(*words)
        after = bytes_written_by(stage.cluster)
        assert [(now - old) // MIB for now, old in zip(after, before)] == [8, 8, 8]


OPERANDS = [
    ("a", "new"), ("a/", "new"), ("a/.", "old"), ("a", "old/"), ("a/f", "new"), ("a/f", "new/"),
    ("a/f", "old"), ("a/f", "old/f"), ("a/f", "b/g", "new"), ("a/", "b/", "old"), ("a", "alias"),
    ("a/", "alias/"), ("a/f", "alias"), ("to-a", "new"), ("to-a/", "new"), ("to-a/f", "new"),
    ("a/sub/../f", "old/sub/.."), ("a//sub//", "./new"), ("a/", "b/sub", "old"),
]


def make_both_ends(source, destination):
    make_files(source, {"a/f": b"af", "a/sub/x": b"ax", "a/was-dir": b"file", "a/was-file/y": b"y",
                        "b/g": b"bg", "b/sub/z": b"bz"})
    os.symlink("a", source / "to-a")
    make_files(destination, {"old/f": b"older", "old/extra": b"e", "old/sub/extra/e": b"e",
                             "old/was-dir/e": b"e", "old/was-file": b"w"})
    os.symlink("old", destination / "alias")


def test_operands_mean_what_they_do_to_rsync(stage, direction, scratch, full):
    source, destination = stage.ends(direction)
    stage.process.call(make_both_ends, source, scratch / "before")
    cases = OPERANDS if full or direction == "stage-out" else OPERANDS[::5]
    for number, (*sources, target) in enumerate(cases):
        ours, theirs = destination / str(number), scratch / str(number)
        for copy in (ours, theirs):
            stage.workdir.run("cp", "-a", scratch / "before", copy)
        sources = [f"{source}/{name}" for name in sources]
        stage.workdir.run("rsync", "-aHSX", "--delete", *sources, f"{theirs}/{target}")
        stage.hadash(direction, "--delete", *sources, f"{ours}/{target}")
        assert differences(theirs, ours, "--omit-dir-times", "--omit-link-times") == [], sources


def test_a_root_without_a_slash_is_a_directory_like_any_other(start_cluster):
    cluster = start_cluster(options=["--no-mount"])
    make_files(cluster.export, {"in/f": b"f", "out/mine": b"m"})
    cluster.hadash("stage-in", "lwfs/in/f", "hadafs", cwd=cluster.directory)
    cluster.hadash("stage-out", "--delete", "hadafs", "global/out", cwd=cluster.directory)
    assert contents(cluster.export / "out") == {"mine": b"m", "hadafs/f": b"f"}


def test_random_excludes_leave_out_what_rsync_does(stage, scratch, full):
    dice = random.Random(4)
    parts = ["a", "b", "ab", "c.o", "*", "**", "?", "*.o", "a*", "[ab]", "[!a]*", "a**", "?b"]
    names = ["a", "b", "ab", "c.o"]
    make_files(stage.far / "a", {"/".join([*dice.choices(names[:2], k=dice.randrange(4)),
                                           dice.choice(names[2:])]): b"" for _ in range(40)})
    for _ in range(600 if full else 25):
        patterns = [dice.choice(["", "", "/"]) + "/".join(dice.choices(parts, k=dice.randint(1, 3)))
                    + dice.choice(["", "", "", "/", "/***"]) for _ in range(dice.randint(1, 2))]
        words = [*(f"--exclude={each}" for each in patterns),
                 f"{stage.far}/a{dice.choice(['', '/'])}"]
        theirs = commands.run(["rsync", "-an", "--out-format=%n", *words, scratch]).stdout.split()
        ours = stage.json("stage-in", "-n", *words, stage.near)["copied"]
        assert ({entry["path"].removeprefix(f"{stage.near}/") for entry in ours}
                == set(theirs) - {"./"}), words


def change_in_each_way(top):
    os.chdir(top)
    was = os.stat("rotten")
    put("rotten", b"ROTTEN")
    os.utime("rotten", ns=(was.st_atime_ns, was.st_mtime_ns))
    os.utime("touched", ns=(0, os.stat("touched").st_mtime_ns + 1))
    os.chmod("mode", 0o600)
    os.setxattr("xattr", "user.added", b"1")
    os.unlink("missing")
    os.unlink("link")
    os.symlink("elsewhere", "link")


def test_rerun_copies_only_what_differs(stage, direction):
    source, destination = stage.ends(direction)
    changed = ["touched", "mode", "xattr", "missing"]
    stage.process.call(make_files, source, {name: b"rotten" for name in [*changed, "rotten", "ok"]})
    stage.process.os.symlink("ok", source / "link")
    stage.hadash(direction, f"{source}/", destination)
    stage.process.call(change_in_each_way, destination)
    before = differences(source, destination)

    def copied(*options):
        done = stage.json(direction, *options, f"{source}/", destination)
        return sorted(os.path.basename(entry["path"]) for entry in done["copied"])

    assert copied("-n") == sorted([*changed, "link"])
    assert differences(source, destination) == before
    assert copied("-v") == sorted([*changed, "link"])
    assert copied("-v", "--checksum") == ["rotten"]
    assert differences(source, destination) == []


def test_delete_spares_what_is_excluded_and_follows_no_link(stage, direction):
    source, destination = stage.ends(direction)
    stage.process.call(make_files, source, {"f": b"f", "skipped.log": b"s"})
    stage.process.call(make_files, destination, {"to/gone": b"", "to/d/gone": b"",
                                                 "to/d/kept.log": b"k", "beside/safe": b"s"})
    stage.process.os.symlink("../beside", destination / "to/link")
    words = [direction, "--delete", "--exclude", "*.log", f"{source}/", destination / "to"]
    told = stage.hadash(*words, "-n").stdout.splitlines()
    assert sorted(told) == [f"copy {destination}/to/f",
                            *(f"delete {destination}/to/{n}" for n in ("d/gone", "gone", "link"))]
    assert stage.json(*words)["files_deleted"] == 3
    assert stage.process.call(contents, destination) == {"to/f": b"f", "to/d/kept.log": b"k",
                                                         "beside/safe": b"s"}


def test_move_takes_files_away_only_once_they_are_right(stage, direction):
    source, destination = stage.ends(direction)
    stage.process.call(make_awkward_tree, source / "tree")
    stage.hadash(direction, f"{source}/tree/", destination / "model")
    stage.hadash(direction, source / "tree", destination)
    was = stage.process.os.stat(destination / "tree/large")
    stage.process.call(put, destination / "tree/large", blob(was.st_size, 9))
    stage.process.os.utime(destination / "tree/large", ns=(0, was.st_mtime_ns))
    stage.process.os.unlink(destination / "tree/twin")
    stage.process.os.unlink(destination / "tree/sparse")
    stage.workdir.run("chmod", "755", source / "tree/closed", destination / "model/closed")
    stage.hadash(direction, "--move", source / "tree", destination)
    assert differences(destination / "model", destination / "tree") == []
    assert stage.workdir.run("find", source, "!", "-type", "d").stdout == ""


def test_move_leaves_a_file_that_is_open_for_writing(stage):
    stage.process.call(make_files, ".", {"open": b"o", "closed": b"c"})
    stage.process.os.open("open", os.O_WRONLY)
    assert f"{stage.near}/open: it is open" in stage.fails("stage-out", "--move", f"{stage.near}/",
                                                           stage.far)
    assert stage.process.os.listdir(".") == ["open"]
    assert contents(stage.far) == {"closed": b"c"}


def test_move_takes_neither_of_two_files_with_one_name(stage, direction):
    source, destination = stage.ends(direction)
    files = {"one/d/f": b"1", "two/d/f": b"2"}
    stage.process.call(make_files, source, {**files, "one/d/only": b"o"})
    complaints = stage.fails(direction, "--move", f"{source}/one/", f"{source}/one/",
                             f"{source}/two/", destination)
    assert all(f"{source}/{name}: another source has" in complaints for name in files)
    assert stage.process.call(contents, source) == files
    assert stage.process.call(contents, destination) == {"d/only": b"o"}


def test_move_of_a_file_onto_itself_leaves_it(start_cluster, top, workdir_on):
    cluster = start_cluster(export=top, file_system="hadafs", consistency="strict")
    process = workdir_on(cluster).process()
    near = process.os.getcwd()
    process.call(put, "f", b"f")
    os.symlink(near, cluster.directory / "alias")
    ended = cluster.hadash("stage-out", "--move", f"{near}/", cluster.directory / "alias",
                           check=False)
    assert process.call(contents, ".") == {"f": b"f"}
    assert ended.returncode == 1 and f"{near}/f: it is its own destination" in ended.stderr


def make_links_behind_slow_files(top):
    """A batch ends at 64 MiB, so the links wait in the last, until a lane is free."""
    make_files(top, {"z1": b"old", "new": b"new", **{f"slow{n}": blob(16 * KIB) for n in range(8)}})
    os.link(top / "z1", top / "z2")
    for number in range(8):
        os.truncate(top / f"slow{number}", 64 * MIB)


def test_link_that_is_replaced_meanwhile_gives_no_other_name_its_content(stage):
    stage.process.call(make_links_behind_slow_files, stage.near)
    with stage.start("stage-out", "--bwlimit", "64k", "--exclude=new", f"{stage.near}/",
                     stage.far) as command:
        wait_until(lambda: os.listdir(stage.far), "the copy to begin")
        stage.process.os.rename("new", "z1")
        ended = command.wait()
    if ended.returncode:
        assert f"{stage.near}/z1: it changed" in ended.stderr
        stage.hadash("stage-out", stage.near / "z2", stage.far)
    assert get(stage.far / "z2") == b"old"


def test_source_that_changes_is_reported_and_not_published(stage, direction):
    source, destination = stage.ends(direction)
    stage.process.call(put, source / "busy", blob(256 * KIB))
    fd = stage.process.os.open(source / "busy", os.O_WRONLY)
    with stage.start(direction, "--bwlimit", "512k", source / "busy", destination) as command:
        wait_until(lambda: stage.process.os.pwrite(fd, b"x", 0) and not command.is_running(),
                   "the copy to end")
        ended = command.wait()
    assert ended.returncode == 1 and f"{source}/busy: it changed" in ended.stderr
    assert stage.process.os.listdir(destination) == []


def test_what_the_user_cannot_read_is_named_and_the_rest_is_copied(stage_for, direction):
    need_root()
    stage = stage_for(ALICE)
    source, destination = stage.ends(direction)
    root = stage.workdir.process(user=ME)
    root.call(make_files, source, {"open": b"o", "private/f": b"f", "unsearchable/f": b"f",
                                   **{f"bad/{name}": b"s" for name in ODD_NAMES}})
    for name, mode in {"private": 0o700, "unsearchable": 0o744,
                       **{f"bad/{name}": 0o600 for name in ODD_NAMES}}.items():
        root.os.chmod(source / name, mode)
    stage.process.call(put, destination / "extra", b"e")

    words = [direction, "--delete", "--move", f"{source}/", destination]
    assert "don't go together" in stage.fails(*words, status=2)
    words.remove("--move")
    assert f"{source}/bad/line\\nbreak: Permission denied" in stage.fails(*words)
    errors = {name_in(error): error["cause"] for error in stage.json(*words, check=False)["errors"]}
    assert "nothing was deleted" in errors.pop(str(destination))
    assert {path.removesuffix("/f") for path in errors} == {
        f"{source}/private", f"{source}/unsearchable", *(f"{source}/bad/{n}" for n in ODD_NAMES)}
    assert root.call(contents, destination) == {"open": b"o", "extra": b"e"}
    assert root.os.stat(destination / "open").st_uid == ALICE.uid
    assert "Permission denied" in stage.fails(direction, source / "private/f", destination)


def test_nothing_is_written_or_removed_where_the_user_could_not(stage_for, direction):
    need_root()
    stage = stage_for(ALICE)
    source, destination = stage.ends(direction)
    stage.process.call(make_files, source, {"f": b"f"})
    stage.process.call(make_files, destination, {"hers": b"h"})
    for words in ([source / "f", destination], ["--delete", f"{source}/", destination]):
        assert "Permission denied" in stage.fails(direction, *words, user=BOB)
    stage.process.os.chmod(destination, 0o1777)
    assert f"{source}/f: Permission" in stage.fails(direction, "--move", source / "f", destination,
                                                    user=BOB)
    assert stage.process.call(contents, source) == {"f": b"f"}
    assert stage.process.call(contents, destination) == {"hers": b"h", "f": b"f"}


def test_root_is_squashed_as_lwfs_squashes_it(start_cluster):
    need_root()
    cluster = start_cluster(options=["--no-mount"])
    cluster.down()
    cluster.configure("lwfs", root_squash="yes")
    cluster.up()
    put(cluster.export / "roots", b"r")
    os.chmod(cluster.export / "roots", 0o600)
    ended = cluster.hadash("stage-in", cluster.export / "roots", cluster.mount(0, "hadafs"),
                           check=False)
    assert ended.returncode == 1 and "roots: Permission denied" in ended.stderr


def test_no_path_leads_out_of_the_export(stage, scratch):
    put(scratch / "outside", b"o")
    stage.process.call(put, "f", b"f")
    by_mount = stage.cluster.mount(0, "lwfs") / stage.far.name
    os.symlink(scratch, stage.far / "absolute")
    os.symlink(os.path.relpath(scratch, stage.far), stage.far / "relative")
    assert "is not on the global file system" in stage.fails("stage-in", scratch, stage.near)
    for link in ("absolute", "relative"):
        assert "leads out" in stage.fails("stage-in", by_mount / link / "outside", stage.near)
        assert "leads out" in stage.fails("stage-out", stage.near / "f", by_mount / link)
    assert contents(scratch) == {"outside": b"o"} and stage.process.os.listdir(".") == ["f"]

    os.symlink(stage.far, stage.far / "inside")
    stage.hadash("stage-out", stage.near / "f", by_mount / "inside")
    assert get(stage.far / "f") == b"f"


def test_bad_operands_are_named_and_harm_nothing(stage, scratch):
    make_files(stage.far, {"in/f": b"f", "-rf": b"r"})
    stage.process.call(make_files, ".", {"to/extra": b"e", "plain": b"p", "full/f/inside": b"i"})
    for missing in (stage.far / "typo", scratch):
        complaints = stage.fails("stage-in", "--delete", f"{stage.far}/in/", missing,
                                 stage.near / "to")
        assert str(missing) in complaints and "nothing was deleted" in complaints
    for words, complaint in {
        (stage.far / "in", stage.near / "plain"): f"{stage.near}/plain: Not a directory",
        (stage.far / "in", stage.near / "no/such"): f"{stage.near}/no/such: No such file",
        (stage.far / "in/f", stage.near / "full"): f"{stage.near}/full/f: Directory not empty",
        (f"{stage.far}/in/f/", stage.near): f"{stage.far}/in/f/: Not a directory",
        ("--detach", stage.far / "typo", stage.near): f"{stage.far}/typo: No such file",
        (stage.near, stage.far): f"{stage.far} is not in HADAFS",
    }.items():
        assert complaint in stage.fails("stage-in", *words)
    for words in (["one"], ["--bwlimit", "100", "a", "b"], ["--bwlimit=fast", "a", "b"],
                  ["-n", "--detach", "a", "b"]):
        assert "--help" in stage.fails("stage-in", *words, status=2)
    stage.hadash("stage-in", "--", "-rf", stage.near, cwd=stage.far)
    assert stage.process.call(contents, ".") == {"to/extra": b"e", "to/f": b"f", "plain": b"p",
                                                 "full/f/inside": b"i", "-rf": b"r"}


def test_terminal_shows_a_bar_with_rate_and_time_left(stage):
    need_programs("script")
    make_files(stage.far, random_files(1, 40))
    with_terminal = shutil.which("script"), "-qefc", (
        f"{stage.cluster.product.hadash} -c {stage.cluster.config()} stage-in --bwlimit 32k/s "
        f"{stage.far} {stage.near}"), "/dev/null"
    with stage.cluster.product.start(*with_terminal) as command:
        wait_until(lambda: re.search(r"\[#* +\] +\d+%  [\d.]+ KiB/s  \d+:\d\d:\d\d left",
                                     command.output()[0]), "the bar")
        running, = (task for task in stage.json("tasks") if task["source"] == str(stage.far))
        stage.hadash("cancel", running["id"])
        assert "was cancelled" in command.wait().stdout
