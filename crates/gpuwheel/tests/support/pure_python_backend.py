"""A build backend whose wheel holds one module, named after the project.

The module's `built_with` maps each package of the build environment to its version.
`tool.dynamic-requires` in pyproject.toml lists requirements that only the backend asks for.
"""

import zipfile
from importlib.metadata import distributions
from pathlib import Path

import tomllib

PYPROJECT = tomllib.loads(Path("pyproject.toml").read_text())


def get_requires_for_build_wheel(config_settings=None):
    return PYPROJECT.get("tool", {}).get("dynamic-requires", [])


def build_wheel(directory, config_settings=None, metadata_directory=None):
    project = PYPROJECT["project"]
    module = project["name"].replace("-", "_")
    stem = f"{module}-{project['version']}"
    headers = [f"Name: {project['name']}", f"Version: {project['version']}"]
    headers += [f"Requires-Dist: {name}" for name in project.get("dependencies", [])]
    built_with = {package.name: package.version for package in distributions()}
    source = f"version = {project['version']!r}\nbuilt_with = {built_with}\n"

    with zipfile.ZipFile(Path(directory, f"{stem}-py3-none-any.whl"), "w") as wheel:
        wheel.writestr(f"{module}.py", source)
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(["Metadata-Version: 2.1", *headers]))
        wheel.writestr(
            f"{stem}.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        )
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return f"{stem}-py3-none-any.whl"
