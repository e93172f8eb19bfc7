"""HADAFS loses nothing that it confirmed, and leaks nothing, whichever server dies and when."""
import copy
import errno
import os
import random
import signal

import pytest

from harness import commands
from harness.cases import KIB, MIB, blob, create, get, put, refused, same
from harness.mounts import mount_tmpfs
from harness.needs import need, need_programs
from harness.waiting import wait_until

LAYOUT = "system.hadafs.layout"
TOPS = ("local", "striped")
NAMES = sorted(f"{top}/{number}" for top in TOPS for number in range(12))
CRASH_POINTS = ("prepared", "deciding", "decided", "committing", "committed", "reaping")


def restart_with(cluster, **settings):
    cluster.down()
    cluster.configure("hadafs", **settings)
    cluster.up()


@pytest.fixture
def group(start_cluster):
    """Strict, since the kernel would keep for a second the names that a failed call may change."""
    cluster = start_cluster(file_system="hadafs", servers=3, consistency="strict")
    restart_with(cluster, patience=2)
    return cluster


def make_tops():
    for top in TOPS:
        os.mkdir(top)
    os.setxattr("striped", LAYOUT, b"striped 4k")


def pieces(cluster):
    return list(cluster.directory.glob("ssd/*/data/*/*"))


def observe():
    """By name: a file's content and link count, or None for a directory."""
    paths = list(filter(os.path.lexists, NAMES))  # this waits for what is in doubt
    same(sorted(f"{top}/{name}" for top in TOPS for name in os.listdir(top)), paths, "the listing")
    return {path: None if os.path.isdir(path) else (get(path), os.stat(path).st_nlink)
            for path in paths}


def expect(model):
    """The model has a list for each file, which its names share and which holds its content."""
    return {path: file and (file[0], sum(other is file for other in model.values()))
            for path, file in model.items()}


def next_change(dice, model):
    """Gives a call that is atomic, and what it does to a model."""
    a, b = dice.choices(NAMES, k=2)
    data = blob(dice.choice([1, 3000]), dice.random())
    if a not in model and dice.random() < 0.2:
        return (os.mkdir, a), lambda m: m.update({a: None})
    if a not in model:
        return (put, a, b""), lambda m: m.update({a: [b""]})
    if b not in model and dice.random() < 0.3 and model[a]:
        return (os.link, a, b), lambda m: m.update({b: m[a]})
    if b not in model or (model[a] and model[b] and model[a] is not model[b]
                          and dice.random() < 0.3):
        return (os.rename, a, b), lambda m: m.update({b: m.pop(a)})
    if model[a] and len(model[a][0]) % (4 * KIB) + len(data) <= 4 * KIB and dice.random() < 0.7:
        return (append, a, data), lambda m: m[a].__setitem__(0, m[a][0] + data)
    return (os.unlink if model[a] else os.rmdir, a), lambda m: m.pop(a)


def append(path, data):
    with open(path, "ab", buffering=0) as file:
        file.write(data)


def churn(seed, model, stop):
    """Changes things until told to stop, or until one fails. Returns the possible outcomes."""
    dice = random.Random(seed)
    while not os.path.exists(stop):
        (call, *arguments), effect = next_change(dice, model)
        before = copy.deepcopy(model)
        effect(model)
        try:
            call(*arguments)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return [before, model]
    return [model]


def survive(cluster, workdir, crashes):
    """Each of `crashes` ends a server while a process is changing things."""
    process, model, stop = workdir.process(), {}, workdir.scratch / "stop"
    process.call(make_tops)
    for seed, crash in enumerate(crashes):
        process.begin(churn, seed, model, stop)
        crash(process)
        cluster.up()
        stop.touch()
        outcomes = process.result()
        stop.unlink()
        found = process.call(observe)
        matches = [outcome for outcome in outcomes if expect(outcome) == found]
        assert matches, f"round {seed}: {sorted(found)} is none of {list(map(sorted, outcomes))}"
        model = matches[0]
    workdir.run("rm", "-r", *TOPS)
    wait_until(lambda: not pieces(cluster), "all data to be freed")


def test_killed_servers_lose_nothing_and_leak_nothing(group, workdir_on, full):
    dice = random.Random(1)

    def kill_one(process):
        process.has_answered(dice.uniform(0.01, 0.1))
        group.kill(f"hadafsd-{dice.randrange(3)}")

    survive(group, workdir_on(group), [kill_one] * (200 if full else 8))


def test_crash_at_each_step_leaves_a_change_whole_or_undone(group, workdir_on, full):
    def crash_at(point, server):
        def crash(process):
            # A clean stop, after which no call is in doubt, and then a start that is doomed.
            group.kill(server, signal.SIGTERM)
            started = group.product.run(group.product.spillway, "up", group.directory, check=False,
                                        env={"HADAFS_CRASH_AT": point})
            if started.returncode:
                assert f"{server} died while starting: Killed" in started.stderr
                reached.add(point)
                return
            wait_until(lambda: server in group.dead_daemons() or process.has_answered(),
                       f"{server} to reach {point}")
            if server in group.dead_daemons():
                reached.add(point)
            else:
                commands.end_process(group.pid(server))  # which may have got there meanwhile
        return crash

    def crashes():
        for point in CRASH_POINTS * (5 if full else 1):
            # Only a bridge decides, and only the others sync what they prepare.
            server = "hadafsd-0" if point in ("deciding", "decided") else "hadafsd-1"
            reached.discard(point)
            for _ in range(50):
                if point not in reached:
                    yield crash_at(point, server)
            assert point in reached

    reached = set()
    survive(group, workdir_on(group), crashes())


def write_rename_and_sync(path, data):
    fd = create(f"{path}.new")
    os.write(fd, data)
    os.rename(f"{path}.new", path)
    os.fsync(fd)


def test_what_was_synced_survives_a_loss_of_power(private_mounts, group, workdir_on, scratch):
    need(private_mounts and os.path.exists("/dev/loop-control"), "root, and loop devices")
    need_programs("mkfs.ext4")
    image, after_cut, disk = scratch / "image", scratch / "after-cut", group.directory / "ssd"
    group.down()
    commands.run(["mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "96M"])
    commands.run(["mount", "-o", "loop,commit=600", image, disk])
    try:
        group.up()
        workdir = workdir_on(group)
        process = workdir.process()
        process.call(make_tops)
        for number, top in enumerate(TOPS * 3):
            process.call(write_rename_and_sync, f"{top}/{number}", blob(50 * KIB, number))
        process.call(put, "local/unsynced", blob(MIB))
        commands.run(["cp", image, after_cut])  # what has reached the disk, and no more
        process.exit()
        group.down()
        commands.run(["umount", disk])
        commands.run(["mount", "-o", "loop", after_cut, disk])
        group.up()

        process = workdir.process()
        for number, top in enumerate(TOPS * 3):
            same(process.call(get, f"{top}/{number}"), blob(50 * KIB, number), f"file {number}")
        assert sum(piece.stat().st_size for piece in pieces(group)) < MIB, "nothing was cut off"
        workdir.run("rm", "-r", *TOPS)
        wait_until(lambda: not pieces(group), "all data to be freed")
        process.exit()
    finally:
        group.down()
        commands.run(["umount", disk], check=False)


def test_open_file_carries_on_even_if_deleted(group, workdir_on, way):
    process = workdir_on(group, way=way).process()
    fds = [process.call(create, name) for name in ("kept", "deleted")]
    for fd in fds:
        process.os.write(fd, b"before ")
        process.os.fsync(fd)
    process.os.unlink("deleted")
    for number in range(3):
        group.kill(f"hadafsd-{number}")
    group.up()
    for fd in fds:
        process.os.write(fd, b"after")
        assert process.os.pread(fd, 99, 0) == b"before after"


def outcome_of_reading(name):
    try:
        return get(name)
    except OSError as error:
        return errno.errorcode[error.errno]


def test_only_what_lives_on_an_absent_server_gives_eio(group, workdir_on):
    restart_with(group, patience=1)
    process, names, seen = workdir_on(group).process(), list(map(str, range(40))), set()
    for name in names:
        process.call(put, name, b"x")
    process.os.stat(".")
    group.kill("hadafsd-2")
    for name in names:
        if len(seen) < 2:
            seen.add(process.call(outcome_of_reading, name))
    assert seen == {b"x", "EIO"}
    refused(errno.EIO, "listing", process.os.listdir, ".")
    group.up()
    assert sorted(process.os.listdir(".")) == sorted(names)


def test_lost_content_gives_an_error_until_it_is_written_anew(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs")
    process = workdir_on(cluster).process()
    process.call(put, "f", b"data")
    for _ in range(2):  # a server records sizes before each time that it frees space
        process.call(put, "other", b"data")
        process.os.unlink("other")
        wait_until(lambda: len(pieces(cluster)) == 1, "the other file's data to go")
    pieces(cluster)[0].unlink()
    refused(errno.EIO, "reading", process.call, get, "f")
    process.call(put, "f", b"new")
    assert process.call(get, "f") == b"new"


def fill(prefix):
    for number in range(1000):
        put(f"{prefix}{number}", bytes(MIB))


def test_full_ssd_gives_enospc_until_files_are_deleted(private_mounts, start_cluster, workdir_on,
                                                       way):
    need(private_mounts, "root, and a private mount namespace")
    cluster = start_cluster(file_system="hadafs", servers=2)
    disks = [cluster.directory / "ssd" / name for name in "01"]
    cluster.down()
    try:
        for disk in disks:
            commands.run(["rm", "-r", disk])
            mount_tmpfs(disk, "size=32M")
        cluster.up()
        workdir = workdir_on(cluster, way=way)
        refused(errno.ENOSPC, "filling", workdir.process().call, fill, "first")
        assert all(len(list(disk.glob("data/*/*"))) > 10 for disk in disks), "both are used"
        workdir.run("sh", "-c", "rm first*; head -c 10M /dev/zero > again")
        assert not cluster.dead_daemons()
        workdir.stop_processes()
    finally:
        cluster.down()
        for disk in disks:
            commands.run(["umount", disk], check=False)


@pytest.mark.parametrize("old, new, complaint", [
    ("server 0", "server 1", "belongs to server 1, not to server 0"),
    ("format 1", "format 2", "has format 2"),
    ("HADAFS", "Other", "is damaged"),
])
def test_foreign_store_is_refused_untouched(product, start_cluster, old, new, complaint):
    cluster = start_cluster()
    cluster.down()
    store = cluster.directory / "ssd/0"
    (store / "identity").write_text((store / "identity").read_text().replace(old, new))
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    ended = product.run(product.prefix / "sbin/hadafsd", "-c", cluster.config(), check=False)
    assert ended.returncode == 1 and complaint in ended.stderr, ended.stderr
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before


def test_store_in_use_is_refused(product, start_cluster, workdir_on, scratch):
    cluster = start_cluster(file_system="hadafs")
    ended = product.run(product.hadafsd, "-c", cluster.config(), "--pid-file", scratch / "pid",
                        check=False)
    assert ended.returncode == 1 and "in use by another hadafsd" in ended.stderr, ended.stderr
    workdir_on(cluster).run("touch", "f")
