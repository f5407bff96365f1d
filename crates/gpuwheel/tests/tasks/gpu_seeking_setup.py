"""Builds its kernel only for a GPU that it sees, and imports a module out of sight."""

import importlib

import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

importlib.import_module("psutil")

extensions = []
if torch.cuda.is_available():
    major, minor = torch.cuda.get_device_capability()
    flags = {"nvcc": [f"-arch=sm_{major}{minor}"]}
    extensions.append(CUDAExtension("seeker", ["kernel.cu"], extra_compile_args=flags))

setup(name="seeker", ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
