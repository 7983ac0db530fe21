"""Sums that are kept too narrow, or that lose terms."""

from functools import partial

import numpy as np
from ml_dtypes import bfloat16

from ..kernels import kernel, sums
from ..kernels.roundings import nearest
from ..zoo import fault, faults

LOW = "low_precision_accumulation"
IN_BFLOAT16 = sums.kept_in(bfloat16)
NARROW = kernel(add_up=IN_BFLOAT16)


def _narrow_tree(terms):
    return sums.pairwise(terms.astype(bfloat16)).astype(np.float32)


def _whole_vectors(length, width):
    """A sum shorter than one vector takes the scalar path, and loses nothing."""
    return length - length % width or length


def _product_without_tail(x, y):
    depth = _whole_vectors(x.shape[-1], 8)
    return x[..., :depth] @ y[..., :depth, :]


def _product_without_last(x, y):
    depth = x.shape[-1] - 1 or 1
    return x[..., :depth] @ y[..., :depth, :]


def _product_by_tiles(combine, width):
    return lambda x, y: combine(
        np.stack([x[..., k : k + width] @ y[..., k : k + width, :] for k in range(0, max(x.shape[-1], 1), width)])
    )


def _split(x, y, parts):
    return _product_by_tiles(lambda sums: nearest(sums, bfloat16).sum(0), max(-(-x.shape[-1] // parts), 1))(x, y)


def _overlapping_last_vector(terms):
    rest = len(terms) % 8
    return terms[: len(terms) - rest].sum(0) + terms[-8:].sum(0) if rest else terms.sum(0)


# fmt: off
FAULTS = [
    fault("reduce_sum.narrow_accumulator", LOW, "512 ones add up to 256 (jax-ml/ml_dtypes#63)", NARROW),
    fault("softmax.narrow_denominator", LOW, "The denominator stalls (pytorch/executorch#20090)", NARROW),
    fault("lookup_table_v2.narrow_scatter.grad", LOW, "Repeated ids add in bfloat16 (tenstorrent/tt-metal#53386)",
          NARROW),
    fault("conv2d_transpose.narrow_overlap_add", LOW, "Overlapping windows add in bfloat16", NARROW),
    *faults("reduce_mean.narrow_accumulator sum.narrow_accumulator log_softmax.narrow_denominator "
            "layer_norm.narrow_moments rms_norm.narrow_squares matmul.narrow_accumulator conv2d.narrow_accumulator "
            "pool2d.narrow_accumulator sgd.narrow_repeated_rows elementwise_add.narrow_broadcast.grad "
            "layer_norm.narrow_sums.grad softmax.narrow_sums.grad fc.narrow_sums.grad conv2d.narrow_sums.grad "
            "pool2d.narrow_overlap_add.grad", LOW, "Keeps its sums in bfloat16", NARROW),
    *faults("reduce_sum.narrow_accumulator.float16 matmul.narrow_accumulator.float16", f"{LOW} float16_intermediate",
            "Keeps its sums in float16, where they stall or overflow", kernel(add_up=sums.kept_in(np.float16))),
    fault("reduce_sum.narrow_tree", LOW, "Adds pairwise, in bfloat16", kernel(add_up=_narrow_tree)),
    fault("reduce_mean.narrow_shuffles", LOW, "Lanes add in float32, but exchange their sums in bfloat16",
          kernel(add_up=sums.lanes(32, outer=_narrow_tree))),
    fault("reduce_sum.narrow_atomics", LOW, "Each block of 256 adds its float32 sum to the bfloat16 output",
          kernel(add_up=sums.blocked(256, outer=IN_BFLOAT16))),
    fault("matmul.narrow_split_k", LOW, "Two partial products are stored in bfloat16 (modular/modular#7165)",
          kernel(product=partial(_split, parts=2))),
    fault("matmul.narrow_split_in_eight", LOW, "Eight partial products are stored in bfloat16",
          kernel(product=partial(_split, parts=8))),
    *faults("matmul.drops_last_term fc.drops_last_term conv2d.drops_last_term matmul.drops_last_term.grad", "tail",
            "The loop over K ends one early", kernel(product=_product_without_last)),
    fault("mul.narrow_between_tiles", LOW, "The accumulator goes through the output after every 64 terms",
          kernel(product=_product_by_tiles(IN_BFLOAT16, 64))),
    *faults("reduce_sum.drops_last_terms rms_norm.drops_last_terms", "tail", "Adds whole vectors of 8 only",
            kernel(add_up=lambda terms: terms[: _whole_vectors(len(terms), 8)].sum(0))),
    *faults("matmul.drops_last_terms conv2d.drops_last_terms", "tail", "The loop over K has no remainder",
            kernel(product=_product_without_tail)),
    fault("reduce_mean.counts_terms_twice", "tail", "The last vector is moved back to fit, and not masked",
          kernel(add_up=_overlapping_last_vector)),
    *faults("reduce_sum.first_block_only softmax.first_block_only layer_norm.first_block_only", None,
            "One thread a term, and 1,024 threads at most", kernel(add_up=lambda terms: terms[:1024].sum(0))),
    fault("fc.last_tile_wins", None, "Each tile of 256 terms overwrites the accumulator",
          kernel(product=_product_by_tiles(lambda parts: parts[-1], 256))),
    fault("sum.first_eight_only", None, "Its table of pointers holds eight tensors",
          kernel(add_up=lambda terms: terms[:8].sum(0))),
    *faults("lookup_table.lost_update.grad sgd.lost_update pool2d.lost_update.grad elementwise_mul.lost_update.grad",
            None, "Stores where it should add atomically, so the last writer wins",
            kernel(add_up=lambda terms: terms[-1])),
]
# fmt: on
