"""The bytes of a model file: a header, JSON, the arrays' data and a checksum.

Nothing is compressed, so that reading takes memory in proportion to the file's size.
"""

import os
import secrets
import shutil
import struct
import zlib
from pathlib import Path

MAGIC, VERSION = b"\x89TAMFAST", 1
# The magic, the version, and the sizes of the text and of the data.
_HEADER, _CHECKSUM = struct.Struct("<8sIQQ"), struct.Struct("<I")


def write_file(path: Path, text: bytes, data: bytes) -> None:
    """Replaces the file in one step, or leaves it as it was."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {str(path)!r}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {str(path)!r}: it exists, and is not a regular file")
    head = _HEADER.pack(MAGIC, VERSION, len(text), len(data)) + text
    # Not from `tempfile`, whose files only their owner may read.
    draft = target.with_name(f".tamfast-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines([head, data, _CHECKSUM.pack(zlib.crc32(data, zlib.crc32(head)))])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_file(path: Path) -> tuple[bytes, bytes]:
    """The text and the data."""
    name = repr(str(path))
    with path.open("rb") as file:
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
        text, data = file.read(text_size), file.read(data_size)
        if file.read() != _CHECKSUM.pack(zlib.crc32(data, zlib.crc32(header + text))):
            raise ValueError(f"{name} is damaged: its checksum does not match")
    return text, data
