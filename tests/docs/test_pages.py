import re
import subprocess
import sys
from typing import get_args

import pytest

from bf16check import Client
from bf16check.engine.graphs.rules import RULES
from bf16check.engine.ops import OPS
from bf16check.engine.ops.pytorch_names import OPS_BY_PYTORCH_NAME
from bf16check.engine.tensors.layouts import LAYOUTS
from bf16check.engine.verdict.report import FindingKind
from bf16check.runs.posted_request import PostedRequest
from bf16check.runs.request import RunRequest
from bf16check.settings import Settings
from tests.docs.pages import ROOT, assert_console_blocks_work, assert_shows, blocks, run_python
from tests.servers import clean_environment

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("service", "your-kernel", "optest", "ops", "conversion", "devices")),
        "docs/architecture.md",
        *(pytest.param(f"docs/{name}.md", marks=pytest.mark.extras) for name in ("runs", "ci", "sizes", "search")),
        "docs/memory.md",
        "docs/graphs.md",
        "docs/transformer.md",
        *(pytest.param(f"docs/{name}.md", marks=pytest.mark.extras) for name in ("fp8", "checkpoints")),
    ],
)
def test_shell_lines_print_what_the_page_shows(page, server, tmp_path):
    assert_console_blocks_work(page, server, tmp_path)


@pytest.mark.extras
@pytest.mark.parametrize("pipeline", blocks("docs/ci.md", "yaml"), ids=["github", "gitlab"])
def test_a_pipelines_line_writes_its_reports(pipeline, server, tmp_path):
    [line] = re.findall(r"bf16check run .*", pipeline)
    variables = {"GITHUB_STEP_SUMMARY": "summary", "GITHUB_REF_NAME": "a b", "CI_COMMIT_REF_NAME": "a b"}
    command, environment = f"{sys.executable} -m {line}", clean_environment(url=server.url) | variables
    subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, check=True)
    assert '<property name="label.branch" value="a b"' in (tmp_path / "out.xml").read_text()
    assert (tmp_path / "summary").exists() == ("SUMMARY" in line)


@pytest.mark.parametrize("example", [pytest.param(0, marks=pytest.mark.extras), 1])
def test_the_readmes_kernels_pass(example):
    assert run_python(f"{blocks('README.md', 'python')[example]}\nprint('done')") == "done\n"


@pytest.mark.extras
def test_the_page_for_pytorch_prints_what_it_shows():
    page = "docs/pytorch.md"
    assert_shows(run_python("".join(blocks(page, "python")[:2])), "".join(blocks(page, "text")[:2]))


@pytest.mark.extras
def test_its_triton_kernel_runs_in_the_interpreter(tmp_path):
    folder, script = ROOT / ".venv-all" / "triton", tmp_path / "example.py"  # Triton reads a kernel's source file.
    assert folder.exists(), "`make test-all` installs Triton."
    script.write_text(blocks("docs/pytorch.md", "python")[2])
    code = f"import runpy, sys; sys.path.append({str(folder)!r}); runpy.run_path({str(script)!r})"
    assert_shows(run_python(code), blocks("docs/pytorch.md", "text")[2])


@pytest.mark.parametrize("example", [0, 1, pytest.param(2, marks=pytest.mark.extras)])
def test_python_examples_print_what_the_page_shows(example):
    page = "docs/your-kernel.md"
    assert_shows(run_python(blocks(page, "python")[example]), blocks(page, "text")[example])


@pytest.mark.extras
@pytest.mark.parametrize(
    "page", ["docs/sizes.md", "docs/search.md", "docs/attention.md", "docs/audit.md", "docs/fp8.md"]
)
def test_a_pages_example_prints_what_it_shows(page):
    assert_shows(run_python(blocks(page, "python")[0]), blocks(page, "text")[0])


def test_the_page_on_memory_prints_what_it_shows_and_names_every_layout():
    page = "docs/memory.md"
    assert_shows(run_python("".join(blocks(page, "python"))), "".join(blocks(page, "text")))
    assert [name for name in LAYOUTS if f"`{name}`" not in (ROOT / page).read_text()] == []


def test_the_python_clients_page_prints_what_it_shows_and_names_every_method(server, tmp_path):
    page = "docs/python.md"
    # One process for all examples, and the shared server in place of new workers.
    setup = f"import os; os.chdir({str(tmp_path)!r}); os.environ['BF16CHECK_URL'] = {server.url!r}\n"
    assert_shows(run_python(setup + "".join(blocks(page, "python"))), "".join(blocks(page, "text")))
    text = (ROOT / page).read_text()
    assert [name for name in vars(Client) if not name.startswith("_") and f"`{name}(" not in text] == []


def test_the_tables_are_complete():
    listed = {
        "ops": OPS,
        "graphs": RULES,
        "your-kernel": OPS_BY_PYTORCH_NAME,
        "verdict": get_args(FindingKind),
        "production": map(str.upper, Settings.model_fields),
        "runs": RunRequest.model_fields | PostedRequest.model_fields,
    }
    for page, names in listed.items():
        text = (ROOT / "docs" / f"{page}.md").read_text()
        assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    for name, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], (name, anchor)
    assert page == "README.md" or f"({page})" in (ROOT / "README.md").read_text()
