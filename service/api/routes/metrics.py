from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from ...engine.devices.models import Gpu, Inventory
from ...runs.hosts import Host
from ...runs.models import UNFINISHED
from ...runs.runner import Runner
from ...workers.futures import result_of
from ...workers.metrics import RESULTS
from ..observation import REQUEST_SECONDS, REQUESTS
from ..routing import new_router

router = new_router("runs")

_GPU_GAUGES = {
    "memory_total": ("memory_total_bytes", "The card's memory."),
    "memory_used": ("memory_used_bytes", "Its memory in use."),
    "utilization": ("utilization_percent", "The share of the last sample period in which a kernel ran."),
    "temperature": ("temperature_celsius", "Its temperature."),
    "ecc_errors": ("ecc_errors", "Uncorrected memory errors since the driver was loaded."),
}


@dataclass
class _Scrape:
    inventory: Inventory
    waiting_requests: int
    runner: Runner | None

    def collect(self) -> Iterator[Metric]:
        for counted in (REQUESTS, REQUEST_SECONDS, RESULTS):
            yield from counted.collect()
        yield GaugeMetricFamily("bf16check_waiting_requests", "Requests that wait for a worker.", self.waiting_requests)
        runs = GaugeMetricFamily("bf16check_runs", "Unfinished runs.", labels=["status"])
        for status in UNFINISHED:
            runs.add_metric([status], self.runner.unfinished[status] if self.runner else 0)
        yield runs
        fleet = self.runner and self.runner.router.fleet
        workers = fleet.registry.listing().hosts if fleet else []
        online = GaugeMetricFamily("bf16check_worker_online", "1 if a worker can take work.", labels=["host"])
        for worker in workers:
            online.add_metric([worker.name], worker.online)
        yield online
        yield from self._gpus(workers)

    def _gpus(self, workers: Sequence[Host]) -> Iterator[Metric]:
        devices = {each.name: each.devices for each in workers if each.online}
        devices[self.inventory.host] = self.inventory.devices
        for field, (name, meaning) in _GPU_GAUGES.items():
            gauge = GaugeMetricFamily(f"bf16check_gpu_{name}", meaning, labels=["host", "device", "model"])
            for host, device in ((host, device) for host, listed in devices.items() for device in listed):
                if isinstance(device, Gpu) and (value := getattr(device, field)) is not None:
                    gauge.add_metric([host, device.id, device.name], value)
            yield gauge


@router.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}
)
async def metrics(request: Request) -> Response:
    """Requests, the queues, results and GPU figures, in Prometheus's text format."""
    state = request.app.state
    inventory = (await result_of(state.machine.snapshot())).inventory
    scrape = _Scrape(inventory, state.pool.waiting_requests, state.lifecycle.started)
    return Response(generate_latest(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)
