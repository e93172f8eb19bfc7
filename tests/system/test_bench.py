"""The benchmarks put the right bytes in the right places, and never vouch for wrong ones."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import commands
from harness.needs import need, need_modules, need_programs, need_root
from harness.waiting import wait_until

PAGE = 4096
SOURCE = Path(__file__).resolve().parents[2]
MANUAL = SOURCE / "docs/man/spillway-bench.1.scd"


@pytest.fixture
def command_line(product):
    """command_line("data -t 4k", ranks=2) gives the words that run spillway-bench so."""
    need(product.bench.exists(), "a build with MPI")
    need_programs("mpirun")

    def make(words, ranks=1):
        mpirun = ["mpirun", "--quiet", "-np", ranks] if ranks > 1 else []
        # Open MPI leaks by design.
        sanitizer = product.libio_env.get("ASAN_OPTIONS", "")
        return [*mpirun, "env", f"ASAN_OPTIONS={sanitizer}", product.bench, *words.split()]

    return make


@pytest.fixture
def bench(product, command_line, scratch):
    """Runs spillway-bench in `scratch`, a local directory."""
    return lambda words, ranks=1, check=True: product.run(
        *command_line(words, ranks), cwd=scratch, check=check)


def phases(result):
    return [(each["phase"], each["operations"], each["bytes"])
            for each in json.loads(result.stdout)["results"]]


def assert_fails(result, status, words):
    assert result.returncode == status
    [line] = result.stderr.splitlines()
    assert line.startswith("spillway-bench: ") and words in line


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize("api", ["POSIX", "POSIX -F", "MPIIO", "MPIIO -F", "MPIIO -c", "LIMIT -F",
                                 "HDF5 -F -z", "NETCDF -F -z"])
def test_data_reports_the_work_of_all_ranks_and_leaves_no_file(bench, scratch, api):
    result = bench(f"data -a {api} -t 4k -b 16k -s 2 -w -r -W -R -C -e -i 2 --json", ranks=3)
    assert phases(result) == [("write", 24, 24 * PAGE), ("read", 24, 24 * PAGE)] * 2
    for each in json.loads(result.stdout)["results"]:
        assert each["mib_per_second"] == pytest.approx(each["bytes"] / 2**20 / each["seconds"])
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("options, ranks", [
    ("-t 1000 -b 12000 -s 2", 2),
    ("-t 1000 -b 24000 -z", 2),
    ("-t 4000 -b 8000 -s 2 -a MPIIO -c", 3),
])
def test_a_shared_file_is_the_same_however_it_is_cut_up(bench, scratch, options, ranks):
    bench("data -w -k -G 7 -t 48000 -b 48000 -o whole")
    bench(f"data -w -k -G 7 {options} -o pieces", ranks)
    assert (scratch / "pieces").read_bytes() == (scratch / "whole").read_bytes()


def test_no_two_pages_are_alike_in_any_file_or_run(bench, scratch):
    for name in "first", "second":
        bench(f"data -w -k -F -t 8k -b 32k -o {name}", ranks=2)
    data = b"".join(path.read_bytes() for path in scratch.iterdir())
    assert len({data[at:at + PAGE] for at in range(0, len(data), PAGE)}) == 4 * 8


@pytest.mark.parametrize("fault", ["lost", "misplaced", "stale"])
def test_a_timed_read_finds_a_bad_page(bench, scratch, fault):
    file = scratch / "testFile"
    bench("data -w -k")
    earlier = file.read_bytes()
    bench("data -w -k")
    bench("data -r -k")
    overwrite(file, 5 * PAGE, {"lost": bytes(PAGE),
                               "misplaced": file.read_bytes()[6 * PAGE:7 * PAGE],
                               "stale": earlier[5 * PAGE:6 * PAGE]}[fault])
    result = bench("data -r --json", check=False)
    assert_fails(result, 1, f"testFile: wrong data at byte {5 * PAGE}:")
    assert result.stdout == "" and file.exists()


@pytest.mark.parametrize("options", ["-W", "-r -R", "-r -R -a MPIIO -c"])
def test_verification_finds_one_wrong_bit_in_one_rank(bench, scratch, options):
    file, offset = scratch / "testFile", 2**20 + 1000
    bench("data -w -k", ranks=2)
    overwrite(file, offset, bytes([file.read_bytes()[offset] ^ 1]))
    assert_fails(bench(f"data {options}", ranks=2, check=False), 1, f"wrong data at byte {offset}:")


def test_a_file_of_another_pattern_is_refused(bench):
    bench("data -w -k -G 1")
    assert_fails(bench("data -r -G 2", check=False), 1, "wrong data at byte 0:")


def test_reordering_reads_the_next_ranks_file(bench, scratch):
    bench("data -w -k -F -G 1", ranks=2)
    for path in scratch.iterdir():
        overwrite(path, 0, bytes(8))
    # The message is rank 0's.
    assert_fails(bench("data -r -F -G 1", ranks=2, check=False), 1, "testFile.00000000")
    assert_fails(bench("data -r -F -G 1 -C", ranks=2, check=False), 1, "testFile.00000001")


@pytest.mark.parametrize("api", ["POSIX", "MPIIO", "LIMIT"])
def test_a_short_file_is_an_error(bench, api):
    bench(f"data -a {api} -F -w -k -b 1m")
    assert_fails(bench(f"data -a {api} -F -r -b 2m", check=False), 1, f"no data at byte {2**20};")


@pytest.mark.parametrize("option, directories", [
    ("", {"spillway-bench": 10}),
    ("-u", {"spillway-bench.0": 5, "spillway-bench.1": 5}),
])
def test_meta_phases_can_be_separate_runs(bench, scratch, option, directories):
    assert phases(bench(f"meta -n 5 {option} -C --json", ranks=2)) == [("create", 10, 0)]
    assert {path.name: len(list(path.iterdir())) for path in scratch.iterdir()} == directories
    assert_fails(bench(f"meta -n 5 {option}", ranks=2, check=False), 1, "already exists")
    assert_fails(bench(f"meta -n 6 {option} -T", ranks=2, check=False), 1, "0.5: cannot stat")
    bench(f"meta -n 5 {option} -r", ranks=2)
    assert not list(scratch.iterdir())


def test_meta_reads_back_the_content_of_each_file(bench, scratch):
    assert phases(bench("meta -n 3 -w 3901 -C -E --json", ranks=2)) == [
        ("create", 6, 6 * 3901), ("read", 6, 6 * 3901)]
    contents = {path.read_bytes() for path in scratch.glob("*/*")}
    assert sorted(map(len, contents)) == [3901] * 6
    file = scratch / "spillway-bench/file.0.2"
    overwrite(file, 3900, bytes([file.read_bytes()[3900] ^ 1]))
    assert_fails(bench("meta -n 3 -w 3901 -E", check=False), 1, "file.0.2: wrong data")


@pytest.mark.parametrize("options", ["", "-F", "-a MPIIO -e --ranks 3x1x1"])
def test_checkpoint_saves_every_k_steps_and_restarts_on_fewer_ranks(bench, scratch, options):
    result = bench(f"checkpoint --grid 11x13x17 -n 5 -K 2 {options} --json", ranks=3)
    size = 5 * 8 * 11 * 13 * 17
    assert [(phase, moved) for phase, _, moved in phases(result)] == [
        ("save", size)] * 3 + [("restart", size)]
    assert json.loads(result.stdout)["settings"]["restart_processes"] == 2
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("option, files", [("", 1), ("-F", 4)])
def test_a_checkpoint_restarts_in_another_run_with_another_cut(bench, scratch, option, files):
    bench(f"checkpoint -w -k --grid 21x10x19 --ranks 2x1x2 {option}", ranks=4)
    assert sum(path.stat().st_size for path in scratch.iterdir()) == (
        files * PAGE + 5 * 8 * 21 * 10 * 19)
    bench(f"checkpoint -r --ranks 1x3x1 {option}", ranks=3)
    assert not list(scratch.iterdir())


def test_a_restart_refuses_a_damaged_checkpoint(bench, scratch):
    file = scratch / "checkpoint"
    bench("checkpoint -w -k --grid 10x10x20")
    overwrite(file, PAGE + 8 * (3 * 2000 + 1900 + 20 + 1), bytes(8))
    assert_fails(bench("checkpoint -r", ranks=2, check=False), 1, "field 3 at cell 1,2,19:")
    os.truncate(file, 2 * PAGE)
    assert_fails(bench("checkpoint -r", check=False), 1, "cut short")
    overwrite(file, 0, b"x")
    assert_fails(bench("checkpoint -r", check=False), 1, "not a checkpoint")


@pytest.mark.parametrize("words, status, message", [
    ("", 2, "no command"),
    ("date", 2, "date: unknown command"),
    ("data -x", 2, "-x: unknown option"),
    ("data --jason", 2, "--jason: unknown option"),
    ("data -t", 2, "-t: needs a value"),
    ("data file", 2, "file: unexpected argument"),
    ("data -t 0", 2, "-t 0: not a number"),
    ("data -t 4q", 2, "-t 4q: not a number"),
    ("data -t 12 -b 12", 2, "multiple of 8"),
    ("data -t 8k -b 12k", 2, "multiple of -t"),
    ("data -b 1024g -s 1g", 2, "more bytes than a file can hold"),
    ("data -a S3", 2, "the APIs are POSIX, MPIIO"),
    ("data -c", 2, "no collective transfers"),
    ("data -a LIMIT", 2, "needs -F"),
    ("data -a HDF5", 2, "needs -F"),
    ("meta -a MPIIO", 2, "no metadata calls"),
    ("meta -E", 2, "needs the -w"),
    ("checkpoint --grid", 2, "--grid: needs a value"),
    ("checkpoint --grid 4x4", 2, "--grid 4x4: not three numbers"),
    ("checkpoint --ranks 1x2x2", 2, "the number of processes, 2"),
    ("data -o missing/file", 1, "missing/file: cannot open: No such file"),
    ("meta -d missing", 1, "cannot create: No such file"),
])
def test_an_error_is_one_line_however_many_ranks_meet_it(bench, words, status, message):
    assert_fails(bench(words, ranks=2, check=False), status, message)


@pytest.mark.parametrize("command", ["data", "meta", "checkpoint"])
def test_help_and_the_manual_list_the_same_options(bench, command):
    section = re.search(rf"^# {command.upper()}$(.*?)^# ", MANUAL.read_text(), re.M | re.S)[1]
    in_help = re.findall(r"^  (-\w) ", bench(f"{command} --help").stdout, re.M)
    assert in_help and in_help == re.findall(r"^\*(-\w)\*(?: _\w+_)?$", section, re.M)


@pytest.mark.parametrize("api", ["POSIX", "POSIX -F -z", "MPIIO", "MPIIO -c"])
def test_data_written_on_one_node_verifies_on_another(shared_workdir, way, command_line, api):
    workdir = shared_workdir(way, nodes=2)
    workload = f"data -a {api} -t 47008 -b 470080 -s 3 -G 1"
    workdir.run(*command_line(f"{workload} -w -k", ranks=4))
    workdir.run(*command_line(f"{workload} -r -R -C", ranks=4), node=1)
    assert not list(workdir.backing.iterdir())


@pytest.mark.parametrize("words, expected", [
    ("data -t 47008 -b 470080 -s 2 -w -r -R -C -e -o", ["write", "read"]),
    ("checkpoint --grid 20x20x20 -F -n 1 -o", ["save", "restart"]),
    ("meta -n 50 -d", ["create", "stat", "remove"]),
])
def test_hadafs_needs_no_mount(shared_cluster, product, command_line, scratch, words, expected):
    cluster = shared_cluster(file_system="hadafs", servers=3, options=("--no-mount",))
    path = cluster.mount() / ("." if "meta" in words else scratch.name)
    result = product.run(*command_line(f"{words} {path} -a HADAFS --json", ranks=3),
                         env={"SPILLWAY_CONF": str(cluster.config())})
    assert [phase for phase, _, _ in phases(result)] == expected


@pytest.mark.parametrize("api", ["HDF5", "NETCDF"])
def test_formats_need_no_mount_and_check_what_they_read(site, command_line, api):
    def run(words, path, **options):
        argv = command_line(f"data -a {api} -t 4k -k -o {path} {words}")
        return site.run("run", *argv, **options)

    run("-b 16k -s 3 -w -e", site.path("f"))
    run("-b 16k -s 3 -r -R", site.path("f", node=1), node=1)
    assert_fails(run("-b 8k -r", site.path("f"), check=False), 1, "its segments differ")
    copy = site.stage_out("f")
    overwrite(copy, copy.stat().st_size - 100, b"damage")
    assert_fails(run("-b 16k -s 3 -R", copy, check=False), 1, "wrong data")


def test_hadafs_says_why_it_cannot_connect(product, command_line, scratch):
    result = product.run(*command_line("data -a HADAFS", ranks=2), check=False,
                         env={"SPILLWAY_CONF": str(scratch / "missing.conf")})
    assert_fails(result, 1, "missing.conf")


def test_meta_runs_on_a_mount(workdir, command_line):
    result = workdir.run(*command_line("meta -n 50 --json", ranks=4))
    assert phases(result) == [("create", 200, 0), ("stat", 200, 0), ("remove", 200, 0)]
    assert not list(workdir.backing.iterdir())


@pytest.fixture
def compare(product, scratch):
    """compare("--only meta") starts bench/compare on the build, with its files under `scratch`."""
    need(product.bench.exists(), "a build with MPI")
    need_root()
    need_programs("mpirun", "ip")
    need_modules("matplotlib")
    build = Path(os.environ.get("SPILLWAY_BUILD", SOURCE / "build")).resolve()
    return lambda words: commands.Command([SOURCE / "bench/compare", "--build", build, "--scratch",
                                           scratch, "--output", scratch / "out", *words.split()])


@pytest.mark.unsanitized
def test_compare_judges_the_targets_it_has_measured_by_their_medians(compare, scratch):
    with compare("--only data-1m-1 --systems limit,libio --rounds 3 --json") as command:
        result = command.wait(120)
    assert result.returncode == 0, result.stderr
    results = json.loads(result.stdout)
    middle = {(cell["row"], cell["system"]): sorted(cell["values"])[1] for cell in results["cells"]}
    ratios = [middle[row, "libio"] / middle[row, "limit"]
              for row in ("1 MiB write, 1 process", "1 MiB read, 1 process")]
    assert [(target["value"], target["met"]) for target in results["targets"]] == [
        (ratio, ratio >= 0.9) for ratio in ratios]
    assert sorted(path.name for path in scratch.rglob("*")) == [
        "out", "results.json", "results.md", "results.png"]


@pytest.mark.unsanitized
def test_a_table_that_fails_is_left_out_and_the_next_is_measured(product, compare, scratch):
    build = scratch / "build"  # which lacks the program that makes round trips
    (build / "bench").mkdir(parents=True)
    (build / "bench/spillway-bench").symlink_to(product.bench)
    with compare(f"--build {build} --only round-trip,cost-start --systems polling,local "
                 "--rounds 1 --json") as command:
        result = command.wait(120)
    assert result.returncode == 1 and 'no figures for the table "Small operations' in result.stderr
    assert [cell["system"] for cell in json.loads(result.stdout)["cells"]] == ["local"]


@pytest.mark.unsanitized
def test_an_interrupted_compare_leaves_no_process_and_no_file(compare, scratch):
    with compare("--only data --systems fuse --rounds 1000") as command:
        wait_until(lambda: list(scratch.glob("*/cluster-*/global/trial-*")), "the first write")
        command.send_signal(signal.SIGINT)
        assert command.wait().returncode == 128 + signal.SIGINT
        assert not commands.find_processes(
            lambda proc: os.fsencode(scratch) in Path(proc, "cmdline").read_bytes())
    assert not list(scratch.iterdir())
