"""Jobs go to the forwarders that they are assigned, and new work keeps off ailing servers."""
import contextlib
import errno
import json
import os

import pytest

from harness.cases import KIB, MIB, PAGE, blob, create, get, put, refused, same
from harness.sharing import Moods, in_background, new_job, total
from harness.waiting import wait_until

CHANNELS = 512  # the most connections of one session


@pytest.fixture
def trio(shared_cluster):
    return shared_cluster(servers=3, nodes=2)


@contextlib.contextmanager
def assigned(cluster, job, *words):
    try:
        yield cluster.spillway("assign", "--job", job, *words).stdout
    finally:
        cluster.spillway("assign", "--job", job, "--clear")


def served_by(cluster, action, counter="write_bytes", daemon="lwfsd"):
    """The numbers of the servers whose counter rose during action()."""
    def counts():
        return [server.get(counter, 0) for server in cluster.status()["servers"]
                if server["name"].startswith(daemon)]

    before = counts()
    action()
    return [number for number, count in enumerate(counts()) if count > before[number]]


def home_of(workdir, node=0, **where):
    """Where the data of a new process goes."""
    process = workdir.process(node, **where)
    return served_by(workdir.cluster, lambda: process.call(put, f"{process.command.pid}", b"x"))


def test_a_job_spreads_over_its_own_forwarders_and_others_keep_off(trio, workdir_on, way):
    job, env = new_job()
    workdir = workdir_on(trio, way=way)
    with assigned(trio, job, "lwfsd-[1-2]") as said:
        assert said == f"job {job} uses lwfsd-[1-2]\n"
        assert [home_of(workdir, node, env=env) for node in (0, 1)] == [[1], [2]]
        assert home_of(workdir, 1, env=new_job()[1]) == [0]
    assert home_of(workdir, 1, env=new_job()[1]) == [1]


def write_and_sync(fd, data):
    os.write(fd, data)
    os.fsync(fd)


@pytest.mark.parametrize("way, options", [("fuse", ()), ("libio", ()), ("libio", ("--no-mount",))],
                         ids=["fuse", "libio", "unmounted"])
def test_a_running_job_moves_with_its_open_file(shared_cluster, workdir_on, way, options):
    shape = {"options": options} if options else {"nodes": 2}
    cluster = shared_cluster(servers=3, **shape)
    job, env = new_job()
    workdir = workdir_on(cluster, way=way)
    process, written = workdir.process(env=env), []
    fd = process.call(create, "f")

    def writes_go_to(server):
        written.append(blob(PAGE, len(written)))
        return served_by(cluster, lambda: process.call(write_and_sync, fd, written[-1])) == [server]

    assert writes_go_to(0)
    with assigned(cluster, job, cluster.server_status(2)["address"]):
        wait_until(lambda: writes_go_to(2), "the job to move")
    wait_until(lambda: writes_go_to(0), "the job to come back")
    process.os.close(fd)
    same(get(workdir.backing / "f"), b"".join(written), "content")


def open_many(count, flags=0):
    return [create(f"f{number}", flags) for number in range(count)]


def test_a_limit_holds_up_no_drain_and_no_reopening(start_cluster, workdir_on):
    cluster = start_cluster(servers=2, file_system="lwfs")
    job, env = new_job()
    workdir_on(cluster).process(env=env).call(open_many, 100)
    cluster.spillway("qos", "set", "--job", job, "--ops", 1)
    cluster.spillway("drain", "--timeout", 30, "lwfsd-0")
    assert cluster.server_status(1)["open_files"] == 100
    cluster.kill("lwfsd-1")
    cluster.up()
    wait_until(lambda: cluster.server_status(1)["open_files"] == 100, "the files to be reopened")


def write_once(number, fds):
    os.write(fds[number], b"x")


def test_a_job_moves_while_the_files_of_a_throttled_one_are_busy(start_cluster, workdir_on):
    cluster = start_cluster(servers=2, file_system="lwfs")
    workdir = workdir_on(cluster)
    (other, other_env), (slow, slow_env) = new_job(), new_job()
    process = workdir.process(env=slow_env)
    fds = process.call(open_many, 100, os.O_APPEND)
    workdir.process(env=other_env).call(create, "other")
    cluster.spillway("qos", "set", "--job", slow, "--ops", 1)
    process.call(in_background, 100, write_once, fds)
    wait_until(lambda: total(cluster, "delayed") >= 90, "its writes to be parked")
    cluster.spillway("assign", "--job", other, "lwfsd-1")
    wait_until(lambda: cluster.server_status(1)["open_files"] == 1, "the other job to move", 25)
    cluster.spillway("qos", "clear", "--job", slow)


def read_once(_number, fd, size):
    os.pread(fd, size, 0)


def test_an_idle_job_moves_while_a_throttled_one_has_no_free_connection(start_cluster, workdir_on):
    cluster = start_cluster(servers=2, file_system="lwfs")
    workdir = workdir_on(cluster)
    (idle, idle_env), (slow, slow_env) = new_job(), new_job()
    workdir.process(env=idle_env).call(create, "idle")
    process = workdir.process(env=slow_env)
    put(workdir.backing / "slow", bytes(MIB))
    fd = process.os.open("slow", os.O_RDONLY | os.O_DIRECT)
    cluster.spillway("qos", "set", "--job", slow, "--bandwidth", "64KiB")
    process.call(in_background, 8, read_once, fd, MIB)  # the rest wait a minute behind these
    wait_until(lambda: total(cluster, "delayed") >= 6, "the large reads to be parked")
    process.call(in_background, CHANNELS + 40, read_once, fd, 1)
    wait_until(lambda: total(cluster, "delayed") >= CHANNELS, "its requests to be parked")
    assert cluster.server_status(1)["open_files"] == 0
    cluster.spillway("assign", "--job", idle, "lwfsd-1")
    wait_until(lambda: cluster.server_status(1)["open_files"] == 1, "the idle job to move", 30)
    cluster.spillway("qos", "clear", "--job", slow)


def test_a_forwarder_that_is_another_jobs_own_is_given_with_a_warning(trio):
    with assigned(trio, "first", "lwfsd-1"), assigned(trio, "second", "lwfsd-2"):
        assert trio.spillway("assign", "--job", "second", "lwfsd-2").stderr == ""
        shared = trio.spillway("assign", "--job", "second", "lwfsd-[1-2]")
        assert "job first has lwfsd-1 too" in shared.stderr
        assert shared.stdout == "job second uses lwfsd-[1-2]\n"


def test_a_job_whose_forwarder_is_down_uses_another(start_cluster, workdir_on):
    cluster = start_cluster(servers=2)
    cluster.down()
    cluster.configure("cluster", failover=1)
    cluster.up()
    job, env = new_job()
    workdir = workdir_on(cluster)
    cluster.spillway("assign", "--job", job, "lwfsd-1")
    cluster.kill("lwfsd-1")
    assert home_of(workdir, env=env) == [0]


def test_an_unknown_server_is_refused_and_nothing_changes(trio):
    with assigned(trio, "j", "LWFSD-2"):
        for words, status, complaint in [
                (["lwfsd-[1-3]"], 1, "lwfsd-3 is not among"), (["hadafsd-0"], 1, "not among"),
                (["127.0.0.1:2"], 1, "not among"), (["lwfsd-[1"], 1, "["), ([""], 1, ""),
                (["lwfsd-0", "--auto"], 2, "only one"), (["lwfsd-0", "lwfsd-1"], 2, "unexpected")]:
            ended = trio.spillway("assign", "--job", "j", *words, check=False)
            assert ended.returncode == status and complaint in ended.stderr, words
        assert trio.spillway("assign", "lwfsd-0", check=False).returncode == 2
        assert json.loads(trio.spillway("assign", "--json").stdout) == {
            "assignments": [{"job": "j", "servers": ["lwfsd-2"]}]}


def ailments(cluster, daemon):
    return next(each["ailments"] for each in cluster.status()["servers"] if each["name"] == daemon)


def test_new_jobs_avoid_a_slow_forwarder_until_it_recovers(start_cluster, workdir_on, scratch,
                                                           program):
    cluster = start_cluster(servers=2)
    moods = Moods(cluster, scratch, program)
    workdir = workdir_on(cluster)
    settled = workdir.process(env=new_job()[1])
    fd = settled.call(create, "f")
    with moods.making("lwfsd-0", "sluggish"):
        wait_until(lambda: ailments(cluster, "lwfsd-0") == ["slow"], "the flag")
        assert cluster.spillway("status").stdout.splitlines()[1].endswith(" (slow)")
        wait_until(lambda: home_of(workdir, env=new_job()[1]) == [1], "new jobs to avoid it")
    assert served_by(cluster, lambda: settled.call(write_and_sync, fd, b"x")) == [0]
    wait_until(lambda: home_of(workdir, env=new_job()[1]) == [0], "new jobs to come back")


def write_each(fd, count):
    for number in range(count):
        os.pwrite(fd, bytes(KIB), number * PAGE)


def test_new_files_avoid_servers_that_are_slow_failing_or_full(start_cluster, workdir_on, scratch,
                                                               program):
    cluster = start_cluster(servers=5, nodes=3, file_system="hadafs", consistency="strict")
    moods = Moods(cluster, scratch, program)
    local, striped = workdir_on(cluster), workdir_on(cluster, layout="striped 4k")
    writer, spreader = local.process(), striped.process()
    everywhere = spreader.call(create, "everywhere")
    spreader.call(write_each, everywhere, 50)
    doomed = local.process(1)
    doomed_file = doomed.call(create, "doomed")

    def holders(process):
        def pieces():
            return set(cluster.directory.glob("ssd/*/data/*/*"))

        before = pieces()
        process.call(put, new_job()[0], bytes(5 * PAGE))
        return sorted(int(path.parts[-4]) for path in pieces() - before)

    def is_found_slow():
        spreader.call(write_each, everywhere, 10)
        return ailments(cluster, "hadafsd-0") == ["slow"]

    assert (holders(writer), holders(spreader)) == ([0], [0, 1, 2, 3, 4])
    with moods.making("hadafsd-1", "failing"):
        for _ in range(5):
            doomed.call(refused, errno.EIO, "a write", os.write, doomed_file, b"x")
        wait_until(lambda: "failing" in ailments(cluster, "hadafsd-1"), "the flag for errors")
        wait_until(lambda: holders(doomed) != [1], "a local file to go elsewhere")
    with moods.making("hadafsd-0", "slow"), moods.making("hadafsd-2", "full"):
        wait_until(is_found_slow, "the flag for slowness")
        wait_until(lambda: "nearly full" in ailments(cluster, "hadafsd-2"), "the flag for room")
        wait_until(lambda: not {0, 2} & set(holders(spreader)), "stripes to avoid them")
        assert holders(writer) != [0]
    wait_until(lambda: 2 in holders(spreader), "stripes to come back to the one with room")


def test_auto_goes_by_the_programs_earlier_runs_and_says_why(start_cluster, workdir_on):
    cluster = start_cluster(servers=4, nodes=2)
    cluster.configure("lwfs", forwarder_bandwidth="1k")
    workdir = workdir_on(cluster)
    for node in 0, 1:
        workdir.run("dd", "if=/dev/zero", f"of={node}", "bs=1M", "count=8", node=node,
                    env={"SPILLWAY_JOB": "earlier"})
    cluster.spillway("assign", "--job", "other", "lwfsd-2")

    def auto(*words):
        said = json.loads(cluster.spillway("assign", "--job", "next", "--auto", "--json",
                                           *words).stdout)
        return [name for each in said["assignments"] for name in each["servers"]], said["reason"]

    unknown = cluster.spillway("assign", "--job", "next", "--auto", check=False)
    assert unknown.returncode == 1 and "--user" in unknown.stderr
    me = ["--user", os.geteuid()]
    wait_until(lambda: "on 2 nodes" in auto(*me)[1], "the record")
    servers, reason = auto(*me, "--program", "/bin/dd")
    assert len(servers) == 2 and "lwfsd-2" not in servers
    assert "1 earlier run of dd" in reason and "the 2 least loaded" in reason
    kept, reason = auto(*me, "--program", "tar")
    assert kept == servers and "keeps" in reason
    cluster.spillway("drain", "lwfsd-3")
    servers, reason = auto(*me, "--program", "dd")
    assert servers in (["lwfsd-0"], ["lwfsd-1"]) and "of the 2 that" in reason
    cluster.spillway("assign", "--job", "next", "--clear")
    assert auto(*me, "--program", "tar") == (
        [], f"No earlier run of tar by uid {os.geteuid()} is on record.")
    assert auto("--user", 61003)[0] == []

    workdir.run("dd", "if=/dev/zero", "of=f", "count=1", env={"SPILLWAY_JOB": "next"})
    cluster.configure("lwfs", forwarder_bandwidth="100G")
    wait_until(lambda: "of dd" in cluster.spillway("assign", "--job", "next", "--auto",
                                                   check=False).stdout, "its own record")
    servers, reason = auto()
    assert servers == [] and "needs none" in reason
