"""Writes TFLite models: with the converter, or with the schema's builder for what that won't write.
A model with scales lies beside an .npz of its real values, which the interpreter's numbers give."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import keras
import ml_dtypes
import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema

from record import Record, described, finish, listed, start

RANDOM = np.random.default_rng(0)
IMAGE = (6, 6, 2)
WORDS = ["cat", "", "wörter"]


def build_model() -> Any:
    """Two of its kernels have one shape, which is square, so that only values can pair them."""
    layers = keras.layers
    model = keras.Sequential([
        keras.Input(IMAGE, batch_size=1), layers.Conv2D(4, 3, activation="relu", name="conv"),
        layers.DepthwiseConv2D(3, activation="relu", name="depthwise"), layers.Flatten(name="flatten"),
        layers.Dense(16, activation="relu", name="fc1"), layers.Dense(16, activation="relu", name="fc2"),
        layers.Dense(3, name="head")], name="net")
    model.set_weights([RANDOM.normal(0, 0.3, weight.shape) for weight in model.get_weights()])
    return model


def examples() -> Iterator[list[np.ndarray]]:
    yield from ([RANDOM.normal(size=(1, *IMAGE)).astype("f4")] for _ in range(8))


def convert(converter: Any, path: str, **options: Any) -> None:
    for name, value in options.items():
        setattr(converter.target_spec if name == "supported_ops" else converter, name, value)
    Path(path).write_bytes(converter.convert())


def constants(path: str) -> Iterator[tuple[Any, Any]]:
    """The interpreter's description of each constant, and its values."""
    content = Path(path).read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    interpreter = tf.lite.Interpreter(model_content=content)
    for number, graph in enumerate(model.subgraphs):
        for details in interpreter.get_tensor_details(number):
            buffer = model.buffers[graph.tensors[details["index"]].buffer]
            if buffer.data is not None or buffer.offset > 1:
                yield details, interpreter.get_tensor(details["index"], number)


def read_back(path: str) -> list[Record]:
    return [described(details["name"], values.astype(object) if values.dtype.kind == "S" else values)
            for details, values in constants(path)]


def write_real_values(path: str) -> None:
    real = {}
    for details, values in constants(path):
        scaling = details["quantization_parameters"]
        if len(scaling["scales"]):
            along = [-1 if axis == scaling["quantized_dimension"] else 1 for axis in range(values.ndim)]
            integers = (values - scaling["zero_points"].reshape(along)).astype("f4")
            real[details["name"]] = integers * scaling["scales"].reshape(along)
    np.savez_compressed(f"{path}.npz", **real)


def write_one_model() -> None:
    model = build_model()
    model.save("tflite/net.keras")
    model.export("tflite/net", verbose=False)
    calibrated = {"optimizations": [tf.lite.Optimize.DEFAULT], "representative_dataset": examples}
    wide = [tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
    for name, options in {"float": {}, "after": {"_experimental_use_buffer_offset": True},
                          "int8": calibrated, "int16": calibrated | {"supported_ops": wide},
                          "per-tensor": calibrated | {"_experimental_disable_per_channel": True}}.items():
        convert(tf.lite.TFLiteConverter.from_saved_model("tflite/net"), f"tflite/{name}.tflite", **options)
        if "optimizations" in options:
            write_real_values(f"tflite/{name}.tflite")


def write_subgraphs() -> None:
    kernel, words = RANDOM.normal(size=(3, 3)).astype("f4"), tf.constant(WORDS)

    @tf.function(autograph=False)
    def repeat(row: Any, times: Any) -> Any:
        looped = tf.while_loop(lambda i, y: i < times, lambda i, y: (i + 1, y @ kernel), (0, row @ kernel))
        return {"row": looped[1], "word": tf.gather(words, times)}

    traced = repeat.get_concrete_function(tf.TensorSpec((None, 3)), tf.TensorSpec((), tf.int32))
    convert(tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module()), "tflite/loop.tflite")
    with zipfile.ZipFile("tflite/loop.tflite", "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "cat\ndog\n")


class Built:
    def __init__(self) -> None:
        self.graph = schema.SubGraphT()
        self.graph.tensors = []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs, self.model.buffers = 3, [self.graph], [schema.BufferT()]

    def add(self, name: str, kind: int, shape: Any, data: bytes) -> Any:
        tensor, buffer = schema.TensorT(), schema.BufferT()
        tensor.name, tensor.type, tensor.shape, tensor.buffer = name, kind, shape, len(self.model.buffers)
        buffer.data = np.frombuffer(data, "u1")
        self.model.buffers.append(buffer)
        self.graph.tensors.append(tensor)
        return tensor

    def save(self, path: str) -> None:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        Path(path).write_bytes(builder.Output())


def write_dtypes() -> list[Record]:
    built, records = Built(), []
    for name in ("float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool "
                 "complex64 complex128").split():
        array = RANDOM.uniform(0, 9, (2, 3)).astype(getattr(ml_dtypes, name, name))
        built.add(name, getattr(schema.TensorType, name.upper()), array.shape, array.tobytes())
        records.append(described(name, array))
    sparse = built.add("sparse", schema.TensorType.FLOAT32, (4, 4), bytes(8))
    sparse.sparsity = schema.SparsityParametersT()
    built.save("tflite/dtypes.tflite")
    return [*records, listed("sparse", "float32", (4, 4))]


def main() -> None:
    start("tflite")
    write_one_model()
    write_subgraphs()
    paths = [f"tflite/{name}.tflite" for name in ("float", "after", "loop")]
    converted = {path: read_back(path) for path in paths}
    converted["tflite/dtypes.tflite"] = write_dtypes()
    finish("tflite", {path: ("tflite", records) for path, records in converted.items()})


if __name__ == "__main__":
    main()
