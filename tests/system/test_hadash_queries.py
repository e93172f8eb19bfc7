"""hadash's queries give what find, du, ls and stat give through the mount."""
import base64
import json
import os
import random
import subprocess
import time
from collections import Counter

import pytest

from harness.cases import KIB, MIB, check, create, needs, put, same
from harness.needs import need
from harness.places import HADAFS_SHAPE
from harness.users import ALICE, BOB, ME

AWKWARD = [b"two words", b"new\nline", b"it's \"quoted\"", b"-dash", b"\xff\xfe not utf-8",
           b"back\\slash", "Ärger.TXT".encode(), "ärger.txt".encode(), b"[a]*?", b".hidden"]
PLAIN = [b"a", b"A", b"b.c", b"B.C", b"data.h5", b"log.txt", b"x1", b"x22", b"core"]
SIZES = [0, 0, 1, 2, 511, 512, 513, KIB - 1, KIB, KIB + 1, 5000, MIB, MIB + 1, 3 * MIB]
AGES = [-100, 0, 30, 90, 150, 3630, 86370, 86430, 2 * 86400 + 30, 40 * 86400 + 30]
PATTERNS = ["*", "a", "*.c", "*.txt", "x?", "?rger.*", "ä*", "[a-c]*", "[!a-z]*", "*\n*", ".*",
            "\\[a\\]*", "* *", "-dash", "d[0-9]", "[[:upper:]]*", "t"]
FORMATS = ["%p %s %b %k\\0", "%f|%h|%P|%H|%d\\0", "%m %#m %05m %M %y %n %i\\0", "%l\\t%%\\101\\0",
           "%u %g %U %G %-9s|%9s|%.3f\\0", "%T@ %C@ %A@ %t\\0", "%T+ %TY-%Tm-%Td %TT %TS\\0"]


def outcome(*argv, env=None):
    ended = subprocess.run(argv, capture_output=True, env={**os.environ, **(env or {})})
    return ended.returncode, ended.stdout, ended.stderr.decode(errors="replace")


def output(*argv, env=None):
    status, out, errors = outcome(*argv, env=env)
    check(status == 0 and not errors, f"{argv} exited {status}: {errors}")
    return out


class Shell:
    """A process in a workdir, and the words that run hadash there."""

    def __init__(self, workdir, **where):
        cluster = workdir.cluster
        self.process = workdir.process(env=cluster.product.env, **where)
        self.words = [str(cluster.product.hadash), "-c", str(cluster.config())]
        self.call = self.process.call

    def hadash(self, *arguments):
        return self.call(output, *self.words, *arguments)

    def attempt(self, *arguments):
        return self.call(outcome, *self.words, *arguments)


@pytest.fixture
def workdir(shared_workdir):
    return shared_workdir(consistency="close", **HADAFS_SHAPE)


@pytest.fixture
def shell(workdir):
    return Shell(workdir)


def grow_tree(seed, count):
    """Has files that are renamed, linked, striped, sparse and still being written."""
    dice, directories, files = random.Random(seed), [b"t"], []
    os.mkdir("t")
    for number in range(count // 8):
        name = dice.choice(AWKWARD + [b"d%d" % number] * 20)
        directories.append(dice.choice(directories) + b"/" + name)
        os.makedirs(directories[-1], exist_ok=True)
        if number % 4 == 0:
            os.setxattr(directories[-1], "system.hadafs.layout", b"striped 4k")
    for _ in range(count):
        path = dice.choice(directories) + b"/" + dice.choice(AWKWARD + PLAIN)
        kind = dice.random()
        if os.path.lexists(path):
            continue
        if kind < 0.1:
            os.symlink(dice.choice(AWKWARD + [b".."]), path)
        elif kind < 0.15:
            os.mkfifo(path)
        elif kind < 0.25 and files:
            os.link(dice.choice(files), path)
        else:
            size = dice.choice(SIZES)
            fd = create("t/new" if kind < 0.4 else path, mode=dice.choice([0o644, 0o600, 0o4755]))
            os.write(fd, bytes(min(size, 9000)))
            os.ftruncate(fd, size)
            if kind < 0.95:
                os.close(fd)
            if kind < 0.4:
                os.rename("t/new", path)
            files.append(path)
    for path in files + directories:
        if ME.uid == 0 and dice.random() < 0.3:
            os.chown(path, dice.choice([0, ALICE.uid]), dice.choice([0, 1, BOB.gid]))
        os.utime(path, (0, time.time() - dice.choice(AGES)))
    return sorted(set(directories)), files


def any_test(dice, files):
    def count(*numbers):
        return dice.choice(["", "+", "-"]) + str(dice.choice(numbers))

    return dice.choice([
        lambda: [dice.choice(["-name", "-iname"]), dice.choice(PATTERNS)],
        lambda: [dice.choice(["-path", "-ipath"]), dice.choice(["*/", "t/", "*d1*"])
                 + dice.choice(PATTERNS)],
        lambda: ["-type", dice.choice(["f", "d", "l", "p", "f,l"])],
        lambda: ["-size", count(0, 1, 2, 3, 512, 1024) + dice.choice(["", *"cwbkMG"])],
        lambda: ["-mtime", count(0, 1, 2, 40, 0.5, 1.5)],
        lambda: ["-mmin", count(0, 1, 2, 3, 61, 1440, 1.75)],
        lambda: ["-newer", dice.choice(files)],
        lambda: ["-user", dice.choice(["root", str(ALICE.uid), str(ME.uid)])],
        lambda: ["-group", dice.choice(["root", "daemon", str(BOB.gid)])],
        lambda: ["-links", count(1, 2, 3)],
        lambda: ["-perm", dice.choice(["644", "-4000", "/044", "-600", "/111"])],
        lambda: ["-empty"],
    ])()


def any_expression(dice, files, depth):
    def part():
        return any_expression(dice, files, depth - 1)

    choice = dice.random() if depth else 1
    if choice < 0.15:
        return ["!", *part()]
    if choice < 0.3:
        return ["(", *part(), ")"]
    if choice < 0.7:
        return [*part(), *dice.choice([[], ["-a"], ["-o"], ["-o"]]), *part()]
    if choice < 0.75:
        return dice.choice([["-print0"], ["-printf", dice.choice(FORMATS)]])
    return any_test(dice, files)


def compare_with_find(hadash, seed, rounds, directories, files):
    dice, answered = random.Random(seed), 0
    for _ in range(rounds):
        # Not "t/": for one letter and a slash, GNU find's %h gives the letter in place of ".".
        top = dice.choice([b"t", b"t", b"./t/", b"./t", os.path.abspath("t"),
                           dice.choice(directories), dice.choice(directories), dice.choice(files)])
        words = [top]
        for option in "-maxdepth", "-mindepth":
            words += [option, str(dice.randrange(4))] * (dice.random() < 0.2)
        words += any_expression(dice, files, 3)
        words += dice.choice([[], ["-print0"], ["-printf", dice.choice(FORMATS)]])
        env = {"LC_ALL": dice.choice(["C", "C.UTF-8"])}
        end = b"\0" if {"-print0", "-printf"} & set(words) else b"\n"

        def answer(*command):
            return Counter(output(*command, *words, env=env).split(end))

        # Files pass an age while the commands run, some before hadash looks and some after.
        before, got = answer("find"), answer(*hadash, "find")
        after = before if got == before else answer("find")
        wrong = ((before & after) - got) + (got - (before | after))
        check(not wrong, f"{words} in {env}: {sorted(wrong)[:4]}")
        answered += got.total() > 1
    return answered


def test_find_agrees_with_find_on_random_expressions(start_cluster, workdir_on, full):
    """In a group of its own, so that large searches scan the records and small ones the names."""
    shell = Shell(workdir_on(start_cluster(file_system="hadafs", servers=3)))
    seed, rounds = int(os.environ.get("SPILLWAY_TEST_SEED", 1)), 3000 if full else 120
    tree = shell.call(grow_tree, seed, 120)
    answered = sum(shell.call(compare_with_find, shell.words, 1000 * seed + part, 10, *tree)
                   for part in range(rounds // 10))
    assert rounds / 3 < answered < rounds


def lines(text):
    return sorted(text.split(b"\n"))


def test_du_ls_and_stat_agree_with_the_mount(shell):
    directories, files = shell.call(grow_tree, 2, 60)
    for options in ["-s"], ["-sb"], ["-sh"], ["-sm"], ["-s", "--apparent-size"]:
        same(shell.hadash("du", *options, "t"), shell.call(output, "du", *options, "t"), options)

    # Which directory a file with several names counts for is a matter of order.
    shell.call(output, "find", "t", "-type", "f", "-links", "+1", "-delete")
    for options in [], ["-b"], ["-ah"], ["-d", "1", "--total"]:
        same(lines(shell.hadash("du", *options, "t/")),
             lines(shell.call(output, "du", *options, "t/")), options)
    for directory in directories:
        same(shell.hadash("ls", directory), shell.call(output, "ls", directory), "ls")
    theirs = shell.call(output, "ls", "-lA", "t")
    same(shell.hadash("ls", "-lA", "t"), theirs[theirs.index(b"\n") + 1:], "ls -l")
    for described in json.loads(shell.hadash("find", "t", "--json")):
        status = shell.process.os.lstat(exact(described))
        assert (described["size"], described["mode"], described["links"], described["uid"],
                described["mtime"] * 10**9 + described["mtime_ns"], int(described["inode"])) == (
            status.st_size, status.st_mode & 0o7777, status.st_nlink, status.st_uid,
            status.st_mtime_ns, status.st_ino)


def exact(described):
    if "path_base64" in described:
        return base64.b64decode(described["path_base64"])
    return described["path"].encode()


def test_awkward_names_survive_every_command(shell):
    for name in AWKWARD:
        shell.call(put, name, b"x")
    for command in "stat", "where", "du", "ls":
        listed = json.loads(shell.hadash(command, "--json", "--", *AWKWARD))
        assert list(map(exact, listed)) == AWKWARD, command
    found = shell.hadash("find", "-type", "f", "-printf", "%P\\0")
    assert sorted(found.split(b"\0")[:-1]) == sorted(AWKWARD)
    shell.hadash("rm", "--", *AWKWARD)
    assert shell.process.os.listdir(".") == []


def test_where_and_server_tell_where_content_is(workdir, shell):
    shell.call(put, "here", b"x")
    workdir.process(1).call(put, "there", b"x")
    shell.process.os.mkdir("wide")
    shell.process.os.setxattr("wide", "system.hadafs.layout", b"striped 8k")
    shell.call(put, "wide/f", b"x")
    assert shell.hadash("where", "there").startswith(b"there: local on hadafsd-1;")
    [wide] = json.loads(shell.hadash("where", "--json", "wide/f"))
    assert (wide["layout"], len(set(wide["servers"]))) == ("striped 8k", 3)
    assert lines(shell.hadash("find", "-server", "hadafsd-1")) == [b"", b"./there", b"./wide/f"]
    room = json.loads(shell.hadash("df", "--json", "."))
    assert room["size"] == sum(server["size"] for server in room["servers"]) > 0


def test_layout_is_shown_set_and_inherited(shell):
    shell.process.os.mkdir("wide")
    assert shell.hadash("layout", "wide") == b"local\n"
    assert shell.hadash("layout", "wide", "Striped", "--stripe-size", "8KiB") == b""
    shell.call(put, "wide/f", b"x")
    [file] = json.loads(shell.hadash("where", "--json", "wide/f"))
    assert (file["layout"], len(set(file["servers"]))) == ("striped 8k", 3)
    assert json.loads(shell.hadash("layout", "--json", "wide", "local")) == {
        "path": "wide", "layout": "local"}


@pytest.mark.parametrize("words, status, cause", [
    ([".", "stripped"], 2, "neither local nor striped"),
    ([".", "striped", "--stripe-size", "5000"], 2, "multiple of 4k"),
    ([".", "striped", "--stripe-size", "2G"], 2, "up to 1G"),
    ([".", "local", "--stripe-size", "1M"], 2, "only with striped"),
    (["f", "striped"], 1, "name a directory"),
    (["missing", "striped"], 1, "No such file"),
], ids=["kind", "odd", "large", "local", "file", "missing"])
def test_bad_layout_is_refused(shell, words, status, cause):
    shell.call(put, "f", b"x")
    ended, _, errors = shell.attempt("layout", *words)
    assert ended == status and cause in errors
    assert shell.hadash("layout", ".") == b"local\n"


def make_private_and_public():
    for path, mode in ("private", 0o700), ("blind", 0o711), ("public", 0o755), ("shared", 0o1777):
        os.makedirs(f"{path}/below")
        put(f"{path}/below/f", bytes(5000))
        put(f"{path}/g", b"")
        os.chmod(path, mode)


@needs(root=True)
def test_user_sees_and_removes_only_what_the_mount_allows(workdir):
    Shell(workdir, user=ALICE).call(make_private_and_public)
    bob = Shell(workdir, user=BOB)
    for command in ["find", "."], ["find", ".", "-empty"], ["du", "-b", "."]:
        ours, theirs = bob.attempt(*command), bob.call(outcome, *command)
        assert (ours[0], lines(ours[1])) == (1, lines(theirs[1]))
        assert "./private: Permission denied" in ours[2] and "./blind: Permission" in ours[2]
    assert bob.attempt("ls", "private/below")[:2] == (1, b"")
    assert bob.hadash("ls", "blind/below") == b"f\n"
    before = workdir.run("find", ".").stdout
    status, _, errors = bob.attempt("rm", "-r", "private", "public", "shared")
    assert status == 1 and "shared/g: Operation not permitted" in errors
    assert "public/below/f: Permission denied" in errors
    assert workdir.run("find", ".").stdout == before
    assert bob.attempt("fsck")[0] == 1
    assert "only the user" in bob.attempt("group", "remove", "default", "2")[2]


def test_rm_removes_a_tree_and_nothing_that_it_links_to(workdir, shell):
    shell.call(grow_tree, 3, 60)
    workdir.run("sh", "-c", "mkdir kept; echo x > kept/f; ln kept/f t/hard; ln -s ../kept t/soft")
    (workdir.scratch / "link").symlink_to(workdir.path() / "kept")
    for operands, cause in ((["t"], "Is a directory"), (["-r", "t/soft/"], "Not a directory"),
                            (["-r", "."], "can't be removed"), (["missing"], "No such file"),
                            (["-r", workdir.scratch / "link"], "is a link"),
                            (["-r", workdir.scratch], "is not in HADAFS")):
        status, _, errors = shell.attempt("rm", *operands)
        assert status == 1 and cause in errors, errors
    shell.hadash("rm", "-rf", "t", "missing")
    assert shell.hadash("find", "-printf", "%p %n\n") == b". 3\n./kept 2\n./kept/f 1\n"


def test_bind_mount_of_a_subdirectory_is_not_taken_for_the_root(private_mounts, start_cluster,
                                                                workdir_on, scratch):
    need(private_mounts, "root, and a private mount namespace")
    workdir = workdir_on(start_cluster(file_system="hadafs", consistency="strict"))
    shell, root = Shell(workdir), workdir.cluster.mount()
    workdir.run("mkdir", root / "data", "data")
    part, whole = scratch / "a part", scratch / "the\\whole one"
    for source, target in (".", part), (root, whole):
        target.mkdir()
        workdir.run("mount", "--bind", source, target)
    try:
        status, _, errors = shell.attempt("rm", "-r", part / "data")
        assert b"data" in shell.hadash("ls", whole).split()
        assert status == 1 and "is under a bind mount" in errors
    finally:
        workdir.run("umount", part, whole)


def test_mount_inside_the_group_is_not_taken_for_what_it_hides(private_mounts, start_cluster,
                                                               workdir_on):
    need(private_mounts, "root, and a private mount namespace")
    workdir = workdir_on(start_cluster(file_system="hadafs"))
    shell, out = Shell(workdir), workdir.cluster.directory / "global/out"
    workdir.run("mkdir", "-p", "top/in ner", "top/in ner2")
    workdir.run("touch", "top/in ner/f")
    workdir.run("ln", "-s", "top/in ner", "link")
    workdir.run("mount", "-t", "tmpfs", "tmpfs", "top/in ner")
    try:
        workdir.run("touch", "top/in ner/f", "top/in ner/g")
        for words in (["rm", "top/in ner/f"], ["rm", "-f", "link/g"], ["rm", "-r", "top"],
                      ["find", "link/"], ["stage-out", "top/in ner", out],
                      ["stage-out", "--move", "top", out], ["stage-in", out.parent, "link"]):
            status, _, errors = shell.attempt(*words)
            assert status == 1 and "top/in ner is another mount" in errors, words
        status, _, errors = shell.attempt("find", "top")
        assert status == 0 and "see only what it hides" in errors
        shell.hadash("rm", "-r", "top/in ner2", "link")
    finally:
        workdir.run("umount", "top/in ner")
    assert shell.hadash("find", "-type", "f") == b"./top/in ner/f\n" and not out.exists()


def make_many(numbers):
    for number in numbers:
        os.mknod(f"{number:0250}")
        os.mkdir(f"{number:0250}d")


def test_answers_of_many_pages_are_whole(start_cluster, workdir_on):
    shell = Shell(workdir_on(start_cluster(file_system="hadafs")))
    shell.process.os.mkdir("many")
    shell.process.os.chdir("many")
    for first in range(0, 3000, 300):
        shell.call(make_many, range(first, first + 300))
    assert shell.hadash("ls") == b"".join(b"%0250d\n%0250dd\n" % (n, n) for n in range(3000))
    assert shell.hadash("du", "-sb") == b"%d\t.\n" % (3001 * 4096)
    shell.process.os.chdir("..")
    shell.hadash("rm", "-r", "many")
    assert shell.hadash("find") == b".\n"


def test_answer_with_a_server_down_says_that_it_is_incomplete(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs", servers=3)
    top = cluster.mount()
    workdir_on(cluster).run("touch", *(top / str(number) for number in range(30)))
    cluster.kill("hadafsd-2")
    for command in "find", "du", "ls", "df":
        ended = cluster.hadash(command, top, check=False)
        assert ended.returncode == 1 and ended.stdout, ended
        assert "incomplete" in ended.stderr and "hadafsd-2" in ended.stderr
    ended = cluster.hadash("fsck", check=False)
    assert ended.returncode == 1 and "incomplete: hadafsd-2" in ended.stderr


def test_paths_work_with_nothing_mounted(start_cluster):
    cluster = start_cluster(options=["--no-mount"])
    assert cluster.hadash("find", f"{cluster.directory}/log/../hadafs/", "-type", "d").stdout == (
        f"{cluster.directory}/log/../hadafs/\n")


@pytest.mark.parametrize("words, complaint", [
    (["fnid"], 'did you mean "find"'), (["find", "-nmae", "x"], 'did you mean "-name"'),
    (["find", "-size", "4KiB"], "-size takes"), (["find", "-exec", "ls", ";"], "xargs"),
    (["find", "-name", "a", "b"], "patterns in quotes"), (["find", "-printf", "%Q"], "%Q"),
    (["find", "-printf", "%p", "--json"], "does not go with"), (["du", "-d", "x"], "a number"),
    (["group", "add", "default"], "needs a group and servers"), (["rm"], "operand is missing"),
    (["group", "create", "a b", "0"], "a group's name"),
])
def test_bad_usage_is_named(shared_cluster, words, complaint):
    ended = shared_cluster(consistency="close", **HADAFS_SHAPE).hadash(*words, check=False)
    assert ended.returncode == 2 and complaint in ended.stderr, ended.stderr
