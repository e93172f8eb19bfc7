"""
Servers are killed, paused, cut off and restarted under writers, appenders, renamers and lockers.
$FAULT_SEED and $FAULT_ROUNDS choose another run.
"""
import collections
import os
import random
import signal
import time

import pytest

from harness.cases import get, put
from harness.network import WAYS
from harness.waiting import wait_until
from harness.workloads import RECORD, Appender, Crew, Locker, Renamer, Writer, record

# It kills the server whose id the test has left for it. The others are stopped between calls.
FENCE = 'if test -e {0}/fence-$1; then kill -KILL $(cat {0}/fence-$1); fi'


def kill(server, node, scratch):
    server.kill()


def stop(server, node, scratch):
    server.kill(signal.SIGTERM)


def pause(server, node, scratch):
    server.pause()
    return server.resume


def pause_and_fence(server, node, scratch):
    def end():
        mark.unlink()
        server.kill()

    server.pause(anywhere=True)
    mark = scratch / f"fence-{server.address}"
    mark.write_text(str(server.command.pid))  # it is not reaped before end(), so the id stays its
    return end


def isolate_server(server, node, scratch):
    server.cut()
    return server.mend


def cut_server_from_node(server, node, scratch):
    node.cut(server)
    return node.mend


def lose_replies(server, node, scratch):
    node.drop(incoming=f"ip saddr {server.address} tcp flags & psh == psh")
    return node.mend


def isolate_node(server, node, scratch):
    node.cut()
    return node.mend


FAULTS = (kill, pause, isolate_server, lose_replies, stop, cut_server_from_node, pause_and_fence,
          isolate_node)


def play_round(network, crew, fault, chance, scratch, brief_share):
    """A brief fault ends about when clients would leave. Any other lasts until all have gone on."""
    index = chance.randrange(len(network.servers))
    server, node = network.servers[index], network.nodes[index]
    is_brief = fault is isolate_node or chance.random() < brief_share
    rests_first = not is_brief and chance.random() < 0.6
    lull, length = chance.random(), 1.5 * chance.random()

    crew.begin()
    crew.await_steps(2)
    time.sleep(lull / 2)
    end = fault(server, node, scratch)
    if is_brief:
        time.sleep(length)
    else:
        crew.await_steps(2 * Writer.BLOCKS)

    # Then nothing covers up what the server that was left may still do.
    if rests_first:
        crew.rest()
    if end:
        end()
    network.up()
    if not rests_first:
        crew.await_steps(2 * Writer.BLOCKS)
        crew.rest()
    wait_until(lambda: node.server() is server, "the node's return")
    return crew.findings()


def test_faults_lose_nothing_and_repeat_nothing(start_network, scratch, full):
    seed = int(os.environ.get("FAULT_SEED", 1))
    rounds = int(os.environ.get("FAULT_ROUNDS", 200 if full else len(FAULTS)))
    chance = random.Random(seed)
    network = start_network(servers=3, nodes=3, service={"fence_command": FENCE.format(scratch)})
    network.up()
    for node in network.nodes:
        node.mount()

    # Each node has every way in, so that the fault of any server hits them all.
    crew = Crew(network, [(node, way) for node in network.nodes for way in WAYS], seed)
    played = collections.Counter()
    for number in range(rounds):
        is_sample = number < len(FAULTS)
        fault = FAULTS[number] if is_sample else chance.choice(FAULTS)
        findings = play_round(network, crew, fault, chance, scratch, 0 if is_sample else 0.3)
        assert not findings, f"seed {seed}, round {number}, {fault.__name__}"
        played[fault.__name__] += 1

    departures = sum(node.log().count(" left ") for node in network.nodes)
    confirmed = sum(len(notes["confirmed"]) for notes in crew.notes[Locker].values())
    print(f"{dict(played)}: {departures} failovers of mounts, {crew.errors()} times EIO, "
          f"{confirmed} writes under locks")
    assert departures >= rounds // 3 and confirmed >= rounds


def sound_export(export):
    """Makes the files of a faultless run, and returns its notes."""
    put(export / "w.blocks", Writer.content(0, 7) + Writer.content(1, 8))
    put(export / "w.stream", record(0) + record(1))
    put(export / "log", record("x", 0) + record("x", 2) + record("x", 3))
    (export / "r").mkdir()
    for name, content in (("a", b"b"), ("b", b"a"), ("5", b"0")):
        put(export / "r" / name, content)
    put(export / "flock", record("l", 1) + record("l", 2))
    put(export / "fcntl", b"")
    return {Writer: {"w": {"versions": {0: 7, 1: 8}, "streamed": 2}},
            Appender: {"x": {"count": 4, "doubtful": {1, 2}}},
            Renamer: {"r": {"a": b"b", "moves": 5}},
            Locker: {"l": {"confirmed": [("flock", 0, 1), ("flock", 1, 2)]}}}


@pytest.mark.parametrize("name, harm, verdict", [
    ("w.blocks", lambda data: Writer.content(0, 4) + data[len(Writer.content(0, 4)):], "lost"),
    ("w.blocks", lambda data: data[:-1], "lost"),
    ("w.stream", lambda data: bytes(RECORD) + data[RECORD:], "lost"),
    ("log", lambda data: data[RECORD:], "lost"),
    ("log", lambda data: data + record("x", 3), "twice"),
    ("log", lambda data: data + record("x", 1), "late"),
    ("log", lambda data: data[:-1], "torn"),
    ("r/a", lambda data: b"a", "twice"),
    ("flock", lambda data: data[:RECORD] + record("other", 9), "unprotected"),
])
def test_checker_finds_each_kind_of_harm(scratch, name, harm, verdict):
    def verdicts():
        return [finding.partition(":")[0] for workload, each in notes.items()
                for finding in workload.check(scratch, each)]

    notes = sound_export(scratch)
    assert verdicts() == []
    put(scratch / name, harm(get(scratch / name)))
    assert verdicts() == [verdict]
