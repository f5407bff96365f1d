"""Calls one PEP 517 hook: call_backend.py REQUEST.json ANSWER.json."""

import importlib
import json
import os
import signal
import sys
from types import FrameType
from typing import Any


def end_group(number: int, _frame: "FrameType | None") -> None:
    """Take the compilers along; this signal also arrives when gpuwheel is killed."""
    signal.signal(number, signal.SIG_DFL)
    os.killpg(0, number)


def main() -> None:
    request_path, answer_path = sys.argv[1:]
    with open(request_path, encoding="utf-8") as file:
        request = json.load(file)
    signal.signal(signal.SIGTERM, end_group)

    sys.path[:1] = [os.path.abspath(entry) for entry in request["backend_path"]]
    module, _, attributes = request["backend"].partition(":")
    backend: Any = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)

    # As with pip, a key given once is a string and a repeated one is a list.
    settings = {
        key: values[0] if len(values) == 1 else values
        for key, values in request["settings"].items()
    }
    if request["wheel_dir"]:
        answer = backend.build_wheel(request["wheel_dir"], settings)
    elif hasattr(backend, "get_requires_for_build_wheel"):
        answer = list(backend.get_requires_for_build_wheel(settings))
    else:
        answer = []
    with open(answer_path, "w", encoding="utf-8") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main()
