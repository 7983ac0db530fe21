"""Follows docs/pytest.md: it saves the file, and types each line."""

import re

import pytest

from tests.docs.pages import assert_console_blocks_work, blocks

PAGE = "docs/pytest.md"


@pytest.mark.extras  # It starts four Python processes.
def test_each_line_prints_what_the_page_shows(server, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    # This plugin alone, whether or not the environment has its entry point.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "bf16check.pytest_plugin")
    for code in blocks(PAGE, "python"):
        (tmp_path / re.match(r"# (\w+\.py)\n", code)[1]).write_text(code)
    assert_console_blocks_work(PAGE, server, tmp_path)
