"""Prints the records of offline W&B runs as JSON. As a script, it can run without a network."""

import json
import struct
import sys
from pathlib import Path

_BLOCK, _HEADER = 32_768, 7
_WHOLE, _LAST = 1, 4


def records(path):
    """Reads a `.wandb` file: a LevelDB log of protocol buffers. The client has no reader."""
    from google.protobuf.json_format import MessageToDict
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, pending = Path(path).read_bytes(), _HEADER, b""
    while at + _HEADER <= len(content):
        if (left := _BLOCK - at % _BLOCK) < _HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        at += _HEADER + length
        pending += content[at - length : at]
        if kind in (_WHOLE, _LAST):
            yield MessageToDict(Record.FromString(pending))
            pending = b""


if __name__ == "__main__":
    print(json.dumps([list(records(path)) for path in sys.argv[1:]]))
