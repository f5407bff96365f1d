"""Loads one of a wheel's modules or libraries: load_module.py REQUEST.json ANSWER.json."""

import importlib
import importlib.machinery
import importlib.util
import json
import os
import site
import sys
import traceback
from typing import Any

NO_ENTRY_POINT = "does not define module export function"


def load_substitutes(substitutes: "dict[str, str]") -> None:
    """Load a substitute for each library that the loader does not find by its name."""
    import ctypes

    # One substitute may need another that comes later, so the list is tried twice.
    for name, path in [*substitutes.items(), *substitutes.items()]:
        for candidate in (name, path):
            try:
                ctypes.CDLL(candidate)
                break
            except OSError:
                continue


def load(name: str, file: "str | None") -> None:
    """Import a module. If a file is given, load it without running its package's Python code."""
    if file is None:
        importlib.import_module(name)
        return
    loader = importlib.machinery.ExtensionFileLoader(name, file)
    spec = importlib.machinery.ModuleSpec(name, loader, origin=file)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(sys.modules[name])


def attempt(request: "dict[str, Any]") -> "dict[str, object]":
    """Load what the request names, and describe how that went."""
    if request["imports_torch"]:
        try:
            importlib.import_module("torch")
        except Exception as error:
            traceback.print_exc()
            return {"outcome": "no-torch", "error": f"{type(error).__name__}: {error}"}
    if request["substitutes"]:
        load_substitutes(request["substitutes"])
    try:
        load(request["module"], request["file"])
    except ModuleNotFoundError as error:
        traceback.print_exc()
        return {"outcome": "no-module", "name": error.name or ""}
    except BaseException as error:
        if NO_ENTRY_POINT not in str(error):
            traceback.print_exc()
            return {"outcome": "raised", "error": f"{type(error).__name__}: {error}"}
        return {"outcome": "loaded"}
    return {"outcome": "imported"}


def main() -> None:
    request_path, answer_path = sys.argv[1:]
    with open(request_path, encoding="utf-8") as file:
        request = json.load(file)
    if request["site"]:
        # This also runs the wheel's own `.pth` files, and no others.
        site.addsitedir(request["site"])
    sys.path.extend(request["extra_sys_path"])
    answer = attempt(request)
    with open(answer_path, "w", encoding="utf-8") as file:
        json.dump(answer, file)
    sys.stdout.flush()
    sys.stderr.flush()
    # A library that talks to a GPU may hang or crash as Python shuts down.
    os._exit(0)


main()
