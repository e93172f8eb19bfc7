"""An export admits only the hosts that it lists, and a read-only one never changes."""
import errno
import os

import pytest

from harness import wire
from harness.cases import get, put, refused, run, snapshot
from harness.cluster import FILE_SYSTEMS
from harness.images import NO_MOUNT
from harness.users import ME


@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
def test_only_listed_hosts_log_in(start_cluster, connect, file_system):
    cluster = start_cluster(options=NO_MOUNT, file_system=file_system)
    ticket = wire.ticket_for(cluster, ME)

    def admitted():
        statuses = {last: connect(cluster, bare=True, source=f"127.0.0.{last}").log_in(
            ticket, cluster.export_name()) for last in range(1, 12)}
        assert set(statuses.values()) <= {0, errno.ENXIO}
        return [last for last, status in statuses.items() if not status]

    daemon = f"{file_system}d-0"
    assert admitted() == list(range(1, 12))
    cluster.reload(daemon, file_system, allow="localhost 127.0.0.[3-4,6],\t127.0.0.8/31, fd00::7")
    assert admitted() == [1, 3, 4, 6, 8, 9]
    assert "refused 127.0.0.2, which is not in" in cluster.logs()

    cluster.reload(daemon, file_system, allow="127.0.0.5")
    assert admitted() == [5]
    cluster.mount().mkdir(exist_ok=True)
    mount = cluster.product.run(getattr(cluster.product, f"mount_{file_system}"), "-f", "-c",
                                cluster.config(), check=False)
    assert 'does not admit this node; add it to "allow"' in mount.stderr
    with wire.Connection(cluster.directory / f"run/{daemon}.sock") as local:
        assert local.log_in(ticket, cluster.export_name()) == 0

    cluster.down()
    cluster.up()
    assert admitted() == [5]


def try_every_change():
    changes = {
        "create": (put, "new", b""), "overwrite": (put, "f", b""), "mkdir": (os.mkdir, "new"),
        "append": (os.open, "f", os.O_WRONLY | os.O_APPEND), "unlink": (os.unlink, "f"),
        "truncating read": (os.open, "f", os.O_RDONLY | os.O_TRUNC), "rmdir": (os.rmdir, "d"),
        "truncate": (os.truncate, "f", 0), "rename": (os.rename, "f", "new"),
        "link": (os.link, "f", "new"), "symlink": (os.symlink, "f", "new"),
        "chmod": (os.chmod, "f", 0o600), "utime": (os.utime, "f", (1, 1)),
        "setxattr": (os.setxattr, "f", "user.a", b"2"), "mkfifo": (os.mkfifo, "new"),
        "removexattr": (os.removexattr, "f", "user.a"),
    }
    for what, call in changes.items():
        refused(errno.EROFS, what, *call)
    run("mkdir", "-p", os.path.abspath("d"))


@pytest.mark.parametrize("options", [(), NO_MOUNT], ids=["mounted", "unmounted"])
def test_read_only_export_is_read_and_never_changed(start_cluster, workdir_on, options):
    cluster = start_cluster(options=options)
    workdir = workdir_on(cluster)
    (workdir.backing / "d").mkdir()
    (workdir.backing / "f").write_bytes(b"kept")
    os.setxattr(workdir.backing / "f", "user.a", b"1")
    before = snapshot(workdir.backing)
    writer = workdir.process()
    fd = writer.os.open("f", os.O_WRONLY | os.O_SYNC)

    cluster.reload("lwfsd-0", "lwfs", read_only="yes")
    refused(errno.EROFS, "a write to what was open", writer.os.write, fd, b"lost")
    refused(errno.EROFS, "ftruncate", writer.os.ftruncate, fd, 0)
    for way in ("fuse", "libio"):
        process = workdir.process(way=way)
        process.call(try_every_change)
        assert process.call(get, "f") == b"kept"
        assert sorted(process.os.listdir(".")) == ["d", "f"]
    assert snapshot(workdir.backing) == before

    cluster.reload("lwfsd-0", "lwfs", read_only=None)
    workdir.process().call(put, "f", b"changed")


def test_read_only_export_is_staged_from_and_not_to(start_cluster):
    cluster = start_cluster(options=NO_MOUNT)
    (cluster.export / "f").write_bytes(b"kept")
    cluster.reload("hadafsd-0", "lwfs", read_only="yes")
    buffer = cluster.mount(0, "hadafs")
    cluster.hadash("stage-in", cluster.export / "f", f"{buffer}/")
    refusal = cluster.hadash("stage-out", buffer / "f", cluster.export / "copy", check=False)
    assert (refusal.returncode, "Read-only file system" in refusal.stderr) == (1, True)
    cluster.hadash("stage-in", "--move", cluster.export / "f", buffer / "moved", check=False)
    assert os.listdir(cluster.export) == ["f"]
