"""Bodies that are spooled: limits, chunking, and what is left when something breaks."""

import socket
import sys
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import pytest

from bf16check.engine.floats.formats import BFLOAT16
from tests.conversion.files import checkpoint, converted, loaded, npy, npz
from tests.servers import running_server, wait_for

MIB = 2**20
VALUES = np.random.default_rng(0).standard_normal(3_000_000, np.float32)
RAW = "/v1/convert?format=raw&from=float32"

# The system refuses to let a file grow past 6 MiB, as it does when the disk is full.
SERVE_ON_A_SMALL_DISK = (
    sys.executable,
    "-c",
    f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({6 * MIB},) * 2)\n"
    "from bf16check.cli.main import main; main()",
    "serve",
)


@pytest.fixture(scope="module")
def cramped():
    with running_server(SERVE_ON_A_SMALL_DISK, max_json_bytes=10_000, max_file_bytes=20 * MIB, workers=1) as server:
        yield server


def post(server, path, content):
    return httpx.post(server.url + path, content=content, timeout=120, trust_env=False)


def spooled(server):
    return list(Path(server.data_dir).glob("spool/*"))


def written(server):
    return [folder / name for folder in spooled(server) for name in ("body", "converted") if (folder / name).exists()]


@contextmanager
def started_upload(server, path, length, body):
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\n".encode() + body)
        yield connection


def test_the_same_seed_gives_the_same_bits_however_the_body_is_chunked(http):
    body, path = npy(VALUES), "/v1/convert?rounding=stochastic&seed=9"
    cuts = [0, 1, 3, 70, 131, 5_000_001, len(body)]
    whole = http.post(path, content=body).content
    assert http.post(path, content=(body[a:b] for a, b in pairwise(cuts))).content == whole
    assert set(np.unique(loaded(whole) - (VALUES.view(np.uint32) >> 16))) == {0, 1}


@pytest.mark.parametrize("odd_one", [np.zeros(0, np.float32), np.ones(3, np.float32)], ids=["in order", "reordered"])
def test_a_checkpoint_converts_as_it_does_from_a_file(http, odd_one):
    body = checkpoint(a=VALUES, b=odd_one, c=VALUES[:70_000], ids=np.arange(5, dtype=np.int32))
    assert (
        http.post("/v1/convert?rounding=stochastic", content=body).content == converted(body, rounding="stochastic")[0]
    )


def test_a_bad_header_is_refused_before_the_rest_is_sent(server):
    with started_upload(server, "/v1/convert", 100 * MIB, npy(VALUES)[:MIB]) as connection:
        assert connection.recv(12) == b"HTTP/1.1 422"


def test_a_large_fortran_array_comes_back_in_logical_order(http):
    array = VALUES.reshape(1500, 2000).T
    result = loaded(http.post("/v1/convert", content=npy(array)).content)
    assert np.array_equal(result, array.astype(BFLOAT16.dtype).view(np.uint16))


def test_large_text_is_converted_or_refused_like_small_text(http):
    text = "weight\n" + "\n".join(map(repr, VALUES[:50_000].tolist()))
    converted = http.post("/v1/convert", content=text).json()
    assert converted["bits"] == VALUES[:50_000].astype(BFLOAT16.dtype).view(np.uint16).tolist()
    assert converted["warnings"] == ["Skipped line 1: 'weight'."]
    refusal = http.post("/v1/convert", content=text + "\nend")
    assert (refusal.status_code, refusal.json()["detail"][:18]) == (422, "Line 50002: 'end' ")


def test_damage_at_the_end_of_an_archive_is_a_refusal_and_no_partial_response(http):
    body = bytearray(npz(first=VALUES, last=VALUES[:10_000]))
    body[-1000] ^= 1
    response = http.post("/v1/convert?output=safetensors", content=bytes(body))
    assert (response.status_code, "CRC" in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_text_has_a_lower_limit_than_files(cramped, is_chunked):
    text, file = b"1," * 6000, npy(VALUES[:6000])
    refusal = post(cramped, "/v1/convert", iter([text]) if is_chunked else text)
    assert (refusal.status_code, "BF16CHECK_MAX_JSON_BYTES" in refusal.json()["detail"]) == (413, True)
    assert loaded(post(cramped, "/v1/convert", iter([file]) if is_chunked else file).content).shape == (6000,)


def test_raw_bytes_past_the_limit_of_text_are_told_to_name_their_format(cramped):
    refusal = post(cramped, "/v1/convert", VALUES[:6000].tobytes())
    assert (refusal.status_code, "format=raw" in refusal.json()["detail"]) == (422, True)


def test_a_body_past_the_limit_is_refused_before_it_is_sent(cramped):
    with started_upload(cramped, "/v1/convert", 21 * MIB, b"") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (f"{RAW}&to=float64", VALUES.tobytes()),
        ("/v1/convert", npz(w=VALUES)),
        ("/v1/convert?to=float64", npz(w=VALUES[:MIB])),
    ],
    ids=["converted on arrival", "spooled", "converted after spooling"],
)
def test_a_full_disk_is_told_and_leaves_nothing(cramped, path, body):
    response = post(cramped, path, body)
    assert (response.status_code, response.headers["content-type"]) == (507, "application/problem+json")
    assert "BF16CHECK_DATA_DIR" in response.json()["detail"]
    assert wait_for(lambda: not spooled(cramped))


@pytest.mark.parametrize("output", ["raw", "report"], ids=["converted on arrival", "spooled"])
def test_a_dropped_upload_leaves_nothing(cramped, output):
    assert wait_for(lambda: not spooled(cramped))
    with started_upload(cramped, f"{RAW}&output={output}", 6 * MIB, bytes(5 * MIB)):
        assert wait_for(lambda: written(cramped))
    assert wait_for(lambda: not spooled(cramped))


def test_a_dropped_download_leaves_nothing(server):
    with started_upload(server, "/v1/convert?format=raw&from=int8&to=float64", 5 * MIB, bytes(5 * MIB)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert spooled(server)
    assert wait_for(lambda: not spooled(server))


def test_a_leftover_goes_with_the_next_upload_but_a_running_upload_stays(cramped):
    assert wait_for(lambda: not spooled(cramped))
    with started_upload(cramped, RAW, 2 * MIB, bytes(MIB)):
        [running] = wait_for(lambda: written(cramped))
        (leftover := Path(cramped.data_dir, "spool", "leftover")).mkdir()
        (leftover / "body").touch()
        assert post(cramped, RAW, bytes(8)).content == bytes(4)
        assert (running.exists(), leftover.exists()) == (True, False)


@pytest.mark.extras
def test_the_next_server_cleans_up_after_a_killed_one(tmp_path):
    with running_server(data_dir=tmp_path, workers=1) as first, started_upload(first, RAW, 2 * MIB, bytes(MIB)):
        [file] = wait_for(lambda: written(first))
        first.process.kill()
        first.process.wait()
    assert file.exists()
    with running_server(data_dir=tmp_path, workers=1) as second:
        assert post(second, RAW, bytes(8)).content == bytes(4)
        assert wait_for(lambda: not spooled(second))
