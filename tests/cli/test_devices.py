import json

from rich.console import Console
from typer.testing import CliRunner

from bf16check.cli.devices_table import print_inventory
from bf16check.cli.main import app
from bf16check.engine.devices.models import Cuda, Cudnn, Inventory
from tests.engine.devices.cards import card


def test_the_command_says_the_same_here_as_through_a_server(server):
    here, there = (CliRunner().invoke(app, ["devices", "--json", *where]) for where in ([], ["--url", server.url]))
    assert here.exit_code == there.exit_code == 0
    here, there = json.loads(here.stdout), json.loads(there.stdout)
    assert (here["devices"][0], here["cuda"], here["cudnn"]) == (there["devices"][0], there["cuda"], there["cudnn"])


def test_the_table_tells_the_hosts_driver_from_its_library_and_an_idle_runtime():
    releases = {"driver_release": "535.183.01", "driver_library_release": "570.86.15"}
    cuda = Cuda(driver_version="12.8", runtime_version="13.0", runtime_note="It is only a library.", **releases)
    console = Console(width=200, record=True)
    print_inventory(Inventory(host="h", devices=[], cuda=cuda, cudnn=Cudnn()), console)
    shown = "driver 12.8 (library 570.86.15, on the host's 535.183.01 driver), runtime 13.0. It is only a library."
    assert shown in console.export_text()


def test_the_table_shows_zeros_and_leaves_out_what_is_not_reported():
    gpu = card("9.0").model_copy(update={"name": "[bold]Card", "memory_used": 0, "utilization": 0, "temperature": 41})
    cudnn = Cudnn(version=91300, version_string="9.13.0", usable=True, bf16=True)
    console = Console(width=200, markup=False, record=True)
    print_inventory(Inventory(host="h", devices=[gpu], cuda=Cuda(driver_version="13.0"), cudnn=cudnn), console)
    assert [" ".join(line.split()) for line in console.export_text().splitlines()[1:]] == [
        "cuda:0 [bold]Card 80.0 GiB native native capability 9.0, 132 SMs, 0.0 GiB used, 0% busy, 41 °C",
        "",
        "Host: h",
        "CUDA: driver 13.0, runtime none.",
        "cuDNN: 9.13.0 (91300), usable, with bf16.",
    ]
