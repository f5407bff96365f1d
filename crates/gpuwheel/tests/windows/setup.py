"""Compiles through Ninja with the commands that torch's extension builder writes on Windows."""

import os
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CUDA_HOME = Path(os.environ.get("CUDA_HOME", ""))
TARGETS = " ".join(f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (75, 80, 90))
RULES = f"""
rule compile
  command = cl /showIncludes /nologo /O2 /MD /Zi $includes -c $in /Fo$out
  deps = msvc
rule cuda_compile
  depfile = $out.d
  deps = gcc
  command = $nvcc -MD -MF $out.d -Xcompiler /MD $includes -c $in -o $out {TARGETS}
"""


def escape_for_ninja(path):
    return str(path).replace(":", "$:").replace(" ", "$ ")


class BuildWithNinja(build_ext):
    def build_extensions(self):
        self.compiler.compile = self.compile_with_ninja
        super().build_extensions()

    def compile_with_ninja(self, sources, output_dir, include_dirs, **_):
        folder = Path(output_dir).absolute()
        includes = [f"-I{path}" for path in include_dirs + self.compiler.include_dirs]
        lines = [f"nvcc = {os.environ.get('PYTORCH_NVCC')}"]
        lines += [f"includes = {subprocess.list2cmdline(includes)}", RULES]
        objects = []
        for source in map(os.path.abspath, sources):
            # An object's path repeats its source's, as it does for a source given in full.
            objects.append(folder / Path(source[3:]).with_suffix(".obj"))
            rule = "cuda_compile" if source.endswith(".cu") else "compile"
            object_path = escape_for_ninja(objects[-1])
            lines.append(f"build {object_path}: {rule} {escape_for_ninja(source)}")
        # Many Windows programs cannot open a longer path.
        assert all(len(str(path)) < 260 for path in objects), objects
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "build.ninja").write_text("\n".join(lines) + "\n")
        subprocess.run(["ninja", "-j", os.environ["MAX_JOBS"]], cwd=folder, check=True)
        return list(map(str, objects))


sources = sorted(str(path) for path in Path("src").iterdir() if path.suffix in (".c", ".cu"))
extension = Extension(
    "demo",
    sources,
    libraries=os.environ.get("DEMO_LIBRARIES", "").split(),
    library_dirs=[str(CUDA_HOME / "lib/x64")],
)
setup(packages=[], ext_modules=[extension], cmdclass={"build_ext": BuildWithNinja})
