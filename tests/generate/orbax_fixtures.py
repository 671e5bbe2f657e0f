"""Fixtures written by Orbax and by TensorStore, with what Orbax restores from them."""

import json
import shutil
from pathlib import Path
from typing import Any

import flax.linen
import jax
import ml_dtypes
import numpy as np
import optax
import orbax.checkpoint as ocp
import tensorstore as ts
from flax import nnx
from flax.training import train_state
from jax.sharding import NamedSharding, PartitionSpec
from orbax.checkpoint import msgpack_utils

from record import Record, described, finish, start

RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def place(name: str) -> Path:
    return Path("orbax", name).resolve()


def leaves(tree: Any) -> list[Record]:
    named = jax.tree.leaves_with_path(tree)
    return [described(jax.tree_util.keystr(path, simple=True, separator="."), leaf)
            for path, leaf in named if not isinstance(leaf, str)]


def restored(name: str) -> list[Record]:
    return leaves(ocp.PyTreeCheckpointer().restore(place(name)))


def count(tree: Any) -> int:
    return sum(int(leaf.size) for leaf in jax.tree.leaves(tree))


def save_sharded(name: str, tree: Any, use_ocdbt: bool, use_zarr3: bool) -> None:
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=use_ocdbt, use_zarr3=use_zarr3)
    chunking = jax.tree.map(lambda _: ocp.SaveArgs(), tree)
    chunking["params"]["rows"] = ocp.SaveArgs(chunk_byte_size=96)
    ocp.Checkpointer(handler).save(place(name), args=ocp.args.PyTreeSave(tree, chunking),
                                   custom_metadata={"loss": float("nan"), "note": 'a "NaN"'})


def sharded_tree() -> Any:
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))

    def spread(array: Any, *axes: str | None) -> Any:
        return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*axes)))

    return {"params": {"rows": spread(normal(8, 12), "x"), "columns": spread(normal(20, 32), None, "y"),
                       "both": spread(normal(4, 3, 6).astype(ml_dtypes.bfloat16), "x", None, "y")},
            "a/b": np.arange(-4, 4).astype(ml_dtypes.int4), "step": 7, "note": "hello"}


def write_array(store: Any, driver: str, metadata: dict[str, Any], array: Any, part: Any = ...) -> None:
    spec = {"driver": driver, "kvstore": store, "metadata": metadata}
    opened = ts.open(spec, create=True, open=True, shape=array.shape, dtype=array.dtype).result()
    opened[part].write(array[part]).result()


def save_record(name: str, tree: Any, use_zarr3: bool, omits_chunks: bool) -> Path:
    """Orbax's record of the tree, with no arrays yet."""
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_zarr3=use_zarr3)).save(place(name), tree)
    record = json.loads((place(name) / "_METADATA").read_text())
    record["store_array_data_equal_to_fill_value"] = not omits_chunks
    shutil.rmtree(place(name))
    place(name).mkdir()
    (place(name) / "_METADATA").write_text(json.dumps(record))
    return place(name)


def save_by_two_processes() -> None:
    """Each writes a tall tree of its own, and these are merged as Orbax merges them."""
    tree = {"w": normal(10, 7)}
    folder = save_record("processes", tree, use_zarr3=False, omits_chunks=False)

    def store_at(path: str) -> dict[str, Any]:
        return {"driver": "ocdbt", "base": f"file://{folder}/{path}",
                "config": {"max_decoded_node_bytes": 64, "max_inline_value_bytes": 40}}

    context, transaction = ts.Context(), ts.Transaction(atomic=True)
    merged = ts.KvStore.open(store_at(""), context=context).result()
    for process, part in enumerate([slice(0, 6), slice(6, 10)]):
        store = store_at(f"ocdbt.process_{process}/")
        write_array(store | {"path": "w/"}, "zarr", {"chunks": [3, 3], "compressor": {"id": "zstd"}},
                    tree["w"], part)
        ts.KvStore.open(store, context=context).result().experimental_copy_range_to(
            merged.with_transaction(transaction)).result()
    transaction.commit_sync()


def save_unusual_zarr3() -> None:
    """Shards of several chunks, some absent and some over the edge; and no shards at all."""
    tree = {"holes": normal(9, 7), "leading": normal(5), "plain": normal(3, 5)}
    tree["holes"][2:8, :5] = 0
    folder = save_record("unusual", tree, use_zarr3=True, omits_chunks=True)
    little = {"name": "bytes", "configuration": {"endian": "little"}}
    big = {"name": "bytes", "configuration": {"endian": "big"}}

    def shards(**settings: Any) -> list[Any]:
        return [{"name": "sharding_indexed", "configuration": settings}]

    layouts = {
        "holes": ([4, 4], shards(chunk_shape=[2, 2], codecs=[little, "zstd"])),
        "leading": ([6], shards(chunk_shape=[2], codecs=[big], index_codecs=[little],
                                index_location="start")),
        "plain": ([2, 4], [little])}
    for name, (shape, codecs) in layouts.items():
        grid = {"name": "regular", "configuration": {"chunk_shape": shape}}
        write_array({"driver": "ocdbt", "base": f"file://{folder}/", "path": f"{name}/"}, "zarr3",
                    {"chunk_grid": grid, "codecs": codecs}, tree[name])


def save_as_in_2023() -> list[Record]:
    """The tree is MessagePack, and holds the small arrays itself."""
    kernel = normal(5, 6)
    tree: Any = {"params": {"bias": normal(6), "kernel": "PLACEHOLDER://params.kernel"}, "epoch": 3}
    write_array(f"file://{place('old')}/params.kernel/", "zarr",
                {"chunks": [5, 3], "compressor": {"id": "gzip"}}, kernel)
    (place("old") / "checkpoint").write_bytes(msgpack_utils.msgpack_serialize(tree))
    return leaves({"params": tree["params"] | {"kernel": kernel}})


def save_run() -> int:
    model = flax.linen.Sequential([flax.linen.Dense(4), flax.linen.LayerNorm()])
    params = model.init(jax.random.key(0), normal(1, 3))["params"]
    state = train_state.TrainState.create(apply_fn=None, params=params, tx=optax.adam(0.1))
    with ocp.CheckpointManager(place("run")) as manager:
        for step in (9, 10):
            state = state.apply_gradients(grads=jax.tree.map(np.ones_like, params))
            manager.save(step, args=ocp.args.Composite(state=ocp.args.StandardSave(state),
                                                       config=ocp.args.JsonSave({"rate": 0.1})))
    return count(params)


def save_nnx() -> int:
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs))
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
    ocp.PyTreeCheckpointer().save(place("nnx"),
                                  {"model": nnx.state(model), "optimizer": nnx.state(optimizer)})
    return count(nnx.state(model))


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 4)
    start("orbax")
    tree, names = sharded_tree(), ["processes", "unusual", "run/10/state", "nnx"]
    for store in ("ocdbt", "files"):
        for version in (2, 3):
            names.append(f"{store}-zarr{version}")
            save_sharded(names[-1], tree, store == "ocdbt", version == 3)
    save_by_two_processes()
    save_unusual_zarr3()
    parameters = {"run/10/state": save_run(), "nnx": save_nnx()}
    Path("orbax/parameters.json").write_text(json.dumps(parameters) + "\n")
    checkpoints = {name: restored(name) for name in names} | {"old": save_as_in_2023()}
    finish("orbax", {f"orbax/{name}": ("orbax", tensors) for name, tensors in checkpoints.items()})


if __name__ == "__main__":
    main()
