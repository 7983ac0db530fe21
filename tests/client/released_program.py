"""A user's program, for the released client and command. It takes a URL and a posted run's id, and prints JSON."""

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import httpx
import numpy as np

import bf16check
from bf16check.cli.main import main
from bf16check.runs.models import Run, RunList

URL, POSTED = sys.argv[1:]


def command(*arguments):
    sys.argv = ["bf16check", *arguments, "--url", URL]
    with redirect_stdout(io.StringIO()) as printed:
        try:
            main()
        except SystemExit as end:
            return end.code, printed.getvalue()


def verdict(result):
    return result.status, [finding.kind for finding in result.findings]


def softmax(x, subtracts_maximum):
    wide = x.astype(np.float32)
    terms = np.exp(wide - wide.max(-1, keepdims=True) if subtracts_maximum else wide)
    return (terms / terms.sum(-1, keepdims=True)).astype(x.dtype)


def checked(subtracts_maximum):
    report = client.check(
        lambda x: softmax(x, subtracts_maximum), "softmax", select="softmax.large_logits", raises=False
    )
    return verdict(report.results[0])


client = bf16check.Client(URL)
seen = {"package": bf16check.__file__, "checks": len(client.checks())}
seen["right function"], seen["wrong function"] = checked(True), checked(False)
seen["run"], seen["skip"] = verdict(client.run("relu.basic")), verdict(client.run("relu.basic", device="cuda:99"))

seen["uploads"] = []
for op, tensors in json.loads(Path("uploads.json").read_text()):
    inputs, outputs = ({slot: np.float32(values) for slot, values in tensors[part].items()} for part in tensors)
    Path("case.json").write_text(json.dumps(tensors | {"dtype": "float32"}))
    seen["uploads"].append([*verdict(client.verify_op(op, inputs, outputs)), command("verify", op, "case.json")[0]])

select = "--select", "softmax.basic.float32"
passing_status, baseline = command("run", *select, "--json")
Path("baseline.json").write_text(baseline)
failing_status, run = command("run", *select, "--require", "exact", "--json", "--junit", "a.xml", "--markdown", "a.md")
seen["runs"] = passing_status, failing_status
run_id, baseline_id = json.loads(run)["id"], json.loads(baseline)["id"]
seen["comparisons"] = [command("compare", run_id, each)[0] for each in (run_id, baseline_id, "baseline.json")]
listed, posted = (httpx.get(f"{URL}/v1/runs{path}", trust_env=False).content for path in ("", f"/{POSTED}"))
seen["posted"] = [
    POSTED in [each.id for each in RunList.model_validate_json(listed).runs],
    Run.model_validate_json(posted).status,
    command("compare", POSTED, POSTED)[0],
]
seen["devices"], seen["convert"] = command("devices"), command("convert", "0.33333")
print(json.dumps(seen))
