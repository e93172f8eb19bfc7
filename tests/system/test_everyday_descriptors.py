"""Descriptors across dup, fork and exec, where preloaded libraries go wrong."""
import errno
import os
import signal
import subprocess

from harness.cases import blob, create, everyday_case, fork, get, put, ranks, refused, run, same


@everyday_case
def test_shell_redirections_keep_one_offset():
    """Redirected descriptors keep one offset across builtins, subshells and exec'ed programs."""
    put(
        "job.sh",
        b"""#!/bin/bash
set -e
{ echo a; /bin/echo b; (echo c); /bin/echo d >&2; echo e; } > out 2>&1
exec 3< out 4> rest
read -r first <&3
cat <&3 >&4
echo "$first" >&4
for n in 3 5 6 7 8 9; do eval "exec $n> fd$n; echo $n >&$n"; done
cat fd? | sort -r > sorted
""",
    )
    os.chmod("job.sh", 0o755)
    run("./job.sh")
    same(
        [get(n) for n in ("out", "rest", "sorted")],
        [b"a\nb\nc\nd\ne\n", b"b\nc\nd\ne\na\n", b"9\n8\n7\n6\n5\n3\n"],
        "outputs",
    )


@everyday_case
def test_inherited_descriptors_share_one_offset():
    """
    dup, fork, exec and posix_spawn share one offset, and a child's close leaves the parent's file
    open.
    """
    fd = create("f")
    os.write(fd, b"1")
    twin = os.dup(fd)
    os.write(twin, b"2")
    fork(lambda: (os.write(fd, b"3"), os.close(fd)))()
    os.write(fd, b"4")
    subprocess.run(["printf", "5"], stdout=fd, check=True)
    os.waitpid(
        os.posix_spawnp(
            "printf", ["printf", "6"], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, fd, 1)]
        ),
        0,
    )
    os.close(fd)
    os.write(twin, b"7")
    same(os.lseek(twin, 0, os.SEEK_CUR), 7, "offset")
    same(get("f"), b"1234567", "content")


@everyday_case
def test_io_works_after_closing_every_descriptor():
    """
    After a program closes every descriptor above 2, numbers are reused cleanly and file I/O still
    works.
    """
    put("before", b"one")
    stale = os.open("before", os.O_RDWR)
    os.closerange(3, 1 << 20)
    refused(errno.EBADF, "closed descriptor", os.read, stale, 1)
    pipes = [os.pipe() for _ in range(12)]
    same(pipes[0], (3, 4), "lowest free numbers")
    put("after", get("before") + b" two")
    for n, (r, w) in enumerate(pipes):
        os.write(w, b"pipe%d" % n)
        same(os.read(r, 999), b"pipe%d" % n, "pipe on a reused number")
    same((get("before"), get("after")), (b"one", b"one two"), "files")


@everyday_case
def test_writes_survive_an_end_without_close():
    """Completed writes are kept when a process ends by _exit, exec or SIGKILL without closing."""
    endings = {
        "exit": lambda: None,
        "exec": lambda: os.execvp("true", ["true"]),
        "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    }
    for name, end in endings.items():
        pid = os.fork()
        if pid == 0:
            try:
                os.write(create(name), blob(10_000))
                end()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        same(get(name), blob(10_000), f"after {name}")


@everyday_case
def test_processes_sharing_a_descriptor_overwrite_no_record():
    """As `xargs -P` or `make -j` do with a redirected stdout."""

    def records(me):
        return [b"%d %03d %s\n" % (me, n, b"x" * (n % 70)) for n in range(200)]

    fd = create("f")
    ranks(4, lambda me: [os.write(fd, record) for record in records(me)])
    want = [record for me in range(4) for record in records(me)]
    same(sorted(get("f").splitlines(True)), want, "records")


@everyday_case
def test_reused_descriptor_number_reaches_its_new_file(scratch):
    fd = create("first")
    os.write(fd, b"one")
    os.dup2(create(scratch / "local"), fd)
    os.write(fd, b"two")
    os.dup2(create("second"), fd, inheritable=False)
    os.write(fd, b"three")
    same([get("first"), get(scratch / "local"), get("second")], [b"one", b"two", b"three"], "files")


@everyday_case
def test_descriptor_passed_over_a_socket_keeps_its_offset():
    import socket

    def receive():
        os.write(socket.recv_fds(far, 1, 1)[1][0], b"2")

    near, far = socket.socketpair()
    join = fork(receive)
    fd = create("f")
    os.write(fd, b"1")
    socket.send_fds(near, [b"."], [fd])
    join()
    os.write(fd, b"3")
    same(get("f"), b"123", "content")


@everyday_case
def test_file_reopened_through_proc_has_all_that_was_written():
    fd = create("f")
    os.write(fd, blob(70_000))
    same(os.readlink(f"/proc/self/fd/{fd}"), os.path.abspath("f"), "the link")
    same(get(f"/proc/self/fd/{fd}"), blob(70_000), "content")
    os.unlink("f")
    same(get(f"/dev/fd/{fd}"), blob(70_000), "content once deleted")
