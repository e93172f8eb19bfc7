"""
What an earlier format stored opens whole. Each archive in stores/ has a directory of `spillway up`
with the tree of plant() in it, on HADAFS or as an image, or with a job. They are never made again.
"""
import os
from pathlib import Path

import pytest

from harness import commands
from harness.cases import get, put, same, snapshot
from harness.images import differences
from harness.jobs import Jobs
from harness.needs import need_programs, need_root
from harness.users import ALICE

STORES = Path(__file__).parent / "stores"
LAYOUT = "system.hadafs.layout"


def plant(top, has_layouts=True):
    os.makedirs(f"{top}/local/empty")
    os.mkdir(f"{top}/striped", 0o750)
    if has_layouts:
        os.setxattr(f"{top}/striped", LAYOUT, b"striped 4k")
    for directory in "local", "striped":
        for size in 0, 1, 3000:
            put(f"{top}/{directory}/{size}", b"".join(b"%07d\n" % n for n in range(size)))
        os.truncate(f"{top}/{directory}/1", 100_000)
    put(os.fsencode(top) + b"/odd \n\xff", b"x")
    os.link(f"{top}/local/3000", f"{top}/striped/hard")
    os.symlink("local/1", f"{top}/soft")
    os.setxattr(f"{top}/local/0", "user.note", b"kept")
    os.chown(f"{top}/local/0", 1234, 5678)
    for number, path in enumerate(sorted(snapshot(top))):
        os.utime(f"{top}/{path}", ns=(10**18, 10**18 + number), follow_symlinks=False)


def observe(top):
    status = os.stat(f"{top}/local/0")
    return snapshot(top), status.st_uid, status.st_gid, os.getxattr(f"{top}/local/0", "user.note")


def restore(cluster, directory, archive):
    cluster.down()
    commands.run(["rm", "-r", cluster.directory / directory])
    commands.run(["tar", "-C", cluster.directory, "-xf", STORES / f"{archive}.tar.gz"])
    cluster.up()


@pytest.mark.parametrize("version", [1])
def test_hadafs_store_opens_whole_and_takes_more(start_cluster, workdir_on, scratch, version):
    need_root()
    cluster = start_cluster(file_system="hadafs", servers=2)
    restore(cluster, "ssd", f"hadafs-{version}")
    plant(scratch / "tree", has_layouts=False)
    process = workdir_on(cluster).process()
    same(process.call(observe, "../tree"), observe(scratch / "tree"), "the tree")
    assert process.os.getxattr("../tree/striped", LAYOUT) == b"striped 4k"
    process.call(put, "../tree/striped/new", bytes(20_000))
    same(process.call(get, "../tree/striped/new"), bytes(20_000), "a new file")
    cluster.hadash("fsck")


@pytest.mark.parametrize("version", [1])
def test_kept_job_still_has_its_record_and_its_capacity(start_cluster, scratch, version):
    need_root()
    jobs = Jobs(start_cluster(file_system="hadafs", servers=2), scratch)
    restore(jobs.cluster, "ssd", f"jobs-{version}")
    shown = jobs.show("7", user=ALICE)
    assert (shown["state"], shown["used"], shown["nodes"]) == ("kept", 40 * 1024, 1)
    assert shown["copies"] == [{"kind": "stage_out", "source": "it's here/",
                                "destination": "/lwfs/run-7/"}]
    assert "kept in" in jobs.refusal("teardown", "7")
    assert jobs.shell("7", "head -c 24k /dev/zero >fits; cat it*/f | wc -c").stdout == "40960\n"
    assert "quota" in jobs.shell("7", "echo more | dd of=more", check=False).stderr


@pytest.mark.parametrize("version", [1])
def test_rofs_store_opens_whole(images, scratch, version):
    need_root()
    need_programs("rsync")
    restore(images.cluster, "images", f"rofs-{version}")
    images.run("verify", "tree:1")
    plant(scratch / "tree", has_layouts=False)
    os.utime(scratch / "tree", (10**9, 10**9))
    assert differences(scratch / "tree", images.mount("tree:1")) == ""
