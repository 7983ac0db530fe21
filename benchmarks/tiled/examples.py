"""For each fault, an input on which it shows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array
from .fault import Fault

Shape = tuple[int, ...]
Maker = Callable[[np.dtype], Array]


@dataclass(frozen=True)
class Example:
    """Inputs by slot, in the order in which the kernel takes them. A bare shape stands for normal values.

    With `room`, the kernel also gets `out`, which so many more elements follow in memory.
    """

    inputs: Mapping[str, Shape | Maker]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    room: int | None = None

    def tensors(self, dtype: np.dtype) -> dict[str, Array]:
        return {
            slot: (given if callable(given) else _normal(given, seed=seed))(dtype)
            for seed, (slot, given) in enumerate(self.inputs.items(), 1)
        }


def example(fault: Fault, length: int | None = None) -> Example:
    """Gives the fault's example. One with a threshold lies at it, unless another `length` is given."""
    name = fault.name.partition(".")[2]
    return _FIXED[name] if fault.threshold is None else _BY_LENGTH[name](length or fault.threshold[1])


def _normal(shape: Shape, *, mean: float = 0, last: float | None = None, seed: int = 0) -> Maker:
    """`last` replaces the last column, so that one element more or less is felt."""

    def make(dtype: np.dtype) -> Array:
        values = np.random.default_rng(seed).standard_normal(shape, np.float32) + np.float32(mean)
        if last is not None:
            values[..., -1] = last
        return values.astype(dtype)

    return make


def _view(shape: Shape, of: Callable[[Array], Array]) -> Maker:
    return lambda dtype: of(_normal(shape)(dtype))


def _ids(shape: Shape, count: int) -> Maker:
    return lambda _: np.random.default_rng(0).integers(count, size=shape)


def _norm_grad(shape: Shape, width: int, **attrs: Any) -> Example:
    return Example({"Y@GRAD": shape, "X": shape, "Scale": (width,)}, attrs)


def _pool_grad(output: Shape, image: Shape, **attrs: Any) -> Example:
    return Example({"Out@GRAD": output, "X": image}, attrs)


_RATE = _normal((1,), last=0.5)

_BY_LENGTH: dict[str, Callable[[int], Example]] = {
    "one_block": lambda n: Example({"X": _normal((1, n), last=3)}),
    "grad_one_vector_per_thread": lambda n: Example({"Y@GRAD": _normal((1, n), last=999), "X": (1, n)}),
    "widest_instance": lambda n: Example({"X": _normal((1, n), last=99)}),
    "blocks_not_rescaled": lambda n: Example({"X": _normal((1, n), last=30)}),
    "positions_past_grid": lambda n: Example({"X": (2, n)}, {"axis": 0}),
    "stray_log_in_long_rows": lambda n: Example({"X": (1, n)}),
    "second_stage_is_one_block": lambda n: Example({"X": _normal((n,), last=999)}),
    "thread_keeps_last_value": lambda n: Example({"X": _view((n,), lambda x: -np.sort(-x))}),
    "batch_past_grid": lambda n: Example({"X": (n, 1, 2), "Y": (2, 1)}),
    "split_k_adds_in_output_dtype": lambda n: Example({"X": (16, n), "Y": (n, 16)}),
    "unfold_past_grid": lambda n: Example({"Input": (1, 1, 1, n), "Filter": (1, 1, 1, 1)}),
    "packed_channels_lose_bits": lambda n: Example({"Input": (1, n, 4, 4), "Filter": (2, n, 1, 1)}),
    "grad_batch_counter_wraps": lambda n: Example(
        {"Output@GRAD": (n, 1, 1, 1), "Input": (n, 1, 1, 1), "Filter": (1, 1, 1, 1)}
    ),
    "window_loop_ends_at_64": lambda n: Example(
        {"X": _normal((1, 2, 1, n), last=9)}, {"pooling_type": "max", "ksize": [1, n]}
    ),
    "wide_rows_cut": lambda n: Example({"W": (3, n), "Ids": _ids((4,), 3)}),
    "vector_loop_never_stores": lambda n: Example({"Param": (n,), "Grad": (n,), "LearningRate": _RATE}),
    "folded_grid_reads_only_x": lambda n: Example({"X": (n,), "Y": (1,)}),
    "one_grid_dimension": lambda n: Example({"X": (n,)}),
    "inputs_past_argument_limit": lambda n: Example({f"X.{index}": (2,) for index in range(n)}),
}

_FIXED: dict[str, Example] = {
    "masked_lanes_in_variance": Example({"X": _normal((2, 24), mean=3)}),
    "misaligned_vector_loads": Example({"X": _view((33,), lambda x: x[1:].reshape(2, 16))}),
    "grad_scratch_pitch": Example(
        {
            "Y@GRAD": _normal((65537, 2, 2), mean=1),
            "X": lambda dtype: _normal((65537, 4), last=3)(dtype).reshape(-1, 2, 2),
            "Scale": (4,),
        }
    ),
    "grad_assumes_matrix": _norm_grad((2, 3, 8), 8, begin_norm_axis=2),
    "two_warp_band": Example({"X": (2, 400)}),
    "column_stride_dropped": Example({"X": _view((3, 16), lambda x: x[:, ::2])}),
    "grad_term_along_columns": _norm_grad((2048, 2), 2),
    "grad_overwrites_upstream": _norm_grad((3, 8), 8),
    "max_of_first_subgroups": Example({"X": _normal((2, 257), last=100)}),
    "odd_width_band": Example({"X": (2, 781)}),
    "grad_bands_past_powers_of_two": Example({"Out@GRAD": (2, 300), "X": (2, 300)}),
    "output_at_input_pitch": Example({"X": _view((3, 8), lambda x: x[:, :5])}, room=16),
    "butterfly_drops_warps": Example({"X": _normal((96,), mean=1)}),
    "small_view_copied_flat": Example({"X": lambda dtype: _normal((4, 6), last=9)(dtype)[:, :5]}, {"reduce_all": True}),
    "deep_tile_not_clipped": Example({"X": (16, 32767), "Y": (32767, 16)}),
    "second_wave_out_of_phase": Example({"X": (114 * 128 + 1, 2), "Y": (2, 1)}),
    "single_row_ignores_batch": Example({"X": (2, 1, 4), "Y": (2, 4, 3)}),
    "one_batch_stride": Example({"X": _view((2, 4, 3, 5), lambda x: x.swapaxes(1, 2)), "Y": (5, 2)}),
    "alpha_lost_for_matrices": Example({"X": (3, 4), "Y": (4, 2)}, {"alpha": 0.5}),
    "grad_unaligned_tail": Example({"Out@GRAD": (2, 200), "X": (2, 3), "Y": (3, 200)}),
    "epilogue_per_split": Example({"Input": (2, 2048), "W": (2048, 4)}, {"activation_type": "relu"}),
    "last_tile_group_dropped": Example({"Input": (2, 3), "W": (3, 1025)}),
    "partial_batch_tile": Example({"Input": (33, 1, 3, 3), "Filter": (2, 1, 2, 2)}),
    "dilated_depthwise_skipped": Example(
        {"Input": (1, 2, 6, 6), "Filter": (2, 1, 3, 3)}, {"groups": 2, "dilations": [2, 2]}
    ),
    "activation_before_residual": Example(
        {"Input": (1, 2, 3, 3), "Filter": (2, 2, 1, 1), "Bias": (2,), "ResidualData": (1, 2, 3, 3)},
        {"fuse_activation": "relu"},
    ),
    "grad_groups_interleaved": Example(
        {"Output@GRAD": (1, 2, 3, 3), "Input": (1, 4, 3, 3), "Filter": (2, 2, 1, 1)}, {"groups": 2}
    ),
    "first_groups_bias": Example({"Input": (1, 2, 3, 3), "Filter": (2, 2, 2, 2), "Bias": (4,)}, {"groups": 2}),
    "adaptive_end_rounded_down": Example(
        {"X": (1, 2, 10, 10)}, {"pooling_type": "avg", "ksize": [3, 3], "adaptive": True}
    ),
    "grad_index_in_float16": _pool_grad(
        (1, 1, 24, 24), (1, 1, 48, 48), pooling_type="max", ksize=[2, 2], strides=[2, 2]
    ),
    "grad_counts_overhang": _pool_grad(
        (1, 1, 3, 3), (1, 1, 5, 5), pooling_type="avg", ksize=[2, 2], strides=[2, 2], ceil_mode=True, exclusive=False
    ),
    "grad_nhwc_ignores_padding": _pool_grad(
        (1, 4, 4, 2), (1, 4, 4, 2), pooling_type="avg", ksize=[3, 3], paddings=[1, 1], data_format="NHWC"
    ),
    "grad_sorted_path_ignores_padding": Example(
        {"Out@GRAD": (3073, 2), "W": (5, 2), "Ids": _ids((3073,), 5)}, {"padding_idx": 0}
    ),
    "grad_last_tile_not_cleared": Example({"Out@GRAD": (4, 2), "W": (33, 2), "Ids": _ids((4, 1), 33)}),
    "gradient_read_row_major": Example({"Param": (3, 4), "Grad": _view((4, 3), np.transpose), "LearningRate": _RATE}),
    "equal_counts_skip_broadcast": Example({"X": (3, 1), "Y": (1, 3)}),
    "grad_upstream_read_flat": Example(
        {"Out@GRAD": _view((3, 1), lambda x: np.broadcast_to(x, (3, 4))), "X": (3, 4), "Y": (3, 4)}
    ),
    "permuted_read_in_memory_order": Example({"X": _view((4, 3), np.transpose)}),
    "grad_branch_from_output": Example({"Out@GRAD": (16,), "X": (16,)}, {"alpha": -2.0}),
    "storage_offset_ignored": Example({"X": _view((4, 3), lambda x: x[1:])}, {"out_dtype": "float32"}),
    "last_vector_overruns": Example({"X": (80,)}, {"scale": 2.0}, room=64),
    "addends_in_first_layout": Example({"X.0": (3, 4), "X.1": _view((4, 3), np.transpose)}),
}
