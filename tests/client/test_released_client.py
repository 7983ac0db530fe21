"""The released client and command, from the repository's history, against today's server."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.servers import clean_environment

RELEASE = "98b0aa4"
ROOT = Path(__file__).parents[2]
FAILING_UPLOADS = {
    "nan_lost": ("relu", {"inputs": {"X": ["NaN", 1]}, "outputs": {"Out": [0, 1]}}),
    "tie_shares": ("reduce_max", {"inputs": {"X": [3, 3, 1], "Out@GRAD": 2}, "outputs": {"X@GRAD": [0, 0, 0]}}),
}
"""By the cause that each fails with. The release does not know `tie_shares`."""


@pytest.fixture
def released(tmp_path):
    """A folder from which `bf16check` imports as it was released."""
    if not shutil.which("git"):
        pytest.skip("git is not installed.")
    command = ["git", "archive", "--format=zip", "--prefix=bf16check/", f"{RELEASE}:service"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout lacks the released commit {RELEASE}: {archive.stderr.decode().strip()}")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(tmp_path / "released")
    return tmp_path / "released"


def test_a_program_for_the_release_works(released, server, http, tmp_path):
    expected_uploads = []
    for cause, (op, upload) in FAILING_UPLOADS.items():
        findings = http.post(f"/v1/ops/{op}/verify", json=upload | {"dtype": "float32"}).json()["findings"]
        assert cause in [finding["cause"] for finding in findings]
        expected_uploads.append(["failed", [finding["kind"] for finding in findings], 1])
    (tmp_path / "uploads.json").write_text(json.dumps(list(FAILING_UPLOADS.values())))
    host = {"devices": [{"id": "cpu", "name": "A"}, {"id": "cuda:0", "name": "B"}]}
    posted = http.post("/v1/runs/posted", json={"results": [{"op": "graph", "status": "passed"}], "host": host}).json()

    environment = clean_environment()
    environment["PYTHONPATH"] = os.pathsep.join([str(released), environment["PYTHONPATH"]])
    command = [sys.executable, Path(__file__).with_name("released_program.py"), server.url, posted["id"]]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)

    assert Path(seen["package"]).is_relative_to(released)
    assert seen["checks"] == len(http.get("/v1/checks").json()["checks"])
    assert (seen["right function"], seen["wrong function"]) == (["passed", []], ["failed", ["overflow"]])
    assert (seen["run"], seen["skip"]) == (["passed", []], ["skipped", []])
    assert seen["uploads"] == expected_uploads
    assert any(cause not in kinds for cause, (_, kinds, _) in zip(FAILING_UPLOADS, seen["uploads"], strict=True))
    assert (seen["runs"], seen["comparisons"]) == ([0, 1], [0, 1, 1])
    assert seen["posted"] == [True, "passed", 0]
    for name, words in (("devices", "cpu"), ("convert", "0x3eab")):
        status, printed = seen[name]
        assert (status, words in printed) == (0, True)
