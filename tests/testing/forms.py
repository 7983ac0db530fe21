"""The two ends of what a correct kernel may do: make every rounding, or only the last."""

import torch
from torch.utils._pytree import tree_leaves, tree_map


def tensors(shapes, dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def fused(reference, args):
    wide = reference(*(arg.float() if arg.is_floating_point() else arg for arg in args))
    return tree_map(lambda value, eager: value.to(eager.dtype), wide, reference(*args))


def gradient_of(reference):
    """Gives the gradients of the reference's inputs, under an upstream gradient that every dtype holds."""

    def gradient(*args):
        inputs = [arg.detach().requires_grad_() for arg in args]
        outputs = [output for output in tree_leaves(reference(*inputs)) if output.requires_grad]
        upstream = [(torch.arange(each.numel()) * 7 % 11 - 3).view(each.shape).to(each.dtype) / 4 for each in outputs]
        return [each for each in torch.autograd.grad(outputs, inputs, upstream, allow_unused=True) if each is not None]

    return gradient
