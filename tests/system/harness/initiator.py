"""An iSCSI initiator, written from RFC 7143, that lets a test send whatever it likes."""
import hashlib
import socket
import struct
from typing import NamedTuple

from .waiting import PATIENCE

NOP, COMMAND, TASK, LOGIN, TEXT, DATA_OUT, LOGOUT = range(7)
NOP_IN, RESPONSE, TASK_RESPONSE, DATA_IN, REJECT = 0x20, 0x21, 0x22, 0x25, 0x3F
IMMEDIATE = 0x40
NO_TAG = 0xFFFFFFFF
BLOCK = 512


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "little")


def as_text(keys):
    return b"".join(f"{key}={value}\0".encode() for key, value in keys.items())


def as_pairs(text):
    return [tuple(pair.split("=", 1)) for pair in text.decode().split("\0") if pair]


def read_cdb(block, count):
    return struct.pack(">BxQI2x", 0x88, block, count)


class Pdu(NamedTuple):
    header: bytes
    data: bytes

    def word(self, place):
        return int.from_bytes(self.header[place:place + 4], "big")


class Refused(Exception):
    """A login's status class and detail, as four hexadecimal digits."""


class Initiator:
    """`place` is what `rofs url --json` prints."""

    def __init__(self, place, name="iqn.2026-01.io.spillway:test", source="127.0.0.1"):
        host, port = place["portal"].rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), PATIENCE, (source, 0))
        self.place, self.name = place, name
        self.terms = {}
        self.header_digest = self.data_digest = False
        self.number = self.tag = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def encode(self, opcode, flags=0x80, data=b"", *, word=0, tail=b"", lun=0):
        """`word` is the field after the task tag, and `tail` the last 16 bytes."""
        self.tag += 1
        header = struct.pack(">BB2xIQIII4x16s", opcode, flags, len(data), lun, self.tag, word,
                             self.number, tail)
        self.number += not opcode & IMMEDIATE and opcode != DATA_OUT
        data += bytes(-len(data) % 4)
        return (header + (crc32c(header) if self.header_digest else b"")
                + data + (crc32c(data) if data and self.data_digest else b""))

    def send(self, *arguments, **fields):
        self.socket.sendall(self.encode(*arguments, **fields))

    def _take(self, size, has_digest):
        data = bytearray()
        while len(data) < size:
            if not (piece := self.socket.recv(size - len(data))):
                raise ConnectionResetError
            data += piece
        if size and has_digest:
            assert self._take(4, False) == crc32c(data), "a wrong digest"
        return bytes(data)

    def receive(self):
        header = self._take(48, self.header_digest)
        length = int.from_bytes(header[5:8], "big")
        return Pdu(header, self._take(length + -length % 4, self.data_digest)[:length])

    def call(self, *arguments, **fields):
        self.send(*arguments, **fields)
        return self.receive()

    def is_dropped(self):
        """Reads on to the end of the connection, or gives up with a timeout."""
        try:
            while True:
                self.receive()
        except ConnectionError:
            return True

    def login_step(self, flags, keys):
        reply = self.call(LOGIN | IMMEDIATE, flags, as_text(keys))
        if any(reply.header[36:38]):
            raise Refused(reply.header[36:38].hex())
        self.terms.update(as_pairs(reply.data))
        return reply

    def login(self, *, discovery=False, algorithm="md5", **terms):
        first = {"SessionType": "Discovery"} if discovery else {"TargetName": self.place["target"]}
        first["InitiatorName"] = self.name
        if self.place["chap_user"]:
            self.login_step(0x81, {**first, "AuthMethod": "CHAP"})
            self.login_step(0x00, {"CHAP_A": {"md5": 5, "sha256": 7}[algorithm]})
            message = (bytes([int(self.terms["CHAP_I"])]) + self.place["chap_secret"].encode()
                       + bytes.fromhex(self.terms["CHAP_C"][2:]))
            self.login_step(0x81, {"CHAP_N": self.place["chap_user"],
                                   "CHAP_R": "0x" + hashlib.new(algorithm, message).hexdigest()})
            first = {}
        assert self.login_step(0x87, {**first, **terms}).header[1] == 0x87
        self.header_digest = self.terms.get("HeaderDigest") == "CRC32C"
        self.data_digest = self.terms.get("DataDigest") == "CRC32C"
        return self

    def ask_for(self, block, count):
        self.send(COMMAND, 0xC0, word=count * BLOCK, tail=read_cdb(block, count))

    def take_data(self):
        """The Data-In PDUs of one command, which must succeed."""
        pieces = [self.receive()]
        while pieces[-1].header[0] == DATA_IN and not pieces[-1].header[1] & 1:
            pieces.append(self.receive())
        assert pieces[-1].header[0] == DATA_IN and pieces[-1].header[3] == 0, pieces[-1]
        return pieces

    def take_bytes(self):
        return b"".join(piece.data for piece in self.take_data())

    def read(self, block, count):
        self.ask_for(block, count)
        return self.take_bytes()

    def sense_of(self, cdb, flags=0xC0, data=b"", length=BLOCK, lun=0):
        """Of a command that must fail: the key, the code and the qualifier, in hexadecimal."""
        reply = self.call(COMMAND, flags, data, word=length, tail=cdb, lun=lun)
        assert (reply.header[0], reply.header[3]) == (RESPONSE, 2), reply
        return (reply.data[4:5] + reply.data[14:16]).hex()

    def targets(self):
        reply = self.call(TEXT, 0x80, b"SendTargets=All\0", word=NO_TAG)
        text = reply.data
        while not reply.header[1] & 0x80:
            reply = self.call(TEXT, 0x80, word=reply.word(20))
            text += reply.data
        return [value for key, value in as_pairs(text) if key == "TargetName"]
