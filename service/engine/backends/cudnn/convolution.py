"""cuDNN convolves. A bias, a residual and an activation are applied after it, by the `cupy` backend's kernels."""

from functools import partial

from ...ops.geometry.convolution import Convolution
from ..base import Unsupported
from ..cuda.program import Program
from ..cupy import convolution as shared
from ..cupy.basics import as_dtype, copy
from ..cupy.convolution import ConvolutionTensors, Role
from .graph import Graph
from .session import Session


def convolution(program: Program, session: Session) -> None:
    output = program.inputs["Output@GRAD"] if program.is_gradient else program.outputs["Output"]
    shared.convolution(program, partial(_convolve, session), product_dtype=output.dtype)


def _convolve(session: Session, program: Program, plan: Convolution, given: ConvolutionTensors, wanted: Role) -> None:
    """Adds the steps that compute the `wanted` tensor of a convolution from the other two.

    cuDNN's engines take one dtype and one layout for all three operands, so the two known ones are made to fit.
    """
    attrs, dtype = program.case.attrs, getattr(given, wanted).dtype
    operands = ConvolutionTensors(*(as_dtype(program, operand, dtype) for operand in given))
    if attrs.data_format == "NCHW":
        add_graph(session, program, plan, operands, wanted)
        return
    channels_last = program.scratch(attrs.from_nchw(plan.filter_shape), dtype).select(attrs.nchw_axes)
    if wanted != "filter":
        copy(program, operands.filter, channels_last)
    add_graph(session, program, plan, operands._replace(filter=channels_last), wanted)
    if wanted == "filter":
        copy(program, channels_last, operands.filter)


def add_graph(
    session: Session, program: Program, plan: Convolution, operands: ConvolutionTensors, wanted: Role
) -> None:
    nchw, slides = program.case.attrs.nchw_axes, (plan.height, plan.width)
    if any(slide.unreached >= slide.stride for slide in slides):
        raise Unsupported("cuDNN takes an output_padding below the stride only.")
    image, feature_map = operands.image.select(nchw), operands.map.select(nchw)
    operation, sources, target = {
        "map": ("conv_fprop", {"image": image, "weight": operands.filter}, feature_map),
        "image": ("conv_dgrad", {"loss": feature_map, "filter": operands.filter}, image),
        "filter": ("conv_wgrad", {"image": image, "loss": feature_map}, operands.filter),
    }[wanted]
    graph = Graph(program, session)
    result = getattr(graph.nodes, operation)(
        **{name: graph.input(tensor) for name, tensor in sources.items()},
        pre_padding=[slide.before for slide in slides],
        post_padding=[slide.after for slide in slides],
        stride=[slide.stride for slide in slides],
        dilation=[slide.dilation for slide in slides],
    )
    graph.output(result, target)
    barred = ["TENSOR_CORE"] if target.dtype == "float32" else []  # In float32, tensor cores mean TF32.
    graph.add_to_program(operation, target.dtype, *barred)
