"""Prints facts about this interpreter as JSON. It never imports torch, which takes seconds."""

import sys

# `-c` puts the current folder first, where a project's own modules would shadow these.
sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import os  # noqa: E402
import sysconfig  # noqa: E402
from importlib.util import find_spec  # noqa: E402


def package_dir(name: str) -> "str | None":
    spec = find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


paths = sysconfig.get_paths()
site_dirs = [
    os.path.abspath(entry)
    for entry in sys.path
    if os.path.isdir(entry) and entry != paths["stdlib"] and not entry.endswith("lib-dynload")
]
facts = {
    "executable": sys.executable,
    "version": ".".join(map(str, sys.version_info[:3])),
    "abi": sysconfig.get_config_var("SOABI"),
    "stdlib": paths["stdlib"],
    "site_dirs": site_dirs,
    "has_headers": os.path.isfile(os.path.join(paths["include"], "Python.h")),
    "has_pip": package_dir("pip") is not None,
}
print("\n" + json.dumps({"python": facts, "torch_dir": package_dir("torch")}))
