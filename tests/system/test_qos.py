"""
Limits and fair shares. A slow machine only makes work take longer, so these tests demand a least
time, or that something ends at all which a limit would hold up for many minutes.
"""
import contextlib
import errno
import os
import shutil
import signal
import socket
import struct
import threading
import time
from pathlib import Path

import pytest

from harness import wire
from harness.cases import KIB, MIB, blob, create, get, libc, needs, put, same
from harness.sharing import (Moods, ask_for_ever, in_background, limits, new_job, total,
                             write_for_ever, writes_so_far)
from harness.users import ALICE, BOB
from harness.waiting import wait_until

STORES = Path(__file__).parent / "stores"
CRAWL = "64KiB"
BLOCK = 64 * KIB


@pytest.fixture
def pair(shared_cluster):
    return shared_cluster(servers=2, nodes=2, consistency="close")


@contextlib.contextmanager
def limited(cluster, *words):
    """The first two words say whom."""
    cluster.spillway("qos", "set", *words)
    try:
        yield
    finally:
        cluster.spillway("qos", "clear", *words[:2])


@contextlib.contextmanager
def taking_at_least(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start >= seconds


def write_blocks(path, size):
    with open(path, "wb", buffering=0) as file:
        for number in range(size // BLOCK):
            assert file.write(blob(BLOCK, number % 7)) == BLOCK


def check_blocks(path, size):
    with open(path, "rb", buffering=0) as file:
        for number in range(size // BLOCK):
            same(file.read(BLOCK), blob(BLOCK, number % 7), f"block {number}")


def test_a_limit_is_a_total_over_servers_file_systems_and_ways_in(pair, workdir_on):
    job, env = new_job()
    workdir = workdir_on(pair)
    writers = [(workdir.process(node, way=way, env=env), pair.mount(node, name) / f"{job}-{node}")
               for node, name, way in [(0, "lwfs", "fuse"), (1, "lwfs", "libio"),
                                       (0, "hadafs", "libio"), (1, "hadafs", "fuse")]]
    for process, _ in writers:
        process.call(id, write_blocks)
    before = pair.status()["servers"]
    with limited(pair, "--job", job, "--bandwidth", "8MiB"), taking_at_least(1.25):
        for process, path in writers:
            process.begin(write_blocks, path, 4 * MIB)
        for process, _ in writers:
            process.result()
    for old, new in zip(before[:4], pair.status()["servers"]):
        assert new["write_bytes"] - old["write_bytes"] >= 4 * MIB, new["name"]
    for process, path in writers:
        process.call(check_blocks, path, 4 * MIB)


@pytest.mark.parametrize("file_system", ["lwfs", "hadafs"])
def test_reads_are_limited(pair, workdir_on, file_system, way):
    job, env = new_job()
    workdir = workdir_on(pair)
    workdir.process().call(write_blocks, pair.mount(0, file_system) / job, 12 * MIB)
    reader = workdir.process(1, way=way, env=env)
    reader.call(id, check_blocks)
    with limited(pair, "--job", job, "--bandwidth", "16MiB"), taking_at_least(0.4):
        reader.call(check_blocks, pair.mount(1, file_system) / job, 12 * MIB)


def test_with_nothing_mounted_a_limit_holds(unmounted):
    job, env = new_job()
    process = unmounted.process(env=env)
    process.call(id, write_blocks)
    with limited(unmounted.cluster, "--job", job, "--bandwidth", "16M"), taking_at_least(0.4):
        process.call(write_blocks, "f", 12 * MIB)
    process.call(check_blocks, "f", 12 * MIB)


def scatter(path, count):
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    for number in reversed(range(count)):
        os.pwrite(fd, blob(KIB, number), number * 2 * KIB)
        same(os.pread(fd, KIB, number * 2 * KIB), blob(KIB, number), f"piece {number}")
    os.close(fd)


@pytest.mark.parametrize("setting, count, is_lent", [(("--bandwidth", "8M"), 3000, True),
                                                     (("--ops", 1000), 500, False)])
def test_a_lent_descriptor_keeps_to_the_limit(pair, workdir_on, setting, count, is_lent):
    job, env = new_job()
    process = workdir_on(pair, way="libio").process(env=env)
    process.call(id, scatter)
    before = total(pair, "requests")
    with limited(pair, "--job", job, *setting), taking_at_least(0.25):
        process.call(scatter, pair.mount(0, "hadafs") / job, count)
    assert (total(pair, "requests") - before < count) == is_lent


def test_a_copy_at_the_server_is_limited(pair, workdir_on):
    job, env = new_job()
    workdir = workdir_on(pair)
    write_blocks(workdir.backing / "f", 8 * MIB)
    with limited(pair, "--job", job, "--bandwidth", "16MiB"), taking_at_least(0.5):
        workdir.run("cp", "--sparse=auto", "f", "g", env=env)
    check_blocks(workdir.backing / "g", 8 * MIB)


def make_directories(count):
    for number in range(count):
        os.mkdir(f"d{number}")


def test_operations_are_limited(pair, workdir_on, way):
    job, env = new_job()
    process = workdir_on(pair, way=way).process(env=env)
    process.call(id, make_directories)
    with limited(pair, "--job", job, "--ops", 400), taking_at_least(0.25):
        process.call(make_directories, 200)


@needs(root=True)
def test_a_users_limit_holds_under_any_job_name_and_for_nobody_else(pair, workdir_on):
    workdir = workdir_on(pair)
    jobs = [workdir.process(number % 2, user=ALICE, env=new_job()[1] if number else {})
            for number in range(4)]
    for process in jobs:
        process.call(id, write_blocks)
    with limited(pair, "--user", ALICE.uid, "--bandwidth", "12MiB"), taking_at_least(0.6):
        for number, process in enumerate(jobs):
            process.begin(write_blocks, f"f{number}", 3 * MIB)
        for process in jobs:
            process.result()
    with limited(pair, "--user", ALICE.uid, "--bandwidth", CRAWL):
        workdir.process(user=BOB).call(write_blocks, "bob", 32 * MIB)


def test_a_limit_is_lifted_while_a_write_waits_and_lets_metadata_pass(pair, workdir_on, way):
    job, env = new_job()
    workdir = workdir_on(pair, way=way)
    writer, before = workdir.process(env=env), total(pair, "delayed")
    with limited(pair, "--job", job, "--bandwidth", CRAWL):
        writer.begin(put, "f", blob(32 * MIB))
        wait_until(lambda: total(pair, "delayed") > before, "a write to be held back")
        workdir.process(env=env).call(make_directories, 50)
        assert not writer.has_answered()
    writer.result()
    same(get(workdir.backing / "f"), blob(32 * MIB), "content")


def read_through(number):
    get(f"in{number}")


def write_through(number):
    write_blocks(f"out{number}", 4 * MIB)


def write_small(path, count):
    with open(path, "wb", buffering=0) as file:
        for _ in range(count):
            file.write(bytes(KIB))


def test_a_throttled_job_takes_no_thread_ring_or_read_ahead_from_another(cluster, workdir_on):
    cluster.down()
    cluster.configure("lwfs", threads=2)
    cluster.up()
    job, env = new_job()
    workdir = workdir_on(cluster)
    for number in range(100):
        put(workdir.backing / f"in{number}", b"")
        os.truncate(workdir.backing / f"in{number}", 16 * MIB)
    write_blocks(workdir.backing / "wanted", 64 * MIB)
    slow, other = workdir.process(env=env), workdir.process(env=new_job()[1])
    with limited(cluster, "--job", job, "--bandwidth", CRAWL):
        slow.call(in_background, 40, write_through)
        slow.call(in_background, 100, read_through)
        wait_until(lambda: total(cluster, "delayed") >= 100, "its requests to be parked")
        other.call(check_blocks, "wanted", 64 * MIB)
        before = cluster.server_status()["requests"]
        other.call(write_small, "small", 4000)
        assert cluster.server_status()["requests"] - before < 2000, "its writes were not staged"
        assert cluster.server_status()["read_bytes"] < 100 * MIB


def test_a_process_that_waits_for_its_limit_can_be_killed(pair, workdir_on, way):
    job, env = new_job()
    workdir = workdir_on(pair, way=way)
    write_blocks(workdir.backing / "f", 32 * MIB)
    reader, before = workdir.process(env=env), total(pair, "delayed")
    with limited(pair, "--job", job, "--bandwidth", CRAWL):
        reader.begin(get, "f")
        wait_until(lambda: total(pair, "delayed") > before, "a read to be held back")
        assert reader.kill() == -signal.SIGKILL


def pester(number):
    """Has this thread handle that signal ten times a second from now on."""
    def send(thread):
        while True:
            time.sleep(0.1)
            signal.pthread_kill(thread, number)

    signal.signal(number, lambda *_: None)
    threading.Thread(target=send, args=[threading.get_ident()], daemon=True).start()


def write_under_alarms(sizes):
    """By libc, since Python would repeat a call that gave EINTR."""
    fd = create("f", os.O_DSYNC)
    pester(signal.SIGALRM)
    return [libc("write", fd, bytes(size), size) for size in sizes]


def test_a_timer_does_not_fail_a_write_that_waits(pair, workdir_on, way):
    job, env = new_job()
    sizes = [2 * BLOCK, KIB]
    with limited(pair, "--job", job, "--bandwidth", CRAWL):
        assert workdir_on(pair, way=way).process(env=env).call(write_under_alarms, sizes) == sizes


def append_under_signals(sizes):
    fd = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    pester(signal.SIGHUP)
    return [os.write(fd, bytes(size)) for size in sizes]


def test_a_handled_signal_does_not_fail_an_append_that_waits(pair, workdir_on, way):
    job, env = new_job()
    workdir, sizes = workdir_on(pair, way=way), [2 * BLOCK, KIB]
    with limited(pair, "--job", job, "--bandwidth", CRAWL):
        assert workdir.process(env=env).call(append_under_signals, sizes) == sizes
    assert len(get(workdir.backing / "log")) == sum(sizes)


def test_with_nothing_mounted_a_handled_signal_fails_no_append(unmounted):
    job, env = new_job()
    sizes = [2 * BLOCK, KIB]
    with limited(unmounted.cluster, "--job", job, "--bandwidth", CRAWL):
        assert unmounted.process(env=env).call(append_under_signals, sizes) == sizes


def test_a_fatal_signal_behind_a_handled_one_ends_an_append_that_waits(pair, workdir_on, way):
    job, env = new_job()
    workdir = workdir_on(pair, way=way)
    writer, before = workdir.process(env=env), total(pair, "delayed")
    with limited(pair, "--job", job, "--bandwidth", CRAWL):
        writer.begin(append_under_signals, [15 * BLOCK, KIB])
        wait_until(lambda: total(pair, "delayed") > before, "an append to be held back")
        time.sleep(0.3)  # for a handled one
        writer.command.send_signal(signal.SIGTERM)
        assert writer.command.wait().returncode == -signal.SIGTERM
        assert len(get(workdir.backing / "log")) <= 15 * BLOCK


def ask_for_an_attribute(fd, count):
    for _ in range(count):
        with contextlib.suppress(OSError):
            os.getxattr(fd, "user.a")


def test_a_thread_that_only_asks_for_attributes_stays_in_its_job(pair, workdir_on):
    job, env = new_job()
    process = workdir_on(pair).process(env=env)
    fd = process.call(create, "f")
    process.call(ask_for_an_attribute, fd, 1)
    time.sleep(1.2)  # the mount trusts what it knows of a thread for a second
    with limited(pair, "--job", job, "--ops", 10), taking_at_least(0.8):
        process.call(ask_for_an_attribute, fd, 15)


def test_requests_that_were_given_up_are_not_charged(pair, workdir_on):
    job, env = new_job()
    workdir = workdir_on(pair)
    doomed, heir = workdir.process(env=env), workdir.process(env=env)
    fd, before = doomed.call(create, "f"), total(pair, "delayed")
    with limited(pair, "--job", job, "--ops", 1):
        doomed.call(in_background, 100, ask_for_ever, fd)
        wait_until(lambda: total(pair, "delayed") >= before + 100, "its requests to be parked")
        doomed.kill()
        heir.os.statvfs(".")


def test_a_parked_request_is_dropped_if_its_client_has_hung_up(pair, workdir_on):
    path = workdir_on(pair).backing / "f"
    name = str(path.relative_to(pair.export))
    ticket = wire.fetch_ticket(pair.directory / "run/lwfsd-0.sock")
    before = total(pair, "delayed")
    with limited(pair, "--job", "job", "--bandwidth", CRAWL):
        with wire.Connection(pair.server_status()["address"]) as connection:
            assert connection.log_in(ticket, str(pair.export)) == 0
            token = connection.create(name)
            connection.write(token, bytes(MIB))  # and so it is in debt for 16 s or more
            connection.sendall(wire.frame(wire.WRITE, bytes(4) + token + bytes(16), bytes(BLOCK)))
            connection.shutdown(socket.SHUT_WR)
            wait_until(lambda: total(pair, "delayed") > before, "the write to be parked")
            put(path, b"later")
            pair.spillway("qos", "clear", "--job", "job")
            assert connection.is_hung_up_on()
    assert get(path) == b"later"


def test_limits_outlive_restarts_and_reach_a_server_that_was_down(start_cluster):
    cluster = start_cluster(servers=2, options=["--no-mount"])
    others = ["lwfsd-1", "hadafsd-0", "hadafsd-1"]
    cluster.spillway("qos", "set", "--job", "old", "--ops", 5)
    cluster.kill("lwfsd-0")
    changed = cluster.spillway("qos", "set", "--job", "new", "--bandwidth", "1M")
    assert "lwfsd-0 will get the change" in changed.stderr
    cluster.spillway("qos", "clear", "--job", "old")
    cluster.down()
    cluster.up()
    stored = [cluster.directory / "state" / name / "rules" for name in ("lwfsd-0", "lwfsd-1")]
    wait_until(lambda: stored[0].read_bytes() == stored[1].read_bytes(), "the rules to spread")
    for name in others:
        cluster.kill(name)
    assert limits(cluster) == [{"job": "new", "bandwidth": MIB, "ops": None, "weight": None}]


def test_stored_rules_of_format_1_are_read_and_others_are_refused_untouched(start_cluster):
    cluster = start_cluster(servers=2, options=["--no-mount"])
    stored = cluster.directory / "state/lwfsd-0/rules"
    cluster.down()
    stored.parent.mkdir(parents=True, exist_ok=True)
    whole = (STORES / "rules-1").read_bytes()
    for content, complaint in [(whole[:4] + b"\2" + whole[5:], "later version"),
                               (whole[:-9] + b"\1" + whole[-8:], "damaged"), (b"", "damaged")]:
        stored.write_bytes(content)
        for words in [], ["--check"]:
            ended = cluster.product.run(cluster.product.lwfsd, "-c", cluster.config(), "--index", 0,
                                        *words, check=False)
            assert ended.returncode == 1 and complaint in ended.stderr
        assert stored.read_bytes() == content
    shutil.copy(STORES / "rules-1", stored)
    cluster.up()
    assert limits(cluster) == [
        {"user": "61001", "uid": 61001, "bandwidth": None, "ops": 500, "weight": None},
        {"job": "42", "bandwidth": 20 * MIB, "ops": None, "weight": 3}]
    assert cluster.spillway("assign").stdout == "job 42 uses lwfsd-1\n"


def test_only_servers_may_confer(pair):
    peer, confer, rules = 68, 69, 71
    body = struct.pack("<IQ", 0, MIB)
    for kind, bulk in (confer, bytes(112)), (rules, (STORES / "rules-1").read_bytes()):
        with wire.Connection(pair.server_status()["address"]) as connection:
            connection.greet()
            connection.sendall(wire.frame(kind, body, bulk))
            assert connection.is_hung_up_on()
    with wire.Connection(pair.server_status()["address"]) as connection:
        connection.greet()
        assert connection.ask(peer, body, bytes(64))[0] == errno.EKEYREJECTED
        assert connection.is_hung_up_on()
    assert limits(pair) == []


def test_settings_are_changed_one_by_one_and_names_stay_text(pair):
    job = "a\n\x1b[2J<b>\"'"
    with limited(pair, "--job", job, "--bandwidth", "2 GiB/s", "--ops", 7):
        pair.spillway("qos", "set", "--job", job, "--ops", "none", "--weight", 9)
        assert limits(pair) == [{"job": job, "bandwidth": 2 << 30, "ops": None, "weight": 9}]
        assert pair.spillway("qos", "list").stdout.splitlines()[1].split() == [
            "2.0", "GiB/s", "-", "9", "job", r"""a\n\x1b[2J<b>"'"""]
    assert limits(pair) == []


def test_nonsense_is_refused_and_changes_nothing(pair):
    job = ["--job", "j"]
    with limited(pair, *job, "--ops", 7):
        before = limits(pair)
        for words, complaint in [
                *((["set", *job, "--weight", 2, "--bandwidth", value], "--bandwidth takes")
                  for value in ("0", "-1", "fast", "", "20", "1e9", "9999999999999G")),
                *((["set", *job, "--ops", value], "--ops takes") for value in ("0", "1.5", "-3")),
                (["set", *job, "--bandwidth", "1.5M"], "no fractions"),
                (["set", *job, "--weight", 1001], "--weight takes"),
                (["set", *job], "at least one"), (["set", "--ops", 1], "one --job"),
                (["set", *job, "--user", "root", "--ops", 1], "one --job"),
                (["set", "--user", "no such", "--ops", 1], "no user"),
                (["set", "--job", "", "--ops", 1], "empty"),
                (["set", "--job", "j" * 128, "--ops", 1], "over 127 bytes"),
                (["clear", *job, "--ops", 1], "none of"), (["drop", *job], "set, clear or list")]:
            ended = pair.spillway("qos", *words, check=False)
            assert ended.returncode == 2 and complaint in ended.stderr, words
            assert ended.stderr.count("\n") == 1
        assert limits(pair) == before


@needs(root=True)
def test_only_an_administrator_changes_rules_and_sees_those_of_all_users(pair):
    with (limited(pair, "--user", ALICE.uid, "--ops", 7),
          limited(pair, "--user", BOB.uid, "--ops", 8)):
        before = limits(pair)
        for words in (["qos", "clear", "--user", ALICE.uid], ["assign", "--job", "j", "lwfsd-0"],
                      ["qos", "set", "--job", "j", "--weight", 1000]):
            ended = pair.spillway(*words, user=ALICE, check=False)
            assert ended.returncode == 1 and "only an administrator" in ended.stderr
        assert limits(pair) == before and len(before) == 2
        assert limits(pair, user=ALICE) == before[:1]
        assert pair.spillway("assign").stdout == ""


def share_in_a_while(small, large):
    before = small.call(writes_so_far), large.call(writes_so_far)
    wait_until(lambda: large.call(writes_so_far) > before[1] + 150, "the large job to write")
    few, many = small.call(writes_so_far) - before[0], large.call(writes_so_far) - before[1]
    return few / (few + many)


def test_busy_jobs_share_a_server_by_weight_and_not_by_processes(cluster, workdir_on, scratch,
                                                                 program):
    moods = Moods(cluster, scratch, program)
    job, env = new_job()
    workdir = workdir_on(cluster)
    small, large = workdir.process(env=env), workdir.process(env=new_job()[1])
    with moods.making("lwfsd-0", "busy"):
        large.call(in_background, 32, write_for_ever, "large")
        small.call(in_background, 2, write_for_ever, "small")
        wait_until(lambda: share_in_a_while(small, large) > 0.4, "equal shares")
        cluster.spillway("qos", "set", "--job", job, "--weight", 5)
        wait_until(lambda: share_in_a_while(small, large) > 0.7, "shares by weight")


def test_writes_that_hang_leave_threads_for_metadata(cluster, workdir_on, scratch, program):
    cluster.configure("lwfs", threads=4)
    moods = Moods(cluster, scratch, program)
    workdir = workdir_on(cluster)
    writer = workdir.process()
    with moods.making("lwfsd-0", "stuck"):
        writer.call(in_background, 12, write_for_ever, "f")
        wait_until(lambda: total(cluster, "delayed") >= 9, "writes to be parked")
        workdir.process().call(make_directories, 20)
        assert writer.call(writes_so_far) == 0
    wait_until(lambda: writer.call(writes_so_far) > 1000, "the writes to go on")


def write_and_sync_for_ever(fd):
    while True:
        os.write(fd, bytes(MIB))
        os.fsync(fd)


@needs(root=True)
def test_mount_that_ends_sends_others_writes_though_one_user_is_held_up(cluster, workdir_on, way):
    workdir = workdir_on(cluster)
    workdir.backing.chmod(0o777)
    slow, other = workdir.process(user=ALICE), workdir.process(way=way)
    cluster.spillway("qos", "set", "--user", ALICE.uid, "--bandwidth", CRAWL)
    slow.begin_blocking(write_and_sync_for_ever, slow.call(create, "slow"))
    for number in range(6):
        other.os.write(other.call(create, f"f{number}"), blob(BLOCK, number))
    cluster.kill("mount-lwfs-0", signal.SIGTERM)
    for number in range(6):
        same(get(workdir.backing / f"f{number}"), blob(BLOCK, number), f"file {number}")
    assert cluster.logs().count("lost writes") <= 1
