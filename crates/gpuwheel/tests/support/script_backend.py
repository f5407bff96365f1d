"""A build backend that runs `build.sh`, then packs `*.so` and the `demo` folder into a wheel."""

import subprocess
import sys
import zipfile
from pathlib import Path

# A test changes this line to get a wheel that is tagged for one version of Python.
HAS_EXTENSION_MODULE = False

CPYTHON = f"cp3{sys.version_info.minor}"
TAG = f"{CPYTHON}-{CPYTHON}-linux_x86_64" if HAS_EXTENSION_MODULE else "py3-none-linux_x86_64"
NAME = f"demo-1.0-{TAG}.whl"
METADATA = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
WHEEL = f"Wheel-Version: 1.0\nTag: {TAG}\n"


def build_wheel(directory, settings=None):
    subprocess.run(["sh", "-e", "build.sh"], check=True)
    with zipfile.ZipFile(Path(directory, NAME), "w", zipfile.ZIP_DEFLATED) as wheel:
        for library in [*Path().glob("*.so"), *Path().glob("demo/**/*.*")]:
            wheel.write(library)
        wheel.writestr("demo-1.0.dist-info/METADATA", METADATA)
        wheel.writestr("demo-1.0.dist-info/WHEEL", WHEEL)
    return NAME
