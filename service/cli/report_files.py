"""The files behind --junit and --markdown. None is ever left empty, cut short, or green from an earlier job."""

import errno
from contextlib import suppress
from pathlib import Path

from ..errors import Bf16CheckError, InvalidInput, quote

_NO_REPORT = "bf16check ended without writing this report. Its output says why."
_NO_MARKDOWN = f"## bf16check: error\n\n{_NO_REPORT}\n"
_NO_JUNIT = f"""<?xml version="1.0" encoding="utf-8"?>
<testsuites name="bf16check" tests="1" failures="0" errors="1" skipped="0">
  <testsuite name="bf16check" tests="1" failures="0" errors="1" skipped="0">
    <testcase name="run" classname="bf16check"><error message="{_NO_REPORT}" type="error"/></testcase>
  </testsuite>
</testsuites>
"""


def clear_reports(junit: Path | None, markdown: Path | None) -> None:
    """Writes reports of an error before the work, for the real ones to replace. So a bad path costs no run."""
    for path, placeholder in ((junit, _NO_JUNIT), (markdown, _NO_MARKDOWN)):
        if path is None:
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
        except OSError as error:
            kind = Bf16CheckError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InvalidInput
            raise kind(_cannot_write(path, error)) from None
        if not _is_stream(path):
            with suppress(Bf16CheckError):  # The verdict is still worth printing, and there may be room by then.
                write_report(path, placeholder.encode())


def write_report(path: Path, content: bytes) -> None:
    """Writes the whole report, or removes the file and raises."""
    is_stream = _is_stream(path)
    try:
        with path.open("ab" if is_stream else "wb") as file:
            file.write(content)
    except OSError as error:
        if not is_stream:
            with suppress(OSError):
                path.resolve().unlink()
        raise Bf16CheckError(_cannot_write(path, error)) from None


def _is_stream(path: Path) -> bool:
    """Tells a pipe or a device from a file. /dev/stdout may lead to a file, which is then the job's own log."""
    is_descriptor = path.is_symlink() and any(map(path.absolute().is_relative_to, ("/dev", "/proc")))
    return is_descriptor or (path.exists() and not path.is_file())


def _cannot_write(path: Path, error: OSError) -> str:
    return f"Cannot write {quote(path)}: {error.strerror}."
