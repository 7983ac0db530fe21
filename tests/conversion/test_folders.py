import json
import sys

import numpy as np
import pytest

from bf16check import Client
from bf16check.cli.main import main
from bf16check.client.converting import convert_folder
from bf16check.engine.floats.formats import E4M3FN
from bf16check.errors import InvalidInput
from tests.conversion.files import arrays_of, stored

INDEX = "model.safetensors.index.json"
WEIGHT = np.random.default_rng(0).standard_normal((4, 64), np.float32)
SHARDS = {
    "one.safetensors": {"embed.weight": WEIGHT, "a.weight": WEIGHT * 1e-6},
    "two.safetensors": {"b.weight": WEIGHT * 1e5, "norm.weight": WEIGHT[0], "steps": np.arange(3)},
}
FP8 = {
    "one.safetensors": {"a.weight": np.ones((192, 4), E4M3FN.dtype)},
    "two.safetensors": {"a.weight_scale_inv": np.float32([[2], [3]])},
}
BY_96 = {"quant_method": "fp8", "weight_block_size": [96, 96]}


def make(folder, shards=SHARDS, **config):
    (folder / "notes").mkdir(parents=True)
    for name, tensors in shards.items():
        (folder / name).write_bytes(stored(**tensors))
    places = {name: file for file, tensors in shards.items() for name in tensors}
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": 0, "mine": 1}, "weight_map": places}))
    stated = {"torch_dtype": "float32", "text_config": {"dtype": "float32"}, "name": "é", **config}
    (folder / "config.json").write_text("\ufeff" + json.dumps(stated, ensure_ascii=False), "utf-8")
    (folder / "notes" / "README.md").write_text("Mine.")
    return folder


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def read(folder):
    index, config = (json.loads((folder / name).read_text()) for name in (INDEX, "config.json"))
    tensors = {name: arrays_of((folder / file).read_bytes())[name] for name, file in index["weight_map"].items()}
    assert index["metadata"] == {"total_size": sum(each.nbytes for each in tensors.values()), "mine": 1}
    return tensors, config


def test_a_folder_keeps_its_files_and_gets_a_new_index_and_config(tmp_path):
    with Client() as client:
        source = make(tmp_path / "model")
        reports = client.convert_folder(source, tmp_path / "out", "float16", keep=["*norm*"])
        assert reports == client.conversion_report(source, "float16", keep="*norm*")
    tensors, config = read(tmp_path / "out")

    dtypes = {name: array.dtype.name for name, array in tensors.items()}
    assert dtypes == dict.fromkeys(reports.tensors, "float16") | {"norm.weight": "float32", "steps": "int64"}
    assert np.array_equal(tensors["embed.weight"], WEIGHT.astype(np.float16))
    assert config == {"torch_dtype": "float16", "text_config": {"dtype": "float16"}, "name": "é"}
    assert [each.name for each in reports.worst] == ["b.weight", "a.weight", "embed.weight"]
    assert names_in(tmp_path / "out") == names_in(source)
    assert (tmp_path / "out/notes/README.md").read_text() == "Mine."


def test_the_command_prints_what_suffers_most(tmp_path, monkeypatch, capsys):
    source = make(tmp_path / "model")
    (source / ".git").mkdir()
    (source / "pytorch_model.bin").write_bytes(b"old")
    (source / "link.txt").symlink_to(source / "notes/README.md")
    monkeypatch.setattr(sys, "argv", ["bf16check", "convert", f"{source}/", "-o", f"{tmp_path}/v1.pt/", "--to", "fp16"])
    with pytest.raises(SystemExit, match="0"):
        main()
    output, errors = capsys.readouterr()
    assert output.splitlines()[1].startswith("b.weight")
    assert "4 tensors converted, 0 dequantised, and 1 left as they are" in output
    assert ("'.git'" in errors, "'pytorch_model.bin'" in errors) == (True, True)
    assert not (tmp_path / "v1.pt/link.txt").is_symlink()


def test_a_scale_is_found_in_another_shard_and_its_blocks_in_the_config(tmp_path):
    reports = convert_folder(make(tmp_path / "model", FP8, quantization_config=BY_96), tmp_path / "out", {})
    tensors, config = read(tmp_path / "out")
    assert (reports.dequantised, "quantization_config" in config) == (["a.weight"], False)
    assert tensors["a.weight"][:, 0].tolist() == [2] * 96 + [3] * 96
    assert not (tmp_path / "out/two.safetensors").exists()


def test_a_quantised_folder_says_which_layers_are(tmp_path):
    convert_folder(make(tmp_path / "model"), tmp_path / "out", {"to": "nvfp4"})
    tensors, config = read(tmp_path / "out")
    assert config["quantization_config"]["config_groups"]["group_0"]["targets"] == [r"re:(.*\.)?a$", r"re:(.*\.)?b$"]
    assert {"embed.weight", "a.weight_packed", "a.weight_scale", "a.weight_global_scale"} <= tensors.keys()
    assert convert_folder(tmp_path / "out", None, {}).dequantised == ["a.weight", "b.weight"]


def test_a_folder_that_its_config_could_not_describe_is_refused(tmp_path):
    unknown = {"three.safetensors": {"b.weight": np.int8([[1]]), "b.weight_scale": np.float32(1)}}
    with pytest.raises(InvalidInput, match="Keep all quantised weights, or none"):
        convert_folder(make(tmp_path / "mixed", FP8 | unknown, quantization_config=BY_96), None, {"keep": "b.*"})
    with pytest.raises(InvalidInput, match="no linear layers"):
        convert_folder(make(tmp_path / "gpt2", model_type="gpt2"), None, {"to": "fp8_row"})


def test_a_variant_beside_a_file_is_copied(tmp_path):
    for name in ("unet.safetensors", "unet.fp16.safetensors"):
        (tmp_path / name).write_bytes(stored(w=WEIGHT))
    assert "'unet.fp16.safetensors'" in convert_folder(tmp_path, None, {}).warnings[0]


def rewrite(name, content):
    return lambda folder: (folder / name).write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (rewrite("config.json", {"quantization_config": {"quant_method": "gptq"}}), "quantised with 'gptq'"),
        (rewrite("config.json", {"quantization_config": BY_96 | {"transform_config": {"a": 1}}}), "rotated"),
        (rewrite("config.json", b"{"), "'config.json': This is not valid JSON"),
        (rewrite(INDEX, {"weight_map": {"a": "../model/one.safetensors"}}), "not in the folder"),
        (rewrite(INDEX, {"weight_map": {"c": "one.safetensors"}}), "names the tensor 'c'"),
        (rewrite(INDEX, {}), "no weight_map"),
        (rewrite("two.safetensors", stored(**SHARDS["two.safetensors"])[:-1]), "'two.safetensors'.*cut short"),
        (rewrite("two.safetensors", b"version https://git-lfs"), "'two.safetensors'.*git lfs pull"),
        (rewrite("two.safetensors", stored(**SHARDS["one.safetensors"])), "is in both"),
        (lambda folder: [each.unlink() for each in folder.glob("*safetensors*")], "no safetensors file"),
        (lambda folder: (folder / "up").symlink_to(folder), "leads back"),
        (lambda folder: (folder / "gone").symlink_to("nowhere"), "'gone' is no regular file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_folder_is_refused_before_anything_is_written(tmp_path, spoil, cause):
    spoil(make(tmp_path / "model"))
    with pytest.raises(InvalidInput, match=cause):
        convert_folder(tmp_path / "model", tmp_path / "out", {})
    assert names_in(tmp_path) == ["model"]


def test_nothing_is_overwritten(tmp_path):
    source = make(tmp_path / "model")
    for out, cause in ((source, "source"), (source / "out", "source"), (make(tmp_path / "other"), "not empty")):
        with pytest.raises(InvalidInput, match=cause):
            convert_folder(source, out, {})


def test_an_interrupted_conversion_leaves_nothing_that_looks_complete(tmp_path):
    source, out, visible = make(tmp_path / "model"), tmp_path / "out", set()

    def interrupt(_, done, total):
        visible.update(name for name in names_in(out) if not name.startswith("."))
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert_folder(source, out, {}, interrupt)
    assert (visible, out.exists()) == (set(), False)

    (out / ".bf16check-killed.partial").mkdir(parents=True)
    convert_folder(source, out, {})
    assert names_in(out) == names_in(source)
