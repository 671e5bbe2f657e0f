"""Writes, with TensorFlow, SavedModels that have the same variables and differ in their constants."""

import os

import numpy as np
import tensorflow as tf

from record import start


def save(name: str, captured: float = 2, inline: float = 3, scope: str = "layer") -> None:
    def apply(x: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(scope):
            return tf.maximum(x * module.w * table + np.float32([inline] * 3), -np.inf)

    module = tf.Module()
    module.w = tf.Variable([1.0, 2.0, 3.0], name="w")
    table = tf.constant([captured] * 3, tf.float32)
    module.apply = tf.function(apply, input_signature=[tf.TensorSpec([3])])
    tf.saved_model.save(module, f"constants/{name}", signatures={})
    os.rmdir(f"constants/{name}/assets")


def main() -> None:
    start("constants")
    save("base")
    save("renamed", scope="layer_1")
    save("swapped", captured=3, inline=2)
    save("nan", inline=np.nan)


if __name__ == "__main__":
    main()
