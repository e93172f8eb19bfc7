"""With nothing mounted, opens and their locks last as long as the kernel would have them last."""
import errno
import os
import shlex
import sys

import pytest

from harness.cases import MIB, blob, create, get, put, refused, same
from harness.locks import KINDS, lock, try_lock, unlock
from harness.needs import need
from harness.waiting import wait_until

NO_MOUNT = ["--no-mount"]


def is_free(kind, name="f"):
    fd = create(name)
    try:
        return try_lock(kind, fd)
    finally:
        os.close(fd)


def outlast_brief_leases(workdir):
    """Returns once the server has ended the locks of a process that dies now."""
    canary, watcher = workdir.process(), workdir.process()
    canary.call(lock, "flock", canary.call(create, "canary"))
    canary.kill()
    wait_until(lambda: watcher.call(is_free, "flock", "canary"), "a killed process's lock to end")


def test_bytes_and_aio_reach_the_servers(unmounted, scratch, program, report):
    def total(counter):
        return sum(server[counter] for server in unmounted.cluster.status()["servers"])

    data, before = blob(2 * MIB), (total("write_bytes"), total("read_bytes"))
    put(scratch / "in", data)
    unmounted.run(program("aio_copy.c"), scratch / "in", "f", env=report.env)
    unmounted.run(program("aio_copy.c"), "f", scratch / "out", env=report.env)
    same(get(scratch / "out"), data, "the copy")
    assert (report.total("write_bytes"), report.total("read_bytes")) == (len(data), len(data) + 5)
    assert total("write_bytes") - before[0] >= len(data) <= total("read_bytes") - before[1]


def test_library_may_print_before_main_and_after_it(unmounted, program):
    preload = f'LD_PRELOAD="$LD_PRELOAD {program("banner.cc", "-shared", "-fPIC")}"'
    ended = unmounted.run("sh", "-c", f"{preload} {sys.executable} -S -c 'print(1)' > f; cat f")
    assert ended.stdout == "banner\n1\nfarewell\n"


HEIR = """
import os, sys
if os.fork():
    os._exit(0)
print("ready", flush=True)
open(sys.argv[1]).read()
print(os.pread(3, 99, 0).decode(), end="")
"""


def test_deleted_and_locked_file_outlives_its_opener(unmounted, scratch):
    """A shell opens it and execs a program, which forks and exits."""
    os.mkfifo(scratch / "gate")
    script = (f"echo kept > f; ln f g; exec 3<> g; rm g; flock 3; "
              f"exec {sys.executable} -S -c {shlex.quote(HEIR)} {scratch}/gate")
    shell, other = unmounted.start("sh", "-c", script), unmounted.process()
    wait_until(lambda: "ready" in shell.output()[0], "the last heir")
    outlast_brief_leases(unmounted)
    assert not other.call(is_free, "flock")
    other.os.unlink("f")
    put(scratch / "gate", b"")
    wait_until(lambda: shell.output()[0] == "ready\nkept\n", "the heir to read it")


def lock_and_exec(kind):
    fd = create("f")
    os.set_inheritable(fd, True)
    lock(kind, fd)
    os.closerange(fd + 1, 1 << 20)
    os.execvp("sh", ["sh", "-c", "echo > ready; read line"])


@pytest.mark.parametrize("unmounted", ["lwfs", pytest.param("hadafs", marks=pytest.mark.long)],
                         indirect=True)
def test_record_lock_survives_exec_and_ends_with_a_killed_process(unmounted):
    holder, other = unmounted.process(), unmounted.process()
    holder.begin(lock_and_exec, "fcntl")
    wait_until(lambda: other.call(os.path.exists, "ready"), "the exec")
    outlast_brief_leases(unmounted)
    assert not other.call(is_free, "fcntl")
    holder.kill()
    wait_until(lambda: other.call(is_free, "fcntl"), "the lock to end", timeout=30)


def test_locks_are_free_as_soon_as_their_process_has_exited(unmounted):
    holder, other = unmounted.process(), unmounted.process()
    for kind in KINDS:
        fd = holder.call(create, kind)
        holder.call(lock, kind, fd)
        holder.os.dup(fd)
    holder.exit()
    assert all(other.call(is_free, kind, kind) for kind in KINDS)


@pytest.mark.parametrize("file_system", ["lwfs", "hadafs"])
def test_restart_keeps_open_files_and_tells_of_lost_locks(start_cluster, workdir_on, file_system):
    cluster = start_cluster(options=NO_MOUNT, file_system=file_system)
    cluster.down()
    cluster.configure("hadafs", pass_descriptors="no")  # a loan would outlast the server
    cluster.up()
    workdir = workdir_on(cluster)
    process = workdir.process()
    plain, locked = process.call(create, "old", 0, 0o444), {}
    process.os.write(plain, b"before ")
    process.os.rename("old", "f")
    for kind in KINDS:
        locked[kind] = process.call(create, kind)
        process.call(lock, kind, locked[kind])

    cluster.kill(f"{file_system}d-0")
    ended = cluster.spillway("run", "cat", workdir.path() / "f", check=False,
                             env=cluster.product.libio_env)
    assert ended.returncode == 1 and os.strerror(errno.EIO) in ended.stderr
    assert f"libio: {cluster.mount()}: nothing listens on" in ended.stderr
    process.begin(os.write, plain, b"after")
    cluster.up()
    assert process.result() == 5
    assert process.call(get, "f") == b"before after"
    for kind, fd in locked.items():
        refused(errno.EIO, f"write under a lost {kind} lock", process.os.write, fd, b"x")
        process.call(unlock, kind, fd)
        assert process.os.write(fd, b"x") == 1


def test_config_can_say_that_nothing_is_mounted_and_say_otherwise_again(start_cluster, product):
    cluster = start_cluster(options=NO_MOUNT)
    cluster.configure("cluster", fuse="no")
    assert "Nothing is mounted" in product.run(product.spillway, "up", cluster.directory).stdout
    (cluster.directory / "run/no-mount").unlink()
    preload = " ".join([product.libio_env.get("LD_PRELOAD", ""), str(product.libio)])
    env = {**product.libio_env, "LD_PRELOAD": preload, "SPILLWAY_CONF": "spillway.conf"}
    product.run("env", *map("=".join, env.items()), "sh", "-c", "cd lwfs; touch f",
                cwd=cluster.directory)
    assert os.listdir(cluster.export) == ["f"]
    assert cluster.spillway("status").returncode == 0

    need(os.access("/dev/fuse", os.W_OK), "/dev/fuse")
    cluster.up()
    cluster.configure("cluster", fuse="yes")
    cluster.spillway("run", product.spillway, "up", cluster.directory, env=product.libio_env)
    assert product.run("ls", cluster.mount()).stdout == "f\n"
