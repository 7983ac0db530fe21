from .connecting import open_service
from .options import AsJson, Url


def devices(url: Url = None, as_json: AsJson = False) -> None:
    """Show the CPU, the GPUs, CUDA and cuDNN."""
    from rich.console import Console

    from .devices_table import print_inventory

    with open_service(url) as service:
        inventory = service.devices()
    if as_json:
        print(inventory.model_dump_json(indent=2))
    else:
        print_inventory(inventory, Console(markup=False, emoji=False, highlight=False))
