"""Follows docs/tutorial.md from top to bottom: it saves each file, and types each line."""

import re

import pytest

from tests.docs.pages import ROOT, assert_console_works

PAGE = (ROOT / "docs" / "tutorial.md").read_text()


@pytest.mark.extras  # It starts five Python processes.
def test_each_step_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    steps = re.findall(r"^```(python|console)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    for language, text in steps:
        if language == "python":
            (tmp_path / re.match(r"# (\w+\.py)\n", text)[1]).write_text(text)
        else:
            assert_console_works(text, tmp_path)
    assert [language for language, _ in steps].count("console") == 5
