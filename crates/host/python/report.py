"""Prints one line of JSON with the installed packages and what torch reports about itself."""

import sys

# Python puts the current folder on its path as "". Remove it, so that a project's own modules
# cannot shadow the imports below.
sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import platform  # noqa: E402
from collections.abc import Callable  # noqa: E402
from importlib import import_module, metadata, util  # noqa: E402
from pathlib import Path  # noqa: E402
from types import ModuleType  # noqa: E402


def run_queries(queries: "dict[str, Callable[[], object]]") -> "dict[str, str]":
    """Calls each function, and returns the results as text under the same labels.

    A query is left out if its result is empty, or if this version of torch lacks the attribute.
    Any other exception becomes the query's result.
    """
    results = {}
    for label, query in queries.items():
        try:
            value = query()
        except AttributeError:
            continue
        except Exception as error:
            value = f"{type(error).__name__}: {error}"
        if value not in (None, ""):
            results[label] = str(value)
    return results


def describe_devices(backend: ModuleType) -> str:
    """Describes the GPUs of `backend`, which is `torch.cuda` or `torch.xpu`."""
    if not backend.is_available():
        return ""
    indexes = range(backend.device_count())
    return "; ".join(str(backend.get_device_properties(index)) for index in indexes)


def import_torch() -> None:
    import_module("torch")


def describe_torch() -> "dict[str, str]":
    """Returns facts about torch and the GPUs, or the reason why torch cannot be imported."""
    if not util.find_spec("torch"):
        return {}
    import_failure = run_queries({"import": import_torch})
    if import_failure:
        return import_failure

    torch = import_module("torch")
    dnn_library = "MIOpen" if getattr(torch.version, "hip", None) else "cuDNN"
    return run_queries(
        {
            "debug build": lambda: torch.version.debug,
            "commit": lambda: torch.version.git_version,
            "C++11 ABI": lambda: torch.compiled_with_cxx11_abi(),
            "built with CUDA": lambda: torch.version.cuda,
            "built with ROCm": lambda: torch.version.rocm,
            "built with HIP": lambda: torch.version.hip,
            "built with oneAPI": lambda: torch.version.xpu,
            "built for": lambda: torch._C._cuda_getArchFlags() or torch._C._xpu_getArchFlags(),
            dnn_library: lambda: torch.backends.cudnn.version(),
            "CUDA or ROCm is available": lambda: torch.cuda.is_available(),
            "XPU is available": lambda: torch.xpu.is_available(),
            "MPS is available": lambda: torch.backends.mps.is_available(),
            "XNNPACK is available": lambda: import_module("torch.backends.xnnpack").enabled,
            "devices": lambda: describe_devices(torch.cuda) or describe_devices(torch.xpu),
        }
    )


def list_packages() -> "list[str]":
    """Returns pip's packages and then conda's, each with its version."""
    pip_packages = {f"{dist.metadata['Name']}=={dist.version}" for dist in metadata.distributions()}
    conda_records = Path(sys.prefix, "conda-meta").glob("*.json")
    conda_packages = {f"{record.stem} (conda)" for record in conda_records}
    return sorted(pip_packages, key=str.lower) + sorted(conda_packages)


def describe_c_library() -> "list[str]":
    name, version = platform.libc_ver()
    return [f"{name} {version}"] if name else []


report = {"system": describe_c_library(), "packages": list_packages(), "torch": describe_torch()}
# Start a new line, in case torch or a start-up hook has printed something without ending its line.
print("\n" + json.dumps(report))
