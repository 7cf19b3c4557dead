"""Text decoding, and Git LFS pointers."""

import gzip
from functools import partial

import pytest

from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams
from v2x_sim.formats.buildings import read_buildings
from v2x_sim.formats.file_io import BLOCK_BYTES, iter_text_blocks
from v2x_sim.formats.mobility import read_mobility
from v2x_sim.formats.pattern import read_pattern

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'1a' * 32}\nsize 123456\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_first_non_ascii_character_may_follow_several_blocks(write_file, encoding, name):
    text = "a,-70.5\n" * (BLOCK_BYTES // 3) + "Süd €,–71\ncafé"
    content = text.encode(encoding)
    path = write_file(gzip.compress(content) if name.endswith(".gz") else content, name)
    blocks = list(iter_text_blocks(path))
    assert len(blocks) == 3
    assert "".join(blocks).split("\n") == text.split("\n")


def test_byte_outside_all_supported_encodings_is_rejected(write_file):
    with pytest.raises(InputError, match="cannot be read as UTF-8, UTF-16 or Windows-1252 text"):
        list(iter_text_blocks(write_file(b"b1,b2\n1,\x81\n")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Süd", "à", "±", "µs", "€", "°C", "×", "é–ñ"])
def test_non_ascii_header_of_a_short_file_is_decoded(write_file, encoding, name):
    assert read_beams(write_file(f"{name}\n1.5\n".encode(encoding))).names == (name,)


@pytest.mark.parametrize(("encoding", "note"), [("cp1252", "café"), ("utf-16", "道路")])
def test_non_ascii_character_at_end_of_file_is_decoded(write_file, encoding, note):
    assert (
        read_beams(write_file(f"b1,b2,notes\n1,2,\n2,1,{note}".encode(encoding))).values.size == 4
    )


@pytest.mark.parametrize(
    "suffix", ["csv", "csv.gz", "xlsx", "parquet", "npy", "npz", "mat", "zip", "h5", "xml.gz"]
)
def test_lfs_pointer_is_reported_by_every_reader(write_file, suffix):
    path = write_file(LFS_POINTER, f"drive.{suffix}")
    for read in read_beams, read_mobility, read_buildings, partial(read_pattern, unit="db"):
        with pytest.raises(InputError, match=r"Git LFS pointer.*git lfs pull"):
            read(path)
