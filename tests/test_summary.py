"""`sqlite-tensors summary`, and the tree of layers."""

import json
import re
import unicodedata

import numpy as np
import pytest

import builders
from reporting import HOSTILE_NAMES, mixture_names, random_arrays, save
from support import FIXTURES, IS_SANITIZED, ROOT, fixture, flip

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="needs a plain build")


def tree(summary):
    """Each line's name, with the lines that lead to it, and its parameters."""
    lines = summary.split("\n\n")[1].splitlines()[1:]
    rows = [re.match(r"(.*?)(?: +\[\S*\])? +([\d,]+) +\S+%", line).groups() for line in lines]
    return [(name, int(parameters.replace(",", ""))) for name, parameters in rows]


def total(rows):
    """Checks that every line's children add up to it."""
    levels = [(len(re.match("[├└│ ]*", name)[0]) // 2, count) for name, count in rows]
    for index, (level, count) in enumerate(levels):
        below = levels[index + 1:]
        end = next((at for at, (other, _) in enumerate(below) if other <= level), len(below))
        assert end == 0 or sum(part for other, part in below[:end] if other == level + 1) == count
    return sum(count for level, count in levels if level == 0)


def cells(line):
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


def test_a_mixture_of_experts_folds_apart_from_its_dense_blocks(invoke):
    save("m.safetensors", random_arrays(mixture_names(12, 8, dense_blocks=2)))
    assert tree(invoke("summary", "m.safetensors")) == [(name, 16 * weights) for name, weights in [
        ("lm_head.weight", 1), ("model", 279), ("├ embed_tokens.weight", 1), ("└ layers", 278),
        ("  ├ {0-1} ×2", 8), ("  │ ├ mlp", 4), ("  │ │ ├ down_proj.weight", 2), ("  │ │ └ up_proj.weight", 2),
        ("  │ └ self_attn", 4), ("  │   ├ k_proj.weight", 2), ("  │   └ q_proj.weight", 2),
        ("  └ {2-11} ×10", 270), ("    ├ mlp", 250), ("    │ ├ experts.{0-7} ×8", 240),
        ("    │ │ ├ w1.weight", 80), ("    │ │ ├ w2.weight", 80), ("    │ │ └ w3.weight", 80),
        ("    │ └ gate.weight", 10), ("    └ self_attn", 20), ("      ├ k_proj.weight", 10),
        ("      └ q_proj.weight", 10)]]


@pytest.mark.parametrize("names, first_line", [
    (["bert/encoder/layer_#/output/kernel", "bert/encoder/layer_#/query/kernel"],
     "bert/encoder/layer_{0-11} ×12"),
    (["block_#_expand/kernel", "block_#_expand/bias"], "block_{0-11}_expand ×12"),
    (["batch_normalization_#/0", "batch_normalization_#/1", "batch_normalization_#/2",
      "batch_normalization_#/3"], "batch_normalization_{0-11} ×12"),
    (["blk.#.attn_q.weight", "blk.#.ffn_up_exps.weight"], "blk.{0-11} ×12"),
    (["onnx::MatMul_#"], "onnx::MatMul_{0-11} ×12"),
    (["/encoder/layer.#/Constant_output_0"], "encoder/layer.{0-11}/Constant_output_0 ×12"),
    (["params.Block_#.Dense_0.kernel", "params.Block_#.LayerNorm_0.scale"], "params.Block_{0-11} ×12"),
    (["model/conv_#/Conv2D;model/norm_#/Mul"], "model/conv_{0-11}/Conv2D ×12")])
def test_each_framework_s_names_fold(invoke, names, first_line):
    save("m.safetensors", random_arrays([name.replace("#", str(n)) for name in names for n in range(12)]))
    assert tree(invoke("summary", "m.safetensors"))[0] == (first_line, 16 * 12 * len(names))


@pytest.mark.parametrize("source, answers, keys", [
    ("keras3/run", "keras3", []), ("keras3/exported", "keras3", []), ("trainers/run", "trainers", ["run"])])
def test_the_counts_add_up_to_the_framework_s(invoke, source, answers, keys):
    answer = json.loads((FIXTURES / answers / "answers.json").read_text())
    for key in [*keys, "parameters"]:
        answer = answer[key]
    summary = invoke("summary", fixture(source))
    assert f"Parameters  {answer}" in summary
    assert total(tree(summary)) == answer


def test_a_quantized_weight_counts_as_its_real_values(invoke):
    stored = (FIXTURES / "schemes/int4.safetensors").read_bytes()
    header = json.loads(stored[8:8 + int.from_bytes(stored[:8], "little")])
    summary = invoke("summary", fixture("schemes/int4"))
    assert tree(summary) == [("fc.weight", np.prod(header["fc.weight"]["shape"]))]
    assert "Quantized   int4 100%" in summary


def test_running_statistics_are_told_apart(invoke):
    save("m.safetensors", random_arrays(["bn.weight", "bn.bias", "bn.running_mean", "bn.running_var"], [5]))
    assert "Parameters  20; 10 without running statistics" in invoke("summary", "m.safetensors")


@pytest.mark.parametrize("lines", [1, 2, 5, 12, 30, 500])
def test_the_tree_keeps_to_its_lines_and_loses_nothing(invoke, lines):
    unlike = [f"model.head.{a}{b}.weight" for a in "abcdefgh" for b in "abcdefgh"]
    names = mixture_names(6, 4, 1) + unlike + ["model", "model.head"]
    save("m.safetensors", random_arrays(names))
    rows = tree(invoke("summary", "m.safetensors", "--lines", str(lines)))
    assert len(rows) <= lines
    assert total(rows) == 16 * len(names)


@pytest.mark.parametrize("columns, encoding", [(80, "utf-8"), (50, "utf-8"), (80, "ascii")])
def test_any_names_fit_and_stay_text(invoke, columns, encoding):
    save("m.safetensors", random_arrays(HOSTILE_NAMES))
    lines = invoke("summary", "m.safetensors", COLUMNS=str(columns), PYTHONIOENCODING=encoding).split("\n")
    assert f"Parameters  {16 * len(HOSTILE_NAMES)}" in lines
    assert [line for line in lines if cells(line) > columns or not line.isprintable()] == []


def test_no_values_are_read(invoke, copy):
    builders.write_sparse_safetensors("huge.safetensors", [1 << 19, 1 << 19], count=4)
    assert f"Parameters  {1 << 40:,}" in invoke("summary", "huge.safetensors")
    copy("keras3/tuned", "tuned")
    flip("tuned/ckpt.data-00000-of-00001", 20)
    assert total(tree(invoke("summary", "tuned"))) == 250


def test_a_run_means_its_latest_step_and_a_glob_each(invoke, copy):
    copy("keras3/run", "run")
    assert re.findall(r"Step +(\d+)", invoke("summary", "run")) == ["11"]
    assert re.findall(r"Step +(\d+)", invoke("summary", "run/ckpt-[12].index")) == ["1", "2"]
    assert "no such file" in invoke("summary", "absent", status=2)


def test_the_manual_s_example(invoke, copy):
    copy("lora", "lora")
    manual = (ROOT / "docs/report.md").read_text()
    [(source, shown)] = re.findall(r"\$ sqlite-tensors summary (\S+)\n(.*?)```", manual, re.S)
    assert invoke("summary", source) == shown


def test_json(invoke):
    [found] = json.loads(invoke("summary", fixture("lora/llama"), "--json"))
    assert (found["format"], found["parameters"], found["bytes"]) == ("safetensors", 920, 3680)
    assert found["storage"] == [{"role": "model", "dtype": "float32", "tensors": 29, "bytes": 3680}]
    head, model = found["layers"]
    assert head == {"layer": "lm_head.weight", "repeats": 1, "shape": "[10,8]", "parameters": 80,
                    "layers": []}
    assert [(layer["repeats"], layer["parameters"]) for layer in model["layers"]] == [
        (1, 80), (2, 752), (1, 8)]
