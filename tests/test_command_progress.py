"""The progress line's total, against the bytes that the work then reads."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import builders
import scheme_builders
from support import ROOT
from test_command import installed, pytestmark, save  # noqa: F401

# It runs the command as if someone were watching, and prints each meter that had a total or read much.
WATCHER = """
import json, sys
sys.stderr.isatty = lambda: True
from sqlite_tensors import cli, progress
meters = []
progress.Meter.clear = lambda meter: meters.append(
    [meter.expected, meter.is_bound, progress.bytes_read() - meter.read_before])
status = cli.main()
print(json.dumps(meters))
sys.exit(status)
"""
HEADERS = 150_000  # more than is read besides values
SHAPES = {"model.embed_tokens.weight": (512, 256), "lm_head.weight": (512, 256),
          **{f"model.layers.{layer}.mlp.up_proj.weight": (256, 256 + layer) for layer in range(6)}}
RECIPES = {
    "average_checkpoints": "source=run target=out.safetensors count=2",
    "check_download": "source=summed",
    "compare_frameworks": "a=flat.safetensors b=transposed.safetensors",
    "compare_gguf": "a=flat.safetensors b=flat.safetensors",
    "compare_tflite": "a=a b=flat.safetensors",
    "convert_to_bfloat16": "source=a target=out.safetensors",
    "dead_units": "source=a axis=0",
    "dequantize": "source=gptq target=out",
    "duplicate_tensors": "source=run/*",
    "first_bad_checkpoint": "source=run",
    "grow_vocabulary": "base=a size=600 target=out",
    "largest_tensors": "source=a",
    "merge_lora": "base=a adapter=lora target=out",
    "move_tf1_weights": "base=summed source=b target=out",
    "norms_by_step": "source=run",
    "outlier_channels": "source=a axis=0",
    "parameters_by_layer": "source=a",
    "pickle_imports": "source=a",
    "quantization_error": "a=a b=b",
    "replace_nans": "source=run/step-5.safetensors target=out.safetensors",
    "shape_differences": "a=a b=b",
    "size_by_dtype_and_role": "source=a",
    "strip_optimizer": "source=a target=out.npz",
    "task_arithmetic": 'base=a models={"b":0.5,"summed":1} target=out',
    "untrained_tokens": "source=a name=lm_head.weight",
    "weighted_soup": 'models={"a":1,"b":2} target=out',
    "what_changed": "a=a b=b",
}


def save_json(path, **settings):
    with open(path, "w") as file:
        json.dump(settings, file)


@pytest.fixture
def models():
    random = np.random.default_rng(0)
    weights = {name: random.random(shape, "f4") for name, shape in SHAPES.items()}
    for folder in "a", "b", "run", "lora":
        os.mkdir(folder)
    save("a/model.safetensors", weights)
    save_json("a/config.json", model_type="llama", vocab_size=512)
    save("b/model.safetensors", {name: array + 1 for name, array in weights.items()})
    save("compiled.safetensors", {f"_orig_mod.{name}": array for name, array in weights.items()})
    save("transposed.safetensors", {"w": weights["lm_head.weight"].T})
    save("flat.safetensors", {"w": weights["lm_head.weight"]})
    builders.write_v2("summed", {name: array * 0 for name, array in weights.items()})
    for step in range(1, 5):
        save(f"run/step-{step}.safetensors", weights)
    save("run/step-5.safetensors", weights | {"lm_head.weight": weights["lm_head.weight"] * np.nan})
    layer = "base_model.model.model.layers.0.mlp.up_proj"
    save("lora/adapter_model.safetensors", {f"{layer}.lora_A.weight": np.ones((2, 256), "f4"),
                                            f"{layer}.lora_B.weight": np.ones((256, 2), "f4")})
    save_json("lora/adapter_config.json", peft_type="LORA", r=2, lora_alpha=2, target_modules=["up_proj"])
    parts, settings, _ = scheme_builders.build("gptq", 1024, 1024)
    scheme_builders.save_model("gptq", parts, settings)


def watch(*words):
    """The total, whether it is only a bound, and the bytes that were read. None if it read no values."""
    done = subprocess.run([sys.executable, "-c", WATCHER, *words], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    meters = [meter for meter in json.loads(done.stdout.splitlines()[-1]) if meter[0] or meter[2] > HEADERS]
    assert len(meters) <= 1, "values were read to find the total"
    return meters[0] if meters else None


def assert_is_fair(meter):
    total, is_bound, read = meter
    assert read - HEADERS <= total <= (2 * read if is_bound else read)


@pytest.mark.parametrize("recipe", sorted({path.stem for path in ROOT.glob("sql/*.sql")} - {"demo"}))
def test_each_recipe(models, recipe):
    meter = watch("run", recipe, *RECIPES[recipe].split())
    if recipe in ("largest_tensors", "parameters_by_layer", "pickle_imports", "shape_differences",
                  "size_by_dtype_and_role"):
        assert meter is None
    else:
        assert_is_fair(meter)


@pytest.mark.parametrize("words", [
    ["stats", "a", "--where", "name GLOB '*layers*'"],
    ["stats", "a", "--where", "name GLOB '*head*'", "--where", "mean > 0"],
    ["diff", "a", "b", "--where", "variable GLOB '*layers*'"],
    ["diff", "a", "b", "--where", "max_abs > 0"],
    ["diff", "compiled.safetensors", "b"],
    ["diff", "compiled.safetensors", "b", "--where", "name GLOB '*layers*'"],
    ["report", "a", "-o", "r.html"], ["report", "gptq", "-o", "r.html"],
    ["report", "run", "-o", "r.html"], ["report", "a", "b", "-o", "r.html"],
    ["sql", "SELECT max(l2) FROM Tensor_Stats( 'a' ) -- tensor_stats('b')"],
    ["sql", "SELECT status FROM tensor_diff(:a, 'b')", "--set", "a=a"],
    ["sql", "SELECT l2 FROM checkpoints('run') c, tensor_stats(c.file)"],
    ["sql", "SELECT max(count) FROM tensors('a') t, tensor_histogram(t.ref)"],
    ["sql", "SELECT hash FROM tensors('run/*')"],
    ["sql", "SELECT tensor_write('out.npz', json_group_object(name, ref)) FROM tensors('a')"],
    ["sql", "SELECT tensor_patch('out', 'a', json_group_object(name, ref)) FROM tensors('a') WHERE rank = 2"],
], ids=" ".join)
def test_other_work(models, words):
    assert_is_fair(watch(*words))


def test_a_ref_is_as_large_as_its_inputs(models, db):
    mean = db.one("SELECT tensor_mean(json_group_array(ref)) FROM tensors('run/*') WHERE name GLOB 'lm_*'")
    assert_is_fair(watch("stats", mean))


@pytest.mark.parametrize("sql", [
    "SELECT max(l2) FROM checkpoints('run') a, checkpoints('run') b, tensor_diff(a.file, b.file)",
    "SELECT max(l2) FROM json_each('[\"a\", \"b\"]') j, tensor_stats(j.value)",
    "SELECT max(l2) FROM tensor_stats('run' || '/*')"])
def test_no_total_is_made_up(models, sql):
    assert watch("sql", sql)[0] == 0


def test_a_report_s_histograms_take_one_pass(models):
    """The others are the check and the statistics."""
    assert watch("report", "a", "-o", "r.html")[2] < 3 * os.path.getsize("a/model.safetensors") + HEADERS
