"""bench/compare judges its targets rightly, and keeps what is written by hand on its page."""
import fnmatch
import re
import tarfile

import pytest

from suite import cli, report
from suite.comparisons import COMPARISONS, bandwidth, scaling, small
from suite.model import Figures
from suite.page import Page
from suite.source_tree import write_archive

pytestmark = pytest.mark.unsanitized

BLANK = """<!-- bench/compare writes the summary -->
<!-- end -->
### Causes of the misses
- **LIBIO ÷ FUSE, 8 processes, 4 KiB write**, **LIBIO ÷ sshfs,
  1 MiB**: two copies.
#### Memory
- **Server's memory with 10,000 clients**: buffers.
- **LIBIO ÷ FUSE, 1 process, geometric mean**:
## Results
- **FUSE ÷ the faster peer, 1 MiB read**: not among the causes.
<!-- bench/compare writes the results -->
<!-- end -->
"""


def figures_of(comparison, cells=None):
    """Every cell is 100, but for those given by row and system."""
    figures = Figures()
    for case in comparison.cases:
        for row in case.rows:
            for system in case.systems:
                figures.add(row, system, (cells or {}).get((row, system), 100))
    return figures


def judged(comparison, cells):
    return {each.target.title: (pytest.approx(each.value), each.cell, each.is_met)
            for each in comparison.outcomes(figures_of(comparison, cells))}


def named(title):
    return next(each for each in COMPARISONS if each.title == title)


@pytest.mark.parametrize("comparison", COMPARISONS, ids=lambda each: each.cases[0].name)
def test_a_tables_own_cases_judge_all_its_targets(comparison):
    figures = figures_of(comparison)
    assert len(report.results(figures)) == len(comparison.targets)
    assert [each for each in COMPARISONS if each.measured_rows(figures)] == [comparison]
    assert "100 ± 0%" in report.section(comparison, figures)[1]


def test_every_case_has_its_method_and_every_cause_its_target():
    listed = re.findall(r"`([\w*-]+)`", " ".join(re.findall(r"(?m)^\| (`.*?) \|",
                                                            cli.PAGE.path.read_text())))
    assert not [case.name for case in cli.CASES
                if not any(fnmatch.fnmatch(case.name, pattern) for pattern in listed)]
    titles = [target.title for each in COMPARISONS for target in each.targets]
    assert len(set(titles)) == len(titles) and cli.PAGE.explained() <= set(titles)


def test_bandwidth_is_set_against_the_slower_of_limit_and_disk_and_the_faster_peer():
    outcomes = judged(bandwidth.COMPARISON, {
        ("1 MiB read, 1 process", "limit"): 200, ("1 MiB read, 1 process", "local"): 900,
        ("16 KiB read, 1 process", "local"): 250, ("16 KiB read, 1 process", "libio"): 80,
        ("4 KiB write, 1 process", "local"): 10, ("4 KiB write, 1 process", "libio"): 9,
        ("64 KiB read, 8 processes", "glusterfs"): 125})
    assert outcomes["LIBIO ÷ the limit or the disk, 1 MiB, 1 process"] == (0.5, "1 MiB read", False)
    assert outcomes["LIBIO ÷ the limit or the disk, every size, 1 process"] == (
        0.4, "16 KiB read", False)
    assert outcomes["FUSE ÷ the faster peer, bandwidth"] == (0.8, "64 KiB read, 8 processes", False)


def test_a_call_is_set_against_the_faster_round_trip():
    outcomes = judged(small.COMPARISON, {("stat", "polling"): 120, (small.RANDOM, "sleeping"): 140})
    assert outcomes["LIBIO's time ÷ a round trip's, stat"] == (1.2, "", True)
    assert outcomes["LIBIO's time ÷ a round trip's, 4 KiB random read"] == (1.4, "", False)


def test_64_processes_are_set_against_the_peak():
    outcomes = judged(named("1 to 64 processes"),
                      {(scaling.PROCESSES.row("read, MiB/s", 4), "libio"): 125})
    assert outcomes["LIBIO with 64 processes ÷ its peak"] == (0.8, "read", False)


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(BLANK)
    return Page(tmp_path / "page.md")


def test_an_update_keeps_other_tables_and_the_causes_and_counts_anew(page):
    crowd, staging = named("10,000 connected clients"), named("Staging out")
    page.update(staging, figures_of(staging), "First.\n")
    page.update(crowd, figures_of(crowd), "Second.\n")
    assert "Targets met: 5 of 6." in page.path.read_text()
    page.update(crowd, figures_of(crowd, {("1 MiB read, MiB/s, alone", "libio"): 200}), "Third.\n")
    text = page.path.read_text()
    assert "Targets met: 4 of 6." in text
    assert re.findall(r"(?m)^(?:First|Second|Third)", text) == ["Third", "First"]
    assert re.sub(r"(?s)(writes the \w+ -->\n).*?(<!-- end)", r"\1\2", text) == BLANK
    assert page.gaps(page.results()) == [
        "met, but page.md gives a cause for missing it: Server's memory with 10,000 clients",
        "missed, and page.md gives no cause: Beside 10,000, a client keeps of its 1 MiB reads",
        "missed, and page.md gives no cause: stage-out ÷ rsync, 100,000 small files"]


def test_a_cause_is_words_after_the_titles_under_its_heading(page):
    assert page.explained() == {"LIBIO ÷ FUSE, 8 processes, 4 KiB write", "LIBIO ÷ sshfs, 1 MiB",
                                "Server's memory with 10,000 clients"}


def test_the_source_tree_is_the_same_each_time(tmp_path):
    for name in "first", "second":
        write_archive(tmp_path / name, 200)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    with tarfile.open(tmp_path / "first") as archive:
        assert len({entry.name for entry in archive if entry.isfile()}) == 200
