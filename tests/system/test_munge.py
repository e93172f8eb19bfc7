"""MUNGE vouches for the users of a node that has no cluster key, by every way in."""
import contextlib
import errno
import json
import os
import sys
from pathlib import Path

import pytest

from harness import commands, wire
from harness.cluster import FILE_SYSTEMS
from harness.images import make_tree
from harness.munge import KeylessNode, Munged
from harness.needs import need
from harness.users import ALICE, BOB, CAROL, ME, PROJECT_GROUP, User
from harness.waiting import wait_until

MANY_GROUPS = tuple(range(50_000, 50_040))


@pytest.fixture
def munged(scratch):
    with Munged(scratch / "munge") as daemon:
        yield daemon


@pytest.fixture
def names(private_mounts, scratch):
    """The name service has Alice in the project and 40 other groups, and Carol in none."""
    need(private_mounts, "root, and a private mount namespace")
    added = {"passwd": [f"u{user.uid}:x:{user.uid}:{user.gid}::/:" for user in (ALICE, CAROL)],
             "group": [f"g{gid}:x:{gid}:u{ALICE.uid}" for gid in (*MANY_GROUPS, PROJECT_GROUP)]}
    with contextlib.ExitStack() as stack:
        for name, lines in added.items():
            (scratch / name).write_text(Path("/etc", name).read_text() + "\n".join(lines) + "\n")
            commands.run(["mount", "--bind", scratch / name, f"/etc/{name}"])
            stack.callback(commands.run, ["umount", "--lazy", f"/etc/{name}"])
        yield


@pytest.fixture
def servers(start_cluster, munged):
    cluster = start_cluster(options=["--no-mount"])
    cluster.down()
    cluster.configure("cluster", munge="yes", munge_socket=munged.socket)
    cluster.up()
    return cluster


@pytest.fixture
def node(servers, scratch, munged):
    with KeylessNode(servers, scratch / "node", munged) as made:
        for name in FILE_SYSTEMS:
            made.run_with_libio("chmod", "1777", made.directory / name)
        yield made


def log_in(cluster, ticket):
    with wire.Connection(cluster.server_status()["address"]) as connection:
        return connection.log_in(ticket, cluster.export)


@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
@pytest.mark.parametrize("is_mounted", [True, False], ids=["mounted", "unmounted"])
def test_each_user_has_their_own_rights(node, report, file_system, is_mounted):
    top = node.mount(file_system) if is_mounted else node.directory / file_system
    write = "import os, sys; os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT, 0o600), b'hi')"
    node.run_with_libio(sys.executable, "-S", "-c", write, top / "f", user=ALICE, env=report.env)
    assert report.total("write_bytes") == 2
    assert node.run_with_libio("stat", "-c", "%u", top / "f").stdout == f"{ALICE.uid}\n"
    assert node.run_with_libio("cat", top / "f", user=ALICE).stdout == "hi"
    refused = node.run_with_libio("cat", top / "f", user=BOB, check=False)
    assert "Permission denied" in refused.stderr


def test_libmunge_is_loaded_only_by_a_process_that_logs_in_with_it(node, servers):
    def maps_after(path, run):
        script = "import os, sys; os.listdir(sys.argv[1]); print(open('/proc/self/maps').read())"
        return run(sys.executable, "-S", "-c", script, path).stdout

    def with_key(*argv):
        return servers.spillway("run", "--", *argv, env=servers.product.libio_env)

    assert "libmunge" in maps_after(node.directory / "lwfs", node.run_with_libio)
    assert "libmunge" not in maps_after("/", node.run_with_libio)
    assert "libmunge" not in maps_after(servers.mount(), with_key)
    assert "libmunge" not in maps_after(node.mount("lwfs"), node.run_with_libio)


def test_groups_count_if_the_servers_name_service_confirms_them(names, node, servers):
    secret = servers.export / "ours"
    secret.write_text("ours")
    os.chown(secret, 0, PROJECT_GROUP)
    secret.chmod(0o640)

    def reads(user):
        return node.run_with_libio("cat", node.directory / "lwfs/ours", user=user,
                                   check=False).stdout == "ours"

    assert reads(User(ALICE.uid, ALICE.gid, (*MANY_GROUPS, PROJECT_GROUP)))
    assert not reads(User(ALICE.uid, ALICE.gid)), "a group that the process has dropped"
    assert not reads(User(CAROL.uid, CAROL.gid, (PROJECT_GROUP,)))
    assert not reads(BOB), "a user whom the server does not know"
    node.mount("lwfs")
    assert reads(User(BOB.uid, BOB.gid, (*range(70_000, 71_023), PROJECT_GROUP))), "root's word"


def test_hadash_stages_as_its_user_and_only_root_changes_groups(node, servers):
    make_tree(servers.export / "in", {"f": b"data"}, ALICE).chmod(0o700)
    source, copy = servers.export / "in", node.directory / "hadafs/copy"
    node.run("hadash", "stage-in", source, copy, user=ALICE)
    assert node.run("hadash", "ls", copy / "in", user=ALICE).stdout == "f\n"
    for words in (["ls", copy / "in"], ["stage-in", f"{source}/", node.directory / "hadafs/bobs"]):
        assert "Permission denied" in node.run("hadash", *words, user=BOB, check=False).stderr
    assert node.run("hadash", "fsck", user=BOB, check=False).returncode == 1
    node.run("hadash", "fsck")


def test_rofs_gives_a_private_image_to_its_owner_alone(node, servers, scratch):
    source = make_tree(scratch / "source", {"f": b"data"}, ALICE)
    node.run("rofs", "build", "--quick", source, "hers", user=ALICE)

    def listed(user):
        return [image["name"] for image in
                json.loads(node.run("rofs", "list", "--json", user=user).stdout)["images"]]

    assert (listed(ALICE), listed(BOB), listed(ME)) == (["hers"], [], ["hers"])
    assert node.run("rofs", "url", "hers", user=BOB, check=False).returncode == 1
    assert commands.run(["cat", Path(node.run("rofs", "mount", "hers").stdout.strip(), "f")],
                        ).stdout == "data"
    node.run("rofs", "umount", "hers")


def test_claim_that_munge_does_not_bear_out_is_refused(servers, munged, scratch):
    assert log_in(servers, munged.ticket(BOB)) == 0
    assert log_in(servers, munged.ticket(ME, ALICE)) == 0
    with Munged(scratch / "elsewhere") as foreign:
        claims = {
            "claims to be 61001:61001": munged.ticket(BOB, ALICE),
            "claims to be 0:61002": munged.ticket(BOB, User(0, BOB.gid)),
            "claims to be 61002:0": munged.ticket(BOB, User(BOB.uid, 0)),
            "another purpose": munged.ticket(ME, purpose=bytes(16)),
            "any user could read": munged.ticket(ALICE, options=()),
            "Invalid credential": foreign.ticket(ME),
            "127.0.0.1: it is another's": bytes(32) + munged.ticket(ALICE)[32:],
        }
    for logged, ticket in claims.items():
        assert log_in(servers, ticket) == errno.EKEYREJECTED, logged
        assert logged in servers.logs()


def test_overheard_login_gives_no_secret_and_fits_no_other_connection(servers, munged):
    ticket = munged.ticket(ALICE)
    with wire.Connection(servers.server_status()["address"]) as first:
        assert first.log_in(ticket, servers.export) == 0
    with wire.Connection(servers.server_status()["address"]) as second:
        second.greet()
        assert second.ask(wire.LOGIN, first.login)[0] == errno.EKEYREJECTED
    decoding = commands.run(["sh", "-c", 'echo "$0" | unmunge --socket="$1"',
                             ticket[38:-1].decode(), munged.socket], user=BOB, check=False)
    assert "Unauthorized" in decoding.stderr


def test_credential_expires(servers, munged):
    ticket = munged.ticket(BOB, options=("--restrict-uid=0", "--ttl=1"))
    wait_until(lambda: log_in(servers, ticket) == errno.EKEYEXPIRED, "the credential to expire")


def test_each_failure_is_named(node, servers, munged):
    def complaints():
        results = [node.run("mount_lwfs", "-f", check=False), node.run("hadash", "df", check=False),
                   node.run("rofs", "list", check=False)]
        assert [result.returncode for result in results] == [1, 1, 1]
        return [result.stderr for result in results]

    servers.down()
    servers.configure("cluster", munge="no")
    servers.up()
    for complaint in complaints():
        assert "refused this node's MUNGE credential" in complaint
    munged.stop()
    for complaint in complaints():
        assert "start munged" in complaint


def test_mount_outlives_a_restart_of_munged(node, munged):
    top = node.mount("lwfs")
    munged.stop()
    with commands.Command(["touch", top / "f"], user=ALICE) as waiting:
        wait_until(lambda: "munged" in (node.directory / "log/mount-lwfs.log").read_text(),
                   "the mount to miss munged")
        munged.start()
        assert waiting.wait().returncode == 0
