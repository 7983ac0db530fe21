"""32 clients that mix all routes for a minute get no 5xx and lose no run: `python -m benchmarks.load`."""

import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import ask, connect, within
from tests.servers import running_server

CLIENTS, SECONDS = 32, 60
RUNS = [{"select": "*.basic", "dtype": "bf16"}, {"select": "relu.*"}, {"select": "gelu.basic", "repeat": 2}, {}]


def requests_of(document):
    """One for each route in the OpenAPI document, from its examples. `{id}` is left open."""
    requests = [("GET", page, None) for page in ("/", "/docs", "/openapi.json")]
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            named = [each for each in route.get("parameters", []) if each["in"] == "path"]
            examples = {each["name"]: each["schema"]["examples"][0] for each in named}
            target = path.format(**{name: "{id}" if text == "latest" else text for name, text in examples.items()})
            body = route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("example")
            query = "?values=0.1,2" * ((method, path) == ("get", "/v1/convert"))
            requests.append((method.upper(), target + query, body))
    return requests + [("GET", f"/v1/runs/{{id}}?output={output}", None) for output in ("junit", "markdown")]


def client(server, requests, seed, accepted, deadline):
    chance, statuses = random.Random(seed), Counter()
    with connect(server) as connection:
        while time.monotonic() < deadline:
            method, path, body = chance.choice(requests)
            body = chance.choice(RUNS) if (method, path) == ("POST", "/v1/runs") else body
            path = path.replace("{id}", chance.choice(accepted))
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            content = response.read()
            statuses[response.status] += 1
            if response.status == 202:
                accepted.append(json.loads(content)["id"])
    return statuses


def is_whole(run):
    is_complete = run["status"] == "passed" and run["progress"]["done"] == run["progress"]["total"]
    return (is_complete or run["status"] == "cancelled") and len(run["results"]) == run["progress"]["done"]


def load():
    with running_server() as server, ThreadPoolExecutor(CLIENTS) as threads:
        with connect(server) as connection:
            requests = requests_of(json.loads(ask(connection, "/openapi.json")))
            accepted = [json.loads(ask(connection, "/v1/runs?gate=true", b""))["id"]]
        deadline = time.monotonic() + SECONDS
        each = threads.map(lambda seed: client(server, requests, seed, accepted, deadline), range(CLIENTS))
        statuses = sum(each, Counter())
        with connect(server) as connection:
            runs = [json.loads(ask(connection, f"/v1/runs/{run_id}?wait=true")) for run_id in accepted]
    print(f"{statuses.total()} requests of {len(requests)} kinds: {dict(sorted(statuses.items()))}")
    print(f"{len(runs)} runs: {dict(Counter(run['status'] for run in runs))}")
    yield within("Answers of 5xx", sum(count for status, count in statuses.items() if status >= 500), 0, "")
    yield within("Runs lost or incomplete", sum(not is_whole(run) for run in runs), 0, "")


if __name__ == "__main__":
    sys.exit(not all(list(load())))
