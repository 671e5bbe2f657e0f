"""Saves a model that Keras has quantized, in both its layouts, and which datasets are not quantized."""

import json
from pathlib import Path

import keras

from record import start


def main() -> None:
    start("keras-quantized")
    plain_shapes = {}
    for mode in "int8", "int4":
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((3,), dtype="int32"), keras.layers.Embedding(10, 8),
                                  keras.layers.Dense(6), keras.layers.Dense(4, use_bias=False),
                                  keras.layers.LayerNormalization()])
        model.quantize(mode)
        model.save_weights(f"keras-quantized/{mode}.weights.h5")
        model.save(f"keras-quantized/{mode}.h5")
        plain_shapes[mode] = [list(weight.shape) for weight in model.weights
                              if weight.name in ("bias", "gamma", "beta")]
    Path("keras-quantized/plain_shapes.json").write_text(json.dumps(plain_shapes) + "\n")


if __name__ == "__main__":
    main()
