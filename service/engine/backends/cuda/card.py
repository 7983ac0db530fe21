"""What a program needs of a card."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ...devices.models import Gpu
from ...floats.formats import Array

Step = Callable[[], object]
"""Queues work on the card. All else, such as compiling and planning, was done when the step was made."""


class Allocation(Protocol):
    """Memory aligned to 256 bytes. It is freed with this object."""

    @property
    def ptr(self) -> int: ...


@dataclass(frozen=True)
class Matrices:
    """A batch of matrices as BLAS sees them: column-major, with distances in elements."""

    address: int
    dtype: str
    leading_dimension: int
    batch_stride: int
    is_transposed: bool = False


@dataclass(frozen=True)
class Gemm:
    """c = alpha * op(a) @ op(b), summed in float32, where op(a) is m by k and op(b) is k by n. None of those is 0."""

    m: int
    n: int
    k: int
    alpha: float
    a: Matrices
    b: Matrices
    c: Matrices
    batches: int


class Card(ABC):
    gpu: Gpu

    @abstractmethod
    def allocate(self, nbytes: int) -> Allocation: ...

    @abstractmethod
    def fill(self, address: int, byte: int, nbytes: int) -> None: ...

    @abstractmethod
    def write(self, address: int, source: Array) -> None:
        """Copies a contiguous array to this address on the card. The target of `read` is contiguous too."""

    @abstractmethod
    def read(self, address: int, target: Array) -> None: ...

    @abstractmethod
    def kernel(self, source: Path, name: str, blocks: int, threads: int, arguments: Sequence[bytes]) -> Step: ...

    @abstractmethod
    def gemm(self, product: Gemm) -> Step: ...

    @abstractmethod
    def warm_up(self, steps: Sequence[Step]) -> None:
        """Gets done whatever only the first run of these steps would do. It may run them."""

    @abstractmethod
    def time(self, steps: Sequence[Step]) -> float:
        """Runs the steps to their end, and gives their seconds on the card."""
