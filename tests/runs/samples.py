"""Made-up runs, for the code that only reads them."""

from datetime import UTC, datetime

from bf16check.engine.devices.models import Cuda, Cudnn
from bf16check.runs.models import Environment, HostEnvironment, Progress, Run
from bf16check.runs.outcomes import Outcome
from bf16check.runs.request import AcceptedRequest
from tests.engine.devices.cards import card


def gpu_host(name, cards=1, driver="580.65.06", cublas="13.0", **of_card):
    devices = [
        card("9.0").model_copy(update={"id": f"cuda:{i}", "uuid": f"GPU-{name}-{i}"} | of_card) for i in range(cards)
    ]
    facts = {"cuda": Cuda(driver_release=driver), "cudnn": Cudnn(), "libraries": {"cupy": f"cuBLAS {cublas}"}}
    return HostEnvironment(name=name, version="1", python="3", threads=1, devices=devices, **facts)


def a_run(*hosts, id="a", status="passed", labels=None, seed=0, **fields):
    return Run(
        id=id,
        status=status,
        created_at=datetime(2026, 1, 1, tzinfo=UTC),
        labels=labels or {},
        request=AcceptedRequest(backends=["cupy"], seed=seed),
        environment=Environment(hosts=list(hosts)),
        **{"progress": Progress(total=0)} | fields,
    )


def outcome(check, status="passed", **fields):
    is_judged = status in ("passed", "failed")
    usual = {"index": 0, "host": "a", "backend": "cupy", "device": "cuda:0", "known_failure": False, "is_steady": True}
    usual |= {
        "grade": {"passed": "exact", "failed": "wrong"}.get(status),
        "inputs": "in",
        "bits": "x" * is_judged or None,
    }
    return Outcome(check=check, op=check.partition(".")[0], status=status, **usual | fields)
