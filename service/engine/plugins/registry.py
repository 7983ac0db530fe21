"""A table of ops or backends by name: the built-in ones, and those that entry points add."""

import logging
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import redirect_stdout
from hashlib import sha256
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Protocol, TypeVar

from ...errors import Bf16CheckError, InvalidInput, quote
from .models import Plugin, failure_of
from .trial import parent_has_tried, try_imports

_log = logging.getLogger(__name__)

GROUPS = {"op": "bf16check.ops", "backend": "bf16check.backends"}
NAME = re.compile(r"[a-z][a-z0-9_]*")
_LONGEST_CAUSE = 500

# One for all registries: a plugin's import may reach another registry, from any thread.
_LOADING = threading.RLock()


class Named(Protocol):
    name: str


Item = TypeVar("Item", bound=Named)


class Registry(MutableMapping[str, Item]):
    """Plugins load when the table is first listed, or asked for a name that is not built in.

    They never load at import. So a plugin may import bf16check, whichever of the two is imported first.
    """

    def __init__(self, kind: str, base: type, built_in: Iterable[Item], vet: Callable[[Item], None]) -> None:
        """A plugin must be a `base`. `vet` takes one that is in the table already, and raises if it is unfit."""
        self._kind, self._base, self._vet = kind, base, vet
        self._built_in = {item.name: item for item in built_in}
        self._added: dict[str, Item] = {}
        self._plugins: list[Plugin] | None = None

    def __getitem__(self, name: str) -> Item:
        return self._built_in[name] if name in self._built_in else self._loaded()[name]

    def __setitem__(self, name: str, item: Item) -> None:
        self._built_in[name] = item

    def __delitem__(self, name: str) -> None:
        del self._built_in[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._built_in | self._loaded())

    def __len__(self) -> int:
        return len(self._built_in | self._loaded())

    @property
    def plugins(self) -> Sequence[Plugin]:
        """Each entry point of this kind, loaded or not."""
        self._loaded()
        return self._plugins or ()

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def failure(self, name: str) -> str | None:
        """Why the plugin of this name failed to load, or None where none did."""
        return failure_of(self.plugins, self._kind, name)

    def _loaded(self) -> dict[str, Item]:
        with _LOADING:
            if self._plugins is None:
                self._plugins = []  # What a plugin sees if its own import comes back here.
                try:
                    self._plugins = self._load_all()
                except BaseException:
                    self._plugins, self._added = None, {}
                    raise
            return self._added

    def _load_all(self) -> list[Plugin]:
        installed = entry_points()
        entries = sorted(installed.select(group=GROUPS[self._kind]), key=lambda entry: (entry.name, _package(entry)))
        if not entries:
            return []
        fatal = try_imports(_module(entry) for group in GROUPS.values() for entry in installed.select(group=group))
        plugins = [self._load(entry, self._clash(entry, entries) or fatal[_module(entry)]) for entry in entries]
        if not parent_has_tried():
            for failed in (plugin for plugin in plugins if plugin.error):
                _log.warning(failed.failure)
        return plugins

    def _clash(self, entry: EntryPoint, entries: Sequence[EntryPoint]) -> str | None:
        """Of two plugins with one name neither loads, since the winner would depend on the order of installing."""
        if entry.name in self._built_in:
            return f"bf16check has a built-in {self._kind} of this name. Give the plugin's another."
        rivals = [_package(other) for other in entries if other.name == entry.name and other is not entry]
        return f"{' and '.join(rivals)} adds one of the same name. Uninstall one of them." if rivals else None

    def _load(self, entry: EntryPoint, error: str | None) -> Plugin:
        version = str(entry.dist.version) if entry.dist else "unknown"
        plugin = Plugin(kind=self._kind, name=entry.name, package=_package(entry), version=version, error=error)
        if error:
            return plugin
        try:
            with redirect_stdout(sys.stderr):  # Standard output may be a command's JSON.
                self._added[entry.name] = self._instance(entry)
                self._vet(self._added[entry.name])
            plugin.source = _source_digest(entry.module)
        except KeyboardInterrupt:
            raise
        except BaseException as cause:  # `sys.exit` is no Exception.
            self._added.pop(entry.name, None)
            plugin.error = in_one_line(cause)
        return plugin

    def _instance(self, entry: EntryPoint) -> Item:
        if not NAME.fullmatch(entry.name):
            raise InvalidInput("A name is a small letter, then small letters, digits and underscores.")
        found = entry.load()
        if isinstance(found, type) and issubclass(found, self._base):
            found = found()
        if not isinstance(found, self._base):
            raise InvalidInput(f"{entry.value} is no subclass or instance of bf16check.extend.{self._base.__name__}.")
        item: Item = found  # type: ignore[assignment]
        if item.name != entry.name:
            raise InvalidInput(f"Its `name` is {quote(item.name)}. The entry point must have the same name.")
        return item


def in_one_line(error: BaseException) -> str:
    """Takes whatever a plugin raised, and gives a short sentence that any log and JSON can hold."""
    text = str(error) if isinstance(error, Bf16CheckError) else " ".join(traceback.format_exception_only(error))
    line = " ".join(text.split())[:_LONGEST_CAUSE].encode(errors="backslashreplace").decode()
    return line if line.endswith((".", "?")) else f"{line}."


def _package(entry: EntryPoint) -> str:
    return str(entry.dist.name) if entry.dist else "unknown"


def _module(entry: EntryPoint) -> str:
    """Unlike `entry.module`, it does not raise on a malformed value."""
    return entry.value.partition(":")[0].strip()


def _source_digest(module_name: str) -> str:
    """Of the package that holds the module, or of the module alone where it is in none."""
    module = sys.modules[module_name]
    file = Path(getattr(module, "__file__", None) or "")
    files = sorted(file.parent.rglob("*.py")) if module.__package__ and file.is_file() else [file]
    return sha256(b"".join(each.read_bytes() for each in files if each.is_file())).hexdigest()[:8]
