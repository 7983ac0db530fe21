"""References from KernelBench and transformers. Their code is read from where the caller has it."""

import ast
import importlib
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import torch

FAMILIES = ("llama", "gemma2", "phi3", "gpt_neox", "cohere")
_BASES = (8, 16, 24, 32, 64, 128)
_MOST_ELEMENTS = 2**15
_SETTINGS = re.compile("kernel|stride|pad|dilat")


@dataclass(frozen=True)
class Task:
    reference: Callable
    draw: Callable
    """Gives new random arguments, as the code's authors draw them."""
    backward: bool = False


def in_bfloat16(values):
    return [each.bfloat16() if torch.is_tensor(each) and each.is_floating_point() else each for each in values]


def kernelbench(root):
    """Yields the name of each task of levels 1 and 2, and what loads it."""
    for level in ("level1", "level2"):
        for file in sorted((root / "KernelBench" / level).glob("*.py"), key=lambda each: int(each.name.split("_")[0])):
            yield f"{level}/{file.stem}", partial(_load, file)


def _load(file):
    return _largest_that_is_cheap(file, has_few_batches=True) or _largest_that_is_cheap(file, has_few_batches=False)


def _adapt(layer):
    if isinstance(layer, torch.nn.Dropout):
        layer.eval()
    elif isinstance(layer, torch.nn.AvgPool3d):  # PyTorch has no bfloat16 kernel of it for the CPU.
        layer.forward = lambda x: torch.nn.AvgPool3d.forward(layer, x.float()).to(x.dtype)


def _largest_that_is_cheap(file, has_few_batches):
    task = None
    for base in _BASES:
        scope = _with_short_lengths(file, base, has_few_batches)
        try:
            args = in_bfloat16(scope["get_inputs"]())
            if task and max(each.numel() for each in args if torch.is_tensor(each)) > _MOST_ELEMENTS:
                break
            model = scope["Model"](*scope["get_init_inputs"]()).bfloat16().apply(_adapt)
            with torch.no_grad():
                output = model(*args)
        except (RuntimeError, ValueError, AssertionError, IndexError):  # These lengths are too short for it.
            continue
        if task and output.numel() > 2 * _MOST_ELEMENTS:
            break
        task = Task(model, lambda scope=scope: in_bfloat16(scope["get_inputs"]()))
    return task


def _with_short_lengths(file, base, has_few_batches):
    """Runs a task's file with each long length cut to `base` or a little more. Lengths that differ mostly still do."""
    module = f"task_{len(sys.modules)}"
    scope = vars(sys.modules.setdefault(module, ModuleType(module)))  # torch.compile imports it by name.
    tree, shortened = ast.parse(file.read_text()), {}

    def short(name, value):
        if isinstance(value, tuple | list):
            return type(value)(short(name, each) for each in value)
        if type(value) is not int or _SETTINGS.search(name) or value in shortened.values():
            return value
        if ("batch" in name and has_few_batches) or "group" in name:
            return value if value <= 4 else 4 if "group" in name else 3
        return value if value <= base else shortened.setdefault(value, min(value, base + 8 * (len(shortened) % 2)))

    for statement in tree.body:
        if getattr(statement, "name", None) == "get_inputs":
            for node in ast.walk(statement):
                if isinstance(node, ast.Constant):
                    node.value = short("", node.value)
        exec(compile(ast.Module([statement], []), file, "exec"), scope)
        for target in statement.targets if isinstance(statement, ast.Assign) else ():
            for name in (node.id for node in ast.walk(target) if isinstance(node, ast.Name)):
                scope[name] = short(name, scope[name])
    return scope


def transformers(folder):
    """Yields the norm, the MLP, the rotary angles, their use and the loss of each family."""
    sys.path.append(str(folder))
    for family in FAMILIES:
        for part in ("norm", "mlp", "angles", "rotary", "loss"):
            yield f"transformers/{family}_{part}", partial(_part_of, family, part)


def _part_of(family, part):
    library = importlib.import_module("transformers")
    sizes = {"hidden_size": 128, "intermediate_size": 344, "num_attention_heads": 4, "num_key_value_heads": 4}
    tokens = {"vocab_size": 500, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = library.AutoConfig.for_model(family, num_hidden_layers=1, head_dim=32, **sizes, **tokens)
    model = library.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    body, positions = model.base_model, torch.arange(19).expand(3, 19).contiguous()

    def normal(*shape):
        return torch.randn(shape, dtype=torch.bfloat16)

    def rotary_arguments():
        query, key = normal(3, 4, 19, 32).requires_grad_(), normal(3, 4, 19, 32).requires_grad_()
        return [query, key, *body.rotary_emb(query, positions)]

    def loss(logits, labels):
        return model.loss_function(logits, labels, logits.shape[-1])

    return {
        "norm": Task(body.layers[0].input_layernorm, lambda: [normal(3, 19, 128)], backward=True),
        "mlp": Task(body.layers[0].mlp, lambda: [normal(3, 19, 128)], backward=True),
        "angles": Task(body.rotary_emb, lambda: [normal(3, 19, 128), positions]),
        "rotary": Task(sys.modules[type(model).__module__].apply_rotary_pos_emb, rotary_arguments, backward=True),
        "loss": Task(loss, lambda: [normal(3, 19, 500), torch.randint(500, (3, 19))], backward=True),
    }[part]
