"""What the pages say about the source is true of it."""

import ast
import re
import tomllib

import pytest

from tests.docs.pages import ROOT, assert_shows, blocks

SERVICE = ROOT / "service"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYOUT = (ROOT / "docs" / "development.md").read_text().partition("\n## Layout\n")[2].partition("\n## ")[0]
# "Adding an op" has its reader write this one.
NOT_YET_WRITTEN = {"service/engine/ops/softsign.py"}


def test_the_layout_has_a_line_for_each_folder_and_top_level_module_and_for_nothing_else():
    folders = {f"{path.parent.relative_to(SERVICE)}/" for path in SERVICE.glob("*/**/__init__.py")}
    expected = {folder for folder in folders if not re.match(r"engine/backends/.", folder)}
    expected |= {path.name for path in SERVICE.glob("*.py")}
    first_cells = re.findall(r"^\| (`.*?) \|", LAYOUT, re.MULTILINE)
    assert set(re.findall(r"`(.+?)`", " ".join(first_cells))) == expected


def test_the_layout_shows_the_layers_that_import_linter_holds():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    held = [" > ".join(contract["layers"]) for contract in contracts if contract["type"] == "layers"]
    assert re.findall(r"^(?:service|engine): +(.*)", LAYOUT, re.MULTILINE) == held


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_path_that_a_page_names_exists(page):
    paths = re.findall(r"(?<![\w/-])((?:service|tests|benchmarks)/[\w/.]*[\w/])", page.read_text())
    assert [path for path in paths if path not in NOT_YET_WRITTEN and not (ROOT / path).exists()] == []


def defined_in(file):
    """The file's functions and classes, and its methods as `Class.method`."""
    for node in ast.parse((SERVICE / file).read_text()).body:
        if hasattr(node, "name"):
            yield node.name
            yield from (f"{node.name}.{member.name}" for member in node.body if hasattr(member, "name"))


def test_each_function_on_the_tensors_way_is_in_the_file_that_the_architecture_names():
    rows = re.findall(r"^\| `(.+?)` \| (.+?) \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)
    assert len(rows) > 30
    for file, names in rows:
        assert set(re.findall(r"`(.+?)`", names)) <= set(defined_in(file)), file


def test_the_architectures_python_prints_what_it_shows(capsys):
    [code] = blocks("docs/architecture.md", "python")
    exec(code, {})
    assert_shows(capsys.readouterr().out, blocks("docs/architecture.md", "text")[-1])
