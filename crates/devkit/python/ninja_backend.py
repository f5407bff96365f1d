"""A build backend that compiles every .cu file into one library with Ninja, MAX_JOBS at a time."""

import os
import subprocess
import zipfile
from pathlib import Path

WHEEL_NAME = "workload-1.0-py3-none-linux_x86_64.whl"
LIBRARY = "build/kernels.so"
NINJA_RULES = """
rule compile
  command = nvcc -c -Xcompiler -fPIC $in -o $out
rule link
  command = nvcc -shared $in -o $out
"""


def write_ninja_file() -> None:
    statements = []
    object_files = []
    for source in sorted(Path().glob("*.cu")):
        object_file = f"build/{source.stem}.o"
        statements.append(f"build {object_file}: compile {source}\n")
        object_files.append(object_file)
    statements.append(f"build {LIBRARY}: link {' '.join(object_files)}\n")

    Path("build.ninja").write_text(NINJA_RULES + "".join(statements))


def build_wheel(directory: str, settings: object = None) -> str:
    write_ninja_file()
    subprocess.run(["ninja", "-j", os.environ["MAX_JOBS"]], check=True)

    with zipfile.ZipFile(Path(directory, WHEEL_NAME), "w") as wheel:
        wheel.write(LIBRARY, "kernels.so")
        wheel.writestr("workload-1.0.dist-info/WHEEL", "Tag: py3-none-linux_x86_64\n")
    return WHEEL_NAME
