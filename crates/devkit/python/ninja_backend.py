"""A backend that has Ninja compile every .cu file, MAX_JOBS at a time, into one library."""

import os
import subprocess
import zipfile
from pathlib import Path

WHEEL = "workload-1.0-py3-none-linux_x86_64.whl"
RULES = """
rule compile
  command = nvcc -c -Xcompiler -fPIC $in -o $out
rule link
  command = nvcc -shared $in -o $out
"""


def build_wheel(directory: str, settings: object = None) -> str:
    objects = {f"build/{source.stem}.o": source for source in sorted(Path().glob("*.cu"))}
    steps = [f"build {output}: compile {source}\n" for output, source in objects.items()]
    steps.append(f"build build/kernels.so: link {' '.join(objects)}\n")
    Path("build.ninja").write_text(RULES + "".join(steps))
    subprocess.run(["ninja", "-j", os.environ["MAX_JOBS"]], check=True)
    with zipfile.ZipFile(Path(directory, WHEEL), "w") as wheel:
        wheel.write("build/kernels.so", "kernels.so")
        wheel.writestr("workload-1.0.dist-info/WHEEL", "Tag: py3-none-linux_x86_64\n")
    return WHEEL
