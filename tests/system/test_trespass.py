"""A user who speaks the protocol by hand gets no further than one who uses a mount."""
import errno
import os
import struct

import pytest

from harness import wire
from harness.cases import create, get, needs, put, rename_with
from harness.cluster import FILE_SYSTEMS
from harness.commands import SEARCH_PATH
from harness.images import NO_MOUNT, make_tree
from harness.needs import need_root
from harness.users import ALICE, BOB, User
from harness.waiting import wait_until

RENAME_EXCHANGE = 2
NEW_DIRECTORY = bytes(2) + struct.pack("<IIQ", 0o40777, 0, 0)


def make_home():
    """Only the directory's mode keeps others from "open"."""
    os.umask(0)
    os.mkdir("home", 0o700)
    put("home/open", b"secret")
    os.write(create("closed", 0, 0o600), b"secret")


@pytest.fixture(params=FILE_SYSTEMS)
def alices(request, shared_cluster, workdir_on):
    need_root()
    shape = {"file_system": "hadafs"} if request.param == "hadafs" else {}
    workdir = workdir_on(shared_cluster(options=NO_MOUNT, **shape), user=ALICE)
    workdir.process().call(make_home)
    return workdir


def test_ticket_cannot_be_altered_replayed_or_kept(alices, connect):
    cluster, export = alices.cluster, alices.cluster.export_name()
    bobs = wire.ticket_for(cluster, BOB)

    def status(ticket):
        return connect(cluster, bare=True).log_in(ticket, export)

    assert status(bobs) == 0
    for forged in (ALICE, User(0, BOB.gid, BOB.groups), User(BOB.uid, ALICE.gid, BOB.groups),
                   User(BOB.uid, BOB.gid, (*BOB.groups, ALICE.gid))):
        assert status(bobs[:44] + wire.credential(forged)) == errno.EKEYREJECTED
    stale = wire.ticket_for(cluster, BOB, life=-5)
    assert status(stale) == errno.EKEYEXPIRED
    assert status(stale[:32] + bobs[32:]) == errno.EKEYREJECTED

    alice, replayer = connect(cluster, ALICE), connect(cluster, bare=True)
    replayer.greet()
    assert replayer.ask(wire.LOGIN, alice.login)[0] == errno.EKEYREJECTED
    assert connect(cluster, bare=True).log_in(bobs, export, alice.login[:16]) == errno.EPERM
    assert alice.look_up(alices.path().name)[0] == 0


def test_handle_cannot_be_guessed(alices, connect):
    alice, bob = connect(alices.cluster, ALICE), connect(alices.cluster, BOB)
    top = alices.path().name
    inode, stamp, path = alice.look_up(f"{top}/home/open")[1]
    token = alice.open((inode, stamp, path))[1]
    assert alice.read(token) == (0, b"secret")

    assert bob.look_up(path)[0] == errno.EACCES
    known = [bob.look_up(name)[1][1] for name in (top, f"{top}/home", f"{top}/closed")]
    for guess in (0, 1, inode, *known, *(stamp ^ 1 << bit for bit in range(64))):
        for given in (path, None, ""):
            assert bob.open((inode, guess, given))[0] == errno.ESTALE
    assert bob.open((0, 0, path))[0] == errno.ESTALE

    own = int.from_bytes(bob.open(wire.ROOT)[1], "little")
    hers = int.from_bytes(token, "little")
    near = {(start + step) % 2**64 for start in (0, own) for step in range(-20, 20)} - {0, own}
    for guess in (*near, *(hers ^ 1 << bit for bit in range(64))):
        assert bob.read(guess.to_bytes(8, "little"))[0] == errno.EBADFD


def test_true_handle_gives_no_right(alices, connect):
    bob, top = connect(alices.cluster, BOB), alices.path().name
    closed, home = bob.look_up(f"{top}/closed")[1], bob.look_up(f"{top}/home")[1]
    in_home = bytes(4) + wire.file(*home)
    outside = wire.file(*bob.look_up(top)[1]) + wire.string("taken")
    again = 512
    for flags in (0, 1, 2, 4, 8, 1 | again, 2 | again):
        assert bob.open(closed, flags)[0] == errno.EACCES, flags
    assert bob.open(home)[0] == errno.EACCES
    for kind, body in [(wire.LOOKUP, in_home + wire.string("open")),
                       (wire.UNLINK, in_home + wire.string("open")),
                       (wire.RENAME, in_home + wire.string("open") + outside),
                       (wire.MAKE, in_home + wire.string("d") + NEW_DIRECTORY)]:
        assert bob.ask(kind, body)[0] == errno.EACCES, kind
    for flags, error in [(1, errno.EPERM), (2, errno.EPERM), (8, errno.EACCES)]:
        change = struct.pack("<III", 0o666, BOB.uid, BOB.gid) + bytes(32)
        assert bob.ask(wire.SETATTR, struct.pack("<I", flags) + wire.file(*closed)
                       + change)[0] == error
    assert alices.process().call(get, "closed") == b"secret"


def test_truncating_gives_a_writer_no_choice_of_times(alices, connect):
    alice, bob = alices.process(), connect(alices.cluster, BOB)
    alice.os.chmod("closed", 0o666)
    file = wire.file(*bob.look_up(f"{alices.path().name}/closed")[1])
    size, atime, mtime, atime_now, mtime_now = 8, 16, 32, 64, 128
    for times, error in [(atime | mtime_now, errno.EPERM), (mtime | atime_now, errno.EPERM),
                         (atime | atime_now | mtime | mtime_now, 0)]:
        change = struct.pack("<I", size | times) + file + bytes(44)
        assert bob.ask(wire.SETATTR, change)[0] == error, times


def test_directory_that_was_opened_in_time_gives_no_later_handle(alices, connect):
    alice, bob = alices.process(), connect(alices.cluster, BOB)
    home = f"{alices.path().name}/home"
    stamp = struct.pack("<Q", connect(alices.cluster, ALICE).look_up(f"{home}/open")[1][1])
    alice.os.chmod("home", 0o755)
    with_attributes = struct.pack("<I", 1) + bob.open(bob.look_up(home)[1])[1] \
        + struct.pack("<QQ", 0, 4096)
    assert stamp in bob.must(wire.READDIR, with_attributes)
    alice.os.chmod("home", 0o700)
    listing = bob.must(wire.READDIR, with_attributes)
    assert b"open" in listing and stamp not in listing


@pytest.mark.parametrize("path", ["..", "../key", "d/../../key", "/etc", "d//x", "d/./x"])
def test_dot_dot_in_a_path_ends_the_connection(shared_cluster, connect, path):
    connection = connect(shared_cluster(options=NO_MOUNT))
    connection.sendall(wire.frame(wire.GETATTR, bytes(4) + wire.file(0, 0, path)))
    assert connection.is_hung_up_on()


def swap_until(stop, first, second):
    swaps = 0
    while not os.path.exists(stop):
        rename_with(RENAME_EXCHANGE, first, second)
        swaps += 1
    return swaps


@needs(root=True)
def test_link_swapped_in_a_race_leads_nowhere(shared_cluster, workdir_on, connect, scratch):
    """The directory outside the export is open to Bob, so only the server can keep him out."""
    workdir = workdir_on(shared_cluster(options=NO_MOUNT), user=BOB)
    outside = make_tree(scratch / "outside", {"f": b"outside"}, BOB)
    make_tree(workdir.backing / "d", {"f": b"inside"}, BOB)
    (workdir.backing / "link").symlink_to(outside)
    swapper, bob = workdir.process(), connect(workdir.cluster, BOB)
    swapper.begin(swap_until, scratch / "stop", workdir.backing / "d", workdir.backing / "link")
    name, seen = f"{workdir.path().name}/d", {b"inside": 0, errno.ESTALE: 0}
    while min(seen.values()) < 300:
        status, token = bob.open((0, 0, f"{name}/f"))
        seen[status or bob.read(token)[1]] += 1
        assert status or bob.ask(wire.CLOSE, bytes(4) + token)[0] == 0
        made = bob.ask(wire.MAKE, wire.in_root(f"{name}/new") + NEW_DIRECTORY)[0]
        assert made in (0, errno.EEXIST, errno.ELOOP) and not swapper.has_answered()
    (scratch / "stop").touch()
    assert swapper.result() and os.listdir(outside) == ["f"]


@needs(root=True)
def test_link_swapped_in_a_build_brings_nothing_from_outside_the_sources(
        images, workdir_on, scratch, full):
    images.cluster.reload("rofsd-0", "rofs", sources=None)
    workdir = workdir_on(images.cluster, user=BOB)
    names = [f"f{n}" for n in range(50)]
    outside = make_tree(scratch / "outside", dict.fromkeys(names, b"[outside]"), BOB)
    make_tree(workdir.backing / "d", dict.fromkeys(names, b"[inside]"), BOB)
    (workdir.backing / "link").symlink_to(outside)
    assert b"[inside]" in images.stored(images.build(workdir.backing, "x", user=BOB)).read_bytes()

    swapper = workdir.process()
    swapper.begin(swap_until, scratch / "stop", workdir.backing / "d", workdir.backing / "link")
    for source in [workdir.backing, workdir.backing / "d"] * (200 if full else 15):
        images.run("build", "--quick", source, "x", user=BOB, check=False)
    (scratch / "stop").touch()
    assert swapper.result()
    for stored in (images.cluster.directory / "images/0").glob("*.img"):
        assert b"[outside]" not in stored.read_bytes()


@needs(root=True)
def test_build_does_not_reach_what_the_server_has_open_for_another(images, scratch):
    """Bob names the server's own descriptors, of which his command knows nothing."""
    home = make_tree(scratch / "home", {"work/part/f": b"secret", "work/endless": b""}, ALICE)
    home.chmod(0o700)
    os.truncate(home / "work/endless", 1 << 42)
    store = images.cluster.directory / "images/0"
    descriptors = f"/proc/{images.cluster.pid('rofsd-0')}/fd"
    with images.product.start(*images.words("build", home / "work", "hers"), user=ALICE):
        wait_until(lambda: list(store.glob("*.part")), "her build to start")
        number = next(name for name in os.listdir(descriptors)
                      if os.path.realpath(f"{descriptors}/{name}") == str(home / "work"))
        refusal = images.refusal("build", f"/proc/self/fd/{number}/part", "his", user=BOB)
    assert "Too many levels of symbolic links" in refusal


@needs(root=True)
def test_build_runs_no_program_from_its_source(images, scratch):
    cluster = images.cluster
    cluster.down()
    cluster.product.run(cluster.product.spillway, "up", cluster.directory, *NO_MOUNT,
                        env={"PATH": f":.:{SEARCH_PATH}"})
    source = make_tree(scratch / "source", {"mksquashfs": b"#!/bin/sh\necho shaped >&3\n"}, BOB)
    (source / "mksquashfs").chmod(0o755)
    assert images.stored(images.build(source, "x", user=BOB)).read_bytes().startswith(b"hsqs")


@needs(root=True)
def test_build_squashes_the_group_of_root(images, scratch):
    source = make_tree(scratch / "source", {"f": b"for the group"})
    source.chmod(0o750)
    member = User(BOB.uid, BOB.gid, (0,))
    images.build(source, "x", user=member)
    images.cluster.reload("rofsd-0", "rofs", root_squash="yes")
    assert "Permission denied" in images.refusal("build", source, "x", user=member)


@needs(root=True)
def test_user_changes_no_group(start_cluster):
    cluster = start_cluster(options=NO_MOUNT, servers=3)
    cluster.hadash("ls", cluster.mount(0, "hadafs"))  # waits until the group is founded
    cluster.hadash("group", "remove", "default", "2")
    before = cluster.hadash("group", "list", "--json").stdout
    for words in (["create", "mine", "2"], ["add", "default", "2"], ["remove", "default", "1"],
                  ["delete", "default"]):
        refusal = cluster.hadash("group", *words, user=BOB, check=False)
        assert refusal.returncode == 1 and "only the user that the servers run as" in refusal.stderr
    assert cluster.hadash("group", "list", "--json").stdout == before


@needs(root=True)
def test_users_ticket_does_not_open_the_mesh(shared_cluster):
    cluster = shared_cluster(options=NO_MOUNT)
    host, port = cluster.server_status(0, "hadafs")["address"].split(":")
    with wire.Connection(f"{host}:{int(port) + 1}") as connection:
        assert connection.log_in(wire.ticket_for(cluster, User(0, 0)), "") == errno.EKEYREJECTED
