"""Writes a wheel that is hard on memory, for the `wheel-memory` benchmark.

Usage: make_huge_wheel.py TORCH_WHEEL OUTPUT_WHEEL

The wheel holds a file of over 4 GiB, then torch's libraries, then 99,000 small files.
"""

import base64
import hashlib
import os
import sys
import zipfile
from collections.abc import Iterable

DIST_INFO = "huge-1.dist-info"
METADATA = b"Metadata-Version: 2.1\nName: huge\nVersion: 1\nRequires-Dist: cuda-pathfinder\n"
WHEEL = b"Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n"
CHUNK_BYTES = 1024 * 1024


def add_file(wheel: zipfile.ZipFile, path: str, chunks: Iterable[bytes]) -> str:
    """Streams a file into the wheel, and returns its line for RECORD."""
    digest = hashlib.sha256()
    size = 0
    with wheel.open(path, "w", force_zip64=True) as file:
        for chunk in chunks:
            digest.update(chunk)
            size += file.write(chunk)

    encoded_digest = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return f"{path},sha256={encoded_digest},{size}\n"


def read_chunks(wheel: zipfile.ZipFile, path: str) -> Iterable[bytes]:
    with wheel.open(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def list_contents(torch: zipfile.ZipFile) -> dict[str, Iterable[bytes]]:
    """Returns the content of each of the new wheel's files, by path, in the order of writing."""
    contents: dict[str, Iterable[bytes]] = {"huge/a.bin": [os.urandom(1_000_000)] * 4_400}

    for path in torch.namelist():
        is_library = path.startswith("torch/lib/") and ".so" in path
        if is_library and "gfortran" not in path:
            contents[path] = read_chunks(torch, path)

    for number in range(99_000):
        contents[f"huge/include/some/deep/folder/header_{number}.h"] = [b"#pragma once\n"]

    contents[f"{DIST_INFO}/METADATA"] = [METADATA]
    contents[f"{DIST_INFO}/WHEEL"] = [WHEEL]
    return contents


def main() -> None:
    torch_path, output_path = sys.argv[1:]
    with zipfile.ZipFile(torch_path) as torch, zipfile.ZipFile(output_path, "w") as wheel:
        record = [add_file(wheel, path, chunks) for path, chunks in list_contents(torch).items()]
        record.append(f"{DIST_INFO}/RECORD,,\n")
        wheel.writestr(f"{DIST_INFO}/RECORD", "".join(record))


main()
