"""Writes the fixtures of TensorFlow's formats with TensorFlow, and what it reads from them."""

import json
import os
from pathlib import Path
from typing import Any

import keras
import ml_dtypes
import numpy as np
import safetensors.numpy
import tensorflow as tf
import tf_keras
from tensorflow.core.protobuf import named_tensor_pb2

from keras_model import build_model
from record import Record, described, finish, listed, start

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
V1_DTYPES = ("float32 float64 float16 int8 int16 int32 int64 uint8 uint16 bool complex64 complex128"
             " qint8 quint8 qint32").split()
V2_DTYPES = V1_DTYPES + ("bfloat16 uint32 uint64 qint16 quint16 float8_e5m2 float8_e4m3fn"
                         " int4 uint4").split()
CUTS = [(0, 2, 0, 3), (0, 2, 3, 4), (2, 4, 5, 2), (2, 1, 0, 5), (3, 3, 0, 5)]  # of a [6,7]
EXPECTED: dict[str, tuple[str, list[Record]]] = {}


def sample(name: str) -> Any:
    dtype = tf.as_dtype(name)
    if dtype.is_integer or dtype.is_quantized:
        limits = ml_dtypes.iinfo(name.removeprefix("q"))
        values = [limits.min, limits.max, 0, 1, limits.max // 2, limits.min // 2]
        plain = np.array(values, object).astype(np.uint64 if name == "uint64" else np.int64)
        return tf.constant(plain.reshape(2, 3).astype(dtype.as_numpy_dtype), dtype)
    real = np.array([[-1.5, 0.0, 0.3], [100.0, np.nan, -0.0]])
    return tf.constant((real * (1 + 2j) if dtype.is_complex else real).astype(dtype.as_numpy_dtype))


def samples(dtypes: list[str]) -> dict[str, Any]:
    return {name: sample(name) for name in dtypes} | {
        "scalar": tf.constant(2.5), "empty": tf.zeros((0, 3)), "word": tf.constant("café"),
        "strings": tf.constant([[b"a", b""], [b"\xff\x00b", b"x" * 200]])}


def of_tensor(name: str, tensor: Any) -> Record:
    return described(name, tensor.numpy(), tensor.dtype.name)


def restored(source: str, name: str, dtype: Any) -> Any:
    if tf.io.gfile.glob(source + ".index"):
        return tf.raw_ops.RestoreV2(prefix=source, tensor_names=[name], shape_and_slices=[""],
                                    dtypes=[dtype])[0]
    return tf.raw_ops.Restore(file_pattern=source, tensor_name=name, dt=dtype)


def expect(source: str, kind: str = "tf-v2", prefix: str = "") -> None:
    prefix = prefix or source
    reader = tf.train.load_checkpoint(prefix)
    shapes = reader.get_variable_to_shape_map()
    EXPECTED[source] = kind, [
        listed(name, "variant", shapes[name]) if dtype == tf.variant else
        of_tensor(name, restored(prefix, name, dtype))
        for name, dtype in sorted(reader.get_variable_to_dtype_map().items())]


def plain_checkpoints() -> None:
    tensors = samples(V2_DTYPES)
    tf.raw_ops.SaveV2(prefix="v2/dtypes", tensor_names=list(tensors),
                      shape_and_slices=[""] * len(tensors), tensors=list(tensors.values()))
    expect("v2/dtypes")
    tensors = samples(V1_DTYPES)
    tf.raw_ops.Save(filename="v1/dtypes.ckpt", tensor_names=list(tensors),
                    data=list(tensors.values()))
    EXPECTED["v1/dtypes.ckpt"] = "tf-v1", [of_tensor(*item) for item in tensors.items()]


def partitioned_checkpoints() -> None:
    whole = {"weights": RANDOM.standard_normal((6, 7), np.float32),
             "counts": RANDOM.integers(-300, 300, (6, 7))}
    for shard, cuts in enumerate((CUTS[:2], CUTS[2:])):
        names, specs, parts = zip(*[
            (name, f"6 7 {top},{height}:{left},{width}", array[top:top + height, left:left + width])
            for name, array in whole.items() for top, height, left, width in cuts])
        tf.raw_ops.SaveV2(prefix=f"v2/part{shard}", tensor_names=names, shape_and_slices=specs,
                          tensors=list(parts))
        tf.raw_ops.SaveSlices(filename=f"v1/partitioned.ckpt-0000{shard}-of-00002",
                              tensor_names=names, shapes_and_slices=specs, data=list(parts))
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=["v2/part0", "v2/part1"],
                                  destination_prefix="v2/partitioned", delete_old_dirs=False)
    expect("v2/partitioned")
    expect("v1/partitioned.ckpt", "tf-v1", "v1/partitioned.ckpt-*")


def tensor_protos() -> None:
    for name, tensor in samples(["float32", "bfloat16", "complex128", "uint8"]).items():
        Path(f"tensorproto/{name}.pb").write_bytes(tf.io.serialize_tensor(tensor).numpy())
        EXPECTED[f"tensorproto/{name}.pb"] = "tensorproto", [of_tensor("", tensor)]
    typed = {"float32": ("float_val", [1.5, -2]), "int8": ("int_val", [-128, 7]),
             "float16": ("half_val", [0x3c00, 0xc000]), "bfloat16": ("half_val", [0x3f80]),
             "complex64": ("scomplex_val", [1, 2, 3, 4]), "bool": ("bool_val", [False, True]),
             "uint64": ("uint64_val", [2**64 - 1]), "string": ("string_val", [b"a", b"bc"]),
             "float64": ("double_val", []), "int64": ("int64_val", [-2**63, 1, 2, 3, 4, 5, 6])}
    for name, (field, values) in typed.items():
        named = named_tensor_pb2.NamedTensorProto(name=f"filled {name}")
        named.tensor.dtype = tf.as_dtype(name).as_datatype_enum
        named.tensor.tensor_shape.CopyFrom(tf.TensorShape([2, 3]).as_proto())
        getattr(named.tensor, field).extend(values)
        Path(f"tensorproto/filled-{name}.pb").write_bytes(named.SerializeToString())
        EXPECTED[f"tensorproto/filled-{name}.pb"] = "tensorproto", [
            of_tensor(named.name, tf.io.parse_tensor(named.tensor.SerializeToString(), name))]


def graphs() -> None:
    @tf.function
    def scale(x: Any) -> Any:
        return x * tf.constant([2.0, 3.0], name="factors")

    with tf.Graph().as_default() as graph:
        scale(tf.constant([1.0, -1e-7], name="start"))
        tf.constant(7, tf.int64, (3, 4), name="sevens")
        tf.constant([b"a\"b\n\xff", b""], name="words")
        tf.constant(-np.inf, name="lowest")
    definition = graph.as_graph_def()
    nodes = [("", node) for node in definition.node] + [
        (function.signature.name + "/", node)
        for function in definition.library.function for node in function.node_def]
    for file in ("graph.pb", "graph.pbtxt"):
        tf.io.write_graph(definition, "graphdef", file, as_text=file.endswith("txt"))
        EXPECTED[f"graphdef/{file}"] = "graphdef", [
            described(scope + node.name, tf.make_ndarray(node.attr["value"].tensor))
            for scope, node in nodes if node.op == "Const"]


def graph_based_models() -> None:
    with tf.Graph().as_default(), v1.Session() as session:
        kernel = v1.get_variable("Adam_proj/kernel", (3, 2), use_resource=False)
        table = v1.get_variable("table", (4, 2), partitioner=v1.fixed_size_partitioner(2))
        frozen = v1.get_variable("frozen", (2,), trainable=False)
        step = v1.train.get_or_create_global_step()
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(kernel), step, var_list=[kernel])
        session.run(v1.global_variables_initializer())
        v1.train.Saver(save_relative_paths=True).save(session, "tf1/model.ckpt", 100)
        v1.train.Saver(write_version=1).save(session, "tf1/old.ckpt", write_state=False)
        v1.train.Saver({"renamed": kernel, "table": table, "Adam_proj/kernel": frozen}).save(
            session, "tf1/renamed", write_state=False)
    expect("tf1/model.ckpt-100")
    expect("tf1/old.ckpt", "tf-v1")
    for folder in ("tf1-binary", "tf1-text"):
        with tf.Graph().as_default(), v1.Session() as session:
            weight = v1.get_variable("weight", initializer=[0.5, 2.0])
            x = v1.placeholder(tf.float32, (None, 2), "x")
            signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * weight})
            session.run(weight.initializer)
            builder = v1.saved_model.Builder(f"savedmodel/{folder}")
            builder.add_meta_graph_and_variables(session, ["serve"], {"predict": signature})
            builder.add_meta_graph(["train"])
            builder.save(as_text=folder == "tf1-text")
        expect(f"savedmodel/{folder}", "savedmodel", f"savedmodel/{folder}/variables/variables")
    names = [f"bert/kernel{slot}" for slot in ("", "/adam_m", "/adam_v")] + ["Adam_proj/Adam"]
    tf.raw_ops.SaveV2(prefix="tf1/bert", tensor_names=names, shape_and_slices=[""] * 4,
                      tensors=[tf.ones((2, 2))] * 4)


def object_based_models() -> None:
    module = tf.Module()
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        module.mirrored = tf.Variable([1.0, 2.0], name="mirrored")
        module.total = tf.Variable(0.0, False, name="total",
                                   synchronization=tf.VariableSynchronization.ON_READ,
                                   aggregation=tf.VariableAggregation.SUM)
    module.open = tf.Variable([[1, 2]], shape=(None, 2), name="open")
    module.unranked = tf.Variable([1.0], shape=tf.TensorShape(None), name="unranked")
    tf.saved_model.save(module, "savedmodel/mirrored", options=tf.saved_model.SaveOptions(
        experimental_variable_policy="expand_distributed_variables"))
    expect("savedmodel/mirrored", "savedmodel", "savedmodel/mirrored/variables/variables")

    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    table.insert(["a", "b"], tf.constant([1, 2], tf.int64))
    iterator = iter(tf.data.Dataset.range(5))
    next(iterator)
    tf.train.Checkpoint(table=table, iterator=iterator, w=tf.Variable([1.0])).write("v2/iterator")
    expect("v2/iterator")

    model = tf_keras.Sequential([tf_keras.layers.Dense(2, name="hidden", input_shape=(3,))])
    model.compile(tf_keras.optimizers.legacy.Adam(), "mse", ["mae"])
    for epoch in ("first", "second"):
        model.train_on_batch(np.ones((2, 3)), np.zeros((2, 2)))
        model.save_weights(f"keras2/{epoch}")
    expect("keras2/first")


def keras_project() -> None:
    keras.utils.set_random_seed(0)
    x, y = RANDOM.standard_normal((16, 6)), RANDOM.standard_normal((16, 10))
    model, step = build_model(), tf.Variable(0, name="step")
    model.compile(keras.optimizers.Adam(), "mse")
    state = tf.train.Checkpoint(model=model, optimizer=model.optimizer, step=step)
    manager = tf.train.CheckpointManager(state, "keras3/run", None)
    for number in range(1, 12):
        model.train_on_batch(x, y)
        step.assign_add(10)
        if number == 9:
            slot = next(v for v in model.optimizer.variables if v.name == "fc2_kernel_velocity")
            slot.value[3, 7].assign(np.inf)
        if number == 10:
            model.get_layer("fc1").kernel.value[0, 0].assign(np.nan)
        manager.save()
        if number == 5:
            weights = model.get_weights()
    model.set_weights(weights)
    model.export("keras3/exported", verbose=False)
    safetensors.numpy.save_file(
        {v.path.replace("/", "."): np.ascontiguousarray(
            v.numpy() if v.path == "fc2/kernel" else v.numpy().T) for v in model.weights},
        "keras3/converted.safetensors")
    for name in ("fc1", "norm"):
        model.get_layer(name).trainable = False
    model.compile(keras.optimizers.Adam(1e-6), "mse")
    model.train_on_batch(x, y)
    tf.train.Checkpoint(model=model, optimizer=model.optimizer).write("keras3/tuned/ckpt")
    tf.train.Checkpoint(model=build_model(5)).write("keras3/five-classes/ckpt")
    Path("keras3/answers.json").write_text(json.dumps({"parameters": model.count_params()}) + "\n")
    expect("keras3/run/ckpt-5")
    expect("keras3/run/ckpt-10")
    expect("keras3/exported", "savedmodel", "keras3/exported/variables/variables")


def main() -> None:
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2)
    start("v1", "v2", "tensorproto", "graphdef", "tf1", "savedmodel", "keras2", "keras3")
    for write in (plain_checkpoints, partitioned_checkpoints, tensor_protos, graphs,
                  graph_based_models, object_based_models, keras_project):
        write()
    for folder, _, _ in os.walk(".", topdown=False):
        if not os.listdir(folder):
            os.rmdir(folder)
    finish("tensorflow", EXPECTED)


if __name__ == "__main__":
    main()
