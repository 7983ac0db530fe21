"""Commands import only what they use, and their help is plain. benchmarks/startup.py has the times."""

import json
import re
import subprocess
import sys

from typer.testing import CliRunner

from bf16check.cli.main import app
from tests.servers import clean_environment

LOADED_AFTER_EACH = """
import contextlib, io, json, sys
import typer

before = set(sys.modules)
from bf16check.cli.main import main

for arguments in json.loads(sys.argv[1]):
    sys.argv = ["bf16check", *arguments]
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            main()
        except SystemExit as end:
            assert not end.code, arguments
    print(json.dumps(sorted(set(sys.modules) - before)))
"""


def libraries(modules):
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"bf16check", "typer"}


def test_each_command_loads_no_more_than_it_uses(server, tmp_path):
    (case := tmp_path / "case.json").write_text('{"X": [1], "Out": [1]}')
    url = ["--url", server.url]
    commands = [["--version"], ["run", "--help"], ["devices", *url], ["run", "--select", "relu.basic", *url]]
    commands += [["compare", "latest", "latest", *url], ["verify", "relu", str(case), *url]]
    command = [sys.executable, "-c", LOADED_AFTER_EACH, json.dumps(commands)]
    printed = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, check=True).stdout
    version, help, *_, remote = map(json.loads, printed.splitlines())
    assert (libraries(version), len(version) < 60) == (set(), True)
    assert libraries(help) & {"pydantic_settings", "httpx", "numpy"} == set()
    assert libraries(remote) & {"numpy", "ml_dtypes", "fastapi", "pebble"} == set()


def test_help_shows_flags_as_flags():
    for command in ([], *([each.callback.__name__] for each in app.registered_commands)):
        shown = CliRunner().invoke(app, [*command, "--help"]).stdout
        assert (re.search(r"--help\s+Show", shown) is not None, "bool" in shown) == (True, False), shown
