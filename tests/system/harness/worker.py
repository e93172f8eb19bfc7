"""
The far side of a Process: runs the calls that arrive on descriptor 0 and answers there, which
leaves every descriptor above 2 to the test.
"""
import os
import pickle
import struct
import sys
import traceback

from . import lazy_pytest

LENGTH = struct.Struct("<Q")


def encode(message):
    body = pickle.dumps(message)
    return LENGTH.pack(len(body)) + body


def decode(read):
    """Takes one message from `read(size)`. Raises EOFError if the other side has gone."""
    def exactly(size):
        data = bytearray()
        while len(data) < size:
            if not (part := read(size - len(data))):
                raise EOFError
            data += part
        return data
    return pickle.loads(exactly(*LENGTH.unpack(exactly(LENGTH.size))))


def answer(function, arguments, keywords):
    try:
        return encode((function(*arguments, **keywords), None, None))
    except (Exception, KeyboardInterrupt) as error:
        return encode((None, error, traceback.format_exc()))


def serve():
    sys.modules["pytest"] = lazy_pytest
    while True:
        try:
            request = decode(lambda size: os.read(0, size))
        except EOFError:
            return
        reply = memoryview(answer(*request))
        while reply:
            reply = reply[os.write(0, reply):]
