"""Writes, with TensorFlow, models whose graphs decide what their tensors are."""

import json
import os
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.training.saver import BaseSaverBuilder

from record import start

v1 = tf.compat.v1


def constants(path: str, captured: float, inline: float) -> None:
    module = tf.Module()
    table = tf.constant([captured] * 3, tf.float32)
    module.apply = tf.function(lambda x: x * table + np.float32([inline] * 3),
                               input_signature=[tf.TensorSpec([3])])
    tf.saved_model.save(module, path)


def layers(width: int = 2, dtype: str = "float32", names: str = "ab") -> Any:
    module = tf.Module()
    for number, name in enumerate(names):
        layer = tf.Module()
        layer.w = tf.Variable(tf.fill([width], tf.constant(number + 1, dtype)), name="w")
        setattr(module, name, layer)
    return module


def checkpoints_for_a_saved_model() -> None:
    tf.saved_model.save(layers(), "graphs/layers")
    shifted = layers(names="ab_")
    shifted.A = shifted.b.w  # which gives b/w a shorter path, and the nodes other ids
    for name, module in {"shifted": shifted, "wider": layers(3), "double": layers(dtype="float64"),
                         "renamed": layers(names="ac")}.items():
        tf.train.Checkpoint(root=module).write(f"graphs/{name}")


def saver_that_casts() -> None:
    with v1.Graph().as_default(), v1.Session() as session:
        weight = v1.Variable([1.0, 2.0], name="weight")
        v1.Variable([3.0], name="unsaved")

        class Narrowed(BaseSaverBuilder.SaveableObject):
            def restore(self, values: Any, shapes: Any) -> Any:
                return weight.assign(tf.cast(values[0], tf.float32))

        spec = BaseSaverBuilder.SaveSpec(tf.cast(weight, tf.float16), "", "weight")
        session.run(v1.global_variables_initializer())
        v1.train.Saver([Narrowed(weight, [spec], "weight")]).save(
            session, "graphs/narrowed", write_state=False)


def recurrent(library: Any) -> Any:
    return library.Sequential([library.Input(batch_size=1, shape=(2, 2)),
                               library.layers.LSTM(2, stateful=True, dropout=0.5),
                               library.layers.Dropout(0.5)])


def main() -> None:
    start("graphs")
    constants("graphs/constants", 2, 3)
    constants("graphs/other-constants", 2, np.nan)
    checkpoints_for_a_saved_model()
    saver_that_casts()
    parameters = {}
    for name, library in {"rnn-keras2": tf_keras, "rnn-keras3": keras}.items():
        model = recurrent(library)
        seeds = tf.Variable([1, 2], dtype=tf.int64)
        tf.train.Checkpoint(model=model, ema=recurrent(library), rng=seeds).write(f"graphs/{name}")
        parameters[name] = model.count_params()
    Path("graphs/parameters.json").write_text(json.dumps(parameters) + "\n")
    for folder, _, _ in os.walk("graphs", topdown=False):
        if not os.listdir(folder):
            os.rmdir(folder)


if __name__ == "__main__":
    main()
