"""lwfsd's options, its check of the config, and its signals."""
import os
import re
import signal
from pathlib import Path

import pytest

from harness import wire
from harness.needs import need_root
from harness.waiting import wait_until

REPOSITORY = Path(__file__).resolve().parents[2]
NOBODY = 65534


@pytest.fixture
def server(start_cluster):
    return start_cluster(options=["--no-mount"])


@pytest.fixture
def lwfsd(product, server):
    """Runs a second lwfsd on the server's config, and lets it fail."""
    return lambda *words: product.run(product.lwfsd, "-c", server.config(), *words, check=False)


def assert_fails(result, message, status=1):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert re.fullmatch(r"lwfsd: .*\n", result.stderr) and message in result.stderr


def reload(server, awaited):
    os.kill(server.pid("lwfsd-0"), signal.SIGHUP)
    wait_until(lambda: awaited in server.logs(), f"the log to say {awaited!r}")


def test_help_and_manual_have_the_same_options(product):
    manual = (REPOSITORY / "docs/man/lwfsd.8.scd").read_text()
    options = re.findall(r"--[a-z-]+", product.run(product.lwfsd, "--help").stdout)
    assert set(options) == set(re.findall(r"\*(--[a-z-]+)\*", manual))


@pytest.mark.parametrize("words, message", [
    (["--chekc"], "did you mean --check?"),
    (["--index", "-1"], "--index takes a number"),
    (["/data"], 'unexpected argument "/data"'),
])
def test_bad_usage_exits_2(product, words, message):
    assert_fails(product.run(product.lwfsd, *words, check=False), message, status=2)


def test_check_passes_beside_the_running_server(server, lwfsd):
    result = lwfsd("--check")
    assert (result.returncode, result.stdout) == (0, f"{server.config()} is good for lwfsd-0\n")
    assert server.server_status()["up"]


@pytest.mark.parametrize("section, settings, message", [
    ("lwfs", {"export": None}, '[lwfs] has no "export"'),
    ("lwfs", {"servers": None}, '[lwfs] has no "servers"'),
    ("lwfs", {"export": "missing"}, "missing: No such file or directory; check [lwfs] export"),
    ("lwfs", {"export": "key"}, "key: Not a directory"),
    ("lwfs", {"servers": "127.0.0.1:[1-2]"}, "none of [lwfs] servers has this host's name"),
    ("cluster", {"key": "lost-key"}, "lost-key"),
    ("cluster", {"transport": "verbs"}, "set transport = tcp"),
])
def test_check_names_what_is_wrong(server, lwfsd, section, settings, message):
    server.configure(section, **settings)
    assert_fails(lwfsd("--check"), message)


def test_check_names_a_wrong_line(server, lwfsd):
    server.configure("lwfs", exprot="/data")
    line = server.config().read_text().splitlines().index("exprot = /data") + 1
    assert_fails(lwfsd("--check"), f'{server.config()}:{line}: unknown key "exprot" in [lwfs]')


def test_index_must_be_one_of_the_servers(lwfsd):
    assert_fails(lwfsd("--check", "--index", 1), "there is no --index 1")


def test_second_server_leaves_the_first_its_pid_file_and_sockets(server, lwfsd, scratch):
    assert_fails(lwfsd(), str(server.pid("lwfsd-0")))
    assert_fails(lwfsd("--pid-file", scratch / "pid"), "Address already in use")
    assert wire.fetch_ticket(server.directory / "run/lwfsd-0.sock")


def test_sighup_squashes_root_on_a_connection_that_stays_up(server):
    need_root()
    with wire.Connection(server.server_status()["address"]) as root:
        ticket = wire.fetch_ticket(server.directory / "run/lwfsd-0.sock")
        assert root.log_in(ticket, server.export) == 0
        root.create("before")
        server.configure("lwfs", root_squash="yes")
        reload(server, "reloaded")
        root.create("after")
    assert [(server.export / name).stat().st_uid for name in ("before", "after")] == [0, NOBODY]


def test_sighup_with_a_wrong_line_changes_nothing(server):
    server.configure("cluster", lease="soon")
    line = server.config().read_text().splitlines().index("lease = soon") + 1
    reload(server, "the settings stay as they were")
    assert f"{server.config()}:{line}: lease in [cluster]" in server.logs()
    assert wire.fetch_ticket(server.directory / "run/lwfsd-0.sock")


def test_sighup_starts_a_new_log_after_rotation(server):
    log = server.directory / "log/lwfsd-0.log"
    log.rename(server.directory / "old.log")
    reload(server, "reloaded")
    assert "reloaded" in log.read_text()


def test_sigterm_exits_0_and_removes_the_socket(product, server):
    server.down()
    socket = server.directory / "run/lwfsd-0.sock"
    with product.start(product.lwfsd, "-c", server.config()) as daemon:
        wait_until(socket.exists, "lwfsd to listen")
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait().returncode == 0
    assert not socket.exists()
