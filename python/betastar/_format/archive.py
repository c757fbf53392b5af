"""The container: an uncompressed ZIP archive of one JSON manifest and NumPy arrays."""

import contextlib
import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._base import version
from .._base.checks import require_memory
from .atomic import replacing
from .errors import FileFormatError, NewerFileError
from .migrations import upgrade

VERSION = 2

_MANIFEST = "betastar.json"
_CHUNK = 1 << 20  # bytes


def write_archive(path: str | os.PathLike[str], entries: list[dict[str, Any]], arrays: Sequence[NDArray[Any]]) -> None:
    manifest = {"format": "betastar", "version": VERSION, "written_by": version.VERSION, "records": entries}
    text = json.dumps(manifest, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal results give equal files.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text.encode("utf-8", "surrogatepass"))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=array.nbytes > 2**30) as member:
                np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
                member.write(array.reshape(-1).view(np.uint8).data)


class Archive:
    """An open file. Nothing is allocated for a size that the file claims until its bytes are known to be there."""

    def __init__(self, file: IO[bytes]) -> None:
        start = file.read(4)
        if start != b"PK\x03\x04"[: len(start)]:
            raise FileFormatError("is not a betastar file")
        if not start:
            raise FileFormatError("is empty: it is truncated, or not a betastar file")
        with _damage_reported():
            self._zip = zipfile.ZipFile(file)
        self._members = {member.filename: member for member in self._zip.infolist()}
        if _MANIFEST not in self._members:
            raise FileFormatError(f"is not a betastar file: it is an archive with no {_MANIFEST}")
        self._unread = file.seek(0, os.SEEK_END)
        with _damage_reported(), self._open(_MANIFEST) as (member, _):
            manifest = json.loads(member.read().decode("utf-8", "surrogatepass"))
        if not isinstance(manifest, dict) or manifest.get("format") != "betastar":
            raise FileFormatError("is not a betastar file")
        version = manifest.get("version")
        if type(version) is not int or version < 1:
            raise ValueError("it has no format version")
        if version > VERSION:
            raise NewerFileError(f"it has format version {version}, and this release reads up to {VERSION}")
        self.entries = manifest.get("records")
        upgrade(self.entries, version)

    def take(self, name: str, dtypes: Sequence[np.dtype[Any]]) -> NDArray[Any]:
        """Reads an array. Each can be taken once, so that a small file cannot fill memory with copies."""
        with _damage_reported(), self._open(name) as (member, size):
            if np.lib.format.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of NumPy's format")
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(member)
            if dtype not in dtypes or by_columns:
                raise ValueError(f"{name} does not hold {' or '.join(map(str, dtypes))} in row order")
            if math.prod(shape) * dtype.itemsize != size - member.tell() or max(shape, default=0) >= 2**31 > size:
                raise ValueError(f"{name} claims the shape {shape}, but has {size - member.tell():,} bytes")
            array = np.empty(shape, dtype)
            raw = array.reshape(-1).view(np.uint8)
            for start in range(0, len(raw), _CHUNK):
                raw[start : start + _CHUNK] = np.frombuffer(member.read(_CHUNK), np.uint8)
        return array

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[tuple[IO[bytes], int]]:
        member = self._members.pop(name, None)
        if member is None:
            raise ValueError(f"{name[:40]!r} is missing or used twice")
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed, which the format does not allow")
        self._unread -= member.file_size
        if member.compress_size != member.file_size or self._unread < 0:
            raise ValueError(f"{name} claims {member.file_size:,} bytes, which the file does not have")
        require_memory(member.file_size, "this file")
        with self._zip.open(member) as stream:
            yield stream, member.file_size


@contextlib.contextmanager
def _damage_reported() -> Iterator[None]:
    """zipfile, json and NumPy each raise several kinds of error for bad bytes."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise FileFormatError(f"is truncated or corrupt: {error or type(error).__name__}") from None
