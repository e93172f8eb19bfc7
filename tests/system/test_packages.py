"""The Debian packages, and a cluster that is set up from them by the guides' own commands."""
import json
import os
import re

import pytest

from harness import commands
from harness.machines import machines, run_on
from harness.needs import need, need_programs
from harness.pages import SOURCE, assert_prints, shell_blocks

pytestmark = pytest.mark.unsanitized

SERVERS, NODES = ["io1", "io2"], ["node1", "node2"]
SERVICES = ["lwfsd", "hadafsd", "rofsd"]

# What the administrator's guide takes for granted.
SITE = """
useradd --create-home --uid 61001 --user-group ann
install -d -o munge /run/munge
install -o munge -m 600 /root/munge.key /etc/munge/munge.key
setpriv --reuid=munge --regid=munge --clear-groups munged --group-update-time=-1
"""


@pytest.fixture
def packages(product):
    directory = product.build / "packages"
    need(list(directory.glob("*.changes")), "the packages, from scripts/package")
    return directory


@pytest.fixture
def site(packages, private_mounts, scratch):
    """Four machines on which nothing of Spillway's is installed yet."""
    need(private_mounts, "root, and a private mount namespace")
    need_programs("apt-get", "systemctl", "munged", "ip", "setfattr")
    for name in ("lustre", "lustre/ann", *SERVERS):
        (scratch / name).mkdir()
    os.chown(scratch / "lustre/ann", 61001, 61001)
    disks = {name: {"/lustre": scratch / "lustre", "/ssd": scratch / name} for name in SERVERS}
    munge_key = os.urandom(64)
    with machines(scratch / "machines", disks | {name: {} for name in NODES}) as made:
        for machine in made.values():
            (machine.root / "root/munge.key").write_bytes(munge_key)
            commands.run(["cp", *packages.glob("*.deb"), machine.root / "root"])
        run_on(made.values(), SITE)
        yield made
        for log in (log for name in SERVERS for log in (made[name].root / "run").glob("*.log")):
            print(log, log.read_text(), sep="\n")


def follow(site, block):
    where = re.match(r"# On (.*)", block)[1]
    names = {"each server": SERVERS, "each node": NODES}.get(where, [where])
    run_on([site[name] for name in names], block)


def assert_installing_started_nothing(server):
    assert "start" not in server.run("touch /run/systemctl.log; cat /run/systemctl.log")
    assert server.run(f"systemctl is-enabled {' '.join(SERVICES)} || :").split() == ["disabled"] * 3


def assert_nodes_share_files_through_different_servers(site):
    site["node1"].run("seq 100000 | tee /lwfs/ann/f | spillway run dd of=/hadafs/f", user="ann")
    site["node2"].run("seq 100000 | cmp - /lwfs/ann/f; spillway run cmp /lwfs/ann/f /hadafs/f",
                      user="ann")
    assert site["io2"].run("stat -c '%U %s' /lustre/ann/f") == "ann 588895\n"
    status = json.loads(site["node1"].run("spillway status --json"))
    assert len(status["servers"]) == 6 and all(server["up"] for server in status["servers"])
    forwarders = [server for server in status["servers"] if server["name"].startswith("lwfsd")]
    assert all(server["read_bytes"] + server["write_bytes"] > 0 for server in forwarders)


def test_guides_lead_from_the_packages_to_a_working_cluster(site):
    blocks = shell_blocks("docs/admin-guide.md")
    for block in blocks:
        follow(site, block)
        if "spillway-server_" in block:
            assert_installing_started_nothing(site["io1"])
        if "spillway status" in block:
            assert_nodes_share_files_through_different_servers(site)

    script = "".join(shell_blocks("docs/user-guide.md"))
    assert_prints(script, site["node1"].run(script, user="ann"))

    table = "findmnt --types fuse.lwfs,fuse.hadafs --noheadings --output TARGET"
    assert site["node2"].run(f"mount -a; {table}").split() == ["/lwfs", "/hadafs"]
    site["node2"].run("mount -o remount,ro /hadafs; findmnt --options ro /hadafs")
    site["node2"].run("""
        echo 'int main() {}' | cc -x c - $(pkg-config --cflags --libs libio hadafs hadafs-hdf5)
        ./a.out
        test -z "$(LD_PRELOAD=libio.so spillway run --plugins true 2>&1)"
        man -w spillway hadafs mount.lwfs""")
    assert site["io1"].run("systemd-analyze verify lwfsd.service hadafsd.service rofsd.service "
                           "2>&1") == ""
    site["io1"].run("apt-get purge -y spillway-server; test -z \"$(pgrep 'fsd$')\"")


@pytest.mark.long
def test_systemd_boots_the_units_and_mounts_from_fstab(packages):
    need(os.path.exists("/var/cache/spillway-guest/kernel"), "tests/in-guest --prepare")
    ended = commands.run(["tests/in-guest", "bash", "tests/system/programs/boot.sh",
                          *packages.glob("*-client_*.deb"), *packages.glob("*-server_*.deb")],
                         cwd=SOURCE, timeout=700)
    assert "\npassed\n" in ended.stdout, ended.stdout


def test_lintian_finds_no_fault(packages):
    need_programs("lintian")
    # Whoever builds the packages is their maintainer.
    about_the_builder = "bogus-mail-host,bogus-mail-host-in-debian-changelog,root-in-contact"
    commands.run(["lintian", "--fail-on", "error,warning", "--suppress-tags", about_the_builder,
                  *packages.glob("*.changes")], timeout=600)
