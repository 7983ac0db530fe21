"""Stand-in answers of a fleet with cards, which no test machine has. The service's own models give them their shape."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

from bf16check.engine.devices.models import BackendState, Cpu, Cuda, Cudnn, Gpu, Inventory
from bf16check.runs.analysis.comparison import Change, EnvironmentChange, RunComparison, Side
from bf16check.runs.hosts import Host, HostList
from bf16check.runs.models import (
    Cell,
    Counts,
    Disagreement,
    Environment,
    Matrix,
    OddDevice,
    Place,
    Progress,
    ResultList,
    Run,
    RunList,
    Twins,
)
from bf16check.runs.request import AcceptedRequest

GIB = 2**30
OPS = ["gelu", "matmul", "softmax"]
CARD = "NVIDIA H100 80GB HBM3"
SILENCE = "No heartbeat for 20 seconds."


def host(name, role="worker", reason=None, driver="580.65.06", **figures):
    card = Gpu(
        id="cuda:0",
        name=CARD,
        memory_total=80 * GIB,
        bf16="native",
        fp16="native",
        uuid=f"GPU-{name}",
        pci_bus_id="0000:01:00.0",
        compute_capability="9.0",
        multiprocessors=132,
        **figures,
    )
    cpu = Cpu(id="cpu", name="Some CPU", memory_total=None, bf16="unknown", fp16="emulated", features=[])
    return Host(
        name=name,
        online=reason is None,
        state="offline" if reason else "online",
        last_seen=datetime(2026, 1, 2, 12, tzinfo=UTC),
        reason=reason,
        role=role,
        version="1.0",
        python="3.11.2",
        threads=4,
        devices=[cpu, card],
        cuda=Cuda(driver_version="13.0", driver_release=driver, runtime_version="13.0"),
        cudnn=Cudnn(version=91300, version_string="9.13.0", path="/opt/libcudnn.so.9", usable=True, bf16=True),
        backends=[BackendState(name="cupy", available=True, reason=None, version="14.2", devices=["cuda:0"], ops=OPS)],
    )


def inventory(**figures):
    server = host("gpu-1", "server", **figures)
    return Inventory(host=server.name, devices=server.devices, cuda=server.cuda, cudnn=server.cudnn)


def answers():
    """By path."""
    hosts = [
        host("gpu-1", "server"),
        host("gpu-2", memory_used=0, utilization=0, temperature=35, ecc_errors=3),
        host("gpu-3", reason=SILENCE, temperature=99),
    ]
    places = [Place(host=each.name, device="cuda:0") for each in hosts]
    odd = OddDevice(**dict(places[1]), differs=["matmul.basic"], unrepeatable=["gelu.basic"], message="It stands out.")
    disagreement = Disagreement(checks=["softmax.basic"], message="No single device stands out on those.")
    run = Run(
        id="r2",
        status="failed",
        reason="1 check failed.",
        warnings=["A glob matches no check."],
        created_at=datetime(2026, 1, 1, tzinfo=UTC),
        labels={},
        request=AcceptedRequest(suite="smoke", backends=["cupy"]),
        counts=Counts(passed=44, failed=1),
        progress=Progress(done=45, total=45),
        environment=Environment(hosts=[each.environment(["cupy"]) for each in hosts]),
        twins=[Twins(backend="cupy", model=CARD, devices=places, compared=15, odd=[odd], disagreement=disagreement)],
    )

    def cell(op, place):
        is_wrong = (op, place.host) == ("matmul", "gpu-2")
        counts = Counts(passed=5 - is_wrong, failed=int(is_wrong))
        return Cell(op=op, backend="cupy", grade="wrong" if is_wrong else "single", counts=counts, **dict(place))

    def change(index):
        side = Side(index=index, status="passed", grade="single", known_failure=False)
        return Change(check=f"gelu.case_{index}", backend="cupy", before=side, after=side, **dict(places[1]))

    comparison = RunComparison(
        run="r2",
        baseline="r1",
        by_host=True,
        status="passed",
        reason=None,
        new_failures=[],
        fixed=[],
        grade_changes=[],
        bits_changed=[change(index) for index in range(5000)],
        lost_coverage=[],
        environment_changes=[EnvironmentChange(name="gpu-2: cuda.driver_release", before="575.57", after="580.65.06")],
    )
    return {
        "/v1/devices": inventory(memory_used=20 * GIB, utilization=87, temperature=61, ecc_errors=0),
        "/v1/hosts": HostList(hosts=hosts),
        "/v1/runs": RunList(runs=[run], next=None),
        "/v1/runs/r1": run.model_copy(update={"id": "r1"}),
        "/v1/runs/r2": run,
        "/v1/runs/r2/matrix": Matrix(cells=[cell(op, place) for op in OPS for place in places]),
        "/v1/runs/r2/results": ResultList(results=[], next=None),
        "/v1/runs/r2/compare/r1": comparison,
    }


def answer_from(page, models):
    def answer(route):
        route.fulfill(content_type="application/json", body=models[urlsplit(route.request.url).path].model_dump_json())

    page.route(lambda url: urlsplit(url).path in models, answer)
