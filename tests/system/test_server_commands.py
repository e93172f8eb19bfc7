"""The options of lwfsd and hadafsd, their check of the config, and their signals."""
import os
import re
import signal
from pathlib import Path

import pytest

from harness import wire
from harness.cluster import FILE_SYSTEMS
from harness.needs import need_root
from harness.waiting import wait_until

REPOSITORY = Path(__file__).resolve().parents[2]
NOBODY = 65534


@pytest.fixture(params=FILE_SYSTEMS)
def file_system(request):
    return request.param


@pytest.fixture
def program(product, file_system):
    return getattr(product, f"{file_system}d")


@pytest.fixture
def server(start_cluster, file_system):
    return start_cluster(options=["--no-mount"], file_system=file_system)


@pytest.fixture
def second(product, program, server):
    """Runs a second server on the first one's config, and lets it fail."""
    return lambda *words: product.run(program, "-c", server.config(), *words, check=False)


def assert_fails(result, message, status=1):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert re.fullmatch(rf"{Path(result.args[0]).name}: .*\n", result.stderr)
    assert message in result.stderr


def name_of(server):
    return f"{server.file_system}d-0"


def socket_of(server):
    return server.directory / f"run/{name_of(server)}.sock"


def reload(server, awaited):
    os.kill(server.pid(name_of(server)), signal.SIGHUP)
    wait_until(lambda: awaited in server.logs(), f"the log to say {awaited!r}")


@pytest.mark.parametrize("words, message", [
    (["--chekc"], "did you mean --check?"),
    (["--index", "-1"], "--index takes a number"),
    (["/data"], 'unexpected argument "/data"'),
])
def test_bad_usage_exits_2(product, program, words, message):
    assert_fails(product.run(program, *words, check=False), message, status=2)


def test_check_passes_beside_the_running_server(server, second):
    result = second("--check")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"{server.config()} is good for {name_of(server)}\n"
    assert server.server_status()["up"]


@pytest.mark.parametrize("file_system, section, settings, message", [
    ("lwfs", "lwfs", {"export": None}, '[lwfs] has no "export"'),
    ("lwfs", "lwfs", {"servers": None}, '[lwfs] has no "servers"'),
    ("lwfs", "lwfs", {"export": "missing"}, "missing: No such file or directory; check [lwfs] ex"),
    ("lwfs", "lwfs", {"export": "key"}, "key: Not a directory"),
    ("lwfs", "lwfs", {"servers": "127.0.0.1:[1-2]"}, "none of [lwfs] servers has this host's name"),
    ("lwfs", "cluster", {"key": "lost-key"}, "lost-key"),
    ("lwfs", "cluster", {"transport": "verbs"}, "set transport = tcp"),
    ("hadafs", "hadafs", {"store": None}, '[hadafs] has no "store"'),
    ("hadafs", "hadafs", {"servers": None}, '[hadafs] has no "servers"'),
    ("hadafs", "hadafsd-0", {"store": "missing/store"}, "missing/store"),
])
def test_check_names_what_is_wrong(server, second, section, settings, message):
    server.configure(section, **settings)
    assert_fails(second("--check"), message)


@pytest.mark.parametrize("file_system", ["hadafs"])
def test_group_may_not_be_too_large(server, second):
    server.configure("hadafs", servers="127.0.0.1:[1-1025]", mesh="127.0.0.1:[2001-3025]")
    assert_fails(second("--check", "--index", 0), "at most 1024")


def test_check_names_a_wrong_line(server, second):
    server.configure("lwfs", exprot="/data")
    line = server.config().read_text().splitlines().index("exprot = /data") + 1
    assert_fails(second("--check"), f'{server.config()}:{line}: unknown key "exprot" in [lwfs]')


def test_index_must_be_one_of_the_servers(second):
    assert_fails(second("--check", "--index", 1), "there is no --index 1")


def test_second_server_leaves_the_first_its_pid_file_and_sockets(server, second, scratch):
    assert_fails(second(), str(server.pid(name_of(server))))
    assert_fails(second("--pid-file", scratch / "pid"), " in use")
    assert wire.fetch_ticket(socket_of(server))


@pytest.mark.parametrize("file_system", ["lwfs"])
def test_sighup_squashes_root_on_a_connection_that_stays_up(server):
    need_root()
    with wire.Connection(server.server_status()["address"]) as root:
        assert root.log_in(wire.fetch_ticket(socket_of(server)), server.export) == 0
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
    assert wire.fetch_ticket(socket_of(server))


def test_sighup_starts_a_new_log_after_rotation(server):
    log = server.directory / f"log/{name_of(server)}.log"
    log.rename(server.directory / "old.log")
    reload(server, "reloaded")
    assert "reloaded" in log.read_text()


def test_sigterm_exits_0_and_removes_the_socket(product, program, server):
    server.down()
    socket = socket_of(server)
    with product.start(program, "-c", server.config()) as daemon:
        wait_until(socket.exists, "the server to listen")
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait().returncode == 0
    assert not socket.exists()
