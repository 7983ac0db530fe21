"""Installing the project as a user would, away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def copy_of_the_project(target, names):
    """Building leaves files beside the source, so it never happens in the checkout."""
    target.mkdir()
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, target / name)
    return target


def pip(environment, *arguments):
    """Runs this Python's pip on the environment. To give that a pip of its own would take seconds."""
    return run(sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments)


def pip_install(environment, *what):
    """Makes the environment where there is none, and gives its `bin`."""
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip(environment, "install", "--no-compile", "-c", ROOT / "constraints.txt", *what)
    return environment / "bin"


def assert_converts_and_checks(http):
    assert http.post("/v1/convert", content="[1, 0.33333]").json()["hex"] == ["0x3f80", "0x3eab"]
    assert http.post("/v1/checks/softmax.large_logits/run").json()["status"] == "passed"
    assert http.post("/v1/runs?gate=true&results=none").json()["counts"]["passed"] > 200
    for page in ("/", "/docs", "/static/swagger/swagger-ui-bundle.js"):
        assert http.get(page).status_code == 200
