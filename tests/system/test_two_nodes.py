"""What one node sees of another's work, in either consistency, each node on its own server."""
import contextlib
import errno
import fcntl
import os

from harness.cases import KIB, MIB, PAGE, blob, check, create, get, put, refused, same
from harness.process import together
from harness.waiting import wait_until


def test_each_node_uses_its_own_server(product, two_nodes):
    def written():
        return [two_nodes.cluster.server_status(index)["write_bytes"] for index in (0, 1)]

    before = written()
    two_nodes.process(0).call(put, "small", blob(1000))
    two_nodes.process(1).call(put, "large", blob(5000))
    assert [now - then for now, then in zip(written(), before)] == [1000, 5000]


def test_open_sees_what_another_node_closed(two_nodes):
    """Even if the size and the modification time are as they were, so that neither tells."""
    nodes = [two_nodes.process(0), two_nodes.process(1)]
    for version, size in enumerate([70_000, 70_000, 70_000, 100, MIB + 1, 0, 5000]):
        writer, reader = nodes[version // 4], nodes[1 - version // 4]
        writer.call(put, "f", blob(size, version))
        writer.os.utime("f", (10**9, 10**9))
        same(reader.call(get, "f"), blob(size, version), f"version {version}")


def test_fsync_sees_what_another_node_synced(two_nodes):
    writer, reader = two_nodes.process(0), two_nodes.process(1)
    out = writer.call(create, "f")
    source = reader.os.open("f", os.O_RDONLY)
    for version, size in enumerate([5000, 5000, 300_000, 300_000]):
        writer.os.pwrite(out, blob(size, version), 0)
        writer.os.fsync(out)
        reader.os.fsync(source)
        same(reader.os.pread(source, MIB, 0), blob(size, version), f"version {version}")


def test_open_asks_about_the_last_component(two_nodes):
    here, there = two_nodes.process(0), two_nodes.process(1)
    for _ in range(3):
        refused(errno.ENOENT, "open before the create", there.call, get, "f")
        here.call(put, "f", b"created")
        assert there.call(get, "f") == b"created"

        here.call(put, "new", b"renamed over it")
        here.os.rename("new", "f")
        assert there.call(get, "f") == b"renamed over it"

        here.os.unlink("f")
        there.os.close(there.call(create, "f", os.O_EXCL))
        assert here.call(get, "f") == b""
        here.os.unlink("f")


def test_cached_names_and_attributes_catch_up(two_nodes):
    def view():
        return {name: (there.os.stat(name).st_size, there.os.stat(name).st_mode & 0o777)
                for name in there.os.listdir(".")}

    here, there = two_nodes.process(0), two_nodes.process(1)
    here.call(put, "a", b"1")
    assert view() == {"a": (1, 0o644)}
    here.os.truncate("a", 9)
    here.os.chmod("a", 0o600)
    here.call(put, "b", b"22")
    wait_until(lambda: view() == {"a": (9, 0o600), "b": (2, 0o644)}, "the other node to catch up")


def lines_of(rank, count):
    """Most cross a page boundary, and the longest cross many."""
    lengths = [10, PAGE - 9, 1000, PAGE + 1, 3 * PAGE + 7, 2500, 1, 100 * KIB]
    return [b"%d %04d %s\n" % (rank, n, b"abcd"[rank:rank + 1] * lengths[n % len(lengths)])
            for n in range(count)]


def append_lines(rank, count):
    access = os.O_RDWR if rank < 2 else os.O_WRONLY
    fd = os.open("log", access | os.O_CREAT | os.O_APPEND, 0o644)
    for line in lines_of(rank, count):
        same(os.write(fd, line), len(line), "bytes appended")
    os.close(fd)


def test_append_from_two_nodes_loses_and_tears_no_line(two_nodes, full):
    count = 800 if full else 80
    writers = [two_nodes.process(rank % 2) for rank in range(4)]
    together(writers, append_lines, count)
    lines = writers[0].call(get, "log").splitlines(True)
    assert len(lines) == 4 * count
    for rank in range(4):
        own = [line for line in lines if line.startswith(b"%d " % rank)]
        same(b"".join(own), b"".join(lines_of(rank, count)), f"lines of writer {rank}")


def test_append_goes_after_what_another_node_just_appended(two_nodes):
    nodes = [two_nodes.process(0), two_nodes.process(1)]
    logs = [node.call(create, "log", os.O_APPEND) for node in nodes]
    for turn in range(6):
        nodes[turn % 2].os.write(logs[turn % 2], blob(3000, turn))
    for node, log in zip(nodes, logs):
        node.os.close(log)
    same(nodes[0].call(get, "log"), b"".join(blob(3000, turn) for turn in range(6)), "log")


def test_append_flag_can_be_changed_after_the_open(two_nodes):
    here, there = two_nodes.process(0), two_nodes.process(1)
    log = here.call(create, "log", os.O_APPEND)
    here.os.write(log, b"first ")
    here.call(fcntl.fcntl, log, fcntl.F_SETFL, 0)
    here.os.pwrite(log, b"F", 0)
    here.os.fsync(log)

    other = there.call(create, "log")
    there.call(fcntl.fcntl, other, fcntl.F_SETFL, os.O_APPEND)
    here.os.pwrite(log, b"second ", 6)
    here.os.close(log)
    there.os.write(other, b"third")
    there.os.close(other)
    assert here.call(get, "log") == b"First second third"


def test_large_appends_keep_their_bytes_in_order(two_nodes):
    here = two_nodes.process(0)
    here.call(create, "log")  # GlusterFS caches a file for as long as its creator has it open
    log = here.call(create, "log", os.O_APPEND)
    for n in range(4):
        here.os.write(log, blob(MIB - 1, n))
    here.os.close(log)
    same(two_nodes.process(1).call(get, "log"), b"".join(blob(MIB - 1, n) for n in range(4)), "log")


def claim_names(rank, count):
    won = []
    for n in range(count):
        with contextlib.suppress(FileExistsError):
            if n % 2:
                os.mkdir(f"name{n}")
            else:
                os.close(create(f"name{n}", os.O_EXCL))
            won.append(n)
    return won


def test_exclusive_create_has_one_winner_among_nodes(two_nodes, full):
    count = 600 if full else 40
    winnings = together([two_nodes.process(rank % 2) for rank in range(4)], claim_names, count)
    assert sorted(sum(winnings, [])) == list(range(count))


def claim_jobs(rank, count):
    won = []
    for n in range(count):
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"job{n}", f"job{n}.{rank}")
            won.append(n)
    return won


def test_rename_of_one_name_has_one_winner_among_nodes(two_nodes, full):
    count = 300 if full else 30
    workers = [two_nodes.process(0), two_nodes.process(1)]
    for n in range(count):
        workers[0].os.mknod(f"job{n}")
    assert sorted(sum(together(workers, claim_jobs, count), [])) == list(range(count))


def publish_or_watch(rank, last, may_be_stale):
    if rank == 0:
        for version in range(1, last + 1):
            put("next", bytes([version]) * (5000 + version))
            os.rename("next", "latest")
        return
    version = 0
    while version < last:
        try:
            data = get("latest")
        except OSError as error:
            if may_be_stale and error.errno == errno.ESTALE:
                continue
            raise
        check(data and data[0] >= version, f"read {data[:1]} after version {version}")
        version = data[0]
        same(data, bytes([version]) * (5000 + version), "the published file")


def test_reader_racing_another_nodes_rename_sees_whole_versions(two_nodes, place, full):
    """GlusterFS drops a file that another of its clients replaces, even between two calls."""
    nodes = [two_nodes.process(0), two_nodes.process(1)]
    nodes[0].call(put, "latest", bytes(5000))
    together(nodes, publish_or_watch, 250 if full else 50, place == "gluster")


def test_open_file_follows_another_nodes_rename(two_nodes):
    here, there = two_nodes.process(0), two_nodes.process(1)
    here.os.mkdir("old")
    fd = here.call(create, "old/f")
    here.os.write(fd, b"before ")
    there.os.rename("old", "new")
    there.os.mkdir("old")
    there.call(put, "old/f", b"another file")
    here.os.write(fd, b"after")
    here.os.close(fd)
    assert there.call(get, "new/f") == b"before after"
    assert there.call(get, "old/f") == b"another file"


def write_own_records(rank, size, count):
    fd = create("shared")
    for n in range(rank, count, 4):
        os.pread(fd, PAGE, n * size)  # draws the neighbours' unwritten bytes into any cache
        same(os.pwrite(fd, blob(size, n), n * size), size, "bytes written")
    os.close(fd)


def test_writers_of_disjoint_ranges_do_not_harm_each_other(two_nodes):
    writers = [two_nodes.process(rank % 2) for rank in range(4)]
    for size, count in [(37, 200), (47_001, 40)]:
        together(writers, write_own_records, size, count)
        want = b"".join(blob(size, n) for n in range(count))
        for node in (0, 1):
            same(writers[node].call(get, "shared"), want, f"{size}-byte records on node {node}")


def write_pieces(fd, data):
    for at in range(0, len(data), PAGE):
        os.write(fd, data[at:at + PAGE])


def test_accepted_writes_survive_sigkill(two_nodes):
    data = blob(2 * MIB + 5)
    writer = two_nodes.process(0)
    writer.call(write_pieces, writer.call(create, "f"), data)
    writer.kill()
    same(two_nodes.process(1).call(get, "f"), data, "the file on the other node")
    same(two_nodes.process(0).call(get, "f"), data, "the file on the writer's node")
