"""Where in a model an audited call was made."""

from pydantic import Field

from ...models import ResponseModel


class Place(ResponseModel):
    phase: str = Field(description="forward, backward or optimiser.")
    module: str | None = Field(None, description="Such as GPT2Model.h.0.ln_1, or the optimiser's class.")
    source: str | None = Field(None, description="The file and line. A gradient has those of its forward op.")

    def __str__(self) -> str:
        return f"{self.module or 'no module'}, {self.phase}{f', {self.source}' if self.source else ''}"
