"""The attributes of attention."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..attributes import Attributes, Real, Size


class AttentionAttributes(Attributes):
    scale: Annotated[Real | None, Field(description="Multiplies Q K^T. Null for width ** -0.5")] = None
    causal: Annotated[
        Literal["none", "top_left", "bottom_right"],
        Field(description="The corner of the scores where the diagonal ends: PyTorch's or FlashAttention's"),
    ] = "none"
    window: Annotated[Size, Field(description="With `causal`: the keys seen, the diagonal included. 0 is all")] = 0
    softcap: Annotated[Real, Field(ge=0, description="Scores become c * tanh(s / c), before the mask. 0 is off")] = 0

    @model_validator(mode="after")
    def _window_has_a_diagonal(self) -> Self:
        if self.window and self.causal == "none":
            raise ValueError("a window counts back from the diagonal, so it needs causal=top_left or bottom_right")
        return self
