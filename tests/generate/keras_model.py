"""The small model behind the fixtures in keras3/."""

from typing import Any

import keras


def build_model(classes: int = 10) -> Any:
    inputs = keras.Input((6,))
    hidden = keras.layers.Dense(8, activation="tanh", name="fc1")(inputs)
    hidden = keras.layers.BatchNormalization(name="norm")(hidden)
    hidden = keras.layers.Dense(8, activation="tanh", name="fc2")(hidden)
    return keras.Model(inputs, keras.layers.Dense(classes, name="head")(hidden))
