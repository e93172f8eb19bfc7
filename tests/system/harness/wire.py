"""Enough of docs/protocol.md, written apart from the product, to speak it well or badly."""
import contextlib
import hashlib
import hmac
import os
import socket
import struct
import threading
import time

from .waiting import PATIENCE

VERSION = 1
HELLO, LOGIN, STATUS, TICKET, LOOKUP, OPEN, CREATE, WRITE = 1, 2, 3, 4, 16, 32, 33, 36
GETATTR, SETATTR, MAKE, UNLINK, RENAME, CLOSE, READ = 17, 18, 20, 22, 24, 34, 35
READDIR, LOCK, PEER = 41, 47, 68
FOR_READING = 1
ROOT = (0, 0, "")
BODY_MAX, BULK_MAX = 32 << 10, 1 << 20
HEADER = struct.Struct("<IIQHHI")


def header(kind, body_length=0, bulk_length=0, *, flags=0, status=0):
    return HEADER.pack(body_length, bulk_length, 0, kind, flags, status)


def frame(kind, body=b"", bulk=b"", **fields):
    return header(kind, len(body), len(bulk), **fields) + body + bulk


def string(text):
    return struct.pack("<H", len(os.fsencode(text)) + 1) + os.fsencode(text) + b"\0"


def credential(user):
    return struct.pack(f"<{3 + len(user.groups)}I", user.uid, user.gid, len(user.groups),
                       *user.groups)


def hello(version=VERSION):
    return b"SPIL" + struct.pack("<I", version) + bytes(56)


def in_root(name, flags=0):
    """How a request about a name in the export's root begins."""
    return struct.pack("<IQQ", flags, 0, 0) + string("") + string(name)


def file(inode, stamp, path):
    return struct.pack("<QQ", inode, stamp) + (bytes(2) if path is None else string(path))


def ticket_for(cluster, user, life=600):
    """What a mount, or a server's Unix socket, would give that user."""
    key = hashlib.blake2b((cluster.directory / "key").read_bytes(), digest_size=32).digest()
    claim = struct.pack("<Iq", 1, int(time.time()) + life) + credential(user)
    return hmac.digest(key, b"t" + claim, "sha256") + claim


class Connection(socket.socket):
    """To a loopback "host:port", or to the Path of a Unix socket."""

    def __init__(self, address, source=None):
        is_tcp = isinstance(address, str)
        super().__init__(socket.AF_INET if is_tcp else socket.AF_UNIX)
        self.settimeout(PATIENCE)
        if source:
            self.bind((source, 0))
        host, _, port = str(address).rpartition(":")
        self.connect((host, int(port)) if is_tcp else str(address))

    def _read(self, size):
        data = b""
        while len(data) < size:
            part = self.recv(size - len(data))
            assert part, "the server hung up"
            data += part
        return data

    def ask(self, kind, body=b"", bulk=b""):
        """Returns the reply's status and body."""
        self.sendall(frame(kind, body, bulk))
        return self.reply(kind)

    def reply(self, kind):
        """The same for a request that has been sent. Data takes the body's place."""
        body_length, bulk_length, _, reply_kind, _, status = HEADER.unpack(self._read(HEADER.size))
        assert reply_kind == kind and (not bulk_length or kind in (READ, READDIR))
        return status, self._read(body_length + bulk_length)

    def must(self, *request):
        status, body = self.ask(*request)
        assert status == 0, os.strerror(status)
        return body

    def greet(self):
        """Returns the challenge."""
        return self.must(HELLO, hello())[-32:]

    def log_in(self, ticket, export, session=None, job="job"):
        """Joins `session` or starts one, and returns the status."""
        secret, claim = ticket[:32], ticket[32:]
        challenge = self.greet()
        session = session or os.urandom(16)
        login = (session + struct.pack("<I", 0) + os.urandom(16) + string(job)
                 + string(export) + struct.pack("<I", len(claim)) + claim)
        login += hmac.digest(secret, b"c" + challenge + login, "sha256")
        self.login = login
        status, body = self.ask(LOGIN, login)
        assert status or body[8:] == hmac.digest(secret, b"s" + challenge + login, "sha256")
        return status

    def create(self, name):
        """Opens a file for writing, and returns its token."""
        return self.must(CREATE, in_root(name, flags=2) + struct.pack("<IIQ", 0o644, 0, 0))[-12:-4]

    def look_up(self, name):
        """Returns the status, and what file() takes."""
        status, attr = self.ask(LOOKUP, in_root(name))
        return status, None if status else (*struct.unpack_from("<Q56xQ", attr), name)

    def open(self, reference, flags=FOR_READING):
        """Returns the status and the token."""
        status, body = self.ask(OPEN, struct.pack("<I", flags) + file(*reference))
        return status, body[-12:-4]

    def read(self, token, length=4096):
        return self.ask(READ, bytes(4) + token + struct.pack("<QQ", 0, length))

    def write(self, token, data):
        self.must(WRITE, bytes(4) + token + bytes(16), data)

    def is_hung_up_on(self):
        """Waits for the server's next word, and tells whether it is the end."""
        with contextlib.suppress(ConnectionResetError):
            return self.recv(1) == b""
        return True


def fetch_ticket(path):
    with Connection(path) as connection:
        connection.greet()
        return connection.must(TICKET)


@contextlib.contextmanager
def mock_server(answer):
    """Gives the address of a loopback port that says `answer` to whatever it is sent first."""
    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    client.settimeout(PATIENCE)
                    client.recv(BODY_MAX)
                    client.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield "127.0.0.1:%d" % listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
