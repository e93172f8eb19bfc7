"""Under long and varied load the daemons make no error, and do not grow."""
import os
import re
import time
from pathlib import Path

import pytest

from harness import commands, wire
from harness.cases import needs
from harness.cluster import FILE_SYSTEMS
from harness.images import NO_MOUNT
from harness.users import ALICE, ORDINARY
from harness.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.unsanitized

# stress-ng's class "filesystem", but for those that work outside their directory.
STRESSORS = """access chattr chdir chmod chown copy-file dentry dir dirdeep dirmany dnotify
    fallocate fcntl fiemap file-ioctl filename flock fpunch fsize hdd inode-flags inotify iomix
    lease link locka lockf lockofd mknod rename symlink sync-file touch utime xattr""".split()
SIZES = """--chdir-dirs 64 --copy-file-bytes 128M --dentries 256 --dir-dirs 256
    --dirdeep-inodes 2000 --fallocate-bytes 8M --fiemap-bytes 4M --hdd-bytes 8M --iomix-bytes 8M
    --sync-file-bytes 8M""".split()
MIB = 1 << 20


def memory_of(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def descriptors_of(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def load(workdir, seconds, stressors):
    dbench = workdir.start("dbench", "--directory=.", f"--timelimit={seconds}", 2)
    stress = workdir.start("stress-ng", "--verify", "--temp-path=.", f"--timeout={seconds}", *SIZES,
                           *(word for name in stressors for word in (f"--{name}", 1)))
    for command, bad in [(dbench, "ERROR|failed on|Child failed"), (stress, "fail:|error:")]:
        result = command.wait(seconds + 4 * PATIENCE)
        said = result.stdout + result.stderr
        assert result.returncode == 0 and not re.search(bad, said), said[-4000:]
    assert "Throughput" in dbench.wait().stdout
    workdir.run("find", "-mindepth", "1", "-delete", timeout=4 * PATIENCE)


@needs(programs=["dbench", "stress-ng"])
@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
def test_soak_ends_with_no_error_and_no_growth(start_cluster, workdir_on, full, file_system):
    """By default each stressor runs in one of the rounds, and with --full in all."""
    cluster = start_cluster(servers=2, file_system=file_system)
    workdir = workdir_on(cluster, user=ORDINARY)
    rounds, seconds = (10, int(os.environ.get("SPILLWAY_SOAK", 600)) // 10) if full else (4, 1)
    daemons = {name: cluster.pid(name) for name in (
        f"{file_system}d-0", f"{file_system}d-1", f"mount-{file_system}-0")}
    history = {name: [] for name in daemons}
    for number in range(rounds):
        load(workdir, seconds, STRESSORS if full else STRESSORS[number::rounds])
        wait_until(lambda: not any(cluster.server_status(n)["open_files"] for n in (0, 1)),
                   "every file to be closed")
        if full:
            time.sleep(6)  # a server keeps the descriptor of an idle file for 5 s
        for name, pid in daemons.items():
            history[name].append((memory_of(pid), descriptors_of(pid)))
    for name, samples in history.items():
        print(name, *(f"{memory / MIB:.0f} MiB/{descriptors}" for memory, descriptors in samples))
    for name, pid in daemons.items():
        memory, descriptors = map(max, zip(*history[name][:rounds // 2]))
        wait_until(lambda: descriptors_of(pid) <= descriptors + 48, f"{name} to close its files")
        assert memory_of(pid) <= memory * 1.2 + (16 if full else 96) * MIB, name


def make_files(top, directories, files):
    for directory in range(directories):
        path = top / f"d{directory % 100}/d{directory}"
        path.mkdir(parents=True)
        for name in range(files):
            os.mknod(path / str(name))


def walk():
    """Opens each file, so that the server needs a descriptor for it."""
    count = 0
    for _, _, names, directory in os.fwalk():
        for name in names:
            os.close(os.open(name, os.O_RDONLY, dir_fd=directory))
        count += len(names)
    return count


def test_walk_of_more_files_than_the_server_has_descriptors(cluster, workdir_on, full):
    descriptors, directories, files = (4096, 10_000, 100) if full else (256, 400, 10)
    workdir = workdir_on(cluster)
    make_files(workdir.backing, directories, files)
    cluster.down()
    commands.run(["prlimit", f"--nofile={descriptors}", cluster.product.spillway, "up",
                  cluster.directory])
    limits = Path(f"/proc/{cluster.pid('lwfsd-0')}/limits").read_text()
    assert re.search(rf"open files +{descriptors} +{descriptors} ", limits)
    walker = workdir.process()
    walker.begin(walk)
    assert walker.result(30 * PATIENCE if full else PATIENCE) == directories * files
    walker.exit()

    # The kernel may need longer to forget a million inodes than `spillway down` allows.
    commands.run(["fusermount3", "-u", cluster.mount()], timeout=10 * PATIENCE)
    commands.run(["rm", "-rf", workdir.backing], timeout=10 * PATIENCE)


def test_idle_connections_give_their_buffers_back(start_cluster, connect):
    cluster = start_cluster(options=NO_MOUNT)
    cluster.export.chmod(0o777)
    user = ALICE if os.geteuid() == 0 else ORDINARY
    crowd = [connect(cluster, user) for _ in range(400)]
    token, pid = crowd[0].create("f"), cluster.pid("lwfsd-0")
    before = memory_of(pid)
    for connection in crowd:
        connection.write(token, bytes(60_000))
    request = wire.frame(wire.LOOKUP, wire.in_root("f"))
    crowd[0].sendall(request[:10])
    wait_until(lambda: memory_of(pid) < before + 4 * MIB, "the buffers to go")
    crowd[0].sendall(request[10:])
    assert crowd[0].reply(wire.LOOKUP)[0] == 0
    assert all(connection.look_up("f")[0] == 0 for connection in crowd)
