"""TensorFlow's side of the benchmark."""

import os
from typing import Any

import numpy as np
import safetensors.numpy
import tensorflow as tf

from workload import TINY_TENSORS, numpy_stats, serve, transformer


def save_v2(prefix: str, tensors: dict[str, Any]) -> None:
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=list(tensors),
                      shape_and_slices=[""] * len(tensors), tensors=list(tensors.values()))


def make() -> None:
    model = dict(sorted(transformer(1).items()))
    save_v2("v2", model)
    tf.raw_ops.Save(filename="v1.ckpt", tensor_names=list(model), data=list(model.values()))
    save_v2("v2-tuned", transformer(2))
    random = np.random.default_rng(3)
    save_v2("matrix", {"matrix": random.standard_normal((16384, 16384), np.float32)})
    for prefix in ("tiny", "tiny-tuned"):
        save_v2(prefix, {f"block_{i // 10}/part_{i % 10}": random.standard_normal(16, np.float32)
                         for i in range(TINY_TENSORS)})


def listing() -> object:
    reader = tf.train.load_checkpoint("tiny")
    return reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()


def each_tensor(prefix: str) -> Any:
    reader = tf.train.load_checkpoint(prefix)
    return ((name, reader.get_tensor(name)) for name in reader.get_variable_to_shape_map())


def total_bytes(prefix: str) -> int:
    return sum(array.nbytes for _, array in each_tensor(prefix))


def stats(prefix: str) -> object:
    return [numpy_stats(x) for _, x in each_tensor(prefix)]


def diff() -> object:
    tuned, rows = tf.train.load_checkpoint("v2-tuned"), []
    for name, array in each_tensor("v2"):
        a, b = array.ravel(), tuned.get_tensor(name).ravel()
        gap, size = a - b, np.linalg.norm(a)
        l2 = np.linalg.norm(gap)
        rows.append((np.count_nonzero(a != b), np.abs(gap).max(), l2, l2 / size,
                     a @ b / size / np.linalg.norm(b)))
    return rows


def convert() -> None:
    safetensors.numpy.save_file(dict(each_tensor("v2")), "out.safetensors")
    with open("out.safetensors", "rb") as file:
        os.fsync(file.fileno())


if __name__ == "__main__":
    serve(make, {"list": listing, "data_v2": lambda: total_bytes("v2"),
                 "data_v1": lambda: total_bytes("v1.ckpt"), "stats_v2": lambda: stats("v2"),
                 "stats_v1": lambda: stats("v1.ckpt"), "stats_tiny": lambda: stats("tiny"),
                 "diff": diff, "convert": convert})
