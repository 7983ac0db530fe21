import contextlib
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bf16check.cli.main import main
from tests.conversion.files import checkpoint, converted, loaded, npy, npz
from tests.servers import clean_environment

MODEL = checkpoint({"format": "pt"}, **{"w": np.float32([0.1, 1e-45]), "red\x1b[31m": np.ones(1), "ids": np.arange(2)})


@pytest.fixture(params=["here", "on a server"])
def run(request, monkeypatch, capsysbinary, tmp_path):
    """Runs the command in a folder of its own, and gives its exit status, output and errors."""
    where = ["--url", request.getfixturevalue("server").url] if request.param == "on a server" else []
    monkeypatch.delenv("BF16CHECK_URL", raising=False)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["bf16check", "convert", *where, *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as end:
            main()
        output, errors = capsysbinary.readouterr()
        return end.value.code, output, errors.decode()

    return run


def test_numbers_are_shown_as_a_table(run):
    status, output, _ = run("0.33333", "-0", "1e+39")
    assert (status, output.decode().split()[:8]) == (
        0,
        ["Bits", "bfloat16", "0x3eab", "0.333984375", "0x8000", "-0.0", "0x7f80", "inf"],
    )
    assert b"2 inexact, 1 overflowed" in output


def test_every_option_reaches_the_conversion(run):
    options = ["--from", "fp32", "--to", "fp16", "--rounding", "toward_zero", "--shape", "2,1", "--json"]
    answer = json.loads(run("--bits", "0x3f801fff,1073741824", *options)[1])
    assert (answer["hex"], answer["shape"]) == (["0x3c00", "0x4000"], [2, 1])


def test_a_file_is_written_in_the_format_of_its_suffix_and_skipped_lines_are_told(run):
    Path("my table, 2.csv").write_text("x;y\n1,5;2\n")
    assert run("my table, 2.csv", "-o", "out.npy") == (0, b"", "bf16check: warning: Skipped line 1: 'x;y'.\n")
    assert np.load("out.npy").tolist() == [0x3FC0, 0x4000]


@pytest.mark.parametrize(
    ("arguments", "output", "is_warned"),
    [
        (["1,5"], b"1.0 5.0", True),
        (["--bits", "16256,16384"], b"1.0 2.0", False),
        (["0x1.8p+1", "-2.5f"], b"3.0 -2.5", False),
        (["0x3f8e", "0x4000"], b"1.109375 2.0", False),
    ],
)
def test_typed_numbers_are_read_as_they_are_spelt(run, arguments, output, is_warned):
    _, printed, errors = run(*arguments, "--output", "text")
    assert (printed.split(), "decimal mark" in errors) == (output.split(), is_warned)


def test_a_pipe_carries_the_inputs_format(run):
    assert loaded(run(stdin=npy(np.ones(2)))[1]).tolist() == [0x3F80] * 2
    assert (
        run("-", "--rounding", "stochastic", "--seed", "3", stdin=MODEL)[1]
        == (converted(MODEL, rounding="stochastic", seed=3)[0])
    )


def test_the_report_is_a_table_in_which_names_stay_text(run):
    rows = [row.split() for row in run("--output", "report", stdin=MODEL)[1].decode().splitlines()]
    assert ["w", "2", "2", "0", "1", "0", "9.77e-05", "1"] in rows
    assert [r"'red\x1b[31m'", "1", "0", "0", "0", "0", "0", "0"] in rows
    assert rows[-1] == ["Not", "converted:", "ids"]


def test_a_failure_keeps_the_earlier_file_and_leaves_no_other(run):
    Path("out.npz").write_bytes(b"earlier")
    damaged = npz(good=np.zeros(9), bad=np.ones(9999)).replace(b"\xf0\x3f", b"\xf1\x3f", 1)
    status, _, errors = run("-o", "out.npz", stdin=damaged)
    assert (status, "CRC" in errors) == (2, True)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"out.npz": b"earlier"}


def test_replacing_a_file_keeps_its_mode_and_a_link_to_it(run):
    Path("real.csv").touch(0o600)
    Path("link.csv").symlink_to("real.csv")
    run("1", "2", "-o", "link.csv")
    assert (Path("real.csv").read_text(), Path("real.csv").stat().st_mode & 0o777) == ("1.0\n2.0\n", 0o600)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.npy"], "'missing.npy' is neither a file nor a number"),
        (["a.npy", "b.npy"], "name a result with -o"),
        (["a.npy", "-o", "a.npy"], "would replace its source"),
        (["a.npy", "-o", "nowhere/b.npy"], "a folder that exists"),
        (["a.npy", "--output", "b.npy"], "use -o"),
        (["a.npy", "--bits"], "--bits is for typed numbers"),
        (["1", "--rounding", "up"], "'nearest_even'"),
        (["1,,2"], "a cell is empty"),
        (["--bits", "3f80"], "Write 0x3f80"),
        (["1/3"], "Write a fraction as a decimal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_usage_is_status_2_with_the_cause(run, arguments, cause):
    Path("a.npy").write_bytes(npy(np.ones(1)))
    status, output, errors = run(*arguments)
    assert (status, output, cause in errors) == (2, b"", True)


def test_a_terminal_gets_a_progress_bar_and_the_report_of_a_large_file(tmp_path):
    np.save(tmp_path / "large.npy", np.zeros(2**23, np.float32))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "bf16check", "convert", tmp_path / "large.npy"]
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=clean_environment() | {"TERM": "xterm"}
    ) as job:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
            while more := reader.read(4096):
                shown += more
    assert job.returncode == 0
    assert all(part in shown for part in (b"Converting", b"100%", b"Overflowed", b"8388608"))


def test_a_suffix_gives_its_own_format_or_is_refused(run):
    Path("x.npy").write_bytes(npy(np.float32([[1, 2], [3, 4]])))
    assert run("x.npy", "-o", "y.tsv")[0] == 0
    assert Path("y.tsv").read_text() == "1.0\t2.0\n3.0\t4.0\n"
    status, _, errors = run("x.npy", "-o", "y.pt")
    assert (status, ".pt files are not written" in errors, Path("y.pt").exists()) == (2, True, False)


def test_a_block_format_is_shown_with_its_scales(run):
    status, output, _ = run("0.3", "13", "--to", "mxfp4", "--scale-rule", "rceil")
    assert (status, output.decode().splitlines()[2].split()) == (0, ["0x05", "12.0"])
    assert b"Scales, float8_e8m0fnu [1]: 4.0" in output
