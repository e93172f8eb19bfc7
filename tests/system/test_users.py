"""A server acts with the caller's uid and groups, and no more."""
import errno
import os

import pytest

from harness.cases import create, get, mode_of, needs, put, refused, run
from harness.cluster import FILE_SYSTEMS
from harness.needs import need_root
from harness.users import ALICE, BOB, CAROL, PROJECT_GROUP, User
from harness.waiting import wait_until

NOBODY = 65534


@pytest.fixture(autouse=True)
def root():
    need_root()


def owner_of(path):
    status = os.lstat(path)
    return status.st_uid, status.st_gid


def is_readable(path):
    try:
        get(path)
    except PermissionError:
        return False
    return True


def test_new_files_belong_to_their_creator(two_nodes):
    for node, user in enumerate([ALICE, BOB]):
        creator = two_nodes.process(node, user=user)
        creator.call(put, f"file{node}", b"x")
        creator.os.mkdir(f"directory{node}")
        creator.os.symlink("x", f"link{node}")
        for name in ("file", "directory", "link"):
            assert two_nodes.stored(owner_of, f"{name}{node}") == (user.uid, user.gid)


def test_another_users_file_cannot_be_read_or_changed(two_nodes):
    alice = two_nodes.process(0, user=ALICE)
    alice.os.mkdir("home")
    alice.os.write(alice.call(create, "home/f", 0, 0o600), b"private")
    for node in (0, 1):
        bob = two_nodes.process(node, user=BOB)
        refused(errno.EACCES, "read", bob.call, get, "home/f")
        refused(errno.EACCES, "truncate", bob.os.truncate, "home/f", 0)
        refused(errno.EACCES, "unlink", bob.os.unlink, "home/f")
        refused(errno.EACCES, "rename", bob.os.rename, "home/f", "mine")
        refused(errno.EACCES, "mkdir", bob.os.mkdir, "home/d")
        refused(errno.EPERM, "chmod", bob.os.chmod, "home/f", 0o666)
        refused(errno.EPERM, "chown", bob.os.chown, "home/f", BOB.uid, -1)
    refused(errno.EPERM, "giving a file away", alice.os.chown, "home/f", BOB.uid, -1)
    assert alice.call(get, "home/f") == b"private"


def test_supplementary_group_admits_its_members_only(two_nodes):
    alice = two_nodes.process(0, user=ALICE)
    alice.os.mkdir("project")
    alice.os.chown("project", -1, PROJECT_GROUP)
    alice.os.chmod("project", 0o2770)
    alice.call(put, "project/f", b"ours")
    bob_among_many = User(BOB.uid, BOB.gid, (*range(50_000, 50_040), PROJECT_GROUP))
    for node, member in [(0, BOB), (1, BOB), (1, bob_among_many)]:
        bob = two_nodes.process(node, user=member)
        assert bob.call(get, "project/f") == b"ours"
        bob.call(put, "project/bobs", b"x")
        assert bob.call(owner_of, "project/bobs") == (BOB.uid, PROJECT_GROUP)
        bob.os.unlink("project/bobs")
    for outsider in (CAROL, User(BOB.uid, BOB.gid)):
        process = two_nodes.process(1, user=outsider)
        refused(errno.EACCES, f"read by {outsider}", process.call, get, "project/f")
        refused(errno.EACCES, f"mkdir by {outsider}", process.os.mkdir, "project/d")


def test_private_ancestor_hides_what_its_owner_has_just_used(two_nodes):
    alice = two_nodes.process(0, user=ALICE)
    alice.os.mkdir("private", 0o700)
    alice.os.umask(0)
    alice.os.mkdir("private/open")
    alice.call(put, "private/open/f", b"secret")
    for node in (0, 1):
        inner = two_nodes.path(node) / "private/open"
        bob = two_nodes.process(node, user=BOB)
        assert two_nodes.process(node, user=ALICE).call(get, inner / "f") == b"secret"
        refused(errno.EACCES, "stat", bob.os.stat, inner / "f")
        refused(errno.EACCES, "read", bob.call, get, inner / "f")
        refused(errno.EACCES, "list", bob.os.listdir, inner)
        refused(errno.EACCES, "unlink", bob.os.unlink, inner / "f")
        refused(errno.EACCES, "mkdir", bob.os.mkdir, inner / "d")


@needs(lwfs=True, programs=["setfacl"])
def test_acl_admits_the_named_user_until_it_is_removed(two_nodes):
    alice = two_nodes.process(0, user=ALICE)
    alice.call(put, "f", b"for bob")
    alice.call(run, "setfacl", "--set", f"u::rw,g::-,o::-,u:{BOB.uid}:r", "f")
    bobs = [two_nodes.process(node, user=BOB) for node in (0, 1)]
    for bob in bobs:
        assert bob.call(get, "f") == b"for bob"
        refused(errno.EACCES, "write", bob.call, put, "f", b"")
    assert not two_nodes.process(1, user=CAROL).call(is_readable, "f")
    alice.call(run, "setfacl", "--remove-all", "f")
    assert [bob.call(is_readable, "f") for bob in bobs] == [False, False]


def test_permission_granted_on_one_node_reaches_the_other(two_nodes):
    alice, bob = two_nodes.process(0, user=ALICE), two_nodes.process(1, user=BOB)
    alice.os.mkdir("d", 0o700)
    alice.call(put, "d/f", b"x")
    assert not bob.call(is_readable, "d/f")
    alice.os.chmod("d", 0o755)
    wait_until(lambda: bob.call(is_readable, "d/f"), "the new mode to reach the other node")


def test_sticky_directory_protects_each_users_files(workdir):
    workdir.process().os.chmod(".", 0o1777)
    alice, bob = workdir.process(user=ALICE), workdir.process(user=BOB)
    alice.call(put, "f", b"x")
    refused(errno.EPERM, "unlink", bob.os.unlink, workdir.path() / "f")
    refused(errno.EPERM, "rename", bob.os.rename, "f", "g")
    alice.os.unlink("f")


def test_two_users_writing_one_file_see_each_other(workdir):
    users = [workdir.process(user=ALICE), workdir.process(user=BOB)]
    users[0].os.umask(0)
    fds = [user.call(create, "f", 0, 0o666) for user in users]
    for turn in range(6):
        writer, reader = turn % 2, 1 - turn % 2
        users[writer].os.pwrite(fds[writer], b"%d" % turn, turn)
        assert users[reader].os.pread(fds[reader], 99, 0) == b"012345"[:turn + 1]


def test_write_by_another_user_clears_the_setuid_bit(workdir):
    alice, bob = workdir.process(user=ALICE), workdir.process(user=BOB)
    alice.call(put, "tool", b"x")
    alice.os.chmod("tool", 0o4777)
    fd = bob.os.open("tool", os.O_WRONLY)
    bob.os.write(fd, b"y")
    bob.os.close(fd)
    assert alice.call(mode_of, "tool") == workdir.stored(mode_of, "tool") == "0o777"


def test_spillway_up_does_not_squash_root(workdir):
    workdir.process(user=ALICE).os.mkdir("home", 0o700)
    workdir.process().call(put, "home/f", b"x")
    assert workdir.stored(owner_of, "home/f") == (0, 0)


@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
def test_root_is_squashed_unless_the_config_says_otherwise(start_cluster, workdir_on, way,
                                                           file_system):
    cluster = start_cluster(file_system=file_system)
    workdir = workdir_on(cluster, way=way)
    cluster.down()
    cluster.configure(file_system, root_squash=None)
    cluster.up()
    alice, superuser = workdir.process(user=ALICE), workdir.process()
    alice.os.mkdir("home")
    alice.os.write(alice.call(create, "home/f", 0, 0o600), b"private")
    assert alice.call(get, "home/f") == b"private"

    superuser.call(put, "roots", b"x")
    assert workdir.stored(owner_of, "roots") == (NOBODY, NOBODY)
    refused(errno.EACCES, "read", superuser.call, get, "home/f")
    refused(errno.EACCES, "unlink", superuser.os.unlink, workdir.path() / "home/f")
    refused(errno.EPERM, "chown", superuser.os.chown, "roots", 0, 0)
    refused(errno.EPERM, "a device node", superuser.os.mknod, "null", 0o20666, os.makedev(1, 3))
