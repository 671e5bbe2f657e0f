"""What a file or a folder lacks, or holds beside its listing, is never passed over in silence."""

import json
import math
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from builders import save, write_object_graph
from support import IS_SANITIZED, fixture

SHARES = ["sharded", "partial", "parameter"]
WHOLES = ["replicated", "one_shard"]
COMPONENTS = {"_class_name": "StableDiffusionPipeline", "requires_safety_checker": False,
              "unet": ["diffusers", "UNet2DConditionModel"], "vae": ["diffusers", "AutoencoderKL"],
              "text_encoder": ["transformers", "CLIPTextModel"], "safety_checker": [None, None],
              "tokenizer": ["transformers", "T5TokenizerFast"], "scheduler": ["diffusers", "PNDMScheduler"]}


def problems(db, source):
    return db.rows("SELECT file, code FROM tensor_check(?)", source)


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")


def test_one_ranks_share_of_a_dtensor_gets_no_verdict(db):
    ones, twos = fixture("shares/ones.pt"), fixture("shares/twos.pt")
    compare = "SELECT name, status, differing, max_abs FROM tensor_diff(?, ?)"
    assert set(db.rows(compare, ones, ones)) == {
        *((name, "unknown", None, None) for name in SHARES), *((name, "same", 0, 0) for name in WHOLES)}
    assert set(db.rows(compare, ones, twos)) == {
        *((name, "changed", None, None) for name in SHARES), *((name, "changed", 6, 1) for name in WHOLES)}
    assert db.codes(ones) == [(name, "unexamined") for name in SHARES]
    share, whole = db.ref(ones, "sharded"), db.ref(ones, "replicated")
    assert db.codes(share) == [("sharded", "unexamined")]
    assert db.one("SELECT status FROM tensor_diff(?, ?)", whole, share) == "unknown"


@pytest.fixture
def pipeline(db):
    touch(*(f"p/{name}/config.json" for name in ("unet", "vae", "text_encoder", "tokenizer")),
          "p/safety_checker/config.json", "p/scheduler/scheduler_config.json")
    Path("p/model_index.json").write_text(json.dumps(COMPONENTS))
    for name in "unet/diffusion_pytorch_model", "vae/diffusion_pytorch_model.fp16", "text_encoder/model":
        save(f"p/{name}.safetensors", w=[1])
    assert problems(db, "p") == []


@pytest.mark.parametrize("source", ["p", ".", "p/*", "p/**", "p/unet"])
@pytest.mark.parametrize("left", ["README.md", ".DS_Store", "weights.download"])
def test_a_pipelines_model_with_no_weights(db, pipeline, source, left):
    Path("p/unet/diffusion_pytorch_model.safetensors").rename(f"p/unet/{left}")
    assert problems(db, source) == [("p/unet", "missing_shard")]
    assert db.rows("SELECT file, format FROM checkpoints(?, true) WHERE error GLOB '*weights are missing'",
                   source) == [("p/unet", None)]


def test_a_pipelines_model_with_no_files(db, pipeline):
    shutil.rmtree("p/unet")
    shutil.rmtree("p/vae")
    Path("p/vae").mkdir()
    assert problems(db, "p") == [("p/unet", "missing_shard"), ("p/vae", "missing_shard")]
    assert db.column("SELECT file FROM checkpoints('p') WHERE error IS NOT NULL") == ["p/unet", "p/vae"]


def test_a_pipelines_index_is_untrusted(db, pipeline):
    names = ["..", "../out", "/out", "a/b", "", "."]
    Path("p/model_index.json").write_text(json.dumps(COMPONENTS | dict.fromkeys(names, COMPONENTS["vae"])))
    assert problems(db, "p") == []
    Path("p/model_index.json").write_text("{")
    assert [file for file, _ in problems(db, "p")] == ["p/safety_checker", "p/tokenizer"]


@pytest.mark.parametrize("path, number", [
    ("global_step100/mp_rank_00_model_states.pt", 100),
    ("global_step100/zero_pp_rank_3_mp_rank_00_optim_states.pt", 100),
    ("global_step100/bf16_zero_pp_rank_3_mp_rank_01_optim_states.pt", 100),
    ("global_step100/layer_03-model_01-model_states.pt", 100),
    ("global_step100/layer_2_expert_7_mp_rank_00_model_states.pt", 100),
    ("global_step_100/model_world_size_8_rank_2.pt", 100),
    ("iter_0000100/mp_rank_01/model_optim_rng.pt", 100),
    ("iter_0000100/mp_rank_01_002/model_optim_rng.pt", 100),
    ("run/ep1-ba100-rank3.pt", 100), ("run/rank_3_100.pt", 100), ("run/frank_100.pt", 100),
    ("last/mp_rank_01_model_states.pt", None), ("release/mp_rank_01/model_optim_rng.pt", None)])
def test_a_rank_is_no_step(db, path, number):
    save(path, w=[1])
    assert db.rows("SELECT file, number FROM checkpoints('.', true)") == [(path, number)]


def test_the_last_rank_is_not_what_a_save_means(db):
    for rank in 0, 1:
        save(f"iter_5/mp_rank_0{rank}/model_optim_rng.pt", w=[rank])
    db.refuses("holds 2 checkpoints", "SELECT * FROM tensors('iter_5')")


@pytest.mark.parametrize("path", [
    "checkpoint_tmp", "tmp-checkpoint-9/model.safetensors", "ckpt-9_temp/part-00000-of-00001.index",
    f"ckpt-9_temp_{'a1' * 16}/part-00000-of-00001.index", "ckpt-9.index.tempstate123", "last.ckpt.part",
    "model.safetensors.tmp"])
def test_a_save_that_never_finished(db, path):
    save("run/checkpoint-5/model.safetensors", w=[1])
    save(f"run/{path}", w=[2])
    for source in "run", ".":
        assert problems(db, source) == [(f"run/{Path(path).parts[0]}", "truncated")]
    assert db.one("SELECT mean FROM tensor_stats('run')") == 1
    assert db.column("SELECT file FROM checkpoints('run', true)") == ["run/checkpoint-5/model.safetensors"]


def test_other_temporary_files_are_no_saves(db):
    save("run/model.safetensors", w=[1])
    touch("run/model.safetensors.part", "run/notes.txt.tmp", "run/.m.pt.tmp", "run/my_temp/notes.txt",
          f"run/checkpoint.tmp{'a1' * 16}")
    Path("run/ckpt-9_temp").mkdir()
    assert problems(db, "run") == []


CONSTANTS = "SELECT status, role, max_abs FROM tensor_diff(?, ?, 'variable', true) WHERE status != 'same'"
FINITE = "SELECT name, code, problem FROM tensor_check(?, true)"


@pytest.mark.parametrize("other, rows", [("base", []), ("renamed", []),
                                         ("swapped", [("changed", "other", 1)] * 2),
                                         ("nan", [("changed", "other", math.inf)])])
def test_the_constants_beside_a_saved_models_variables_are_compared(db, other, rows):
    sides = fixture("constants/base"), fixture(f"constants/{other}")
    assert db.rows(CONSTANTS, *sides) == db.rows(CONSTANTS, *reversed(sides)) == rows
    assert db.column("SELECT name FROM tensor_diff(?, ?)", *sides) \
        == db.column("SELECT name FROM tensors(?)", sides[0])


def test_the_constants_beside_a_saved_models_variables_are_checked(db):
    assert db.rows(FINITE, fixture("constants/base")) == db.codes(fixture("constants/nan")) == []
    [(name, *finding)] = db.rows(FINITE, fixture("constants/nan"))
    assert name.endswith("/layer/add/y") and finding == ["not_finite", "3 NaN and 0 Inf"]


def test_constants_are_compared_only_with_another_graphs(db, copy):
    copy("constants/nan/variables", "plain")
    assert db.rows(CONSTANTS, fixture("constants/nan"), "plain/variables") == []
    db.refuses("true or false", "SELECT * FROM tensor_diff(?1, ?1, 'path', 'yes')", "plain/variables")


def test_the_settings_of_onnx_operators_are_compared_and_checked(db):
    """The operator `Fused` has limits=[0.0, 6.0]."""
    model = fixture("attributes/model.onnx")
    data = Path(model).read_bytes()
    start = data.index(struct.pack("<f", 6), data.index(b"limits"))
    for name, limit in {"wider": 8, "nan": math.nan}.items():
        Path(f"{name}.onnx").write_bytes(data[:start] + struct.pack("<f", limit) + data[start + 4:])
    assert db.rows(CONSTANTS, model, model) == []
    assert db.rows(CONSTANTS, model, "wider.onnx") == [("changed", "other", 2)]
    assert db.rows(FINITE, "nan.onnx") == [*db.rows(FINITE, model),
                                           ("fused/limits", "not_finite", "1 NaN and 0 Inf")]


@pytest.mark.skipif(IS_SANITIZED, reason="needs a plain build")
@pytest.mark.parametrize("words, status", [("diff base renamed", 0), ("diff base swapped", 1),
                                           ("check base", 0), ("check nan", 1)])
def test_the_command_sees_constants(package, words, status):
    done = subprocess.run([sys.executable, "-B", "-m", "sqlite_tensors", *words.split()], capture_output=True,
                          cwd=fixture("constants"), env={"PYTHONPATH": str(package)})
    assert done.returncode == status and b"Traceback" not in done.stderr


@pytest.mark.parametrize("shape", [(40,), (1, 40)])
@pytest.mark.parametrize("turn", [np.array, np.transpose])
@pytest.mark.parametrize("weights_kept, codes", [(32, []), (31, ["zero_filled"]), (33, ["zero_filled"]),
                                                 (40, ["zero_filled"])])
def test_a_bias_is_padded_only_if_its_weight_is(db, shape, turn, weights_kept, codes):
    weight, bias = np.full((40, 6), 0.1), np.full(40, 0.1)
    weight[weights_kept:] = bias[32:] = 0
    save("m.safetensors", weight=turn(weight).copy(), bias=bias.reshape(shape), fresh=np.zeros(300))
    assert db.codes("m.safetensors") == [("bias", code) for code in codes]


def test_the_copies_in_two_keras_exports_are_paired_by_name(db):
    nodes = [({"variables": 1, "_all_variables": 2}, None), ({"0": 3, "1": 4}, None),
             ({"0": 5, "1": 6}, None), *(({}, key) for key in ("v0", "v1", "c0", "c1"))]
    for path, order, bias in ("a", ["kernel", "bias"], 1), ("b", ["bias", "kernel"], 2):
        names = dict(zip(["v0", "v1", "c0", "c1"], ["kernel", "bias", *order]))
        values = {"kernel": np.ones((2, 2), "f4"), "bias": np.full(2, bias, "f4")}
        write_object_graph(path, nodes, {key: values[name] for key, name in names.items()}, names)
    assert db.rows("SELECT name, name_b, status FROM tensor_diff('a', 'b') WHERE role = 'copy'") == [
        ("c0", "c1", "same"), ("c1", "c0", "changed")]
