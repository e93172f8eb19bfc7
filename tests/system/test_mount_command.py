"""A mount program returns a usable mount, or promptly says which of host, port and key is wrong."""
import errno
import json
import re
import signal
import socket
from pathlib import Path

import pytest

from harness import commands
from harness.cases import create, get, put, refused
from harness.mounts import mounts_under
from harness.needs import need_root
from harness.waiting import wait_until

SECONDS = 20


@pytest.fixture
def point(scratch, cluster):
    """Whatever is mounted here ends with the test."""
    path = scratch / "point"
    path.mkdir()
    others = set(cluster.processes())
    yield path
    if mounts_under(path):
        commands.run(["fusermount3", "-u", "-z", path])
    wait_until(lambda: set(cluster.processes()) <= others, "the mount process to end")


@pytest.fixture
def mount(product, cluster, point):
    """Runs mount.lwfs, by default with the right address and export."""
    def run(*options, address=None, export=cluster.export, before=()):
        source = f"{address or cluster.server_status()['address']}:{export}"
        return product.run(*before, product.mount_lwfs, "-c", cluster.config(), source, point,
                           *options, check=False, timeout=SECONDS)
    return run


@pytest.fixture
def mount_group(product, cluster, point):
    """Runs mount.hadafs as mount(8) does."""
    return lambda group, options="rw": product.run(
        product.mount_hadafs, group, point, "-o", f"{options},config={cluster.config()}",
        check=False, timeout=SECONDS)


def complaint(ended, point):
    assert ended.returncode == 1 and mounts_under(point) == [], ended
    assert re.fullmatch(r"mount\.(lwfs|hadafs): .*\n", ended.stderr), ended
    return ended.stderr


def test_mount_is_usable_as_soon_as_the_command_returns(cluster, mount, point):
    put(cluster.export / "f", b"there")
    assert mount("-o", "consistency=strict,noatime,nosuid,_netdev").returncode == 0
    assert commands.run(["cat", point / "f"]).stdout == "there"


def test_read_only_mount_refuses_changes_by_every_way(cluster, mount, point, workdir_on, way):
    workdir = workdir_on(cluster, way=way)
    put(cluster.export / "f", b"there")
    assert mount("-o", "ro").returncode == 0
    process = workdir.process()
    assert process.call(get, point / "f") == b"there"
    refused(errno.EROFS, "write", process.call, put, point / "f", b"")
    refused(errno.EROFS, "unlink", process.os.unlink, point / "f")
    refused(errno.EROFS, "mkdir", process.os.mkdir, point / "d")


def test_check_mounts_nothing(mount, point):
    assert mount("-f").returncode == 0 and mounts_under(point) == []


def test_sigterm_sends_the_accepted_writes_and_unmounts(cluster, workdir_on, way):
    workdir = workdir_on(cluster, way=way)
    process = workdir.process()
    process.os.write(process.call(create, "f"), b"accepted")
    cluster.kill("mount-lwfs-0", signal.SIGTERM)
    assert cluster.mount() not in mounts_under(cluster.directory)
    wait_until(lambda: get(workdir.backing / "f") == b"accepted", "the write to arrive")


def test_unknown_host_is_named(mount, point):
    need_root()
    # With no network, the question reaches no name server.
    ended = mount(address="no-such-host.invalid:7100", before=["unshare", "--net"])
    assert re.search(r"no-such-host\.invalid.*(resolve|name|host)|(resolve|host).*no-such-host",
                     complaint(ended, point))


@pytest.mark.parametrize("listens, cause", [(False, "refused|listen"), (True, "answer|timed out")],
                         ids=["closed", "silent"])
def test_port_with_no_server_is_named(mount, point, listens, cause):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = "127.0.0.1:%d" % port.getsockname()[1]
        message = complaint(mount(address=address), point)
    assert address in message and re.search(cause, message) and "key" not in message


def test_wrong_key_is_named(start_cluster, mount, point):
    other = start_cluster(options=["--no-mount"])
    key = other.directory / re.search(r"^key\s*=\s*(\S+)", other.config().read_text(), re.M)[1]
    message = complaint(mount("-o", f"key={key}"), point)
    assert str(key) in message and "refused the key" in message


def test_path_that_is_not_exported_is_named(mount, point, scratch):
    message = complaint(mount(export=scratch / "private"), point)
    assert str(scratch / "private") in message and "export" in message


def test_lwfs_has_no_async(mount, point):
    assert "use close or strict" in complaint(mount("-o", "consistency=async"), point)


def status_of(process, point):
    return json.loads(process.os.getxattr(point, "system.lwfs.status"))


def test_group_is_mounted_by_its_name(cluster, mount_group, point, workdir_on):
    process = workdir_on(cluster).process()
    process.call(put, cluster.mount(0, "hadafs") / "f", b"there")
    assert mount_group("default", "consistency=async,_netdev").returncode == 0
    assert process.call(get, point / "f") == b"there"
    assert status_of(process, point)["consistency"] == "async"
    for path in (point, cluster.mount(0, "hadafs")):
        assert f"\ndefault {path} fuse.hadafs " in Path("/proc/self/mounts").read_text()


def test_group_that_the_config_or_the_server_lacks_is_named(cluster, mount_group, point):
    assert re.search("other.*default", complaint(mount_group("other"), point))
    cluster.configure("hadafs", servers=None)
    assert '[hadafs] has no "servers"' in complaint(mount_group("other"), point)


def test_node_prefers_the_server_on_its_own_host(cluster, mount_group, point, workdir_on):
    """The first is the same server, under a spelling that is none of this host's addresses."""
    own = cluster.server_status(0, "hadafs")["address"]
    cluster.configure("hadafs", servers=f"{own.replace('127.0.0.1', '0.0.0.0')}, {own}")
    assert mount_group("default").returncode == 0
    assert status_of(workdir_on(cluster).process(), point)["server"] == own


def test_remount_makes_a_mount_read_only_and_writable_again(mount, point, cluster, workdir_on, way):
    need_root()
    assert "is no lwfs mount" in complaint(mount("-o", "remount,ro"), point)
    assert mount().returncode == 0
    process = workdir_on(cluster, way=way).process()
    descriptor = process.call(create, point / "f")
    assert "open for writing" in mount("-o", "remount,ro").stderr
    process.os.close(descriptor)
    assert mount("-o", "remount,ro").returncode == 0
    refused(errno.EROFS, "unlink", process.os.unlink, point / "f")
    refused(errno.EROFS, "mkdir", process.os.mkdir, point / "e")
    assert "only the kernel's" in mount("-o", "remount,rw,consistency=strict").stderr
    process.os.unlink(point / "f")


def test_retry_waits_for_a_server_but_not_for_a_wrong_export(product, cluster, mount, point):
    assert "export" in complaint(mount("-o", "retry=5", export="/elsewhere"), point)
    source = f"{cluster.server_status()['address']}:{cluster.export}"
    cluster.kill("lwfsd-0")
    with product.start(product.mount_lwfs, source, point, "-o",
                       f"retry=5,config={cluster.config()}") as waiting:
        wait_until(lambda: "trying for 5 min" in waiting.output()[1], "the first try")
        with product.start(product.lwfsd, "-c", cluster.config()):
            assert waiting.wait().returncode == 0
            commands.run(["ls", point])
            commands.run(["fusermount3", "-u", point])


@pytest.mark.parametrize("option", ["retry", "retry=soon", "retry=10001", "bg"])
def test_bad_way_to_wait_is_refused(mount, option):
    ended = mount("-o", option)
    assert ended.returncode == 2 and "retry=" in ended.stderr
