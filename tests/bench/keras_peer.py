"""Keras's files, and Keras and h5py as peers."""

import io
import zipfile
from typing import Any

import h5py
import keras

from workload import numpy_stats, serve, transformer


def make() -> None:
    """A layer for each kernel or norm, so that HDF5's own structures lie between the tensors."""
    layers: dict[str, Any] = {}
    for name, array in transformer(0).items():
        layer = layers.setdefault(name.rsplit("/", 1)[0], keras.layers.Identity())
        layer.built = False
        layer._tracker.unlock()
        layer.add_weight(array.shape, "zeros").assign(array)
    model = keras.Sequential([keras.Input((1,)), *layers.values()])
    model.save_weights("keras.weights.h5")
    model.save("keras.keras")


def stats(source: Any) -> object:
    found = []
    with h5py.File(source, "r") as file:
        file.visititems(lambda _, item: found.append(numpy_stats(item[()]))
                        if isinstance(item, h5py.Dataset) else None)
    return found


def stats_of_archive() -> object:
    """As Keras loads one: the member is read into memory, which verifies it."""
    return stats(io.BytesIO(zipfile.ZipFile("keras.keras").read("model.weights.h5")))


if __name__ == "__main__":
    serve(make, {"stats_h5": lambda: stats("keras.weights.h5"), "stats_keras": stats_of_archive})
