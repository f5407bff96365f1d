"""A setup.py that builds its kernel only if torch sees a GPU."""

import importlib

import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

# gpuwheel cannot find this import by reading the file.
importlib.import_module("psutil")

extensions = []
if torch.cuda.is_available():
    major, minor = torch.cuda.get_device_capability()
    flags = {"nvcc": [f"-arch=sm_{major}{minor}"]}
    extensions.append(CUDAExtension("prober", ["kernel.cu"], extra_compile_args=flags))

setup(name="prober", ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
