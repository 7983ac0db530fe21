"""The files behind --junit and --markdown."""

from pathlib import Path

from ..errors import Bf16CheckError, InvalidInput, quote


def clear_reports(*paths: Path | None) -> None:
    """Empties the files before the work: a path that cannot be written costs no run, and no old green report stays."""
    for path in filter(None, paths):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # /dev/stdout may lead to the job's own log.
            path.open("ab" if path.is_relative_to("/dev") and path.is_symlink() else "wb").close()
        except OSError as error:
            raise InvalidInput(f"Cannot write {quote(path)}: {error.strerror}.") from None


def write_report(path: Path, content: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise Bf16CheckError(f"Cannot write {quote(path)}: {error.strerror}.") from None
