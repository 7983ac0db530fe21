"""Small models with random weights, and one training step. No two modules of a model have results of one shape."""

import torch
from torch import nn
from torch.nn import functional

BATCH, TOKENS = 8, 128


class Attention(nn.Module):
    def forward(self, x):
        heads = x.view(BATCH, TOKENS, 3, 4, 16).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)


class RmsNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.qkv = nn.Embedding(500, 48), nn.LayerNorm(48), nn.Linear(48, 192)
        self.attention, self.out, self.gelu = Attention(), nn.Linear(64, 40), nn.GELU()
        self.up, self.silu, self.rms = nn.Linear(40, 72, bias=False), nn.SiLU(), RmsNorm(72)
        self.head, self.loss = nn.Linear(72, 56), nn.CrossEntropyLoss()

    def forward(self):
        x = torch.randint(500, (BATCH, TOKENS))
        for layer in list(self.children())[:-1]:
            x = layer(x)
        return self.loss(x.float().flatten(0, 1), torch.randint(56, (BATCH * TOKENS,)))


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.batch_norm, self.relu = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
        self.max_pool, self.conv2, self.group_norm = nn.MaxPool2d(2), nn.Conv2d(8, 12, 3), nn.GroupNorm(4, 12)
        self.tanh, self.avg_pool, self.flatten = nn.Tanh(), nn.AvgPool2d(2), nn.Flatten()
        self.head = nn.Linear(12 * 7 * 7, 10)
        self.images = nn.Buffer(torch.randn(BATCH, 3, 32, 32))

    def forward(self):
        x = self.images
        for layer in self.children():
            x = layer(x)
        return functional.cross_entropy(x.float(), torch.randint(10, (BATCH,)))


def made(kind, dtype=torch.bfloat16):
    torch.manual_seed(0)
    return kind().to(dtype)


def train(model, autocast=False, **options):
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.05, **options)
    with torch.autocast("cpu", enabled=autocast):
        loss = model()
    loss.backward()
    optimiser.step()
    return loss
