"""Merging adapters, against what PEFT's merge_and_unload made of them."""

import json
import os
import random
import re
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from builders import save
from support import FIXTURES, ROOT

LORA = FIXTURES / "lora"
RECIPE = (ROOT / "sql/merge_lora.sql").read_text()
MERGED = sorted(path.stem for path in LORA.glob("*.safetensors") if path.stem != "untying")
Q_PROJ = "base_model.model.model.layers.0.self_attn.q_proj"


def merge(db, base, adapter):
    db.execute(RECIPE, {"base": str(base), "adapter": str(adapter), "target": "out"}).fetchall()


def refuses(db, words, base, adapter):
    before = sorted(os.listdir())
    with pytest.raises(sqlite3.Error, match=words):
        merge(db, base, adapter)
    assert sorted(os.listdir()) == before


def arrays(db, source):
    return {name: db.array(ref) for name, ref in db.rows(
        "SELECT name, tensor_cast(ref, 'float32') FROM tensors(?)", source)}


def altered(name, **settings):
    shutil.copytree(LORA / name, name)
    [path] = Path(name).glob("*config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return name


def write_adapter(modules, **settings):
    """Each module gets ones, of rank 1."""
    save("base/model.safetensors", **{f"{module}.weight": np.zeros((2, 2)) for module in modules})
    save("adapter/adapter_model.safetensors", **{
        f"base_model.model.{module}.lora_{part}.weight": np.ones(shape)
        for module in modules for part, shape in (("A", (1, 2)), ("B", (2, 1)))})
    Path("adapter/adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 1} | settings))


@pytest.mark.parametrize("name", MERGED)
def test_the_weights_are_those_of_pefts_merge(db, name):
    base = LORA / json.loads((LORA / name / "adapter_config.json").read_text())["base_model_name_or_path"]
    merge(db, base, LORA / name)
    assert sorted(os.listdir("out")) == sorted(os.listdir(base))
    wanted = arrays(db, base) | arrays(db, LORA / f"{name}.safetensors")
    got = arrays(db, "out")
    assert got.keys() == db.hashes(base).keys()
    for key, array in got.items():
        assert np.allclose(array, wanted[key], 1e-5, 1e-7), key


def test_a_base_that_was_saved_without_its_prefix(db):
    shutil.copytree(LORA / "gpt2", "base")
    save("base/model.safetensors",
         **{key.removeprefix("transformer."): array for key, array in arrays(db, "base").items()})
    merge(db, "base", LORA / "conv1d")
    wanted = arrays(db, LORA / "conv1d.safetensors")
    for key in "h.0.attn.c_proj.weight", "wte.weight":
        assert np.allclose(arrays(db, "out")[key], wanted[f"transformer.{key}"], 1e-5, 1e-7)


def test_a_tied_head_that_is_stored_follows_its_table(db):
    weights = arrays(db, altered("tied"))
    save("tied/model.safetensors", **weights, **{"lm_head.weight": weights["model.embed_tokens.weight"]})
    merge(db, "tied", LORA / "tied-both")
    wanted = arrays(db, LORA / "tied-both.safetensors")
    assert all(np.allclose(arrays(db, "out")[key], wanted[key], 1e-5, 1e-7) for key in wanted)


@pytest.mark.parametrize("task, modules", [("FEATURE_EXTRACTION", ["model.embed_tokens"]),
                                           ("CAUSAL_LM", ["model.embed_tokens", "lm_head"])])
def test_a_tied_table_is_replaced_where_nothing_comes_apart(db, task, modules):
    adapter = altered("untying", task_type=task, modules_to_save=modules)
    tensors = arrays(db, adapter)
    table = tensors.pop("base_model.model.lm_head.weight")
    tensors |= {f"base_model.model.{module}.weight": table for module in modules}
    save("untying/adapter_model.safetensors", **tensors)
    merge(db, LORA / "tied", adapter)
    assert np.array_equal(arrays(db, "out")["model.embed_tokens.weight"], table)


def test_patterns_are_read_as_python_reads_them(db):
    names = ["a", "a.b", "b.ab", "a1.b_2.ab", "ab.12.a", "b.b.b", "a-b.1"]
    pieces = [*"aab1.", r"\.", r"\d", r"\w", r"\D", "[ab]", "[^a]", "[0-9_]", "[a-]", *"**+?||()^$", "(a|b)",
              "(?:a.)", ".*", "{2}", "{1,}", "{0,2}", "{,1}", "(?=a)", r"\b", "]", "}"]
    chance, n_read = random.Random(0), 0
    write_adapter(names)
    for _ in range(1200):
        pattern = "".join(chance.choices(pieces, k=chance.randint(1, 5)))
        Path("adapter/adapter_config.json").write_text(json.dumps(
            {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "alpha_pattern": {pattern: 2}}))
        try:
            found = db.column("SELECT name FROM tensor_lora('base', 'adapter') WHERE scale = 2")
        except sqlite3.Error as error:
            assert "sure to read as Python does" in str(error)
            continue
        n_read += 1
        assert set(found) == {f"{name}.weight" for name in names
                              if re.match(rf"(.*\.)?({pattern})$", name) or pattern == name}, pattern
    assert n_read > 400


@pytest.mark.parametrize("settings, words", [
    ({"peft_type": "LOHA"}, "LOHA, and only LORA"), ({"init_lora_weights": "pissa_niter_4"}, "pissa"),
    ({"layer_replication": [[0, 1]]}, "layer_replication"), ({"use_qalora": True}, "use_qalora"),
    ({"use_something_new": True}, "use_something_new"), ({"r": 4}, "rank 3, but .* gives it 4"),
    ({"use_dora": True}, "lacks its DoRA"), ({"lora_alpha": "big"}, "not a number"),
    ({"rank_pattern": {"(?i)Q_PROJ": 3}}, "in its rank_pattern: .* as Python does"),
    ({"alpha_pattern": {"a{99999999999}": 3}}, "limit"), ({"fan_in_fan_out": True}, "square")])
def test_other_kinds_are_refused(db, settings, words):
    refuses(db, words, LORA / "llama", altered("plain", **settings))


@pytest.mark.parametrize("change, words", [
    ({f"{Q_PROJ}.lora_B.weight": None}, "lacks its lora_B"),
    ({f"{Q_PROJ}.lora_B.weight": np.ones((9, 3))}, r"\[9,8\], but the base's is \[8,8\]"),
    ({f"{Q_PROJ}.lora_B.weight": np.ones(8)}, "don't fit"),
    ({f"{Q_PROJ}.lora_E": np.ones(3)}, "lora_E' has no place"), ({"stray": 1}, "'stray' has no place"),
    ({"base_model.model.score.weight": np.ones(3)}, "has no 'score.weight'"),
    ({"base_model.model.lm_head.weight": np.ones((11, 8))}, "vocabulary")])
def test_tensors_with_no_place_are_refused(db, change, words):
    tensors = arrays(db, altered("plain")) | change
    save("plain/adapter_model.safetensors", **{key: a for key, a in tensors.items() if a is not None})
    refuses(db, words, LORA / "llama", "plain")


def test_other_bases_are_refused(db):
    refuses(db, "for another model", LORA / "gpt2", LORA / "plain")
    refuses(db, "has no 'model.layers.0.self_attn.k_proj.bias'", LORA / "tied", LORA / "biases")
    shallower = altered("one-layer", layers_to_transform=None)
    refuses(db, "layers.1.* for another model", LORA / "llama", shallower)
    refuses(db, "adapter_config.json", LORA / "plain", LORA / "llama")
    db.one("SELECT tensor_write('int8.safetensors', json_group_object(name,"
           " tensor_literal(0, 'int8', shape))) FROM tensors(?)", LORA / "llama")
    refuses(db, "is int8: dequantize", "int8.safetensors", LORA / "plain")
