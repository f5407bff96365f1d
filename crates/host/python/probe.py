"""Prints facts about this interpreter as one line of JSON.

The script never imports torch, because that takes seconds. It only reports where torch is.
"""

import sys

# Python puts the current folder on its path as "". Remove it, so that a project's own modules
# cannot shadow the imports below.
sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import os  # noqa: E402
import platform  # noqa: E402
import sysconfig  # noqa: E402
from importlib.util import find_spec  # noqa: E402

IS_WINDOWS = os.name == "nt"
INSTALL_PATHS = sysconfig.get_paths()


def find_package_dir(name: str) -> "str | None":
    """Returns the folder of an installed package, without importing the package."""
    spec = find_spec(name)
    if spec and spec.origin:
        return os.path.dirname(spec.origin)
    return None


def find_site_dirs() -> "list[str]":
    """Returns the folders on the import path, except those of the standard library."""
    standard_dirs = [os.path.normcase(INSTALL_PATHS["stdlib"]), os.path.normcase(sys.base_prefix)]
    site_dirs = []
    for entry in sys.path:
        holds_standard_extensions = entry.endswith(("lib-dynload", "DLLs"))
        is_standard = holds_standard_extensions or os.path.normcase(entry) in standard_dirs
        if os.path.isdir(entry) and not is_standard:
            site_dirs.append(os.path.abspath(entry))
    return site_dirs


def cpu_architecture() -> str:
    """Returns the architecture that this interpreter runs as, under the name that Linux uses."""
    # On Windows, platform.machine() names the hardware even under emulation, so the platform tag
    # is used. On macOS the tag is of no use, because it may be `universal2`.
    name = sysconfig.get_platform().rpartition("-")[2] if IS_WINDOWS else platform.machine()
    return {"amd64": "x86_64", "arm64": "aarch64", "win32": "x86"}.get(name, name)


def abi_tag() -> str:
    """Returns the tag in the file names of extension modules, such as `cp312-win_amd64`."""
    soabi = sysconfig.get_config_var("SOABI")
    if soabi:
        return str(soabi)
    # Before Python 3.13, Windows has no SOABI. Its suffix looks like `.cp312-win_amd64.pyd`.
    return str(sysconfig.get_config_var("EXT_SUFFIX")).split(".")[1]


def macos_deployment_target() -> "str | None":
    target = sysconfig.get_config_var("MACOSX_DEPLOYMENT_TARGET")
    return str(target) if target else None


def can_build_extensions() -> bool:
    """Returns whether Python.h is installed and, on Windows, the import library too."""
    if IS_WINDOWS and not os.path.isdir(os.path.join(sys.base_prefix, "libs")):
        return False
    # Apple's Python reports an include folder that does not exist, and keeps headers in `Headers`.
    header_dirs = [INSTALL_PATHS["include"], os.path.join(sys.base_prefix, "Headers")]
    return any(os.path.isfile(os.path.join(folder, "Python.h")) for folder in header_dirs)


facts = {
    "executable": sys.executable,
    "version": ".".join(map(str, sys.version_info[:3])),
    "abi": abi_tag(),
    "machine": cpu_architecture(),
    "oldest_macos": macos_deployment_target(),
    "stdlib": INSTALL_PATHS["stdlib"],
    "site_dirs": find_site_dirs(),
    "has_headers": can_build_extensions(),
    "has_pip": find_package_dir("pip") is not None,
}
# Start a new line, in case a start-up hook has printed something without ending its line.
print("\n" + json.dumps({"python": facts, "torch_dir": find_package_dir("torch")}))
