"""The bytes of a model file: a header, JSON, the arrays' data and a checksum.

Nothing is compressed, so that reading takes memory in proportion to the file's size.
"""

import functools
import os
import shutil
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

MAGIC, VERSION = b"\x89TAMFAST", 1
# The magic, the version, and the sizes of the text and of the data.
_HEADER, _CHECKSUM = struct.Struct("<8sIQQ"), struct.Struct("<I")


def _checksum(parts: list[Any]) -> bytes:
    return _CHECKSUM.pack(functools.reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0))


def write_file(path: str, text: bytes, data: list[memoryview]) -> None:
    """Replaces the file in one step, or leaves it as it was."""
    target = os.path.realpath(path) if os.path.islink(path) else path
    folder, is_replaced = os.path.dirname(target) or os.curdir, os.path.exists(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot save to {path!r}: its folder does not exist")
    if is_replaced and not os.path.isfile(target):
        raise OSError(f"cannot save to {path!r}: it exists, and is not a regular file")
    head = _HEADER.pack(MAGIC, VERSION, len(text), sum(map(len, data))) + text
    # Not from `tempfile`, whose files only their owner may read.
    draft = os.path.join(folder, f".tamfast-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            if is_replaced:
                shutil.copymode(target, draft)
            file.writelines([head, *data, _checksum([head, *data])])
            if is_replaced:  # A power cut must not lose the old file and the new one.
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise


def read_file(path: str) -> tuple[bytes, np.ndarray]:
    """The text and the data."""
    name = repr(path)
    with open(path, "rb") as file:
        header, size = file.read(_HEADER.size), os.fstat(file.fileno()).st_size
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise ValueError(f"{name} is not a tamfast model file")
        if len(header) < _HEADER.size:
            raise ValueError(f"{name} is truncated: it has only {len(header)} bytes")
        _, version, text_size, data_size = _HEADER.unpack(header)
        if version > VERSION:
            raise ValueError(
                f"{name} has format version {version}, but this release reads up to version "
                f"{VERSION}; upgrade tamfast"
            )
        expected = _HEADER.size + text_size + data_size + _CHECKSUM.size
        if size != expected:
            fault = "truncated" if size < expected else "damaged"
            raise ValueError(f"{name} is {fault}: it has {size:,} bytes, not {expected:,}")
        text, data = file.read(text_size), np.empty(data_size, np.uint8)
        file.readinto(data.data)
        if file.read() != _checksum([header, text, data]):
            raise ValueError(f"{name} is damaged: its checksum does not match")
    return text, data
