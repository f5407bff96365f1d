"""Copies the device code of a wheel's DLLs into a ZIP file whose entries cuobjdump can read.

Usage: extract_fatbins.py WHEEL OUTPUT_ZIP
"""

import struct
import sys
from zipfile import ZipFile

PE_HEADER_POINTER = 0x3C
PE_HEADER_SIZE = 24
SECTION_HEADER_SIZE = 40


def sections(dll):
    """Yields the name and content of each section of a PE file."""
    (pe_header,) = struct.unpack_from("<I", dll, PE_HEADER_POINTER)
    section_count, optional_header_size = struct.unpack_from("<6xH12xH", dll, pe_header)
    section_table = pe_header + PE_HEADER_SIZE + optional_header_size
    for index in range(section_count):
        section_header = section_table + SECTION_HEADER_SIZE * index
        name, size, offset = struct.unpack_from("<8sI8xI", dll, section_header)
        yield name, dll[offset : offset + size]


with ZipFile(sys.argv[1]) as wheel, ZipFile(sys.argv[2], "w") as output:
    dll_paths = [path for path in wheel.namelist() if path.endswith(".dll")]
    for path in dll_paths:
        for name, content in sections(wheel.read(path)):
            # PE cuts `.nv_fatbin` to eight bytes.
            if name == b".nv_fatb":
                output.writestr(f"{path}.so", content)
