"""attention, in tiles. Beside its tensors it keeps one float32 copy of Out and three numbers for each query."""

from ...ops.geometry.attention import Band, scale_of, sizes_of
from ..cuda.program import Program
from ..cuda.tensor import Argument, Tensor
from .launch import Teams, launch, teams_for

# As in kernels/tiles.cuh.
_TILE, _LANES, _SLAB = 32, 8, 128


def attention(program: Program) -> None:
    attrs, inputs = program.case.attrs, program.inputs
    sizes = sizes_of({slot: tensor.shape for slot, tensor in inputs.items()})
    band, mask = Band.of(attrs, sizes.queries, sizes.keys), inputs.get("Mask")
    problem = (
        (inputs["Q"], inputs["K"], inputs["V"]),
        (mask, mask.broadcast_to(sizes.scores).strides if mask else (0, 0, 0, 0)),
        (sizes.kv_heads, sizes.group, sizes.queries, sizes.keys, sizes.width, sizes.value_width),
        (band.lowest, band.highest, scale_of(attrs, sizes.width), float(attrs.softcap)),
    )

    def launch_tiles(kernel: str, result: Tensor, *arguments: Argument) -> None:
        """Gives a block to each tile of the result's rows, and each slab of its columns."""
        _, heads, length, width = result.shape
        tiles, slabs = -(-(heads // sizes.kv_heads * length) // _TILE), -(-width // _SLAB)
        count = sizes.batches * sizes.kv_heads * tiles * slabs
        launch(program, kernel, problem, *arguments, count=count, teams=Teams(_TILE * _LANES, 1))

    if not program.is_gradient:
        out = program.outputs["Out"]
        launch_tiles("attention.attention_forward", out, out, program.outputs.get("LSE"), (None, None))
        return
    upstream = inputs["Out@GRAD"]
    out, (top, total, offsets) = program.scratch(upstream.shape), (program.scratch(sizes.scores[:3]) for _ in range(3))
    launch_tiles("attention.attention_forward", out, out, None, (top, total))
    backward, width = (upstream, top, total, offsets), sizes.value_width
    launch(
        program, "attention_backward.attention_offsets", out, width, backward, count=top.size, teams=teams_for(width)
    )
    for slot, name in (("Q", "query"), ("K", "key"), ("V", "value")):
        if gradient := program.gradient(slot):
            launch_tiles(f"attention_backward.attention_{name}_gradient", gradient, backward, gradient)
