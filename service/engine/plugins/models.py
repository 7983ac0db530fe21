"""A plugin, as hosts and runs list it."""

from collections.abc import Iterable

from pydantic import Field

from ...models import ResponseModel


class Plugin(ResponseModel):
    """One op or backend that another package adds."""

    kind: str = Field(examples=["op", "backend"])
    name: str = Field(description="Of the op or backend.")
    package: str
    version: str = Field(description="Of the package.")
    source: str | None = Field(None, description="A digest of its Python files, as edits may leave the version alone.")
    error: str | None = Field(None, description="Why it failed to load.")

    @property
    def release(self) -> str:
        """The package, with all that tells one build of it from another."""
        build = "not loaded" if self.error else f"source {self.source}"
        return f"{self.package} {self.version} ({build})"

    @property
    def failure(self) -> str:
        return f"The {self.kind} plugin '{self.name}' of {self.package} {self.version} failed to load: {self.error}"


def release_of(plugins: Iterable[Plugin], kind: str, name: str) -> str | None:
    """The release of the loaded plugin that provides this op or backend, or None where no plugin does."""
    loaded = (each for each in plugins if not each.error)
    return next((each.release for each in loaded if (each.kind, each.name) == (kind, name)), None)


def failure_of(plugins: Iterable[Plugin], kind: str, name: str) -> str | None:
    """Why the plugins for this op or backend failed to load, or None where none did."""
    return " ".join(each.failure for each in plugins if each.error and (each.kind, each.name) == (kind, name)) or None
