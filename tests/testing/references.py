"""References that together reach every lowering. Each takes tensors of the shapes beside it."""

import torch
import torch.nn.functional as F

M, IMAGE = (6, 20), (2, 4, 7, 8)
IDS = torch.tensor([3, 0, 3, 5, 1, 2])


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def swiglu(gate, up):
    return F.silu(gate) * up


def rope(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def interleaved_rope(x, angle):
    out = torch.empty_like(x)
    out[..., 0::2] = x[..., 0::2] * angle.cos() - x[..., 1::2] * angle.sin()
    out[..., 1::2] = x[..., 1::2] * angle.cos() + x[..., 0::2] * angle.sin()
    return out


def writes_to_views(x, y):
    z = x.clone()
    row, flipped = z[1], z.t()
    flipped[2:5].mul_(2)
    z.view(-1)[::7] = 0.5
    z[:, -1].add_(y[:, 0], alpha=3)
    z[z > 1] = 1
    z[IDS[:2]] = y[:2]
    z.diagonal().neg_()
    return z, row


def mixture(x, router):
    weights, experts = (x @ router).softmax(-1).topk(2)
    return weights * x.gather(1, experts), experts


def quantise(x):
    scale = x.float().abs().amax(-1, keepdim=True) / 127
    return (x / scale).round().clamp(-127, 127).to(torch.int8), scale


def _unary(names, prepare=lambda x: x):
    functions = {name: getattr(F, name, None) or getattr(torch, name) for name in names.split()}
    return {name: (lambda x, function=function: function(prepare(x)), M) for name, function in functions.items()}


REFERENCES = {
    "rms_norm": (rms_norm, M, (20,)),
    "swiglu": (swiglu, M, M),
    "rope": (rope, (2, 3, 5, 8), (5, 8), (5, 8)),
    "interleaved_rope": (interleaved_rope, (3, 5, 8), (5, 4)),
    "writes_to_views": (writes_to_views, M, M),
    "mixture": (mixture, M, (20, 8)),
    "quantise": (quantise, M),
    **_unary("sin cos tan atan sinh cosh asinh exp exp2 expm1 erf erfc abs neg sign floor ceil trunc round reciprocal"),
    **_unary("relu relu6 sigmoid tanh gelu silu mish hardswish hardsigmoid hardtanh elu selu celu leaky_relu"),
    **_unary("softplus logsigmoid softsign tanhshrink softshrink glu normalize square frac"),
    **_unary("log log2 log10 log1p sqrt rsqrt acosh", lambda x: x.abs() + 1.5),
    **_unary("asin acos atanh", lambda x: x.clamp(-0.9, 0.9)),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), M),
    "gelu_new": (lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))), M),
    "powers": (lambda x, y: (x**4, (x.abs() + 1) ** -2, (x.abs() + 0.5) ** y, 10**y, (x.abs() + 1) ** -0.5), M, M),
    "arithmetic": (
        lambda x, y: (1 - x, torch.sub(x, y, alpha=0.3), x / y, torch.addcmul(x, x, y), x.lerp(y, 0.3)),
        M,
        M,
    ),
    "remainders": (lambda x: (x % 0.75, x.fmod(0.75), (x * 5).long() // 3, (x * 5).long() % -3), M),
    "atan2": (torch.atan2, M, M),
    "extremes": (lambda x, y: (torch.maximum(x, y), torch.minimum(x * 2, y), x.clamp(min=y)), M, M),
    "masks": (lambda x, y: (torch.where((x * y > 0.1) & ~(y <= 0), x, 0.1), (x != y).any(1), x.isnan()), M, M),
    "sums": (lambda x: (x.sum(), x.sum(1), x.mean((0, 1)), x.mean(0, True), x.cumsum(1)), M),
    "products": (lambda x: ((1 + x.float() / 4).prod(1), (1 + x.float() / 4).cumprod(0)), M),
    "moments": (lambda x: (x.var(1), x.std(0, correction=0), *torch.var_mean(x, 1), x.norm(dim=1)), M),
    "maxima": (lambda x: (x.max(), x.amin(1), *x.max(1), *(x * 1.1).min(0), x.argmax(), x.argmin(1)), M),
    "sort": (lambda x: (*(x * 1.1).sort(), *x.topk(3, 0, largest=False)), M),
    "softmax": (lambda x: (x.softmax(0), x.log_softmax(1), x.logsumexp(1)), M),
    "softmax_by_hand": (lambda x: (e := (x - x.amax(1, True).detach()).exp()) / e.sum(1, True), M),
    "cross_entropy": (lambda x: F.cross_entropy(x.float(), IDS, ignore_index=3, label_smoothing=0.1), M),
    "losses": (lambda x, y: (F.mse_loss(x, y), F.smooth_l1_loss(x, y), F.cosine_similarity(x, y)), M, M),
    "binary_cross_entropy": (lambda x, y: F.binary_cross_entropy_with_logits(x, y.detach().sigmoid()), M, M),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (20,), w, b), M, (20,), (20,)),
    "functional_rms_norm": (lambda x, w: F.rms_norm(x, (20,), w, 1e-5), M, (20,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), IMAGE, (4,), (4,)),
    "instance_norm": (F.instance_norm, IMAGE),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True), IMAGE, (4,), (4,)),
    "batch_norm_eval": (lambda x, w, m: F.batch_norm(x, m.detach(), m.detach().abs() + 1, w, m), IMAGE, (4,), (4,)),
    "linear": (lambda x, w, b: F.gelu(F.linear(x, w, b)), (2, 3, 20), (8, 20), (8,)),
    "vectors": (lambda x, v: (x @ v, v @ v, torch.addmm(x, x @ x.T, x, alpha=0.3, beta=2)), M, (20,)),
    "einsum": (lambda x, y: torch.einsum("bchw,dw->bdch", x, y), IMAGE, (3, 8)),
    "attention": (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), IMAGE, IMAGE, IMAGE),
    "conv1d": (lambda x, w: F.conv1d(x, w, padding=2, dilation=2, groups=2), (2, 4, 9), (6, 2, 3)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, stride=2, padding=1), IMAGE, (3, 4, 3, 2), (3,)),
    "conv_transpose3d": (
        lambda x, w: F.conv_transpose3d(x.float(), w.float(), None, 2, 1, 1),
        (2, 2, 3, 3, 4),
        (2, 3, 2, 3, 2),
    ),
    "max_pool": (lambda x: F.max_pool2d(x * 1.1, 2, 2, 1, ceil_mode=True), IMAGE),
    "avg_pool": (lambda x: F.avg_pool2d(x.float(), 3, 2, 1, ceil_mode=True, count_include_pad=False), IMAGE),
    "pools": (
        lambda x: (F.adaptive_avg_pool2d(x.float(), 3), F.max_pool3d(x.float(), 2), F.max_pool1d(x[0].float(), 2)),
        IMAGE,
    ),
    "interpolate": (
        lambda x: [F.interpolate(x.float(), (9, 13), mode=mode) for mode in ("nearest", "bilinear")],
        IMAGE,
    ),
    "pads": (lambda x: (F.pad(x, (1, -2, 0, 3), value=0.1), F.pad(x.float(), (2, 1, 1, 0), mode="reflect")), IMAGE),
    "moves": (lambda x: (x.flip(1).roll(3, 1).tril(2), torch.stack(x.unbind(), 1).repeat(2, 1, 1)), M),
    "windows": (lambda x: x.float().unfold(1, 4, 2), M),
    "embedding": (lambda table: F.embedding(IDS.view(2, 3), table.float(), padding_idx=0), M),
    "index": (lambda x: (x.float()[IDS % 2, :, -IDS], x[:, IDS[:4] > 1], x.index_select(2, IDS[2:])), IMAGE),
    "scatter": (
        lambda x, y: (x.float().scatter_add(1, IDS.view(2, 3), y[:2, :3].float()), x.scatter(1, IDS[:, None], 2.0)),
        M,
        M,
    ),
    "index_add": (lambda x, y: x.float().index_add(0, IDS, y.float()), M, M),
    "positions": (
        lambda x: x * torch.outer(torch.arange(6.0), 100 ** -(torch.arange(0, 40, 2) / 40)).cos().to(x.dtype),
        M,
    ),
}
