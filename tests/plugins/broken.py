"""Plugins with one fault each. The tests install this file as the module `broken`."""

from acme_chip.backend import AcmeBackend
from acme_chip.ops import SmoothAbs

from bf16check.extend import Availability, Op, Recipe, normal

print("A plugin's chatter must stay out of a command's JSON.")


def op(name, **members):
    return type(name, (SmoothAbs,), {"name": name, **members})


def op_with_recipes(name, *recipes):
    return op(name, recipes=lambda self: recipes)


def backend(name, **members):
    return type(name, (AcmeBackend,), {"name": name, **members})


SMALL = {"X": normal((3,))}

wrong_type = AcmeBackend
misnamed = op("another")
softmax = op("softmax")
twice = op("twice")
no_backward = op("no_backward", backward=Op.backward)
recipes_raise = op("recipes_raise", recipes=lambda self: 1 / 0)
wrong_slot = op_with_recipes("wrong_slot", Recipe("a", "", {"Y": normal((3,))}))
wrong_attribute = op_with_recipes("wrong_attribute", Recipe("a", "", SMALL, {"epsilom": 1}))
wrong_suite = op_with_recipes("wrong_suite", Recipe("a", "", SMALL, suite="nightly"))
same_recipe = op_with_recipes("same_recipe", Recipe("a", "", SMALL), Recipe("a", "", SMALL))
too_large = op_with_recipes("too_large", Recipe("a", "", {"X": normal((2**20, 2**20))}, suite="smoke"))

numpy = backend("numpy")
ops_as_text = backend("ops_as_text", ops="relu")
takes_cuda = backend("takes_cuda", device_kinds=("gpu",))

# These load, and their faults show later.
wrong_gradient = op("wrong_gradient", backward=lambda self, x, attrs, slot: x.upstream * x["X"])
undescribed = backend("undescribed", device_kinds=(), probe=lambda self: Availability(["tpu:0"]))
