"""
One GlusterFS volume, mounted twice: a coherent global file system that stands in for Lustre. Its
daemons have fixed ports and paths, so they get network and UTS namespaces of their own, and the
run's private mount namespace covers those paths.
"""
import contextlib
import os

from .commands import Command, end_process, find_processes, run
from .mounts import detach_mounts_under, mount_tmpfs, mounts_under
from .waiting import wait_until

FIXED_PATHS = ("/var/lib/glusterd", "/var/log/glusterfs", "/run/gluster")
HOST = "127.0.0.2"  # glusterd refuses a brick on 127.0.0.1
SOCKET = "/run/gluster/glusterd.socket"  # at its usual path, it would be some other glusterd's

MANAGEMENT = f"""volume management
  type mgmt/glusterd
  option working-directory /var/lib/glusterd
  option glusterd-sockfile {SOCKET}
  option transport-type socket
  option transport.socket.bind-address {HOST}
  option transport.address-family inet
end-volume
"""
CACHES = ("write-behind", "read-ahead", "io-cache", "quick-read", "stat-prefetch", "open-behind",
          "readdir-ahead")
MOUNT_OPTIONS = ("--acl", "--attribute-timeout=0", "--entry-timeout=0", "--negative-timeout=0",
                 "--gid-timeout=0", "--direct-io-mode=enable", "--use-readdirp=no")


def _namespace_of(pid):
    return os.readlink(f"/proc/{pid}/ns/net")


def _isolate(stack):
    """Returns the words that run a command in new namespaces, which `stack` will empty."""
    holder = stack.enter_context(Command(["unshare", "--net", "--uts", "sleep", "infinity"]))
    wait_until(lambda: _namespace_of(holder.pid) != _namespace_of("self"), "a network namespace")
    namespace = _namespace_of(holder.pid)

    @stack.callback
    def end_daemons():
        for pid in find_processes(lambda proc: os.readlink(f"{proc}/ns/net") == namespace):
            end_process(pid)

    for fixed in FIXED_PATHS:
        mount_tmpfs(fixed, "mode=755")
        stack.callback(run, ["umount", "--lazy", fixed])

    inside = ["nsenter", "--net", "--uts", f"--target={holder.pid}"]
    run([*inside, "ip", "link", "set", "lo", "up"])
    run([*inside, "ip", "address", "add", f"{HOST}/8", "dev", "lo"])
    return inside


def _start_volume(stack, inside, directory):
    (directory / "glusterd.vol").write_text(MANAGEMENT)
    stack.enter_context(Command([*inside, "glusterd", "-N", "-f", directory / "glusterd.vol"]))
    volume = [*inside, "gluster", f"--glusterd-sock={SOCKET}", "--mode=script", "volume"]
    wait_until(lambda: run([*volume, "list"], check=False).returncode == 0, "glusterd")
    run([*volume, "create", "global", f"{HOST}:{directory}/brick", "force"])
    run([*volume, "set", "global", *(w for name in CACHES for w in (f"performance.{name}", "off"))])
    run([*volume, "start", "global"])


@contextlib.contextmanager
def gluster_mounts(directory):
    """Gives the paths of the two mounts. The caller is root, in a private mount namespace."""
    points = (directory / "a", directory / "b")
    with contextlib.ExitStack() as stack:
        stack.callback(detach_mounts_under, directory)
        inside = _isolate(stack)
        _start_volume(stack, inside, directory)
        for point in points:
            point.mkdir()
            stack.enter_context(Command([*inside, "glusterfs", "-N", f"--volfile-server={HOST}",
                                         "--volfile-id=global", *MOUNT_OPTIONS, point]))
            wait_until(lambda: mounts_under(point), f"GlusterFS to mount {point}")
            wait_until(lambda: run(["ls", point], check=False).returncode == 0, "the brick")
        yield points
