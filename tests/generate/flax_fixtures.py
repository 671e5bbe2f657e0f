"""Writes Flax's files, and what Flax restores from them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import optax
from flax import linen, nnx, serialization, traverse_util
from flax.training import checkpoints, train_state

from record import Record, described, finish, start

RANDOM = np.random.default_rng(0)


class Network(linen.Module):
    @linen.compact
    def __call__(self, inputs: Any) -> Any:
        hidden = linen.BatchNorm(use_running_average=False)(linen.Dense(4, name="mu")(inputs))
        return linen.Dense(2, name="optimizer_head")(hidden)


class State(train_state.TrainState):
    batch_stats: Any
    ema_params: Any
    dropout_key: Any
    best_loss: Any


def size(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[Record]:
    if isinstance(value, (np.ndarray, np.generic)):
        yield described(".".join(path), value)
    elif isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, str(key)))


def restored(*paths: Path) -> tuple[str, list[Record]]:
    return "flax", [leaf for path in paths
                    for leaf in leaves(serialization.msgpack_restore(path.read_bytes()))]


def write_assorted() -> None:
    names = ["float64", "float32", "float16", "int64", "int8", "uint16", "bool", "complex64"]
    narrow = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e8m0fnu",
              "float4_e2m1fn", "int4", "uint4", "int2"]
    tree = {name: RANDOM.uniform(0, 3, (2, 3)).astype(name) for name in names}
    tree |= {name: RANDOM.uniform(-7, 7, (3, 3)).astype(getattr(ml_dtypes, name)) for name in narrow}
    plain = {"epoch": 3, "offset": -70000, "rate": 0.25, "title": "wörter", "done": False, "none": None,
             "sizes": [1, 300]}
    others = {"scalar": np.float16(1.5), "empty": np.zeros((0, 2), "f4"), "a.b": np.ones(1, "i1"),
              "list": [np.ones(2, "f4"), {"deep": np.arange(3.0)}], "plain": plain, "complex": 1j,
              "bytes": b"\0"}
    Path("flax/dtypes.msgpack").write_bytes(serialization.msgpack_serialize(tree | others))
    Path("flax/bare.msgpack").write_bytes(serialization.to_bytes(np.arange(6, dtype="f4").reshape(2, 3)))


def write_chunked() -> None:
    """With Flax's limit of 1 GiB lowered, so that chunks end inside rows and inside planes."""
    limit, serialization.MAX_CHUNK_SIZE = serialization.MAX_CHUNK_SIZE, 4 * 23
    tree = {"cube": RANDOM.normal(size=(4, 9, 7)).astype("f4"), "bias": np.ones(3, "f4"), "step": 1}
    Path("flax/chunked.msgpack").write_bytes(serialization.to_bytes(tree))
    serialization.MAX_CHUNK_SIZE = limit


def write_pretrained(params: Any) -> None:
    """As transformers 4 lays out a model in shards."""
    folder = Path("flax/sharded")
    folder.mkdir()
    flat = list(traverse_util.flatten_dict(params, sep="/").items())
    weight_map = {}
    for number, part in enumerate((flat[:3], flat[3:]), 1):
        name = f"flax_model-{number:05}-of-00002.msgpack"
        (folder / name).write_bytes(serialization.to_bytes(traverse_util.unflatten_dict(dict(part), sep="/")))
        weight_map |= {key: name for key, _ in part}
    (folder / "flax_model.msgpack.index.json").write_text(json.dumps({"weight_map": weight_map}))


def write_linen() -> dict[str, int]:
    variables = Network().init(jax.random.PRNGKey(0), jnp.ones((2, 3)))
    params = variables["params"]
    state = State.create(apply_fn=None, params=params, tx=optax.chain(optax.clip(1), optax.adam(0.1)),
                         batch_stats=variables["batch_stats"], ema_params=params,
                         dropout_key=jax.random.PRNGKey(1), best_loss=jnp.float32(0.5))
    flax.config.update("flax_use_orbax_checkpointing", False)
    for step in 9, 10:
        state = state.apply_gradients(grads=jax.tree.map(jnp.ones_like, params))
        checkpoints.save_checkpoint(Path("flax/run").resolve(), state, step, keep=2)
    write_pretrained(params)
    own_keys = {"net": params, "opt": optax.adam(0.1).init(params)}
    Path("flax/own-keys.msgpack").write_bytes(serialization.to_bytes(own_keys))
    Path("flax/momentum.msgpack").write_bytes(serialization.to_bytes(optax.sgd(0.1, 0.9).init(params)))
    return {"run": size(variables), "sharded": size(params), "own-keys.msgpack": size(params),
            "momentum.msgpack": 0}


def write_nnx() -> dict[str, int]:
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs),
                           nnx.Dropout(0.1, rngs=rngs))
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
    tree = {"model": nnx.to_pure_dict(nnx.state(model)), "optimizer": nnx.to_pure_dict(nnx.state(optimizer))}
    tree = jax.tree.map(
        lambda leaf: jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf,
        tree)
    Path("flax/nnx.msgpack").write_bytes(serialization.to_bytes(tree))
    return {"nnx.msgpack": size(nnx.state(model, nnx.Param)) + size(nnx.state(model, nnx.BatchStat))}


def main() -> None:
    start("flax")
    write_assorted()
    write_chunked()
    Path("flax/parameters.json").write_text(json.dumps(write_linen() | write_nnx()) + "\n")
    files = [*sorted(Path("flax").glob("*.msgpack")), Path("flax/run/checkpoint_10")]
    shards = sorted(Path("flax/sharded").glob("*.msgpack"))
    finish("flax", {str(path): restored(path) for path in files}
           | {"flax/sharded/flax_model.msgpack.index.json": restored(*shards)})


if __name__ == "__main__":
    main()
