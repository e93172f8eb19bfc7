"""Jobs that keep servers busy, and servers whose storage misbehaves."""
import contextlib
import itertools
import json
import os
import secrets
import threading

from .cases import PAGE


def new_job():
    """A name that no rule on a shared cluster has, and the environment of its processes."""
    name = f"job-{secrets.token_hex(4)}"
    return name, {"SPILLWAY_JOB": name}


def limits(cluster, **options):
    return json.loads(cluster.spillway("qos", "list", "--json", **options).stdout)["limits"]


def total(cluster, counter):
    return sum(server.get(counter, 0) for server in cluster.status()["servers"])


def in_background(count, function, *arguments):
    """For a child process: calls function(number, *arguments) on `count` threads, and returns."""
    for number in range(count):
        threading.Thread(target=function, args=(number, *arguments), daemon=True).start()


def ask_for_ever(_number, fd):
    """Each call is one request, for which the kernel holds no lock."""
    while True:
        os.fstatvfs(fd)


WRITES = [0]


def write_for_ever(number, prefix):
    """Each write is one request."""
    fd = os.open(f"{prefix}{number}", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    for count in itertools.count():
        os.pwrite(fd, bytes(PAGE), count % 16 * PAGE)
        WRITES[0] += 1


def writes_so_far():
    return WRITES[0]


class Moods:
    """Restarts a cluster with programs/moody_disk.c in its servers."""

    def __init__(self, cluster, directory, program):
        self._cluster, self._directory = cluster, directory
        product = cluster.product
        cluster.down()
        product.run(product.spillway, "up", cluster.directory, env={
            "LD_PRELOAD": str(program("moody_disk.c", "-shared", "-fPIC")), "MOODS": str(directory),
            "ASAN_OPTIONS": product.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"})

    @contextlib.contextmanager
    def making(self, daemon, mood):
        path = self._directory / f"{self._cluster.pid(daemon)}.{mood}"
        path.touch()
        try:
            yield
        finally:
            path.unlink()
