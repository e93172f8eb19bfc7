"""rofs mount, by libiscsi and FUSE: what it shows, how it is shared, and how it ends."""
import errno
import hashlib
import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import commands
from harness.cases import needs
from harness.images import Images, differences, loop_devices, make_tree, noise
from harness.initiator import Initiator
from harness.needs import need_root
from harness.process import Process
from harness.users import ALICE, BOB, CAROL, ME, ORDINARY, PROJECT_GROUP
from harness.waiting import wait_until

PYTHON_ENV = Path(__file__).parents[2] / "scripts/python-env"
MIB = 1 << 20


@pytest.fixture(params=["root", "user"])
def user(request):
    """Root has the kernel's squashfs, and a user squashfuse."""
    if request.param == "root":
        need_root()
    return ME if request.param == "root" else ORDINARY


@pytest.fixture
def reader(modules, user):
    process = Process([], modules, user=user)
    yield process
    process.stop()


def cat(path, user=ME):
    return commands.run(["cat", path], user=user).stdout


def digest_of_rest(fd):
    with open(fd, "rb", closefd=False) as file:
        return hashlib.file_digest(file, "sha256").digest()


def assert_nothing_is_left(images, image):
    assert images.mounts() == [] and loop_devices(image) == []
    assert images.json("status")["mounts"] == []
    assert all(server.get("sessions", 0) == 0 for server in images.cluster.status()["servers"])


@needs(programs=["rsync"])
def test_every_kind_of_file_is_as_in_the_source(images, scratch, user):
    source = make_tree(scratch / "a 'source'\n", {
        "empty": b"", "big": noise(3 * MIB + 1), "twin": noise(3 * MIB + 1), "-x\n\udcff é": b"1",
        **{f"many/{number}": noise(number, number) for number in range(600)}}, user)
    commands.run(["sh", "-ec", "ln big link; ln -s nowhere dangling; mkfifo pipe; mkdir -m 700 d;"
                  "truncate -s 9M holes; chmod 4755 big; touch -d 2001-02-03 twin"],
                 cwd=source, user=user)
    os.setxattr(source / "big", "user.colour", b"red")
    image = images.build(source, "x", user=user)
    mount = images.mount("x", user=user)
    assert images.mounts() == [mount] == [images.cluster.directory / "rofs/x"]
    assert len(loop_devices(image)) == (user.uid == 0)
    assert differences(source, mount, user) == ""
    options = commands.run(["findmnt", "-no", "OPTIONS", "-M", mount], user=user).stdout
    assert {"ro", "nosuid", "nodev"} < set(options.split(","))
    [shown] = images.cluster.status()["mounts"]
    assert (shown["image"], shown["path"], shown["up"]) == ("x:1", str(mount), True)
    images.run("umount", "x", user=user)
    assert_nothing_is_left(images, image)
    assert not mount.exists()


@pytest.mark.unsanitized
@needs(programs=["rsync"], modules=["numpy", "h5py", "netCDF4"])
def test_python_runs_from_an_image_and_its_start_is_fetched_at_once(images, scratch, full):
    source, trace = scratch / "python", scratch / "trace"
    script = ["-c", "import numpy, h5py, netCDF4; print(netCDF4.__file__, numpy.ones(3).sum())"]
    commands.run([PYTHON_ENV, source, "numpy", "h5py", "netCDF4"])
    images.build(source, "py")
    mount = images.cluster.directory / "rofs/py"
    images.run("trace", "py", "-o", trace, "--", mount / "bin/python", *script)
    assert trace.read_text().splitlines()[:3] == ["# rofs trace 1", "bin/python", "bin/python3"]
    image = images.json("build", source, "py", "--order-by", trace, *([] if full else ["--quick"]),
                        timeout=600)
    before = images.server()["read_bytes"]
    images.mount("py")
    wait_until(lambda: images.server()["read_bytes"] - before >= image["prefetch_bytes"] > 10 * MIB,
               "the start-up files")
    result = commands.run([mount / "bin/python", "-v", *script])
    assert result.stdout == f"{mount}/lib/packages/netCDF4/__init__.py 3.0\n"
    compiled = [line for line in result.stderr.splitlines() if line.startswith("# code object")]
    assert len(compiled) > 100 and all(line.endswith(".pyc'") for line in compiled)
    assert differences(source, mount) == ""


def test_traced_files_lie_together_and_need_no_request(images, scratch, user):
    names = [f"d {number % 7}/#{number}\\" for number in range(200)]
    source = make_tree(scratch / "s", {name: noise(200_000, name) for name in names}, user)
    trace, mount = scratch / "trace", images.cluster.directory / "rofs/x"
    read_some = ["md5sum", *(mount / name for name in names[::-20])]
    images.build(source, "x", user=user)
    sums = images.run("trace", "x", "-o", trace, "--", *read_some, user=user).stdout
    assert trace.read_text().splitlines()[1:] == names[::-20] and images.mounts() == []
    trace.write_bytes(b"\xef\xbb\xbf" + trace.read_bytes().replace(b"\n", b" \r\n") + b"../gone")
    built = images.run("build", "--quick", "--json", source, "x", "--order-by", trace, user=user)
    assert "1 of the trace's 11 files are not in" in built.stderr
    image = json.loads(built.stdout)
    assert 2_000_000 < image["prefetch_bytes"] < 2_100_000

    before = images.server()["read_bytes"]
    images.mount("x", user=user)
    holder = images.json("status", user=user)["mounts"][0]["pid"]
    wait_until(lambda: images.server()["read_bytes"] - before >= image["prefetch_bytes"]
               and len(os.listdir(f"/proc/{holder}/task")) == 2, "the prefetch to end")
    assert commands.run(read_some, user=user).stdout == sums
    assert images.server()["read_bytes"] - before < image["size"] / 3


def test_trace_of_a_failure_or_of_nothing_is_not_written(images, scratch):
    source, trace = make_tree(scratch / "s", {"f": b""}), scratch / "trace"
    images.build(source, "x")
    for command, words in ("false", "status 1"), ("true", "opened no file"), ("no!", "cannot run"):
        assert words in images.refusal("trace", "x", "-o", trace, "--", command)
    assert not trace.exists() and images.mounts() == []
    for text, words in [(b"", "names no file"), ("f".encode("utf-16"), "UTF-16"),
                        (b"# rofs trace 2\nf\n", "another version"), (b"g\n", "none of the")]:
        trace.write_bytes(text)
        assert words in images.refusal("build", source, "x", "--order-by", trace)


def test_32_mounts_at_once_share_one_until_the_last_umount(images, scratch, user):
    image = images.build(make_tree(scratch / "s", {"f": b"text"}), "x", user=user)
    mount = images.cluster.directory / "rofs/x"

    def at_once(count, script):
        jobs = [images.product.start("sh", "-c", script, "sh", *images.words(), user=user)
                for _ in range(count)]
        return [(job.wait().returncode, job.wait().stdout, job.wait().stderr) for job in jobs]

    assert at_once(32, 'cat "$("$@" mount x)/f"') == [(0, "text", "")] * 32
    assert images.mounts() == [mount] and images.server()["sessions"] == 1
    assert at_once(31, '"$@" umount x') == [(0, "", "")] * 31
    assert cat(mount / "f", user) == "text"
    images.run("umount", mount, user=user)
    assert_nothing_is_left(images, image)
    assert "not mounted" in images.refusal("umount", "x", user=user)
    churn = 'for i in 1 2 3; do cat "$("$@" mount x)/f" && "$@" umount x || exit; done'
    assert at_once(3, churn) == [(0, "text" * 3, "")] * 3
    assert_nothing_is_left(images, image)


def test_job_keeps_its_version_which_cannot_be_removed(start_images, scratch):
    images = start_images(servers=2, nodes=2)
    images.build(make_tree(scratch / "s", {"f": b"old"}), "x")
    mounts = [images.mount("x", node=node) for node in range(2)]
    assert [images.server(index)["sessions"] for index in range(2)] == [1, 1]
    images.build(make_tree(scratch / "s", {"f": b"new"}), "x")
    assert "x:1 is mounted on" in images.refusal("mount", "x")
    assert cat(images.mount("x", "--at", scratch / "new place") / "f") == "new"
    for node, mount in enumerate(mounts):
        assert f"in use by {2 - node} session" in images.refusal("remove", "x:1")
        assert cat(mount / "f") == "old"
        images.run("umount", "x:1", node=node)
    images.run("remove", "x:1")
    images.run("umount", "x")
    assert not (scratch / "new place").exists()


@needs(root=True)
def test_roots_mount_is_shared_only_with_the_images_audience(images, scratch):
    image = images.build(make_tree(scratch / "s", {"f": b"text"}, ALICE), "x",
                         "--share", PROJECT_GROUP, user=ALICE)
    mount = images.mount("x")
    assert cat(mount / "f", ALICE) == cat(images.mount("x", user=BOB) / "f", BOB) == "text"
    assert "denied" in commands.run(["cat", mount / "f"], user=CAROL, check=False).stderr
    assert "only other users" in images.refusal("umount", "x", user=CAROL)
    assert "only root" in images.refusal("umount", "--force", "x", user=BOB)
    images.run("umount", "x")
    assert images.mounts() == [mount]
    images.run("umount", "x", user=BOB)
    assert_nothing_is_left(images, image)
    mount.symlink_to(scratch)
    assert "is not a directory" in images.refusal("mount", "x")


@needs(root=True)
def test_user_is_not_given_a_mount_of_roots_that_keeps_them_out(images, scratch):
    image = images.build(make_tree(scratch / "s", {"f": b"text"}, ALICE), "x", user=ALICE)
    images.mount("x")
    images.run("share", "x", PROJECT_GROUP, user=ALICE)
    assert "cannot enter root's mount" in images.refusal("mount", "x", user=BOB)
    images.run("umount", "x")
    assert_nothing_is_left(images, image)


@needs(root=True)
def test_root_finds_the_mounts_of_a_user_who_cannot_write_in_run_dir(images, scratch):
    image = images.build(make_tree(scratch / "s", {"f": b"text"}), "x", "--share", "everyone")
    run_dir = images.cluster.directory / "run"
    mark = hashlib.blake2b(bytes(run_dir), digest_size=16).hexdigest()[:8]
    shutil.rmtree(run_dir / "rofs")
    mount = images.mount("x", user=ORDINARY)
    try:
        assert [each["path"] for each in images.json("status")["mounts"]] == [str(mount)]
        images.run("umount", "--all")
        assert_nothing_is_left(images, image)
    finally:
        images.run("umount", "--all", user=ORDINARY)
        shutil.rmtree(f"/tmp/spillway-rofs-{ORDINARY.uid}-{mark}")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_reader_goes_on_when_its_server_fails_in_mid_read(start_images, scratch, user, reader, how):
    images, data = start_images(servers=2), noise(40 * MIB)
    images.cluster.configure("rofs", patience=60 if how == signal.SIGKILL else 6)
    images.build(make_tree(scratch / "s", {"f": data}), "x", user=user)
    fd = reader.os.open(images.mount("x", user=user) / "f", os.O_RDONLY)
    assert reader.os.read(fd, MIB) == data[:MIB]
    commands.pause_process(images.cluster.pid("rofsd-0"))
    reader.begin(digest_of_rest, fd)
    assert not reader.has_answered(0.2)
    os.kill(images.cluster.pid("rofsd-0"), how)
    assert reader.result() == hashlib.sha256(data[MIB:]).digest()
    [mount] = images.json("status", user=user)["mounts"]
    if how == signal.SIGSTOP:
        images.cluster.kill("rofsd-0")
    assert mount["server"] == images.server(1)["address"]
    assert images.server(1)["read_bytes"] > 20 * MIB
    reader.os.close(fd)


def test_reader_waits_for_the_only_server_and_then_gets_an_error(images, scratch, user, reader):
    data = noise(30 * MIB)
    image = images.build(make_tree(scratch / "s", {"f": data}), "x", user=user)
    fd = reader.os.open(images.mount("x", user=user) / "f", os.O_RDONLY)
    images.cluster.kill("rofsd-0")
    reader.begin(digest_of_rest, fd)
    assert not reader.has_answered(0.2)
    images.cluster.up()
    assert reader.result() == hashlib.sha256(data).digest()
    assert "is busy" in images.refusal("umount", "x", user=user)
    reader.os.close(fd)
    images.run("umount", "x", user=user)

    images.cluster.configure("rofs", patience=1)
    fd = reader.os.open(images.mount("x", user=user) / "f", os.O_RDONLY)
    images.cluster.kill("rofsd-0")
    with pytest.raises(OSError) as caught:
        reader.call(digest_of_rest, fd)
    assert caught.value.errno == errno.EIO
    reader.os.close(fd)
    images.run("umount", "x", user=user)
    assert_nothing_is_left(images, image)


def test_forced_umount_frees_a_reader_whose_server_is_gone(images, scratch, user, reader):
    image = images.build(make_tree(scratch / "s", {"f": noise(30 * MIB)}), "x", user=user)
    fd = reader.os.open(images.mount("x", user=user) / "f", os.O_RDONLY)
    images.cluster.kill("rofsd-0")
    reader.begin(digest_of_rest, fd)
    assert not reader.has_answered(0.2)
    forcing = images.product.start(*images.words("umount", "--force", "x"), user=user)
    with pytest.raises(OSError):
        reader.result()
    reader.stop()
    assert forcing.wait().returncode == 0
    wait_until(lambda: not loop_devices(image), "the loop device to go")
    assert_nothing_is_left(images, image)


def test_what_a_killed_holder_or_a_plain_umount_leaves_is_cleared(images, scratch, user):
    image = images.build(make_tree(scratch / "s", {"f": b"text"}), "x", user=user)

    def holder():
        return images.json("mount", "x", user=user)["pid"]

    commands.end_process(holder())
    assert "has died" in images.refusal("status", user=user)
    commands.end_process(holder())
    images.run("umount", "x", user=user)
    wait_until(lambda: not images.server()["sessions"] and not loop_devices(image), "their end")
    assert_nothing_is_left(images, image)

    pid, mount = holder(), images.cluster.directory / "rofs/x"
    assert cat(mount / "f", user) == "text"
    commands.run(["fusermount3", "-u", mount] if user.uid else ["umount", mount], user=user)
    commands.end_process(pid, 0)
    assert_nothing_is_left(images, image)
    commands.pause_process(holder())  # `spillway down` must end even this one


def test_users_own_cluster_builds_from_its_lwfs_mount(start_cluster):
    images = Images(start_cluster(owner=ORDINARY))
    commands.run(["sh", "-c", "mkdir data && echo text >data/f"], cwd=images.cluster.mount(),
                 user=ORDINARY)
    images.build("data", "x", cwd=images.cluster.mount())
    assert cat(images.mount("x") / "f", ORDINARY) == "text\n"


@needs(programs=["mpirun"])
def test_load_reads_every_file_and_its_checksum_tells_copies_apart(images, scratch):
    files = {f"{number % 3}/{number}": noise(number * 99, number) for number in range(100)}
    source = make_tree(scratch / "s", files)
    images.build(source, "x")

    def load(*words, ranks=()):
        env = {"ASAN_OPTIONS": "detect_leaks=0"}  # Open MPI's
        run = json.loads(images.product.run(*ranks, images.product.bench, "load", "--json", *words,
                                            env=env).stdout)
        assert run["results"][0]["operations"] == len(files)
        assert run["results"][0]["bytes"] == sum(map(len, files.values()))
        return run["settings"]["checksum"]

    checksum = load(source)
    assert load(f"{images.mount('x')}/", "-z", ranks=["mpirun", "-np", 2]) == checksum
    (source / "1/1").write_bytes(bytes(99))
    assert load(source) != checksum


@pytest.mark.unsanitized
def test_relay_delays_a_round_trip_and_changes_no_byte(images, scratch):
    data = noise(8 * MIB)
    (scratch / "disk").write_bytes(data)
    images.run("publish", "--raw", scratch / "disk", "x")
    place = images.json("url", "x")
    relay = [images.product.build / "bench/relay", 0, place["portal"].split(":")[1], 50_000]
    with commands.Command(relay) as command:
        port = wait_until(lambda: command.output()[0].strip(), "the relay's port")
        with Initiator({**place, "portal": f"127.0.0.1:{port}"}) as initiator:
            initiator.login(MaxRecvDataSegmentLength=MIB)
            started = time.monotonic()
            initiator.read(0, 1)
            assert time.monotonic() - started >= 0.05
            assert initiator.read(0, len(data) // 512) == data


@needs(root=True)
def test_root_mounts_on_no_directory_that_a_user_has_put_in_the_usual_place(images, scratch):
    images.build(make_tree(scratch / "source", {"f": b"f"}), "x")
    planted = images.cluster.mount(0, "rofs") / "x"
    planted.mkdir(parents=True)
    os.chown(planted, BOB.uid, BOB.gid)
    assert f"is user {BOB.uid}'s" in images.refusal("mount", "x")
    assert cat(images.mount("x", "--at", planted) / "f") == "f"


@needs(root=True)
def test_one_users_note_does_not_have_root_unmount_anothers_image(images, scratch):
    images.build(make_tree(scratch / "source", {"f": b"f"}), "x", "--share", "everyone")
    point = images.mount("x", user=ORDINARY)
    note = {"format": 1, "label": "x:1", "point": bytes(point).hex(), "type": "", "target": "",
            "portal": ""}
    notes = make_tree(images.cluster.directory / f"run/rofs/{BOB.uid}",
                      {"made-up.note": json.dumps(note).encode()}, BOB)
    images.cluster.up()
    assert not os.listdir(notes) and cat(point / "f", ORDINARY) == "f"
