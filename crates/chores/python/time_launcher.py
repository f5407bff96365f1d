"""A build backend that measures what gpuwheel's launcher adds to a compile.

It puts a copy of the launcher in front of an nvcc that does nothing, and times calls with and
without the launcher. It is a backend so that the launcher has a running governor to talk to.
The two median times, in milliseconds, are written to medians.json.
"""

import json
import os
import shutil
import statistics
import subprocess
import time
import zipfile
from pathlib import Path

RUNS = 300
WHEEL_NAME = "idle-1-py3-none-linux_x86_64.whl"
LAUNCHER = "bin/nvcc"
IDLE_NVCC = "bin/nvcc-real"

# A command line as long as that of a real project.
ARCHITECTURES = [75, 80, 86, 89, 90, 100, 103, 120, 121]
NVCC_ARGS = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in ARCHITECTURES]
NVCC_ARGS += [f"-I/project/include/{number}" for number in range(30)]
NVCC_ARGS += ["-std=c++17", "--threads", "4", "-c", "kernel.cu", "-o", "kernel.o"]


def install_launcher_and_idle_nvcc() -> None:
    Path("bin").mkdir()
    for name in ["nvcc", "gpuwheel-launcher.json"]:
        shutil.copy(Path(os.environ["CUDA_HOME"], "bin", name), "bin")

    Path("idle.c").write_text("int main(void) { return 0; }")
    subprocess.run(["cc", "idle.c", "-o", IDLE_NVCC], check=True)


def time_in_milliseconds(program: str) -> float:
    start = time.perf_counter()
    subprocess.run([program, *NVCC_ARGS], check=True)
    return (time.perf_counter() - start) * 1000


def build_wheel(directory: str, settings: object = None) -> str:
    install_launcher_and_idle_nvcc()

    launcher_times = []
    direct_times = []
    for _ in range(RUNS):
        launcher_times.append(time_in_milliseconds(LAUNCHER))
        direct_times.append(time_in_milliseconds(IDLE_NVCC))
    medians = [statistics.median(launcher_times), statistics.median(direct_times)]
    Path("medians.json").write_text(json.dumps(medians))

    with zipfile.ZipFile(Path(directory, WHEEL_NAME), "w") as wheel:
        wheel.writestr("idle-1.dist-info/WHEEL", "Tag: py3-none-linux_x86_64\n")
    return WHEEL_NAME
