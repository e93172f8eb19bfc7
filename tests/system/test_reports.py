"""`spillway report` tells what a job did, by every way in, and only to those who may know."""
import contextlib
import html.parser
import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness.cases import needs, put
from harness.needs import need, need_programs
from harness.places import HADAFS_SHAPE
from harness.sharing import in_background, new_job, write_for_ever
from harness.users import ALICE, BOB
from harness.waiting import wait_until
from harness.watching import AWKWARD, report_of, settled_report, top_rows

KIB, MIB = 1 << 10, 1 << 20
STORES = Path(__file__).parent / "stores"


def fio(workdir, env, *options, **where):
    """Gives the bytes and the calls that fio says it made: read, then written."""
    output = workdir.scratch / "fio.json"
    workdir.run("fio", "--name=f", "--output-format=json", f"--output={output}",
                "--disk_util=0", "--fallocate=none", *options, env=env, **where)
    jobs = json.loads(output.read_text())["jobs"]
    return [[sum(job[side][field] for job in jobs) for side in ("read", "write")]
            for field in ("io_bytes", "total_ios")]


@pytest.fixture
def dir_for(shared_cluster, workdir_on):
    def make(file_system, way, layout="local"):
        shape = {"consistency": "close", **HADAFS_SHAPE} if file_system == "hadafs" else {}
        if way == "unmounted":
            shape["options"] = ("--no-mount",)
        return workdir_on(shared_cluster(**shape), way=way, layout=layout)
    return make


@needs(programs=["fio"])
@pytest.mark.parametrize("file_system, way, layout, lends", [
    ("lwfs", "fuse", None, False), ("lwfs", "libio", None, False),
    ("lwfs", "unmounted", None, False), ("hadafs", "fuse", "striped 64k", False),
    ("hadafs", "libio", "striped 64k", False), ("hadafs", "libio", "local", True),
    ("hadafs", "unmounted", "local", True)])
def test_bytes_and_calls_equal_what_fio_did(dir_for, file_system, way, layout, lends):
    workdir = dir_for(file_system, way, layout)
    job, env = new_job()
    files = ["--size=3m", "--numjobs=2", "--bs=4k"]
    (_, written), (_, writes) = fio(workdir, env, *files, "--rw=write")

    # It stops short of the end, so what is read ahead is not all used. The page cache would hide
    # that, and so is passed by.
    (read, _), (reads, _) = fio(workdir, env, *files, "--rw=read", "--io_size=1300k",
                                f"--direct={int(way == 'fuse')}")
    assert (read, written) == (2600 * KIB, 6 * MIB)

    report = settled_report(workdir.cluster, job, read, written)
    assert report["ways"] == {way: {"read_bytes": read, "write_bytes": written, "reads": reads,
                                    "writes": writes}}
    assert [size for size in report["sizes"] if size["reads"] or size["writes"]] == [
        {"under": 8 * KIB, "reads": reads, "writes": writes}]
    assert sorted((file["path"], file["write_bytes"]) for file in report["files"]) == [
        (f"{workdir.path()}/f.{number}.0", 3 * MIB) for number in range(2)]
    assert report["program"] == "fio" and report["metadata_ops"] > 0
    assert sum(report["timeline"]["write_bytes"]) == written
    assert len(report["by_server"]) == 1, "what a bridge forwards counts once"
    assert (report["served"]["lent"]["write_bytes"] > written / 2) == lends
    if way == "libio" and not lends:
        assert report["served"]["read_bytes"] > read
        assert report["served"]["requests"]["write"] < writes / 2
    advice = " ".join(report["advice"])
    assert ("100% of writes were under 8 KiB and came by FUSE: use LIBIO" in advice) == (
        way == "fuse")


@needs(programs=["fio"])
@pytest.mark.parametrize("size", ["1m", "47008"])
def test_calls_that_the_kernel_cuts_are_not_taken_for_small_ones(dir_for, size):
    workdir = dir_for("lwfs", "fuse")
    job, env = new_job()
    options = [f"--bs={size}", f"--size={size == '1m' and 8 * MIB or 200 * 47008}"]
    (_, written), (_, writes) = fio(workdir, env, *options, "--rw=write", "--iomem_align=512")
    (read, _), _ = fio(workdir, env, *options, "--rw=read")
    report = settled_report(workdir.cluster, job, read, written)
    assert report["ways"]["page_cache"]["read_bytes"] == read
    assert report["pattern"]["read"]["sequential"] and report["pattern"]["write"]["sequential"]
    assert report["pattern"]["write"]["calls"] == writes
    assert report["pattern"]["write"]["small_share"] == 0 and not report["advice"]


def write_and_copy(name):
    fd = os.open(name, os.O_WRONLY | os.O_CREAT)
    os.write(fd, bytes(MIB))
    assert os.copy_file_range(os.open("from", os.O_RDONLY), fd, MIB) == MIB
    os.close(fd)


@pytest.mark.parametrize("way", ["fuse", "libio", "unmounted"])
def test_a_copy_at_the_server_counts_on_both_sides_for_its_process(dir_for, way):
    workdir = dir_for("lwfs", way)
    workdir.run("dd", "if=/dev/zero", "of=from", "bs=1M", "count=1")
    job, env = new_job()
    for name in "ab":
        workdir.run("cp", "--sparse=auto", "from", name, env=env)
    report = settled_report(workdir.cluster, job, 2 * MIB, 2 * MIB)
    assert list(report["ways"]) == ["copy"] and len(report["files"]) == 3
    assert (report["program"], report["pattern"]["write"]["layout"]) == ("cp", "file per process")

    job, env = new_job()
    workdir.process(env=env).call(write_and_copy, "c")
    report = settled_report(workdir.cluster, job, MIB, 2 * MIB)
    assert report["pattern"]["write"]["processes"] == 1


def write_without_closing(mebibytes, syncs):
    fd = os.open("f", os.O_WRONLY | os.O_CREAT)
    for _ in range(mebibytes):
        os.write(fd, bytes(MIB))
    if syncs:
        os.fsync(fd)


@pytest.mark.parametrize("way", ["libio", "unmounted"])
@pytest.mark.parametrize("syncs", [False, True])
def test_a_borrower_tells_of_its_writes_as_it_goes_and_at_fsync(dir_for, way, syncs):
    workdir = dir_for("hadafs", way)
    job, env = new_job()
    workdir.process(env=env).call(write_without_closing, 26, syncs)
    report = report_of(workdir.cluster, job)
    assert report["served"]["lent"]["write_bytes"] > 0
    assert (26 if syncs else 22) * MIB <= report["write_bytes"] <= 26 * MIB


def read_without_closing():
    fd = os.open("f", os.O_RDONLY)
    while os.read(fd, MIB):
        pass


@pytest.mark.parametrize("file_system, way, size, untold", [
    ("lwfs", "fuse", 2, 0), ("lwfs", "libio", 24, 8), ("hadafs", "libio", 24, 8),
    ("lwfs", "unmounted", 24, 8)])
def test_a_burst_of_reads_shows_while_the_file_is_open(dir_for, file_system, way, size, untold):
    workdir = dir_for(file_system, way)
    job, env = new_job()
    workdir.run("dd", "if=/dev/zero", "of=f", "bs=1M", f"count={size}")
    workdir.process(env=env).call(read_without_closing)
    wait_until(lambda: report_of(workdir.cluster, job)["read_bytes"] >= (size - untold) * MIB,
               "its reads", timeout=10)


def test_a_steadily_written_file_becomes_the_busiest(dir_for):
    workdir = dir_for("lwfs", "fuse")
    job, env = new_job()
    process = workdir.process(env=env)
    for number in range(32):
        process.call(put, f"f{number}", bytes(1000))
    for turn in range(4):
        settled_report(workdir.cluster, job, 0, 32_000 + 400 * turn)  # which saves the record
        process.call(put, "steady", bytes(400))
    busiest = settled_report(workdir.cluster, job, 0, 33_600)["files"][0]
    assert (busiest["path"], busiest["write_bytes"]) == (f"{workdir.path()}/steady", 1600)


def read_and_write_without_closing():
    put("small", bytes(5000))
    os.read(os.open("small", os.O_RDONLY), 3000)
    fd = os.open("large", os.O_WRONLY | os.O_CREAT)
    for _ in range(100):
        os.write(fd, bytes(1000))


@pytest.mark.parametrize("way", ["libio", "unmounted"])
@pytest.mark.parametrize("end", ["exec", "kill"])
def test_a_process_that_closes_nothing_is_counted(dir_for, way, end):
    workdir = dir_for("lwfs", way)
    job, env = new_job()
    process = workdir.process(env=env)
    process.call(read_and_write_without_closing)
    if end == "exec":
        process.begin(os.execv, "/bin/true", ["true"])
        settled_report(workdir.cluster, job, 3000, 105_000)
    else:
        os.kill(process.os.getpid(), signal.SIGKILL)
        wait_until(lambda: report_of(workdir.cluster, job)["write_bytes"] == 105_000, "its writes")


@pytest.fixture
def bench_report(product, shared_cluster, workdir_on):
    """Runs spillway-bench as a job, with its ranks spread over two nodes if `nodes` is 2."""
    need(product.bench.exists(), "a build with MPI")
    need_programs("mpirun")

    def run(words, read, written, ranks=4, way="libio", **shape):
        cluster = shared_cluster(**{"consistency": "close", "servers": 2, "nodes": 2, **shape})
        workdir = workdir_on(cluster)
        job, env = new_job()
        groups = []
        for node in range(min(ranks, 2)):
            launcher, settings = cluster.launcher(way, node)
            settings = {**product.libio_env, **settings, **env,
                        "SPILLWAY_CONF": cluster.config(node)}
            groups += [":", "-np", max(ranks // 2, 1), "env",
                       *(f"{key}={value}" for key, value in settings.items()), *launcher,
                       product.bench, *words.format(workdir.path(node)).split()]
        product.run("mpirun", "--quiet", *groups[1:])
        return settled_report(cluster, job, read, written)
    return run


def habits(pattern):
    return pattern["layout"], pattern["sequential"], pattern["small"]


def test_file_per_process_is_recognised_over_two_nodes_and_servers(bench_report):
    report = bench_report("data -a POSIX -F -t 1m -b 4m -w -r -C -o {}/f", 16 * MIB, 16 * MIB)
    for side in "read", "write":
        assert habits(report["pattern"][side]) == ("file per process", True, False)
        assert (report["pattern"][side]["processes"], report["pattern"][side]["files"]) == (4, 4)
    assert (report["nodes"], len(report["by_server"])) == (2, 2)
    assert not report["pattern"]["metadata_heavy"] and not report["advice"]
    assert report["program"] == "spillway-bench"


@pytest.mark.parametrize("way", ["fuse", "libio"])
def test_shared_file_is_recognised_with_one_process_at_each_server(bench_report, way):
    report = bench_report("data -a POSIX -t 4k -b 1m -w -z -o {}/f", 0, 2 * MIB, ranks=2, way=way)
    assert habits(report["pattern"]["write"]) == ("shared file", False, True)
    assert [file["processes"] for file in report["files"]] == ["several"]
    assert "use collective MPI-IO" in " ".join(report["advice"])


def test_one_writer_is_recognised(bench_report):
    report = bench_report("data -a POSIX -t 64k -b 4m -w -o {}/f", 0, 4 * MIB, ranks=1)
    assert habits(report["pattern"]["write"]) == ("one writer", True, False)
    assert report["pattern"]["read"] is None


def test_metadata_heavy_job_is_recognised(bench_report):
    report = bench_report("meta -a POSIX -n 100 -d {}", 0, 0, ranks=2, way="fuse")
    assert report["pattern"]["metadata_heavy"] and "fewer and larger files" in report["advice"][0]
    assert min(report["served"]["requests"][kind] for kind in ("create", "stat", "remove")) >= 200
    assert report["program"] == "spillway-bench"


def test_libhadafs_is_counted(bench_report):
    report = bench_report("data -a HADAFS -F -t 4k -b 1m -w -r -C -o {}/f", 2 * MIB, 2 * MIB,
                          ranks=2, way="fuse", **HADAFS_SHAPE)
    assert report["ways"] == {"libhadafs": {"read_bytes": 2 * MIB, "write_bytes": 2 * MIB,
                                            "reads": 512, "writes": 512}}
    assert habits(report["pattern"]["write"]) == ("file per process", True, True)
    assert report["served"]["lent"]["write_bytes"] > 0


@needs(root=True)
def test_users_see_only_their_own_jobs(dir_for):
    workdir = dir_for("lwfs", "fuse")
    cluster = workdir.cluster
    job, env = new_job()
    secret, secret_env = new_job()
    workdir.process(user=ALICE, env=env).call(put, "alices", bytes(100))
    workdir.process(user=BOB, env=env).call(put, "bobs", bytes(20))
    workdir.process(user=ALICE, env=secret_env).call(put, "more", bytes(3))

    assert settled_report(cluster, job, 0, 120)["users"] == [str(ALICE.uid), str(BOB.uid)]
    assert report_of(cluster, job, user=ALICE)["write_bytes"] == 100
    assert "alices" not in json.dumps(settled_report(cluster, job, 0, 20, user=BOB))
    refusals = [cluster.spillway("report", "--job", name, user=BOB, check=False)
                for name in (secret, "job-00000000")]
    assert [(each.returncode, each.stdout) for each in refusals] == [(1, "")] * 2
    assert refusals[0].stderr.replace(secret, "job-00000000") == refusals[1].stderr
    for command in "report", "top":
        assert secret in cluster.spillway(command).stdout
        assert secret not in cluster.spillway(command, user=BOB).stdout
        refused = cluster.spillway(command, "--user", ALICE.uid, user=BOB, check=False)
        assert refused.returncode == 1 and "only its administrator" in refused.stderr
        assert len(refused.stderr.splitlines()) == 1
    assert {row["uid"] for row in top_rows(cluster, "--by", "user", user=BOB)} == {BOB.uid}


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", [AWKWARD, os.fsdecode(b"not \xff UTF-8 ") + "x" * 200])
def test_names_stay_text_in_every_form(dir_for, scratch, name):
    workdir = dir_for("lwfs", "fuse")
    cluster = workdir.cluster
    file_name = name.replace("/", "")
    workdir.process(env={"SPILLWAY_JOB": name}).call(put, file_name, bytes(10))
    report = settled_report(cluster, name, 0, 10)
    if name == AWKWARD:
        assert (report["job"], report["files"][0]["path"]) == (
            name, f"{workdir.path()}/{file_name}")

    cluster.spillway("report", "--job", name, "--html", scratch / "page.html")
    text = (scratch / "page.html").read_text()
    page = Page(text)
    assert "svg" in page.tags and not page.tags & {"script", "link", "img", "iframe", "a"}
    assert not page.attributes & {"src", "href"} and "url(" not in text
    assert sum(name[:4] in each for each in page.texts) == 3, "the title, the heading, the file"
    for output in text, *(cluster.spillway(*words, env={"LC_ALL": "C.UTF-8"}).stdout for words in (
            ["report", "--job", name], ["report"], ["top"])):
        assert name[:3].replace('"', "&#34;" if output is text else '"') in output
        assert not set(output) & set("\x1b\u202e\ufffd") and "\\\n" not in output


def records_of(cluster):
    return sorted((cluster.directory / "state/lwfsd-0/jobs").glob("*/*.json"))


def test_records_survive_restarts_and_expire(start_cluster, workdir_on):
    cluster = start_cluster(options=("--no-mount",))
    workdir = workdir_on(cluster)
    (old, old_env), (job, env) = new_job(), new_job()
    workdir.run("dd", "bs=4k", "if=/dev/zero", "of=old", "count=1", env=old_env)
    workdir.run("dd", "bs=4k", "if=/dev/zero", "of=new", "count=2", env=env)

    def stored(name, size):
        records = {path: json.loads(path.read_text()) for path in records_of(cluster)}
        return [path for path, record in records.items() if record["job"] == name
                and record["files"] and sum(record["served"]["bytes"]) == size]

    [aged] = wait_until(lambda: stored(job, 8192) and stored(old, 4096),
                        "the records to be saved unasked")
    cluster.kill("lwfsd-0")
    lost = cluster.spillway("report", "--job", job, check=False)
    assert lost.returncode == 1 and "it may be on lwfsd-0" in lost.stderr
    old_aside, new_aside = (aged.with_name(f"{name}.json.unread") for name in "01")
    new_aside.touch()
    for path in aged, old_aside:
        path.touch()
        os.utime(path, (time.time() - 31 * 86400,) * 2)
    cluster.up()
    settled_report(cluster, job, 0, 8192)
    assert report_of(cluster, old) is None
    wait_until(lambda: not aged.exists() and not old_aside.exists(), "what has expired to go")
    assert new_aside.exists()

    workdir.run("dd", "bs=4k", "if=new", "of=/dev/null", env=env)
    cluster.down()
    cluster.up()
    assert len(settled_report(cluster, job, 8192, 8192)["files"]) == 1

    cluster.kill("hadafsd-0")
    partial = cluster.spillway("report", "--job", job, check=False)
    assert partial.returncode == 1 and partial.stderr.startswith("spillway: hadafsd-0: ")
    assert "Incomplete: no answer from hadafsd-0" in partial.stdout


@needs(root=True)
def test_stored_records_open_whole_and_bad_ones_are_put_aside(start_cluster, workdir_on):
    """The record is of two processes that each wrote 3 MiB by FUSE, 4 KiB at a time."""
    cluster = start_cluster(options=("--no-mount",))
    workdir = workdir_on(cluster)
    texts = {"stored": (STORES / "job-record-1.json").read_text(), "cut": '{"version": 1, "jo',
             "later": '{"version": 2}'}
    for job in texts:
        workdir.run("touch", job, env={"SPILLWAY_JOB": job})
    cluster.down()
    for path in records_of(cluster):
        path.write_text(texts.get(json.loads(path.read_text())["job"], path.read_text()))
    cluster.up()

    report = settled_report(cluster, "stored", 0, 6 * MIB)
    assert habits(report["pattern"]["write"]) == ("file per process", True, True)
    assert report["ways"]["fuse"]["writes"] == 1536 and report["program"] == "fio"
    assert report_of(cluster, "cut") is None and report_of(cluster, "later") is None
    assert "is damaged" in cluster.logs() and "of a later version" in cluster.logs()
    assert {path.read_text() for path in records_of(cluster)[0].parent.glob("*.unread")} == {
        texts["cut"], texts["later"]}

    # With nowhere to save it, a job is still reported while the server runs.
    shutil.rmtree(cluster.directory / "state/lwfsd-0")
    (cluster.directory / "state/lwfsd-0").touch()
    workdir.run("dd", "bs=4k", "if=/dev/zero", "of=f", "count=1", env={"SPILLWAY_JOB": "homeless"})
    settled_report(cluster, "homeless", 0, 4096)
    assert cluster.logs().count("job records are not being saved") == 1


def test_rates_are_kept_up_while_a_save_waits_for_the_disk(start_cluster, workdir_on):
    """A FIFO in place of a record holds up the server's next save of it."""
    cluster = start_cluster(options=("--no-mount",))
    workdir = workdir_on(cluster)
    (stuck, stuck_env), (busy, busy_env) = new_job(), new_job()
    workdir.run("dd", "bs=4k", "if=/dev/zero", "of=first", "count=1", env=stuck_env)
    cluster.down()
    [path] = (each for each in records_of(cluster) if json.loads(each.read_text())["job"] == stuck)
    text = path.read_text()
    path.unlink()
    os.mkfifo(path)
    cluster.up()
    workdir.run("dd", "bs=4k", "if=/dev/zero", "of=second", "count=1", env=stuck_env)

    def open_if_read():
        with contextlib.suppress(OSError):
            return open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "w")

    with wait_until(open_if_read, "the server to read the record") as disk:
        workdir.process(env=busy_env).call(in_background, 1, write_for_ever, "busy")
        wait_until(lambda: any(row["per_second"]["write_bytes"]
                               for row in top_rows(cluster, "--job", busy)), "a rate")
        disk.write(text)
    settled_report(cluster, stuck, 0, 8192)


@pytest.mark.parametrize("words, status, message", [
    (["report", "--html", "x"], 2, "--html needs --job"),
    (["report", "--job", "1", "--json", "--html", "x"], 2, "not both"),
    (["report", "--user", "no such user"], 2, 'there is no user "no such user"'),
    (["report", "--job", "", "--html", "/dev/null/x"], 1, "cannot write /dev/null/x"),
    (["top", "--by", "jbo"], 2, 'did you mean "job"'),
    (["top", "--interval", "0"], 2, "1 to 3600")])
def test_bad_arguments_are_named(dir_for, words, status, message):
    result = dir_for("lwfs", "fuse").cluster.spillway(*words, check=False)
    assert result.returncode == status and message in result.stderr
    assert len(result.stderr.splitlines()) == 1
