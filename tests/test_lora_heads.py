"""Adapters that give their base a new head, the option `add` that writes it, and renamed modules."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from builders import save
from scheme_builders import build, save_model
from test_lora import LORA, altered, arrays, merge, refuses

TABLE, OTHER, THIRD = (np.arange(6).reshape(3, 2) * factor for factor in (1, 2, 3))
LLAMA = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 3}
EMBEDDING = "model.embed_tokens.weight"


def write_pair(weights, config, saved, module="model.fc", **settings):
    """The LoRA adds one to each element of `module`."""
    save("base/model.safetensors", **weights)
    Path("base/config.json").write_text(json.dumps(config))
    lora = {f"{module}.lora_A.weight": np.ones((1, 2)), f"{module}.lora_B.weight": np.ones((3, 1))}
    save("adapter/adapter_model.safetensors",
         **{f"base_model.model.{name}": array for name, array in (saved | lora).items()})
    copied = [name.rsplit(".", 2)[-2] for name in saved]
    Path("adapter/adapter_config.json").write_text(json.dumps(
        {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "modules_to_save": copied} | settings))


def merged(db):
    merge(db, "base", "adapter")
    return arrays(db, "out"), json.loads(Path("out/config.json").read_text())


@pytest.mark.parametrize("saved, module, table, head", [
    ({"lm_head.weight": OTHER}, "model.fc", TABLE, OTHER), ({EMBEDDING: OTHER}, "model.fc", OTHER, TABLE),
    ({EMBEDDING: OTHER, "lm_head.weight": THIRD}, "model.fc", OTHER, THIRD),
    ({EMBEDDING: OTHER}, "lm_head", OTHER, TABLE + 1)])
@pytest.mark.parametrize("stored", [{}, {"lm_head.weight": TABLE}])
def test_what_was_trained_apart_is_untied(db, saved, module, table, head, stored):
    write_pair({EMBEDDING: TABLE, "model.fc.weight": TABLE} | stored, LLAMA | {"tie_word_embeddings": True},
               saved, module)
    weights, config = merged(db)
    assert np.array_equal(weights[EMBEDDING], table) and np.array_equal(weights["lm_head.weight"], head)
    assert config == LLAMA | {"tie_word_embeddings": False}


def test_an_untied_head_is_that_of_pefts_merge(db):
    merge(db, LORA / "tied", LORA / "untying")
    wanted, got = arrays(db, LORA / "tied") | arrays(db, LORA / "untying.safetensors"), arrays(db, "out")
    assert got.keys() == wanted.keys()
    assert all(np.allclose(got[key], wanted[key], 1e-5, 1e-7) for key in wanted)


def test_ensure_weight_tying_keeps_one_weight(db):
    write_pair({EMBEDDING: TABLE, "model.fc.weight": TABLE}, LLAMA, {EMBEDDING: OTHER},
               ensure_weight_tying=True)
    weights, config = merged(db)
    assert np.array_equal(weights[EMBEDDING], OTHER) and "lm_head.weight" not in weights and config == LLAMA


@pytest.mark.parametrize("table, config", [
    ("gpt_neox.embed_in.weight", {"model_type": "gpt_neox"}), ("any.name.weight", {}),
    (EMBEDDING, {"is_encoder_decoder": True}), (EMBEDDING, {"text_config": {}})])
def test_a_table_that_cannot_be_untied_is_refused(db, table, config):
    write_pair({table: TABLE, "model.fc.weight": TABLE}, LLAMA | config, {table: OTHER})
    refuses(db, "trained them apart", "base", "adapter")


def test_a_new_classifier_is_added(db):
    write_pair({"model.fc.weight": TABLE}, LLAMA, {"score.weight": OTHER}, task_type="SEQ_CLS")
    weights, config = merged(db)
    assert np.array_equal(weights["score.weight"], OTHER)
    assert config == LLAMA | {"architectures": ["LlamaForSequenceClassification"],
                              "id2label": {str(i): f"LABEL_{i}" for i in range(3)},
                              "label2id": {f"LABEL_{i}": i for i in range(3)}}


@pytest.mark.parametrize("stored, config, words", [
    ("fc.weight", {}, "task's class"), ("model.fc.weight", {"architectures": ["LlamaModel"]}, "task's class"),
    ("model.fc.weight", {"id2label": {"0": "spam"}}, "3 labels")])
def test_a_classifier_that_would_not_load_is_refused(db, stored, config, words):
    write_pair({stored: TABLE}, LLAMA | config, {"score.weight": OTHER}, task_type="SEQ_CLS")
    refuses(db, words, "base", "adapter")


@pytest.mark.parametrize("module, stored", [
    ("model.language_model.fc", "language_model.model.fc"), ("model.language_model.fc", "model.fc"),
    ("model.vision_tower.fc", "vision_tower.vision_model.fc"), ("lm_head", "language_model.lm_head")])
def test_a_multimodal_models_files_have_other_names(db, module, stored):
    write_pair({f"{stored}.weight": TABLE, EMBEDDING: TABLE}, {"vision_config": {}}, {}, module)
    weights, _ = merged(db)
    assert np.array_equal(weights[f"{stored}.weight"], TABLE + 1)
    assert np.array_equal(weights[EMBEDDING], TABLE)


def test_an_adapter_in_the_bases_folder_is_refused(db):
    shutil.copytree(LORA / "plain", altered("llama"), dirs_exist_ok=True)
    refuses(db, "applied again", "llama", "llama/adapter_model.safetensors")


@pytest.mark.parametrize("shards", [1, 3])
def test_add_leaves_all_else_as_it_was(db, shards):
    parts, settings, _ = build("gptq", 48, 96)
    save_model("base", parts | {"empty": np.zeros(0, np.float32)}, settings, shards)
    add = "SELECT tensor_patch('out', 'base', json_object(?, tensor_literal('[1, 2]', 'int16')), ?)"
    for name, options, words in ("new", "{}", "no tensor named"), ("__metadata__", '{"add": 1}', "reserved"):
        with pytest.raises(sqlite3.Error, match=words):
            db.one(add, name, options)
    db.one(add, "new", '{"add": true}')
    assert sorted(os.listdir("out")) == sorted(os.listdir("base"))
    assert db.array(db.one("SELECT ref FROM tensors('out') WHERE name = 'new'")).tolist() == [1, 2]
    assert db.hashes("out").items() > db.hashes("base").items()
    assert db.rows("SELECT * FROM tensor_check('out')") == []


def test_codes_do_not_replace_a_plain_weight(db):
    parts, settings, _ = build("llm-int8", 48, 96)
    save_model("quantized", parts, settings, 1)
    save("plain.safetensors", **{"fc.weight": np.zeros((48, 96))})
    with pytest.raises(sqlite3.Error, match="variables.ref"):
        db.one("SELECT tensor_patch('out.safetensors', 'plain.safetensors', json_object(name, ref))"
               " FROM tensors('quantized') WHERE name = 'fc.weight'")
