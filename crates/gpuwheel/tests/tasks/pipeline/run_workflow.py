"""Imitates GitHub Actions after a tag is pushed: runs the workflow's Linux jobs for one cell.

The argument is a part of the cell's name. A "context" maps names such as `matrix.os` to values.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

RUNS_DIR = Path(".runs").resolve()
ARTIFACTS_DIR = RUNS_DIR / "artifacts"
WORKFLOW = yaml.safe_load(Path(".github/workflows/wheels.yml").read_text())


def evaluate(expression, context):
    """Evaluates a GitHub expression as Python, in which the workflow's operators mean the same."""
    code = expression.replace("&&", " and ").replace("||", " or ")
    names = r"\b(?:github|matrix|needs|steps|env|inputs)\.[\w.-]+"
    code = re.sub(names, lambda name: repr(context.get(name[0], "")), code)
    return eval(code.strip(), {"fromJSON": json.loads, "format": str.format})


def expand(templates, context):
    """Replaces each `${{ expression }}` in the values of a mapping."""

    def replacement(match):
        value = evaluate(match[1], context)
        return json.dumps(value) if isinstance(value, bool) else value

    return {
        key: re.sub(r"\$\{\{(.*?)\}\}", replacement, str(template))
        for key, template in templates.items()
    }


def prefixed(prefix, values):
    return {f"{prefix}.{key}": value for key, value in values.items()}


def run_gpuwheel_action(action_dir, inputs, env, workspace):
    """Runs the step of gpuwheel's action that calls gpuwheel, and returns its outputs."""
    action = yaml.safe_load((action_dir / "action.yml").read_text())
    defaults = {name: spec["default"] for name, spec in action["inputs"].items()}
    step = next(step for step in action["runs"]["steps"] if step.get("id") == "task")

    outputs_file = RUNS_DIR / "outputs"
    outputs_file.write_text("")
    step_env = expand(step["env"], prefixed("inputs", defaults | inputs))
    step_env |= {"GITHUB_ACTION_PATH": str(action_dir), "GITHUB_OUTPUT": str(outputs_file)}
    subprocess.run(["bash", "-ec", step["run"]], env=env | step_env, cwd=workspace, check=True)
    return dict(line.split("=", 1) for line in outputs_file.read_text().splitlines())


def run_step(step, context, env, workspace):
    """Runs or imitates one step, and returns its outputs."""
    action = step["uses"].split("@")[0]
    inputs = expand(step.get("with", {}), context)
    if action == "actions/checkout":
        subprocess.run(["git", "clone", "-q", ".", workspace], check=True)
    elif action == "actions/upload-artifact":
        shutil.copytree(workspace / inputs["path"], ARTIFACTS_DIR / inputs["name"])
    elif action == "actions/download-artifact":
        for artifact in ARTIFACTS_DIR.glob(inputs.get("name") or inputs["pattern"]):
            shutil.copytree(artifact, workspace / inputs["path"], dirs_exist_ok=True)
    elif action == "pypa/gh-action-pypi-publish":
        print("published", *os.listdir(workspace / "dist"))
    elif action != "actions/setup-python":
        return run_gpuwheel_action(workspace / action, inputs, env, workspace)
    return {}


def run_job(name, job, context):
    """Runs a job's steps in a new workspace, and returns the job's outputs."""
    workspace = RUNS_DIR / name
    workspace.mkdir()

    declared_env = expand(WORKFLOW["env"] | job.get("env", {}), context)
    context = context | prefixed("env", declared_env)
    runner_env = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": str(RUNS_DIR / "summary"),
        "RUNNER_TEMP": str(RUNS_DIR),
    }
    env = os.environ | declared_env | runner_env

    for step in job["steps"]:
        if evaluate(step.get("if", "True"), context):
            outputs = run_step(step, context, env, workspace)
            context |= prefixed(f"steps.{step.get('id')}.outputs", outputs)
    return expand(job.get("outputs", {}), context)


def choose_matrix_row(name, job, context):
    """Returns the Linux row that the argument names, or nothing for a job without a matrix."""
    if "strategy" not in job:
        return {}
    expression = job["strategy"]["matrix"].removeprefix("${{").removesuffix("}}")
    rows = evaluate(expression, context)["include"]
    print(len(rows), name, "jobs", flush=True)
    return next(row for row in rows if row["os"] == "linux" and sys.argv[1] in row["build_name"])


def main():
    # The action does not install gpuwheel if GitHub's cache has restored it to this place.
    (RUNS_DIR / "gpuwheel-bin/bin").mkdir(parents=True)
    (RUNS_DIR / "gpuwheel-bin/bin/gpuwheel").symlink_to(os.environ["GPUWHEEL"])

    context = {"github.ref_type": "tag", "github.event_name": "push"}
    for name, job in WORKFLOW["jobs"].items():
        row = choose_matrix_row(name, job, context)
        outputs = run_job(name, job, context | prefixed("matrix", row))
        context |= prefixed(f"needs.{name}.outputs", outputs)
    print((RUNS_DIR / "summary").read_text())


main()
