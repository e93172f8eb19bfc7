"""`spillway drain` empties a server so that no program notices it stop."""
import json
import os
import signal

import pytest

from harness import locks
from harness.cases import create, get
from harness.needs import need_root
from harness.network import WAYS
from harness.users import ALICE
from harness.waiting import wait_until
from harness.workloads import Crew

# No server fails here, so a machine that is short of CPU must not make it seem so.
CALM = {"failover": 60}


def test_programs_see_no_error_while_each_server_is_drained_and_rebooted(start_network, scratch):
    """Each server is one node's home, and so has files however soon the other node goes back."""
    network = start_network(nodes=2, cluster={"failover": 5},
                            service={"fence_command": f"touch {scratch}/fenced"}).up()
    first, second = network.nodes
    crew = Crew(network, [*((first, way) for way in WAYS), (second, "fuse")], 1)
    crew.begin()
    for server in network.servers:
        crew.await_steps(10)
        assert server.status()["open_files"] > 0
        assert network.spillway("drain", server.name).stdout == f"{server.name} is drained\n"
        server.kill()
        server.boot_anew()
        crew.await_steps(10)
        network.up()
    crew.await_steps(10)
    crew.rest()
    assert (crew.findings(), crew.errors()) == ([], 0)
    assert not (scratch / "fenced").exists()


def pin_files(name):
    """Gives a locked descriptor, another of that file, a deleted file and a plain one."""
    fds = [create(f"{name}.{n}") for n in (0, 0, 1, 2)]
    locks.lock("fcntl", fds[0], length=1)
    os.unlink(f"{name}.1")
    return fds


def use_all(fds, data):
    for fd in fds:
        os.write(fd, data)
        os.fsync(fd)


def test_locked_and_deleted_files_stay_until_they_are_let_go(start_network):
    network = start_network(nodes=2, cluster=CALM).up()
    home, other = network.servers
    holders = {way: network.nodes[0].process(way) for way in WAYS}
    held = {way: holder.call(pin_files, way) for way, holder in holders.items()}
    waiting = network.spillway("drain", "--timeout", 1, "--json", home.address, check=False)
    assert waiting.returncode == 1 and "lwfsd-0 still has" in waiting.stderr
    assert json.loads(waiting.stdout)["servers"][0]["state"] == "draining"

    def plain_files_have_moved():
        for way, holder in holders.items():
            holder.call(use_all, held[way], b"x")
        return other.status()["open_files"] >= 3

    wait_until(plain_files_have_moved, "the other files to move")
    rival = network.nodes[1].process("fuse")
    for way, holder in holders.items():
        locked, twin, deleted, _ = held[way]
        assert not rival.call(locks.try_lock, "fcntl", rival.call(create, f"{way}.0"))
        assert holder.call(locks.try_lock, "fcntl", twin, length=2), "its own lock barred it"
        assert holder.os.pread(deleted, 1, 0) == b"x"
        for fd in (locked, twin):
            holder.call(locks.unlock, "fcntl", fd)
        holder.os.close(held[way].pop(2))

    drain = network.start(*home.enter, network.product.spillway, "-c",
                          network.nodes[0].config("unmounted"), "drain", "LWFSD-[0]")

    def has_drained():
        holders["unmounted"].call(use_all, held["unmounted"], b"")
        return not drain.is_running()

    wait_until(has_drained, "the drain")
    assert drain.wait().returncode == 0
    assert network.spillway("drain", "--undo", "lwfsd-0").stdout == "lwfsd-0 is serving\n"
    wait_until(lambda: network.nodes[0].server() is home, "the node's return")


def test_process_that_was_idle_opens_nothing_on_a_drained_server(start_network):
    network = start_network(cluster=CALM).up()
    process = network.nodes[0].process("unmounted")
    process.os.close(process.call(create, "before"))
    network.spillway("drain", "lwfsd-0")
    assert "draining" in network.servers[0].status()["ailments"]
    fd = process.call(create, "f")
    assert network.servers[0].status()["open_files"] == 0
    network.servers[0].kill(signal.SIGTERM)
    process.call(use_all, [fd], b"data")
    assert get(network.export / "f") == b"data"


@pytest.mark.parametrize("arguments, status, words", [
    (["lwfsd-0"], 1, "no other server"),
    (["lwfsd-7"], 1, "lwfsd-7 is not among"),
    (["lwfsd-[1"], 1, "lwfsd-[1"),
    ([], 2, "no argument"),
    (["lwfsd-0", "--timeout", "soon"], 2, "number of seconds"),
])
def test_drain_refuses_what_it_cannot_do(shared_cluster, arguments, status, words):
    done = shared_cluster().spillway("drain", *arguments, check=False)
    assert (done.returncode, done.stdout) == (status, "") and words in done.stderr


def test_only_an_administrator_drains(shared_cluster):
    need_root()
    done = shared_cluster().spillway("drain", "--force", "lwfsd-0", user=ALICE, check=False)
    assert done.returncode == 1 and "only the user who runs the server" in done.stderr
