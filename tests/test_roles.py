"""Which tensors are the model, in the layouts that training libraries save."""

import json

import numpy as np
import pytest

from support import FIXTURES, fixture

LAYERS = {"stem.0.weight": (4, 3), "stem.0.bias": (4,), "head.weight": (2, 4)}


def under(prefix, dot="."):
    return {prefix + name.replace(".", dot): np.ones(shape, "f4") for name, shape in LAYERS.items()}


def model_of(db, tensors):
    np.savez("m.npz", **tensors)
    return set(db.column("SELECT name FROM tensors('m.npz') WHERE role = 'model'"))


@pytest.mark.parametrize("model, beside", [
    pytest.param(under("state_dict."), under("state_dict_ema.module."), id="timm"),
    pytest.param(under("model.model."), under("ema.model."), id="ultralytics"),
    pytest.param(under("state_dict."), under("ema_state_dict.module.")
                 | {"message_hub.log_scalars.loss": np.ones(9)}, id="mmengine"),
    pytest.param(under("state_dict."), under("state_dict.ema_", "_"), id="mmcv"),
    pytest.param(under("model."), under("extra_state.ema."), id="fairseq"),
    pytest.param(under("state_dict.model.") | {"state_dict.first_stage_model.w": np.ones(5)},
                 under("state_dict.model_ema.", "") | {"state_dict.model_ema.decay": 0.9}, id="diffusion"),
    pytest.param(under("G.") | under("D."), under("G_ema."), id="gan"),
    pytest.param(under("params."), under("params_ema."), id="basicsr"),
    pytest.param(under("online_model."), under("ema_model."), id="ema-pytorch"),
    pytest.param(under(""), under("swa_model.module."), id="swa"),
    pytest.param(under("model."), {f"shadow_params.{number}": np.ones(shape)
                                   for number, shape in enumerate(LAYERS.values())}, id="list"),
    pytest.param(under("state_dict."), {"callbacks.Best.score": 0.5, "hyper_parameters.weights": np.ones(3)},
                 id="lightning"),
    pytest.param(under("model_state_dict."), {"loss": 0.5, "best_acc": 0.9}, id="scores"),
    pytest.param(under("model."), {"cpu": np.ones(5056, "u1"), "np.1": np.ones(624, "u4"),
                                   "random.cuda.0": np.ones(16, "u1")}, id="random"),
    pytest.param(under("ema.model."), {"train_results.fitness": np.ones(3)}, id="only-the-average"),
    pytest.param(under("model_ema.") | {"first_stage_model.w": np.ones(5)}, {}, id="average-and-others"),
    pytest.param(under("model.3.ema.") | under("model.4."), {}, id="a-layer-named-ema"),
    pytest.param({f"{name}.weight": np.ones(2) for name in ("ema_gate", "avg_fc", "fc")}, {}, id="layers"),
    pytest.param({"vq.embed": np.ones(2), "vq.embed_avg": np.ones(2), "vq.ema_cluster_size": np.ones(2),
                  "callbacks.w": np.ones(2)}, {}, id="buffers")])
def test_what_is_beside_the_model(db, model, beside):
    assert model_of(db, beside | model) == set(model)


@pytest.mark.parametrize("name", ["rnn-keras2", "rnn-keras3"])
def test_states_seeds_and_averages_in_an_object_graph(db, name):
    parameters = json.loads((FIXTURES / "graphs/parameters.json").read_text())[name]
    assert db.one("SELECT sum(elements) FROM tensors(?) WHERE role = 'model'",
                  fixture(f"graphs/{name}")) == parameters


@pytest.mark.parametrize("name, model", [
    ("lightning", ["state_dict.weight", "state_dict.bias"]), ("shared", ["model.weight", "model.bias"])])
def test_a_weight_that_was_first_met_outside_the_model(db, name, model):
    assert db.column("SELECT name FROM tensors(?) WHERE role = 'model'", fixture(f"roles/{name}.pt")) == model
