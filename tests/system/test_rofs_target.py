"""rofsd as initiators see it: Debian's, and one of our own that also does what they never would."""
import contextlib
import re
import signal
from pathlib import Path

import pytest

from harness import commands
from harness.cases import needs
from harness.images import noise
from harness.initiator import (BLOCK, COMMAND, DATA_OUT, IMMEDIATE, LOGIN, LOGOUT, NO_TAG, NOP,
                               NOP_IN, REJECT, TASK, TASK_RESPONSE, TEXT, Initiator, Refused,
                               crc32c, read_cdb)
from harness.waiting import wait_until

DISK = noise(4 << 20)
BLOCKS = len(DISK) // BLOCK
SUITES = [
    *(f"SCSI.{name}" for name in ("Inquiry Mandatory TestUnitReady ReadCapacity10 ReadCapacity16 "
                                  "Read6 Read10 Read12 Read16 ModeSense6 ReportSupportedOpcodes "
                                  "ReadOnly").split()),
    "iSCSI.iSCSIResiduals.Read*", "iSCSI.iSCSIcmdsn",
]
# One is about thin provisioning; the other would switch write protection on and off.
MAY_SKIP = {"BlockLimits", "Control-SWP"}


@pytest.fixture
def publish(images, scratch):
    """publish(name, *options) makes DISK an image, and gives what `rofs url` says of it."""
    (scratch / "disk").write_bytes(DISK)

    def make(name, *options):
        images.run("publish", "--raw", scratch / "disk", name, *options)
        return images.json("url", name)
    return make


@pytest.fixture
def disk(publish):
    return publish("disk")


def refusal(place, *, name="iqn.2026-01.io.spillway:test", **changes):
    with Initiator({**place, **changes}, name) as initiator, pytest.raises(Refused) as caught:
        initiator.login()
    return str(caught.value)


@needs(programs=["iscsi-test-cu"])
def test_libiscsis_conformance_tests_pass(disk, record_property):
    passed, skipped = [], []
    for suite in SUITES:
        output = commands.run(["iscsi-test-cu", "-d", "-v", "-t", suite, disk["url"]]).stdout
        tests = re.findall(r"Test: (\S+) \.\.\.(.*?)(passed|FAILED)\b(?!\])", output, re.DOTALL)
        assert tests and all(result == "passed" for _, _, result in tests), output
        for name, remarks, _ in tests:
            (skipped if "[SKIPPED]" in remarks else passed).append(name)
    record_property("passed", len(passed))
    record_property("skipped", skipped)
    print(f"{len(passed)} passed; skipped: {skipped}")
    assert set(skipped) <= MAY_SKIP and "ReadOnlySBC" in passed


@needs(programs=["qemu-img", "iscsi-ls"])
def test_qemu_reads_every_byte_and_the_totals_say_so(images, disk, scratch):
    commands.run(["qemu-img", "compare", "-f", "raw", "-F", "raw", disk["url"], scratch / "disk"])
    assert images.server()["read_bytes"] >= len(DISK) and images.server()["requests"] > 0
    listing = commands.run(["iscsi-ls", "-s", disk["url"].rsplit("/", 2)[0]]).stdout
    assert disk["target"] in listing and "DIRECT_ACCESS" in listing


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_private_image_needs_its_own_secret(publish, disk, algorithm):
    other = publish("other")
    with Initiator(disk) as initiator:
        assert initiator.login(algorithm=algorithm).read(3, 2) == DISK[3 * BLOCK:5 * BLOCK]
    assert refusal(disk, chap_user=None) == "0201"
    assert refusal(disk, chap_secret=other["chap_secret"]) == "0201"
    assert refusal(other, target=disk["target"]) == "0202"
    assert refusal(disk, target=disk["target"][:-1] + "x") == "0203"
    with Initiator(disk) as initiator, pytest.raises(Refused, match="0201"):
        first = {"InitiatorName": "iqn.x", "TargetName": disk["target"], "AuthMethod": "CHAP"}
        assert initiator.login_step(0x83, first).header[1] == 0, "it may not leave the stage"
        initiator.login_step(0x83, {})


def test_owners_url_of_a_public_image_ends_with_the_sharing(images, publish):
    public = publish("public", "--share=everyone")
    with Initiator(public) as initiator:
        assert initiator.login().read(0, 1) == DISK[:BLOCK]
    images.run("share", "public", "nobody")
    assert refusal(public) == "0201"
    assert public["chap_secret"] is None and "@" not in public["url"]


def test_discovery_lists_only_what_the_initiator_may_read(publish, disk):
    shared = [publish(f"{'n' * 60}{number}", "--share=everyone")["target"] for number in range(5)]
    with Initiator({**disk, "chap_user": None}) as stranger, Initiator(disk) as owner:
        assert stranger.login(discovery=True, MaxRecvDataSegmentLength=512).targets() == shared
        assert owner.login(discovery=True).targets() == [disk["target"], *shared]
        assert owner.call(COMMAND, 0xC0, word=BLOCK, tail=read_cdb(0, 1)).header[0] == REJECT


def test_allow_lists_take_effect_at_a_reload(images, disk):
    images.cluster.configure("rofs", allow="127.0.0.0/31, fd00::/8", allow_initiators="iqn.a.*")
    commands.run(["kill", f"-{signal.SIGHUP.value}", images.cluster.pid("rofsd-0")])
    wait_until(lambda: "reloaded allow" in images.cluster.logs(), "the reload")
    assert refusal(disk, name="iqn.b.node") == "0202"
    with Initiator(disk, "IQN.A.node") as allowed:
        assert allowed.login().read(0, 1) == DISK[:BLOCK]
    with Initiator(disk, "iqn.a.node", "127.0.0.2") as outsider, pytest.raises(ConnectionError):
        outsider.login()


@pytest.mark.parametrize("header", ["None", "CRC32C"])
@pytest.mark.parametrize("data", ["None", "CRC32C"])
def test_data_comes_as_negotiated(disk, header, data):
    assert crc32c(bytes(32)).hex() == "aa36918a"  # the RFC's own example
    with Initiator(disk) as initiator:
        initiator.login(HeaderDigest=f"{header},None", DataDigest=f"Other,{data}",
                        MaxRecvDataSegmentLength=3072, MaxBurstLength="0x2000", **{"X-a.b": 1})
        assert initiator.terms["X-a.b"] == "NotUnderstood"
        assert (initiator.terms["HeaderDigest"], initiator.terms["DataDigest"]) == (header, data)
        initiator.ask_for(7, 20)
        pieces = initiator.take_data()
        assert b"".join(piece.data for piece in pieces) == DISK[7 * BLOCK:27 * BLOCK]
        assert [(piece.word(36), piece.word(40), piece.header[1]) for piece in pieces] == [
            (0, 0, 0), (1, 3072, 0), (2, 6144, 0x80), (3, 8192, 0x81)]
        initiator.send(COMMAND, 0xC0, word=5, tail=read_cdb(1, 1))
        assert initiator.take_bytes() == DISK[BLOCK:BLOCK + 5]
        echo = initiator.call(NOP | IMMEDIATE, data=b"hello", word=NO_TAG)
        assert (echo.header[0], echo.word(16), echo.data) == (NOP_IN, initiator.tag, b"hello")


def test_a_full_window_of_commands_and_task_management_are_answered(images, disk):
    with Initiator(disk) as initiator:
        initiator.login()
        blocks = [number * 997 % BLOCKS for number in range(256)]
        for block in blocks:
            initiator.ask_for(block, 1)
        for block in blocks:
            assert initiator.take_bytes() == DISK[block * BLOCK:][:BLOCK]
        for function, lun, answer in (1, 0, 1), (2, 0, 0), (5, 0, 0), (5, 1, 2), (8, 0, 4):
            reply = initiator.call(TASK | IMMEDIATE, 0x80 | function, lun=lun)
            assert (reply.header[0], reply.header[2]) == (TASK_RESPONSE, answer)
        assert images.server()["sessions"] == 1
        assert initiator.call(LOGOUT).header[2] == 0
        assert images.server()["sessions"] == 0 and initiator.is_dropped()


def test_writes_and_reads_past_the_end_get_their_standard_errors(disk):
    with Initiator(disk) as initiator:
        initiator.login()
        for opcode in 0x04, 0x0A, 0x2A, 0x2E, 0x3F, 0x41, 0x42, 0x48, 0x89, 0x8A, 0x93, 0xAA:
            assert initiator.sense_of(bytes([opcode]), 0xA0, bytes(BLOCK)) == "072700"
        initiator.send(DATA_OUT, data=bytes(BLOCK))
        for block, count in (BLOCKS, 1), (BLOCKS - 1, 2), (2**64 - 1, 2), (1, 2**32 - 1):
            assert initiator.sense_of(read_cdb(block, count)) == "052100"
        assert initiator.sense_of(b"\xee") == "052000"
        assert initiator.sense_of(read_cdb(0, 1), lun=1 << 48) == "052500"
        assert initiator.read(0, BLOCKS) == DISK


def test_malformed_pdus_harm_only_their_sender(disk):
    def damaged(pdu, place):
        return pdu[:place] + bytes([pdu[place] ^ 0x40]) + pdu[place + 1:]

    with Initiator(disk) as bystander:
        bystander.login()
        for place in 5, 7, 20, 52:  # a huge length, a wrong one, the header, the data
            with Initiator(disk) as sender:
                sender.login(HeaderDigest="CRC32C", DataDigest="CRC32C")
                sender.socket.sendall(damaged(sender.encode(NOP, data=b"ping"), place))
                with pytest.raises(ConnectionError):
                    sender.receive()
        for first in (b"GET / HTTP/1.1\r\n" * 4, bytes(48),
                      bystander.encode(LOGIN | IMMEDIATE, 0x87, b"no end"),
                      bystander.encode(COMMAND | IMMEDIATE, 0xC0, tail=read_cdb(0, 1))):
            with Initiator(disk) as sender:
                sender.socket.sendall(first)
                assert sender.is_dropped()
        with Initiator(disk) as stalled:  # it asks for far more than its socket holds
            stalled.login()
            for _ in range(64):
                stalled.ask_for(0, BLOCKS)
            assert bystander.call(0x1C | IMMEDIATE).header[0] == REJECT
            assert bystander.call(TEXT, data=b"=\0", word=NO_TAG).header[0] == REJECT
            assert bystander.read(0, BLOCKS) == DISK


@pytest.mark.unsanitized
def test_256_initiators_read_at_once_in_little_memory(images, disk):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(Initiator(disk)).login(MaxRecvDataSegmentLength=1 << 18)
                 for _ in range(256)]
        for number, initiator in enumerate(crowd):
            initiator.ask_for(number, 2048)
        assert images.server()["sessions"] == 256
        for number, initiator in enumerate(crowd):
            assert initiator.take_bytes() == DISK[number * BLOCK:(number + 2048) * BLOCK]
    status = Path(f"/proc/{images.cluster.pid('rofsd-0')}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    print(f"{peak} KiB at the peak")
    assert peak < 256 << 10
