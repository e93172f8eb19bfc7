"""The verbs transport: on soft-RoCE in an emulated machine, and its messages without it."""
import os
import re
import sys
from pathlib import Path

import pytest

from harness import commands
from harness.cases import MIB, needs
from harness.needs import need

HERE = Path(__file__).parent
IN_GUEST = HERE.parent / "in-guest"
GUEST_PROGRAMS = ["qemu-system-x86_64", "busybox", "cpio", "mkfs.ext4", "rdma", "setfattr"]
CACHE = Path(os.environ.get("SPILLWAY_GUEST_CACHE", "/var/cache/spillway-guest"))
STEPS = ["unit", "up", "lwfs", "hadafs", "api", "processes", "killed_writer", "server_kill", "auto",
         "bad_input", "down"]
NO_DEVICE = "no RDMA device|no verbs transport"


def in_guest(product, *argv, path=(), timeout, **options):
    need((CACHE / "drivers/order-rdma").exists(), "tests/in-guest --prepare")
    need((product.build / "tests/unit/test_verbs").exists(), "a build with -Drdma=enabled")
    path = [product.prefix / "bin", product.prefix / "sbin", *path, commands.SEARCH_PATH]
    env = {"PATH": ":".join(map(str, path)), "SPILLWAY_GUEST_CACHE": str(CACHE)}
    result = commands.run([IN_GUEST, "--rdma", "--own-clock", "--timeout", timeout, *argv],
                          env=env, timeout=timeout + 60, check=False, **options)
    print(result.stdout, result.stderr)
    return result


@pytest.mark.unsanitized
@needs(root=True, programs=GUEST_PROGRAMS)
def test_whole_stack_runs_on_soft_roce(product, program, scratch, full):
    """Each step of programs/over_verbs.sh is a test of its own. They share one boot."""
    libraries = product.libio.parent
    by_api = program("every_size.c", "-DBY_API", f"-I{product.prefix}/include", f"-L{libraries}",
                     f"-Wl,-rpath,{libraries}", "-lhadafs")
    (scratch / "every_size_by_api").symlink_to(by_api)
    for name in "every_size", "fork_among_threads", "vfork", "exec_chain", "sweep":
        (scratch / name).symlink_to(program(f"{name}.c"))
    steps = ["unit_in_full", *STEPS] if full else STEPS
    result = in_guest(product, "env", f"LARGEST={64 * MIB}", "bash",
                      HERE / "programs/over_verbs.sh", *steps,
                      path=[scratch, product.build / "tests/unit"], timeout=1500)
    assert re.findall(r"^PASSED: (\w+)", result.stdout, re.MULTILINE) == steps


@pytest.mark.long
@pytest.mark.unsanitized
@needs(root=True, programs=GUEST_PROGRAMS)
def test_everyday_cases_pass_on_soft_roce(product):
    """Each runs by FUSE and by LIBIO on LWFS, and once in each layout of HADAFS."""
    files = [*sorted(HERE.glob("test_everyday_*.py")), HERE / "test_libio_safety.py"]
    script = 'exec "$@" --verbs "$GUEST_ADDRESS"'
    result = in_guest(product, "env", f"SPILLWAY_BUILD={product.build}", "sh", "-c", script, "sh",
                      sys.executable, "-B", "-m", "pytest", "-q", *files,
                      "-k", "not root and not users-own-cluster", cwd=HERE.parents[1],
                      timeout=7200)
    assert result.returncode == 0


def test_demanding_verbs_where_no_device_serves_names_the_fix(product, scratch):
    try:
        ended = product.run(product.spillway, "up", scratch / "c", "--transport", "verbs",
                            check=False)
    finally:
        product.run(product.spillway, "down", scratch / "c")
    assert ended.returncode == 1
    assert re.search(NO_DEVICE, ended.stderr) and "set transport = tcp" in ended.stderr


def test_client_that_demands_verbs_does_not_fall_back_to_tcp(product, start_cluster, scratch):
    cluster = start_cluster(options=("--no-mount",))
    cluster.configure("cluster", transport="verbs")
    cluster.configure("hadafs", pass_descriptors="no")
    (scratch / "point").mkdir()
    cluster.configure("lwfs", mount=scratch / "point")
    launcher, env = cluster.launcher("libio")
    for ended in (cluster.spillway("status", check=False),
                  product.run(product.mount_lwfs, "-c", cluster.config(), check=False),
                  cluster.hadash("ls", cluster.mount(file_system="hadafs"), check=False),
                  commands.run([*launcher, "ls", scratch / "point"], env=env, check=False)):
        assert ended.returncode != 0 and re.search(NO_DEVICE, ended.stdout + ended.stderr), ended
    cluster.configure("cluster", transport="tcp")
    assert cluster.server_status()["requests"] == 0


def test_auto_takes_tcp_where_there_is_no_device_and_loads_nothing(start_cluster):
    cluster = start_cluster(options=("--transport", "auto"))
    assert cluster.server_status()["transport"] == cluster.mount_status()["transport"] == "tcp"
    for daemon in "lwfsd-0", "mount-lwfs-0":
        assert "libibverbs" not in Path(f"/proc/{cluster.pid(daemon)}/maps").read_text()
