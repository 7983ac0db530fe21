"""The mistakes that attention kernels are known for, each as changes to the right model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ....floats.formats import FLOAT16, FLOAT32, Array, FloatFormat
from ....floats.rounding import round_nearest_even, round_toward_zero
from ....ops.geometry.attention import Band
from ...report import FindingKind
from ..mistakes.mistake import HALVES, rounded_to
from .model import row_peaks
from .sample import Sample

TILES = (16, 32, 64, 128, 256, 512)
_SPLITS = (1024, 2048, 4096)
_MOST_HEADS = 8
_FINITE_MASKS = (-1e4, -5e4, -65504, -1e5, -1e6, -1e9)

KINDS: dict[str, FindingKind] = {
    **dict.fromkeys(("mask_off_by_one", "causal_alignment", "mask_ignored", "missing_rescale"), "wrong_variant"),
    **dict.fromkeys(("key_dropped", "key_repeated", "padding_lanes", "tail"), "tail"),
    **dict.fromkeys(("rounded_scores", "low_precision_accumulation"), "low_precision_accumulation"),
    **dict.fromkeys(("narrow_intermediate", "float16_intermediate"), "float16_intermediate"),
    "wrong_head": "layout",
    "wrong_variant": "wrong_variant",
    "scale_error": "scale_error",
}


@dataclass(frozen=True)
class Mistake:
    cause: str
    phrase: str
    """Follows "matches"."""
    changes: Mapping[str, Any]


def mistakes(s: Sample) -> Iterator[Mistake]:
    """Yields the likeliest first, since different mistakes may give the same output."""
    for family in (_of_the_band, _of_the_mask, _of_heads, _of_tails, _of_the_formula, _of_rescaling, _of_precision):
        yield from family(s)


def _of_the_band(s: Sample) -> Iterator[Mistake]:
    attrs, band, sizes = s.evidence.case.attrs, s.heads.band, s.sizes
    if attrs.causal == "none":
        return

    def with_band(cause: str, phrase: str, lowest: int = 0, highest: int = 0) -> Mistake:
        return Mistake(cause, phrase, s.masking(Band(band.lowest + lowest, band.highest + highest, band.keys)))

    if gap := sizes.keys - sizes.queries:
        other, shift = ("bottom_right", gap) if attrs.causal == "top_left" else ("top_left", -gap)
        yield with_band("causal_alignment", f"the causal alignment {other}, where {attrs.causal} is due", shift, shift)
    # A lone query that misses its last key shows no diagonal.
    for step in (1, -1) if sizes.queries > 1 else ():
        phrase = "a diagonal that " + ("lets each query see the next key" if step > 0 else "hides each query's own key")
        yield with_band("mask_off_by_one", phrase, highest=step)
        yield with_band("mask_off_by_one", phrase, step, step)
    for step in (1, -1) if attrs.window else ():
        yield with_band("mask_off_by_one", f"a window of {attrs.window + step} keys, not {attrs.window}", -step)
    everything = sizes.keys + sizes.queries
    yield with_band("mask_ignored", "attention without the window", -everything)
    yield with_band("mask_ignored", "attention without the causal rule", -everything, everything)
    yield with_band("mask_ignored", "a window without the causal rule", highest=everything)
    if gap:
        yield with_band("causal_alignment", f"a window that is aligned {other}, unlike the diagonal", shift)
    (first, end), key = band.ends(s.queries), np.arange(sizes.keys)
    unbanded = s.masking(Band(-everything, everything, band.keys))
    for tile in TILES:
        for start, stop in ((first, -(-end // tile) * tile), (first // tile * tile, end)):
            is_seen = unbanded["is_seen"] & (key >= start[:, None]) & (key < stop[:, None])
            yield Mistake("mask_ignored", f"tiles of {tile} keys that are seen whole if in part", {"is_seen": is_seen})


def _of_the_mask(s: Sample) -> Iterator[Mistake]:
    model = s.model
    if s.mask.ndim:
        yield Mistake("mask_ignored", "attention without Mask", s.masking(mask=np.array(True)))
    if s.mask.ndim and s.mask.dtype == bool:
        yield Mistake("mask_ignored", "a Mask in which true hides", s.masking(mask=~s.mask))
        yield Mistake("mask_ignored", "a boolean Mask that is added as 0 and 1", s.masking(mask=s.mask + 0.0))
    elif s.mask.ndim:
        yield Mistake("mask_ignored", "a Mask whose finite values are left out", {"bias": 0})
        for factor, words in ((model.scale, "before the scale"), (math.log(2), "to scores in units of log(2)")):
            yield Mistake("wrong_variant", f"a Mask that is added {words}", {"bias": s.mask * factor})
        for target in HALVES:
            yield Mistake("rounded_scores", f"a Mask rounded to {target.name}", {"bias": rounded_to(s.mask, target)})
    for value in _FINITE_MASKS if not model.is_seen.all() else ():
        phrase = f"hidden keys that score {value:g} and not -inf, which counts where no seen key scores more"
        yield Mistake(
            "mask_ignored", phrase, {"of_scores": lambda scores, value=value: np.where(model.is_seen, scores, value)}
        )
        yield Mistake("mask_ignored", phrase, {"is_seen": np.True_, "bias": np.where(model.is_seen, model.bias, value)})


def _of_heads(s: Sample) -> Iterator[Mistake]:
    sizes, own = s.sizes, (s.batch, s.kv_head)
    interleaved = int(s.query_heads[0]) % sizes.kv_heads
    neighbours = [(s.batch, head) for head in (interleaved, 0, s.kv_head - 1, s.kv_head + 1, *range(_MOST_HEADS))]
    for batch, head in dict.fromkeys([*neighbours, (0, s.kv_head), (s.batch - 1, s.kv_head), (0, 0)]):
        if (batch, head) != own and 0 <= batch < sizes.batches and 0 <= head < sizes.kv_heads:
            for slots in ("KV", "K", "V"):
                phrase = f"{' and '.join(slots)} of batch {batch}, head {head}, where {list(own)} is due"
                yield Mistake("wrong_head", phrase, {slot.lower(): s.keys_of(slot, batch, head) for slot in slots})
    others = {"the first head": (None, 0 * s.query_heads), "K's head": (None, s.query_heads // sizes.group)}
    for words, where in (others | {"the first batch": (0, None)}).items() if s.mask.ndim else ():
        yield Mistake("wrong_head", f"the Mask of {words}", s.masking(mask=s.rows_of("Mask", *where)))
    if s.is_by_key and sizes.group > 1:
        assert s.model.upstream is not None
        for place, head in (("first", s.query_heads[0]), ("last", s.query_heads[-1])):
            upstream = s.model.upstream * (s.query_heads == head)[:, None]
            yield Mistake(
                "wrong_head", f"the {place} query head alone, of those that share this one", {"upstream": upstream}
            )


def _of_tails(s: Sample) -> Iterator[Mistake]:
    sizes, model, key = s.sizes, s.model, np.arange(s.sizes.keys)
    for kept in sorted({sizes.keys - 1, *(sizes.keys // tile * tile for tile in (*TILES, *_SPLITS))} - {0, sizes.keys})[
        ::-1
    ]:
        phrase = f"attention without the last {sizes.keys - kept} of its {sizes.keys} keys"
        yield Mistake("key_dropped", phrase, {"is_seen": model.is_seen & (key < kept)})
    for lanes in sorted({-sizes.keys % tile for tile in (4, 8, *TILES)} - {0}):
        phrase = f"{lanes} lanes past the last key that count as keys of zero. Give them a score of -inf"
        yield Mistake("padding_lanes", phrase, {"empty_lanes": lanes})
        again = np.where(key == sizes.keys - 1, math.log(lanes + 1), 0)
        yield Mistake("key_repeated", f"the last key in {lanes} more lanes", {"bias": model.bias + again})
    for kept in sorted({sizes.queries // tile * tile for tile in TILES} - {0, sizes.queries}) if s.is_by_key else ():
        assert model.upstream is not None
        phrase = f"a sum without the last {sizes.queries - kept} of {sizes.queries} queries"
        yield Mistake("tail", phrase, {"upstream": model.upstream * (s.queries < kept)[:, None]})
    for kept in sorted({sizes.width // tile * tile for tile in (8, *TILES)} | {64, 128}):
        if 0 < kept < sizes.width:
            phrase = f"scores of only the first {kept} of {sizes.width} columns"
            yield Mistake("tail", phrase, {"q": model.q * (np.arange(sizes.width) < kept)})
    if model.upstream is not None and sizes.value_width > sizes.width:
        phrase = f"a dP of only the first {sizes.width} of V's {sizes.value_width} columns"
        yield Mistake("tail", phrase, {"v": model.v * (np.arange(sizes.value_width) < sizes.width)})


def _of_the_formula(s: Sample) -> Iterator[Mistake]:
    model, sizes = s.model, s.sizes
    padded = 1 << (sizes.width - 1).bit_length()
    scales = [sizes.width**-0.5, sizes.value_width**-0.5, padded**-0.5, 1, model.scale**2, model.scale * math.log(2)]
    for scale in dict.fromkeys([*scales, model.scale / math.log(2), model.scale * sizes.width**-0.5]):
        if scale != model.scale:
            yield Mistake("wrong_variant", f"a scale of {scale:.6g}, where {model.scale:.6g} is due", {"scale": scale})
    if cap := model.softcap:
        yield Mistake("wrong_variant", "attention without the softcap", {"softcap": 0})
        late = {"softcap": 0, "of_scores": lambda scores: np.where(model.is_seen, cap * np.tanh(scores / cap), scores)}
        yield Mistake("wrong_variant", "a softcap after the additive Mask", late)
        leaking = {"softcap": 0, "of_scores": lambda scores: cap * np.tanh(scores / cap)}
        yield Mistake("mask_ignored", "a softcap after the mask, which turns -inf into a score", leaking)
        early = {"softcap": 0, "of_products": lambda products: cap * np.tanh(products / cap)}
        yield Mistake("wrong_variant", "a softcap before the scale", early)
        yield Mistake("wrong_variant", "a gradient without the softcap's derivative", {"of_slope": np.ones_like})
    yield Mistake("scale_error", "an LSE in base 2, and not in base e", {"of_lse": lambda lse: lse / math.log(2)})
    yield Mistake("wrong_variant", "an LSE without the maximum", {"of_lse": lambda lse: lse - row_peaks(model.scores)})
    if model.upstream is not None:
        yield Mistake(
            "wrong_variant", "a gradient without D, the sum of Out times its gradient", {"of_d": np.zeros_like}
        )


def _peaks_so_far(scores: Array, tile: int, order: str) -> Array:
    """Gives for each score the maximum that a kernel subtracts in its tile."""
    starts = np.arange(0, scores.shape[1], tile)
    peaks = np.maximum.reduceat(scores, starts, 1)
    if order != "apart":
        step = 1 if order == "forwards" else -1
        peaks = np.maximum.accumulate(peaks[:, ::step], 1)[:, ::step]
    return np.repeat(np.where(np.isfinite(peaks), peaks, 0), tile, 1)[:, : scores.shape[1]]


def _lse_of_splits(scores: Array, tile: int) -> Array:
    """Gives for each score the LSE of its split. Under that shift the splits' own Outs are averaged."""
    peaks = _peaks_so_far(scores, tile, "apart")
    totals = np.add.reduceat(np.exp(scores - peaks), np.arange(0, scores.shape[1], tile), 1)
    return np.asarray(peaks + np.log(np.repeat(np.maximum(totals, 1), tile, 1)[:, : scores.shape[1]]))


def _with_rounded_lse(scores: Array, tile: int, target: FloatFormat) -> Array:
    lse = _lse_of_splits(scores, tile)
    return np.asarray(scores + rounded_to(lse, target) - lse)


def _of_rescaling(s: Sample) -> Iterator[Mistake]:
    if s.model.upstream is not None:
        return
    parts = {
        "Out and the denominator are": "numerator denominator",
        "Out is": "numerator",
        "the denominator is": "denominator",
    }
    for tile in (tile for tile in (*TILES, *_SPLITS) if tile < s.sizes.keys):
        for order in ("forwards", "backwards", "apart"):
            for words, names in parts.items():
                changes = {f"{name}_shift": partial(_peaks_so_far, tile=tile, order=order) for name in names.split()}
                yield Mistake("missing_rescale", f"tiles of {tile} keys between which {words} not rescaled", changes)
        changes = dict.fromkeys(("numerator_shift", "denominator_shift"), partial(_lse_of_splits, tile=tile))
        yield Mistake(
            "missing_rescale", f"splits of {tile} keys that are averaged, and not weighed by their LSE", changes
        )


def _narrow_product(left: Array, right: Array, target: FloatFormat, tile: int, step: int) -> Array:
    """Gives `left @ right`, added up a tile at a time in a narrow format."""
    spare = -len(right) % tile
    left, right = np.pad(left, ((0, 0), (0, spare))), np.pad(right, ((0, spare), (0, 0)))
    parts = left.reshape(len(left), -1, tile).swapaxes(0, 1) @ right.reshape(-1, tile, right.shape[1])
    total = np.zeros(parts.shape[1:])
    for part in parts[::step]:
        total = round_nearest_even(total + part, target).astype(np.float64)
    return total


def _of_precision(s: Sample) -> Iterator[Mistake]:
    stage = s.heads.stage
    for target in dict.fromkeys((*HALVES,) if stage is FLOAT32 else (stage, FLOAT16)):
        narrow, name = partial(rounded_to, target=target), target.name
        steps = ("of_products", "of_scaled", "of_scores")
        cause = "rounded_scores" if stage in (target, FLOAT32) else "float16_intermediate"
        for chosen in (steps[:1], steps[1:2], steps[2:], steps[:2], steps):
            phrase = f"scores that are rounded to {name}, as eager code rounds them. A fused kernel keeps float32"
            yield Mistake(cause, phrase, dict.fromkeys(chosen, narrow))
        in_base_2 = {"of_scores": lambda scores, narrow=narrow: narrow(scores / math.log(2)) * math.log(2)}
        yield Mistake(cause, f"scores that are multiplied by log2(e) and rounded to {name}", in_base_2)
        yield Mistake("narrow_intermediate", f"an LSE that is rounded to {name}", {"of_lse": narrow})
    if stage is FLOAT32:
        return
    for verb, rounding in (("rounded", round_nearest_even), ("truncated", round_toward_zero)):
        scale = float(rounding(np.asarray(s.model.scale), stage))
        yield Mistake("narrow_intermediate", f"a scale that is {verb} to {stage.name}, {scale:.6g}", {"scale": scale})
    evenly = {-(-s.sizes.keys // splits) for splits in (2, 4, 8, 16, 32)}
    for tile in sorted({*TILES[2:], *_SPLITS, *evenly}) if s.model.upstream is None else ():
        phrase = f"splits of {tile} keys whose LSEs are rounded to {stage.name} before they are merged"
        yield Mistake("narrow_intermediate", phrase, {"of_scores": partial(_with_rounded_lse, tile=tile, target=stage)})
    terms = s.queries.size if s.is_by_key else s.sizes.keys
    tiles = {*TILES, s.sizes.queries} if s.is_by_key else {*TILES[1:4], *_SPLITS[:1]}
    for tile in sorted(tile for tile in tiles if 2 * tile <= terms <= 1024 * tile):
        for step in (1, -1):
            product = partial(_narrow_product, target=stage, tile=tile, step=step)
            phrase = f"a sum that is kept in {stage.name} from tile to tile. Accumulate in float32"
            yield Mistake("low_precision_accumulation", phrase, {"add_terms": product})
            weights = {"add_weights": lambda terms, product=product: product(terms, np.ones((terms.shape[1], 1)))}
            yield Mistake("low_precision_accumulation", f"a denominator that is {phrase[14:]}", weights)


def predictions(s: Sample, mistake: Mistake) -> Iterator[Array]:
    """Yields the output of a kernel that makes this mistake: in both passes, and in either alone."""
    mistaken = replace(s.model, **mistake.changes)
    yield mistaken.result(s.output)
    if s.model.upstream is not None:
        yield replace(mistaken, forward_pass=s.model).result(s.output)
        yield replace(s.model, forward_pass=mistaken).result(s.output)
