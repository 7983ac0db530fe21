"""Device ids: `cpu`, or a kind of device and a number, such as `cuda:0` or a plugin's `npu:1`."""

import re

BUILT_IN_KINDS = ("cpu", "cuda")
DEVICE_KIND = re.compile(r"[a-z][a-z0-9_]{0,31}")
DEVICE_ID = re.compile(rf"cpu|(?!cpu:){DEVICE_KIND.pattern}:(0|[1-9][0-9]{{0,3}})")
"""The form alone. Which kinds exist depends on the plugins, and a stored run outlives those."""

_CARD = re.compile(r"(?:cuda|gpu)(?::([0-9]{1,9}))?")


def card_id(index: int) -> str:
    return f"cuda:{index}"


def kind_of(device_id: str) -> str:
    return device_id.partition(":")[0]


def canonical_device_id(text: str) -> str:
    """Reads `GPU:0` and a bare `cuda` as `cuda:0`. Whether the device exists is for the caller to say."""
    name = text.strip().lower()
    card = _CARD.fullmatch(name)
    return card_id(int(card[1] or 0)) if card else name
