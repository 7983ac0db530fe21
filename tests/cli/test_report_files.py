import resource
from contextlib import contextmanager

import pytest
from junitparser import JUnitXml

from bf16check.cli.report_files import clear_reports, write_report
from bf16check.errors import Bf16CheckError


@contextmanager
def room_for(size):
    """Python ignores SIGXFSZ, so a write past the limit fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_until_the_real_reports_come_the_files_tell_of_an_error(tmp_path):
    (junit := tmp_path / "out.xml").write_text("An earlier job's green report")
    clear_reports(junit, markdown := tmp_path / "new" / "summary.md")
    [[case]] = JUnitXml.fromfile(junit)
    assert (case.is_error, markdown.read_text().splitlines()[0]) == (True, "## bf16check: error")
    write_report(junit, b"The real one")
    assert junit.read_text() == "The real one"


@pytest.mark.parametrize("room", [0, 100, 1000])
def test_a_full_disk_leaves_no_empty_or_partial_report(tmp_path, room):
    (junit := tmp_path / "out.xml").write_text("An earlier job's green report")
    with room_for(room):
        clear_reports(junit, None)
        is_there_at_first = junit.exists()
        with pytest.raises(Bf16CheckError, match="Cannot write"):
            write_report(junit, bytes(2000))
    assert (is_there_at_first, junit.exists()) == (room == 1000, False)
