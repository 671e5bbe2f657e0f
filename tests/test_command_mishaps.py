"""The command passes nothing that it didn't read, loses no file or weight, and shows no secret."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import builders
import scheme_builders
from scheme_builders import save_file
from support import FIXTURES, fixture
from test_command import COMMAND, RUN, floats, installed, piped, pytestmark, rows, save, screen  # noqa: F401

SIDES = "diff", "a.safetensors", "b.safetensors"


def save_for_hub(folder, tensors):
    Path(folder).mkdir()
    Path(folder, "config.json").write_text('{"model_type": "any"}')
    Path(folder, "tokenizer.json").write_text("{}")
    save_file(f"{folder}/model.safetensors", tensors)


@pytest.mark.parametrize("where", ["role = 'modle'", "variable GLOB 'code status*'"])
def test_a_filter_that_matches_no_tensor_is_no_pass(where):
    for words in (["diff", f"{RUN}/ckpt-1", f"{RUN}/ckpt-2"], ["check", f"{RUN}/ckpt-1"]):
        assert "matches no tensor" in piped(*words, "--where", where, status=2)


def test_a_filter_on_outcomes_may_find_nothing():
    assert piped("diff", f"{RUN}/ckpt-1", f"{RUN}/ckpt-2", "--where", "status = 'removed'") == ""
    assert piped("check", f"{RUN}/ckpt-9", "--where", "code = 'checksum'") == ""


def test_a_filter_needs_no_match_in_what_cannot_be_listed():
    Path("cut.safetensors").write_bytes(Path(fixture("lora/llama/model.safetensors")).read_bytes()[:20])
    piped("check", "cut.safetensors", "--where", "role = 'model'", "--allow", "truncated")


def test_a_filter_on_measures_keeps_what_has_none():
    save("a.safetensors", {"near": floats(1), "gone": floats(1), "zero": floats(0)})
    save("b.safetensors", {"near": floats(1.01), "zero": floats(9)})
    assert {row["name"] for row in rows(*SIDES, "--where", "relative > 0.1", status=1)} == {"gone", "zero"}
    undecoded = fixture("quantized/undecoded-first.pt")
    assert "unknown" in piped("diff", undecoded, undecoded, "--where", "max_abs > 0", status=1)


def test_no_tolerance_covers_the_scale_of_activations():
    parts, settings, _ = scheme_builders.build("fp8", 48, 80)
    scheme_builders.save_model("a", parts, settings)
    scheme_builders.save_model("b", parts | {"fc.input_scale": floats(300)}, settings)
    nudged = parts["fc.weight_scale_inv"] * np.float32(1.001)
    scheme_builders.save_model("c", parts | {"fc.weight_scale_inv": nudged}, settings)
    piped("diff", "a", "b", "--tolerance", "1%", status=1)
    piped("diff", "a", "c", "--tolerance", "1%")


def test_equal_codes_under_a_prefix_may_be_other_weights():
    parts, settings, _ = scheme_builders.build("gptq", 48, 96)
    scheme_builders.save_model("a", parts, settings)
    scheme_builders.save_model("b", {f"m.{name}": part for name, part in parts.items()},
                               settings | {"checkpoint_format": "gptq_v2"})
    piped("diff", "a", "b", status=1)


def test_a_prefix_makes_no_two_tensors_one():
    save("a.safetensors", {name: floats(1) for name in ("m.x", "m.y", "m.z", "x")})
    save("b.safetensors", {name: floats(1) for name in "xyz"})
    piped(*SIDES, status=1)


def test_weights_are_paired_and_not_their_average():
    save("a.safetensors", {f"{key}.{name}.weight": floats(value, 1) for name in "xy"
                           for key, value in (("state_dict", 1), ("state_dict_ema", 2))})
    save("b.safetensors", {f"{name}.weight": floats(1, 1) for name in "xy"})
    piped(*SIDES, "--where", "role = 'model'")


def test_convert_keeps_a_layers_integers_and_not_its_averages():
    layer = {"bn.weight": floats(1, 2), "bn.num_batches_tracked": np.array(3, "int32"),
             "bn.zero_point": np.array(4, "int32")}
    save_file("in.safetensors", {f"{key}.{name}": value for name, value in layer.items()
                                 for key in ("model", "model_ema")} | {"step": np.array(5, "int32")})
    piped("convert", "in.safetensors", "out.npz")
    assert set(np.load("out.npz")) == {f"model.{name}" for name in layer}


def test_convert_keeps_all_of_a_model_for_transformers(db):
    save_for_hub("in", {"fc.weight": floats(1, 2), "attention.random_blocks": np.int32([1, 2]),
                        "optimizer_head.weight": floats(3, 4), "step": np.array(5, "int32")})
    piped("convert", "in", "out")
    assert db.hashes("out") == db.hashes("in")


@pytest.mark.parametrize("target", ["", "missing/../mine", "mine/", "mine/config.json/", "s3://bucket/out"])
def test_convert_replaces_no_file_of_a_folder(target):
    save_for_hub("in", {"w": floats(1)})
    save_for_hub("mine", {"w": floats(2)})
    Path("mine/config.json").write_text("{}")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    piped("convert", "in", target, status=2)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize("target, folder", [
    ("~/a b[1]/", "a b[1]"), ("new/deep", "new/deep"), ("empty.bf16", "empty.bf16")])
def test_paths_as_they_are_typed(monkeypatch, target, folder):
    monkeypatch.setenv("HOME", os.getcwd())
    save_for_hub("my model*", {"w": floats(1)})
    os.mkdir("empty.bf16")
    piped("convert", "~/my model*/", target)
    assert sorted(os.listdir(folder)) == ["config.json", "model.safetensors", "tokenizer.json"]
    piped("report", target, "--output=~/page.html")
    assert Path("page.html").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_convert_leaves_no_folder(number):
    save_for_hub("in", {})
    builders.write_sparse_safetensors("in/model.safetensors", [2**30])
    child = subprocess.Popen([*COMMAND, "convert", "in", "out"])
    while os.listdir() == ["in"] and child.poll() is None:
        time.sleep(0.001)
    child.send_signal(number)
    child.wait()
    left = set(os.listdir()) - {"in"}
    assert "out" not in left and (number == signal.SIGKILL or not left)


def test_what_cannot_be_a_source_is_one_line(db):
    assert r"caf\xe9.npy: no such file" in piped("ls", b"caf\xe9.npy", status=2)
    assert "a ref is one tensor" in piped("convert", db.ref_of(floats(1)), "out.npz", status=2)


def test_summary_and_report_of_urls(hub):
    hub.add("org/run", RUN)
    assert piped("summary", "hf://org/run").split("\n")[1:] == piped("summary", RUN).split("\n")[1:]
    piped("report", "hf://org/run", "-o", "run.html")
    assert "The first bad step is 9" in Path("run.html").read_text()


def test_no_secret_of_a_url_is_shown(hub):
    hub.folder = Path.cwd()
    save("a.safetensors", {"m.w": floats(1)})
    save("b.safetensors", {"w": floats(np.nan)})
    save("none.safetensors", {})
    a, b, none, lost = (f"{hub.url.replace('//', '//me:secret@')}/{name}.safetensors?token=secret"
                        for name in ("a", "b", "none", "lost"))
    for status, *words in [
            (0, "summary", a), (1, "diff", a, b), (1, "check", a, b), (0, "stats", a, b),
            (0, "report", a, b, "-o", "r.html"), (0, "convert", a, "m.npz"), (2, "convert", none, "n.npz"),
            (2, "diff", a, b, a), (2, a), (2, "run", a), (2, "run", "parameters_by_layer", a),
            (2, "report", a, "-o", b), (2, "summary", lost)]:
        assert "secret" not in "".join(screen(*words, status=status, cells=None)), words
    assert "secret" not in Path("r.html").read_text()


def test_convert_from_the_hub(db, hub):
    hub.add("org/model", FIXTURES / "lora/llama")
    piped("convert", "hf://org/model", "out")
    assert db.hashes("out") == db.hashes(fixture("lora/llama"))
    assert json.loads(Path("out/config.json").read_text())["model_type"] == "llama"


@pytest.mark.parametrize("options", [[], ["--dtype", "float16"]])
def test_convert_copies_the_scales_of_keras(db, options):
    source = fixture("keras-quantized/int8.weights.h5")
    piped("convert", source, "out.safetensors", *options)
    parts = db.column("SELECT hash FROM tensors(?) WHERE quantization IS NOT NULL", source)
    assert parts and set(parts) <= set(db.hashes("out.safetensors").values())


@pytest.mark.parametrize("more", [{}, {"seed": 10**25}, {"limit": {"__float__": "Infinity"}}])
def test_convert_takes_a_config_as_python_does(more):
    save_for_hub("in", {"w": floats(1)})
    config = {"model_type": "mamba2", "time_step_limit": [0.0, float("inf")]} | more
    Path("in/config.json").write_text(json.dumps(config))
    piped("convert", "in", "out")
    assert json.loads(Path("out/config.json").read_text()) == config
    Path("in/config.json").write_text("{")
    assert "TensorFlow" in piped("convert", "in", "prefix")
    assert "--overwrite replaces" in piped("convert", "in", "prefix", status=2)


def test_convert_makes_no_model_of_one_shard():
    piped("convert", fixture("lora/llama"), "in", "--max-shard-size", "3kB")
    assert "one shard" in piped("convert", "in/model-00001-of-00002.safetensors", "out", status=2)
