"""Groups change while clients run, and fsck finds and mends what a lost server leaves."""
import errno
import fcntl
import json
import os
import random
import shutil
import signal

import pytest

from harness import commands
from harness.cases import KIB, MIB, blob, check, create, get, needs, put, refused, same
from harness.users import ALICE, BOB
from harness.waiting import wait_until
from test_hadafs_recovery import churn, expect, make_tops, observe, restart_with


def group(cluster, *words, **options):
    return cluster.hadash("group", *words, **options)


def begin(cluster, *words):
    return cluster.product.start(cluster.product.hadash, "-c", cluster.config(), "group", *words)


def members(cluster):
    listed = json.loads(group(cluster, "list", "--json", check=False).stdout)
    return {each["name"]: [int(server["name"].split("-")[1]) for server in each["servers"]]
            for each in listed["groups"]}


def assert_clean(cluster):
    assert cluster.hadash("fsck").stdout.endswith("group default is clean\n")


def fill(count):
    """Files that stay as they are, of every kind."""
    for top in "still", "still/wide":
        os.mkdir(top)
    os.setxattr("still/wide", "system.hadafs.layout", b"striped 4k")
    for number in range(count):
        path = f"still/{'wide/' * (number % 2)}{number}"
        put(path, blob(number * 700, number))
        if number % 5 == 0:
            os.setxattr(path, "user.note", b"%d" % number)
            os.truncate(path, MIB)
            os.link(path, f"{path}.link")
            os.symlink(path, f"{path}.soft")
            os.mkdir(f"{path}.directory")


def snapshot(top="still"):
    def describe(path):
        status = os.lstat(path)
        if os.path.islink(path):
            return os.readlink(path)
        return (status.st_ino, status.st_mode, status.st_nlink, status.st_mtime_ns,
                status.st_blocks < MIB // 1024, os.listxattr(path),
                os.path.isfile(path) and get(path))

    return {path: describe(path) for parent, _, files in os.walk(top)
            for path in [parent, *(f"{parent}/{name}" for name in files)]}


def keep_writing(seed, stop):
    """Rewrites, cuts and reads files that stay open. Returns what they must then hold."""
    dice = random.Random(seed)
    os.mkdir(f"open{seed}")
    paths = [f"open{seed}/{number}" for number in range(6)]
    fds, model = {}, {path: bytearray() for path in paths}
    for number, path in enumerate(paths):
        layout = b"striped 8k" if number % 2 else b"local"
        os.setxattr(f"open{seed}", "system.hadafs.layout", layout)
        fds[path] = create(path)
    while not os.path.exists(stop):
        path, at = dice.choice(paths), dice.randrange(3 * MIB)
        content, data = model[path], dice.randbytes(dice.choice([100, 40 * KIB]))
        content.extend(bytes(max(at - len(content), 0)))
        if dice.random() < 0.03:
            os.ftruncate(fds[path], at)
            del content[at:]
        else:
            os.pwrite(fds[path], data, at)
            content[at:at + len(data)] = data
        at = dice.randrange(len(content) + 1)
        same(os.pread(fds[path], 20 * KIB, at), bytes(content[at:at + 20 * KIB]), path)
        same(os.fstat(fds[path]).st_size, len(content), f"the size of {path}")
    return {path: bytes(content) for path, content in model.items()}


def keep_looking(stop, names):
    rounds = 0
    while not os.path.exists(stop):
        same(sorted(os.listdir("still")), names, "the listing")
        check(os.path.lexists(f"still/{names[rounds % len(names)]}"), "a name is missing")
        rounds += 1
    return rounds


def doom(cluster, server, point):
    """Restarts the server so that it dies at that point."""
    cluster.kill(server, signal.SIGTERM)
    cluster.product.run(cluster.product.spillway, "up", cluster.directory,
                        env={"HADAFS_CRASH_AT": point})


def change(cluster, words, crash):
    if crash:
        doom(cluster, *crash)
    with begin(cluster, *words) as command:
        if crash:
            wait_until(lambda: crash[0] in cluster.dead_daemons(), f"the crash at {crash}")
            cluster.up()
        ended = command.wait()
    # The leader may die before it has confirmed the change.
    assert ended.returncode == 0 or (crash and group(cluster, *words)), ended.stderr


@pytest.mark.parametrize("crashes", [
    pytest.param((None, None), id="no-crash"),
    pytest.param((("hadafsd-3", "committing"), ("hadafsd-0", "forwarded")), id="crashes"),
    *(pytest.param(crashes, marks=pytest.mark.long, id="-".join(crashes[0] + crashes[1]))
      for crashes in [(("hadafsd-0", "regrouped"), ("hadafsd-0", "copied")),
                      (("hadafsd-1", "moving-names"), ("hadafsd-0", "moving-names")),
                      (("hadafsd-2", "prepared"), ("hadafsd-2", "regrouped")),
                      (("hadafsd-1", "decided"), ("hadafsd-0", "regrouped"))]),
])
def test_group_goes_from_2_to_4_to_3_under_load(start_cluster, workdir_on, crashes, full):
    """The server that leaves is the leader, the root's home, and the bridge of node 0."""
    cluster = start_cluster(file_system="hadafs", servers=4, nodes=2, consistency="strict")
    group(cluster, "remove", "default", "hadafsd-[2-3]")
    workdir = workdir_on(cluster)
    stop, witness = workdir.scratch / "stop", workdir.process(1)
    builder = workdir.process()
    builder.call(fill, 600 if full else 30)
    witness.call(make_tops)
    before = witness.call(snapshot)
    writers = [workdir.process(node) for node in (0, 1)]
    changer, looker = workdir.process(0), workdir.process(1)
    for seed, writer in enumerate(writers):
        writer.begin(keep_writing, seed, stop)
        wait_until(lambda: witness.call(os.path.exists, f"open{seed}/5"), "its files")
    changer.begin(churn, 1, {}, stop)
    looker.begin(keep_looking, stop, sorted(witness.os.listdir("still")))

    change(cluster, ["add", "default", "hadafsd-[2-3]"], crashes[0])
    assert members(cluster) == {"default": [0, 1, 2, 3]}
    homes = json.loads(cluster.hadash("find", workdir.path() / "still", "--json").stdout)
    assert len({file["home"] for file in homes}) == 4 and len(homes) == len(before)
    change(cluster, ["remove", "default", "hadafsd-0"], crashes[1])
    assert members(cluster) == {"default": [1, 2, 3]}
    assert_clean(cluster)

    stop.touch()
    written = {path: data for writer in writers for path, data in writer.result().items()}
    outcomes = changer.result()
    assert looker.result() and (len(outcomes) == 1 or any(crashes)), "a call failed"
    for process in *writers, changer, builder:
        process.exit()
    cluster.kill("hadafsd-0")
    same(witness.call(snapshot), before, "what stayed still")
    same({path: witness.call(get, path) for path in written}, written, "what was written")
    assert witness.call(observe) in map(expect, outcomes)
    assert not cluster.hadash("find", cluster.mount(), "-server", "0").stdout
    assert_clean(cluster)


def open_many(count):
    fds = [create(str(number)) for number in range(count)]
    for fd in fds:
        os.write(fd, b"kept")
    return fds


def test_remove_names_what_it_waits_for_and_moves_what_is_only_open(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs", servers=2)
    workdir = workdir_on(cluster)
    borrower, holder = workdir.process(way="libio"), workdir.process()
    pinned = borrower.call(create, "pinned")
    for _ in range(20):  # only a file that is used much is borrowed
        borrower.os.pwrite(pinned, b"data", 0)
        borrower.os.pread(pinned, 4, 0)
    fds = holder.call(open_many, 40)
    files = json.loads(cluster.hadash("ls", "--json", workdir.path()).stdout)
    locked, deleted, idle, *_ = (int(name) for file in files if file["home"] == "hadafsd-0"
                                 and (name := os.path.basename(file["path"])).isdigit())
    holder.call(fcntl.flock, fds[locked], fcntl.LOCK_EX)
    holder.os.unlink(str(deleted))
    with begin(cluster, "remove", "default", "0") as command:
        def says(text):
            wait_until(lambda: text in command.output()[1], text)

        says(f"{workdir.path()}/pinned: it is pinned")
        borrower.os.pwrite(pinned, b"more", 4)
        borrower.os.close(pinned)
        says(f"{workdir.path()}/{locked}: it is locked")
        says("it is deleted, but still open")
        assert len(cluster.hadash("ls", workdir.path()).stdout.split()) == 40
        assert holder.os.pread(fds[deleted], 9, 0) == b"kept"
        holder.os.close(fds[deleted])
        holder.call(fcntl.flock, fds[locked], fcntl.LOCK_UN)
        assert command.wait().returncode == 0
    holder.os.unlink(str(idle))
    holder.os.write(fds[idle], b" on")
    assert holder.os.pread(fds[idle], 9, 0) == b"kept on"
    holder.call(fcntl.flock, fds[locked], fcntl.LOCK_EX)
    assert holder.call(get, "pinned") == b"datamore"


def read_all(top):
    """By path: the content, or None for what gives EIO."""
    def read(path):
        try:
            return get(path)
        except OSError as error:
            check(error.errno == errno.EIO, f"{path}: {error}")

    return {f"{parent}/{name}": read(f"{parent}/{name}")
            for parent, _, files in os.walk(top) for name in files}


def make_forest(node):
    for number in range(12):
        os.makedirs(f"d{number}", exist_ok=True)
        for file in range(3):
            put(f"d{number}/{node}-{file}", f"{node} {number} {file}".encode())


def test_server_that_is_no_member_can_not_be_given_up(start_cluster):
    cluster = start_cluster(file_system="hadafs", servers=2)
    group(cluster, "remove", "default", 1)
    ended = group(cluster, "remove", "default", 1, "--lost", check=False)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert "hadafsd-1 is not in group default" in ended.stderr


def test_replaced_store_serves_nothing_until_it_is_given_up(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs", servers=3, nodes=2, consistency="strict")
    restart_with(cluster, patience=1)
    workdir, top = workdir_on(cluster), cluster.mount(1)
    for node in 0, 1:
        workdir.process(node).call(make_forest, node)
    files = json.loads(cluster.hadash("find", cluster.mount(), "-type", "f", "--json").stdout)
    assert "is up, with its data" in group(cluster, "remove", "default", 0, "--lost",
                                           check=False).stderr
    cluster.kill("hadafsd-0")
    shutil.rmtree(cluster.directory / "ssd/0")
    cluster.up()
    wait_until(lambda: "this is not the store" in cluster.logs(), "the complaint")
    assert commands.run(["ls", top], check=False).returncode != 0
    listed = group(cluster, "list", check=False)
    assert listed.returncode == 1 and "hadafsd-0 of group default is replaced" in listed.stderr
    assert "is replaced" in group(cluster, "remove", "default", 1, check=False).stderr

    report = group(cluster, "remove", "default", "hadafsd-0", "--lost").stdout
    surviving = [file for file in files if file["home"] != "hadafsd-0"]
    whole = [file for file in surviving if file["servers"] == ["hadafsd-1"]]
    found = workdir_on(cluster).process(1).call(read_all, top)
    assert len(found) == len(surviving) > len(whole) > 0
    for path, content in found.items():
        assert (content is None) == os.path.basename(path).startswith("0-"), path
    assert len(set(found.values()) - {None}) == len(whole)
    assert report.count("its content is lost") == len(surviving) - len(whole)
    lost = cluster.hadash("find", top, "-lost", node=1).stdout.splitlines()
    assert sorted(lost) == sorted(path for path in found if found[path] is None)

    commands.run(["cp", "/etc/passwd", lost[0]])
    assert lost[0] not in cluster.hadash("find", top, "-lost", node=1).stdout.splitlines()
    group(cluster, "add", "default", "hadafsd-0")
    assert_clean(cluster)


def test_fsck_finds_and_repairs_damaged_data(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs", consistency="strict")
    process, data = workdir_on(cluster).process(), cluster.directory / "ssd/0/data"
    for name in "gone", "short", "sound":
        process.call(put, name, name.encode() * 1000)
    process.call(put, "last", b"x")  # a server records sizes before it frees space
    process.os.unlink("last")
    wait_until(lambda: len(list(data.glob("*/*"))) == 3, "the last file's data to go")
    assert_clean(cluster)
    pieces = {piece.read_bytes()[:4]: piece for piece in data.glob("*/*")}
    pieces[b"gone"].unlink()
    os.truncate(pieces[b"shor"], 10)
    (data / "1/71").write_bytes(b"stray")
    for _ in range(2):
        ended = cluster.hadash("fsck", check=False)
        assert ended.returncode == 1 and "has 2 faults" in ended.stderr
        for finding in "/gone: its content is lost", "/short: its content has", "has 1 pieces":
            assert finding in ended.stdout
    assert cluster.hadash("fsck", "--repair").stdout.count("(repaired)") == 3
    assert not (data / "1/71").exists() and process.os.stat("short").st_size == 10
    [note] = json.loads(cluster.hadash("fsck", "--json").stdout)
    assert note["path"].endswith("/gone") and note["lost"] and note["harmless"]
    refused(errno.EIO, "reading", process.call, get, "gone")


@needs(root=True)
def test_second_group_is_apart_limited_and_deleted(start_cluster, scratch):
    cluster, point = start_cluster(file_system="hadafs", servers=3), scratch / "other"

    def complaint(*words):
        ended = group(cluster, *words, check=False)
        assert ended.returncode == 1
        return ended.stderr

    assert "is in group default" in complaint("create", "other", 2)
    assert "with no server" in complaint("remove", "default", "127.0.0.1")
    assert "has no server hadafsd-3" in complaint("add", "default", "hadafsd-3")
    group(cluster, "remove", "default", 0, 2)
    commands.run(["touch", cluster.mount() / "first"])
    assert "hadafsd-0 still has clients" in complaint("create", "other", 0)
    group(cluster, "create", "other", 2, "--users", ALICE.uid)
    assert members(cluster) == {"default": [1], "other": [2]}
    point.mkdir()
    cluster.product.run(cluster.product.mount_hadafs, "other", point, "-o",
                        f"config={cluster.config()},allow_other")
    try:
        commands.run(["touch", point / "second"], user=ALICE)
        assert commands.run(["touch", point / "third"], user=BOB, check=False).returncode
        assert "denied" in cluster.hadash("ls", point, user=BOB, check=False).stderr
        group(cluster, "limit", "other", "all")
        assert cluster.hadash("ls", point, user=BOB).stdout == "second\n"
        assert cluster.hadash("ls", cluster.mount()).stdout == "first\n"
    finally:
        commands.run(["umount", point])
    assert "has files" in complaint("delete", "other")
    group(cluster, "delete", "other", "--force")
    group(cluster, "add", "default", 2)
    assert members(cluster) == {"default": [1, 2]}
    assert cluster.hadash("ls", cluster.mount()).stdout == "first\n"
    assert_clean(cluster)


def test_server_that_is_new_to_the_config_joins_a_running_group(start_cluster, workdir_on):
    cluster = start_cluster(file_system="hadafs", consistency="strict")
    process = workdir_on(cluster).process()
    process.call(fill, 20)
    before, config = process.call(snapshot), cluster.config().read_text()

    # No other test takes ports on this address.
    address = f"127.77.{os.getpid() % 250}.{os.getpid() // 250 % 250 + 1}"
    cluster.configure("hadafs", servers=f"{cluster.server_status()['address']}, {address}")
    cluster.configure("hadafsd-1", store=cluster.directory / "ssd/1")
    with cluster.product.start(cluster.product.hadafsd, "-c", cluster.config(), "--index", 1):
        wait_until(lambda: "this server is not in it" in cluster.logs(), "it to learn the group")
        group(cluster, "add", "default", address)
        group(cluster, "remove", "default", 0)
        same(process.call(snapshot), before, "the files")
        assert_clean(cluster)
        process.exit()
    cluster.config().write_text(config)


def test_group_is_known_as_soon_as_the_servers_are_up(start_cluster):
    cluster = start_cluster(file_system="hadafs", servers=3, options=("--no-mount",))
    assert members(cluster) == {"default": [0, 1, 2]}
