"""Matrix product shapes."""

from dataclasses import dataclass

from ....errors import InvalidInput
from ...tensors.specs import Shape
from .axes import as_matrix, broadcast


@dataclass(frozen=True)
class Product:
    """[*batch, m, k] times [*batch, k, n]."""

    x_shape: Shape
    """X as a stack of matrices, before any transposition. Its batch may be broadcast."""
    y_shape: Shape
    transpose_x: bool
    transpose_y: bool
    batch: Shape
    m: int
    k: int
    n: int
    output_shape: Shape


def _described(shape: Shape, is_transposed: bool) -> str:
    return f"{list(shape)} transposed" if is_transposed else str(list(shape))


def plan_matmul(x: Shape, y: Shape, transpose_x: bool, transpose_y: bool) -> Product:
    """Takes the shapes of matmul's operands, and gives the geometry of their product.

    As in NumPy, a vector is a row on the left and a column on the right. Transposing one changes nothing.
    """
    shapes = f"X {_described(x, transpose_x)} and Y {_described(y, transpose_y)}"
    if not x or not y:
        raise InvalidInput(f"matmul takes no 0-d tensor: got {shapes}.")
    x_shape, transpose_x = ((1, *x), False) if len(x) == 1 else (x, transpose_x)
    y_shape, transpose_y = ((*y, 1), False) if len(y) == 1 else (y, transpose_y)
    m, k = x_shape[:-3:-1] if transpose_x else x_shape[-2:]
    y_rows, n = y_shape[:-3:-1] if transpose_y else y_shape[-2:]
    if k != y_rows:
        raise InvalidInput(f"{shapes} do not fit: {k} columns against {y_rows} rows.")
    batch = broadcast(x_shape[:-2], y_shape[:-2])
    if batch is None:
        raise InvalidInput(f"The batches of {shapes} do not broadcast.")
    rows, columns = (m,) if len(x) > 1 else (), (n,) if len(y) > 1 else ()
    output_shape = batch + rows + columns
    return Product(x_shape, y_shape, transpose_x, transpose_y, batch, m, k, n, output_shape)


def plan_flattened(x: Shape, y: Shape, x_split: int, y_split: int, names: tuple[str, str]) -> Product:
    """Gives the geometry of `mul` and `fc`: each operand becomes a matrix whose columns start at its split."""
    for name, shape, split in zip(names, (x, y), (x_split, y_split), strict=True):
        if split >= len(shape):
            raise InvalidInput(
                f"{name} {list(shape)} has too few dimensions to start its columns at {split} (num_col_dims)."
            )
    (m, k), (y_rows, n) = as_matrix(x, x_split), as_matrix(y, y_split)
    if k != y_rows:
        raise InvalidInput(
            f"{names[0]} {list(x)} and {names[1]} {list(y)} do not fit: "
            f"as matrices they are {[m, k]} and {[y_rows, n]}."
        )
    return Product((m, k), (k, n), False, False, (), m, k, n, x[:x_split] + y[y_split:])
