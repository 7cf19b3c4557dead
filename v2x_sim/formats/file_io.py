"""Opens plain, gzipped and zipped files, decodes text, and reports unreadable files."""

import codecs
import gzip
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from v2x_sim.errors import InputError
from v2x_sim.formats.limits import MAX_LINE_BYTES, check_count, check_decompressed_size

FilePath = Path | zipfile.Path
BLOCK_BYTES = 1 << 20
_MIN_BLOCK_LINE_COUNT = 256  # amortises the fixed cost of each column of a wide table
_LFS_POINTER = re.compile(rb"version https://\S+/spec/v1\s.*oid sha256:", re.DOTALL)
_MAX_LFS_POINTER_BYTES = 1024


@contextmanager
def translate_read_errors(source: object, format_name: str) -> Iterator[None]:
    """Convert any exception that a parser raises on a corrupt file into an InputError.

    Args:
        source: The path, or a description of the location being read.
        format_name: Completes the message "<source> cannot be read as <format_name>".
    """
    try:
        if isinstance(source, FilePath):
            reject_lfs_pointer(source)
        yield
    except InputError:
        raise
    except Exception as error:  # no parser documents every exception that it can raise
        raise InputError(
            f"{source} cannot be read as {format_name} ({error}); check the path, or save it again"
        ) from error


def reject_lfs_pointer(path: FilePath) -> None:
    """Raise InputError if `path` is the stub that Git checks out instead of an LFS object."""
    if path.is_file():
        with path.open("rb") as stream:
            reject_lfs_pointer_content(stream.read(_MAX_LFS_POINTER_BYTES), path)


def reject_lfs_pointer_content(content: bytes, source: object) -> None:
    """Raise InputError if `content`, the first bytes of `source`, is a Git LFS pointer."""
    if _LFS_POINTER.search(content[:_MAX_LFS_POINTER_BYTES]):
        raise InputError(
            f"{source} is a Git LFS pointer, not the data; install Git LFS and run "
            "`git lfs pull` in its repository, or download the file itself"
        )


class _BoundedGzipReader(gzip.GzipFile):
    """Raises InputError once the compression ratio of the bytes read so far exceeds the limit."""

    def read1(self, size: Any = -1) -> bytes:
        self._check_ratio()
        return super().read1(size)

    def read(self, size: Any = -1) -> bytes:
        self._check_ratio()
        return super().read(size)

    def _check_ratio(self) -> None:
        check_decompressed_size(
            self.name, self.tell(), self.myfileobj.tell() if self.myfileobj else 0
        )


def open_bytes(path: FilePath) -> IO[bytes] | gzip.GzipFile:
    """Open a binary stream, decompressing a `.gz` file or a zip member within the size limits."""
    if isinstance(path, zipfile.Path):
        member = path.root.getinfo(path.at)
        check_decompressed_size(path, member.file_size, member.compress_size)
        return path.open("rb")
    return _BoundedGzipReader(path) if path.suffix.lower() == ".gz" else path.open("rb")


def get_format_suffix(path: FilePath) -> str:
    """Return the lowercase extension that identifies the format: `.csv` for `Drive.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _decode_as_cp1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252"), error.end


# Windows-1252 has no signature, and its first non-ASCII byte can be anywhere in the stream.
codecs.register_error("v2x_sim.cp1252", _decode_as_cp1252)


def iter_text_blocks(path: FilePath) -> Iterator[str]:
    """Yield UTF-8, UTF-16 or Windows-1252 text in blocks of complete lines, with LF line ends."""
    with (
        translate_read_errors(path, "UTF-8, UTF-16 or Windows-1252 text"),
        open_bytes(path) as stream,
    ):
        signature = stream.read(4)
        stream.seek(0)
        text = io.TextIOWrapper(stream, json.detect_encoding(signature), "v2x_sim.cp1252")
        block_size = BLOCK_BYTES
        while block := text.read(block_size):
            line_end = text.readline(MAX_LINE_BYTES + 1)
            check_count(path, len(line_end), MAX_LINE_BYTES, "bytes in a line", "check its format")
            yield block + line_end
            line_length = len(block) // (block.count("\n") + 1)
            block_size = max(BLOCK_BYTES, _MIN_BLOCK_LINE_COUNT * line_length)
            block_size = min(block_size, 16 * BLOCK_BYTES)
