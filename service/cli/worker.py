from typing import Annotated

import typer

from ..errors import InvalidInput


def worker(
    name: Annotated[str | None, typer.Option(help="By default BF16CHECK_NAME, or the machine's host name.")] = None,
) -> None:
    """Join this machine to the fleet at BF16CHECK_BROKER."""
    from ..runs.fleet import require_fleet_extra
    from .daemons import start_up

    settings = start_up() if name is None else start_up(name=name)
    if not settings.broker:
        raise InvalidInput("Set BF16CHECK_BROKER to the fleet's Redis, as in redis://:PASSWORD@HOST:6379/0.")
    require_fleet_extra()
    from ..runs.fleet.worker import work_for_fleet

    work_for_fleet(settings, settings.broker)
