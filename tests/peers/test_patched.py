"""Patched and sharded models are loaded by their own libraries, with the new values."""

import json

import pytest

from support import ROOT

ADD_ONE = ("SELECT tensor_patch(?, ?2, json_group_object(name, tensor_add(ref, 1))) FROM tensors(?2)"
           " WHERE role = 'model' AND ({})")


def add_one(db, target, base, where="dtype GLOB '*float*'"):
    db.one(ADD_ONE.format(where), target, base)


def recipe(db, name, **parameters):
    db.execute((ROOT / f"sql/{name}.sql").read_text(), parameters).fetchall()


def test_transformers_loads_sharded_patched_and_grown_folders(db, run_in):
    run_in("trainers", """
        import torch, transformers as t
        sizes = dict(vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=2,
                     num_attention_heads=2)
        llama = t.LlamaForCausalLM(t.LlamaConfig(**sizes)).to(torch.bfloat16)
        llama.save_pretrained("llama", max_shard_size="4KB")
        torch.save(llama.state_dict(), "llama/pytorch_model.bin")
        t.BertForMaskedLM(t.BertConfig(**sizes)).save_pretrained("bert")
        t.GPT2LMHeadModel(t.GPT2Config(vocab_size=32, n_embd=16, n_layer=1, n_head=2)).save_pretrained("gpt2")
        llama.config.save_pretrained("sharded")""")
    db.one("SELECT tensor_write('sharded/model.safetensors', json_group_object(name, ref), ?)"
           " FROM tensors('llama/pytorch_model.bin')", json.dumps({"max_shard_bytes": 3000}))
    add_one(db, "patched", "llama", "name GLOB '*q_proj*'")
    for name in ("llama", "bert", "gpt2"):
        recipe(db, "grow_vocabulary", base=name, target=f"{name}-grown", size=35)
    run_in("trainers", """
        import os, torch, transformers as t

        def load(folder, kind=t.AutoModelForCausalLM):
            model, report = kind.from_pretrained(folder, output_loading_info=True)
            assert not any(report.values()), report
            return model

        base = load("llama").state_dict()
        torch.testing.assert_close(load("sharded").state_dict(), base, rtol=0, atol=0)
        wanted = {name: value + 1 if "q_proj" in name else value for name, value in base.items()}
        torch.testing.assert_close(load("patched").state_dict(), wanted, rtol=0, atol=0)
        assert set(os.listdir("llama")) - set(os.listdir("patched")) == {"pytorch_model.bin"}
        for name, kind in (("llama", t.AutoModelForCausalLM), ("bert", t.AutoModelForMaskedLM),
                           ("gpt2", t.AutoModelForCausalLM)):
            theirs = load(name, kind)
            theirs.resize_token_embeddings(35)
            torch.testing.assert_close(load(f"{name}-grown", kind).state_dict(), theirs.state_dict(),
                                       rtol=0.01, atol=1e-4)""")


def test_tensorflow_serves_and_restores_the_new_values(db, copy, run_in):
    for folder in ("keras3", "tf1", "v1", "v2", "savedmodel"):
        copy(folder, folder)
    add_one(db, "served", "keras3/exported", "variable = 'head/bias'")
    add_one(db, "tuned", "keras3/tuned")
    plain = {"plain-v1": "v1/dtypes.ckpt", "plain-v2": "v2/partitioned", "meta": "tf1/model.ckpt-100"}
    for target, base in plain.items():
        add_one(db, target, base, "dtype = 'float32'")
    db.one("SELECT tensor_write('old', json_group_object(variable, ref)) FROM tensors('keras3/run/ckpt-5')"
           " WHERE role = 'model'")
    recipe(db, "move_tf1_weights", source="old", base="keras3/tuned", target="moved")
    run_in("tensorflow", f"""
        import numpy as np, tensorflow as tf
        from keras_model import build_model

        x = np.ones((1, 6), "f4")

        def served_by_tf1(folder):
            with tf.compat.v1.Session(graph=tf.Graph()) as session:
                meta = tf.compat.v1.saved_model.load(session, ["serve"], folder)
                signature = meta.signature_def["serving_default"]
                [given], [result] = signature.inputs.values(), signature.outputs.values()
                return session.run(result.name, {{given.name: x}})

        def served_by_tf2(folder):
            model = tf.saved_model.load(folder)
            return model.serve(x)

        for serve in served_by_tf1, served_by_tf2:
            np.testing.assert_allclose(serve("served"), serve("keras3/exported") + 1, rtol=1e-5)

        def weights(prefix):
            model = build_model()
            tf.train.Checkpoint(model=model).restore(prefix).expect_partial()
            return np.concatenate([weight.ravel() for weight in model.get_weights()])

        np.testing.assert_array_equal(weights("tuned"), weights("keras3/tuned/ckpt") + 1)
        np.testing.assert_array_equal(weights("moved"), weights("keras3/run/ckpt-5"))
        for target, name in ("plain-v1", "float32"), ("plain-v2", "weights"), ("meta", "table"):
            np.testing.assert_array_equal(tf.train.load_variable("./" + target, name),
                                          tf.train.load_variable({plain}[target], name) + 1)
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            tf.compat.v1.train.import_meta_graph("meta.meta").restore(session, "./meta")""")


def test_keras_loads_each_kind_of_file(db, run_in):
    run_in("tensorflow", """
        from keras_model import build_model
        model = build_model()
        model.save("m.keras")
        model.save("m.h5")
        model.save("folder", zipped=False)
        model.save_weights("m.weights.h5")
        model.save_weights("set.weights.json", max_shard_size=400 / 2 ** 30)""")
    for base in ("m.keras", "m.h5", "folder", "m.weights.h5"):
        add_one(db, f"new-{base}", base)
    add_one(db, "new-set", "set.weights.json")
    run_in("tensorflow", """
        import keras, numpy as np
        from keras_model import build_model

        def with_weights(path):
            model = build_model()
            model.load_weights(path)
            return model

        models = [*map(keras.saving.load_model, ("new-m.keras", "new-m.h5", "new-folder")),
                  *map(with_weights, ("new-m.weights.h5", "new-set/set.weights.json"))]
        for model in models:
            for got, old in zip(model.get_weights(), with_weights("m.weights.h5").get_weights(), strict=True):
                np.testing.assert_array_equal(got, old + 1)""")


@pytest.mark.parametrize("has_sums", [True, False])
def test_torch_loads_with_ties_strides_and_other_values(db, run_in, has_sums):
    run_in("torch", f"""
        import torch
        torch.jit.script(torch.nn.Linear(2, 3)).save("script.pt")
        torch.serialization.set_crc32_options({has_sums})
        tied, flat = torch.randn(300, 500), torch.randn(10)
        kernel = torch.randn(4, 3, 2, 2).to(torch.bfloat16, memory_format=torch.channels_last)
        torch.save(dict(a=tied, b=tied, kernel=kernel, left=flat[:4], right=flat[4:], note="kept"),
                   "m.pt")""")
    add_one(db, "new.pt", "m.pt", "name IN ('a', 'kernel', 'right')")
    add_one(db, "new-script.pt", "script.pt")
    run_in("torch", """
        import torch
        old = torch.load("m.pt")
        for mmap in False, True:
            new = torch.load("new.pt", mmap=mmap)
            assert new["note"] == "kept" and new["a"] is new["b"] and torch.equal(new["left"], old["left"])
            for name in "a", "kernel", "right":
                assert torch.equal(new[name], old[name] + 1) and new[name].stride() == old[name].stride()
        assert torch.equal(torch.jit.load("new-script.pt").weight, torch.jit.load("script.pt").weight + 1)""")
