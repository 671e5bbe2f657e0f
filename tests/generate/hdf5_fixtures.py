"""Keras's files, and the structures that HDF5 gains when a script writes it with h5py."""

import json
import os
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import keras
import ml_dtypes
import numpy as np
import tf_keras

from record import Record, described, finish, start

RANDOM = np.random.default_rng(0)
WEIGHTS = "model.weights.h5"
X, Y = RANDOM.standard_normal((8, 3)), RANDOM.standard_normal((8, 2))


def numbers(dtype: str, *shape: int) -> Any:
    values = RANDOM.standard_normal(shape) * 40
    if "c" in dtype:
        return (values + 1j * values[::-1]).astype(dtype)
    return (np.abs(values) if "u" in dtype else values).astype(dtype)


def records(*files: Any) -> list[Record]:
    found = []

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            values = np.asarray(item[()])
            if item.attrs.get("dtype") == "bfloat16":
                found.append(described(name, values.view(ml_dtypes.bfloat16)))
            else:
                found.append(described(name, values.astype(values.dtype.newbyteorder("<"))))

    for path in files:
        if zipfile.is_zipfile(path):
            path = BytesIO(zipfile.ZipFile(path).read(WEIGHTS))
        with h5py.File(path, "r") as file:
            file.visititems(visit)
    return found


def write_types(file: h5py.File) -> None:
    for code in "<f8 >f4 <f2 >i8 <i4 >i2 i1 <u8 >u4 <u2 u1 <c8 >c16".split():
        file[code] = numbers(code, 3, 2)
    file.update({"bool": [True, False], "scalar": np.float32(2.5), "empty": np.zeros((0, 3), "f4"),
                 "named_type": np.dtype(">f4"), "größe/a b": numbers("f4", 2)})
    file.create_dataset("of_named_type", data=numbers("f4", 3), dtype=file["named_type"])
    file.create_dataset("unwritten", (2, 3), "f4")
    file.create_dataset("filled", (2, 3), ">i2", fillvalue=-7)
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    file.create_dataset("compact", data=numbers("f4", 4), dcpl=compact)
    file["größe/loop"], file["tied"] = file["größe"], file["scalar"]
    file["soft"] = h5py.SoftLink("/scalar")
    file.attrs.update({f"note{number}": number for number in range(9)})
    # Too large for a block of the heap that so many attributes are kept in.
    file.attrs["model_config"] = np.bytes_(json.dumps({"name": "n" * 5000}))


def write_chunks(file: h5py.File) -> None:
    def add(name: str, dtype: str, shape: tuple[int, ...], chunks: tuple[int, ...], **options: Any) -> None:
        file.create_dataset(name, data=numbers(dtype, *shape), chunks=chunks, **options)

    add("plain", "f4", (5, 7), (2, 4), maxshape=(9, 20))
    add("filtered", ">i2", (5, 9), (3, 7), compression="gzip", shuffle=True, fletcher32=True)
    add("summed", "u1", (15,), (5,), fletcher32=True)
    add("single", "f8", (3, 4), (3, 4), compression="gzip", shuffle=True)
    add("grows", "f4", (3, 9), (2, 2), maxshape=(5, None), compression="gzip")
    add("grows_both_ways", "i1", (10, 10), (1, 1), maxshape=(None, None))
    file.create_dataset("holes", (6, 8), "f4", chunks=(2, 4), fillvalue=1.5)[2:4, 3:6] = 9
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    add("implicit", "f4", (3, 5), (2, 2), dcpl=early)
    sum_first = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    sum_first.set_fletcher32()
    add("summed_first", "f8", (9,), (5,), dcpl=sum_first, compression="gzip", shuffle=True)
    add("skipped", "f4", (4, 3), (2, 3), compression="gzip")
    file["skipped"].id.write_direct_chunk((2, 0), numbers("f4", 2, 3).tobytes(), filter_mask=1)


def write_pages(file: h5py.File) -> None:
    """Indexes so long that they are cut into pages, few of which are written."""
    fixed = file.create_dataset("fixed", (2100,), "i1", chunks=(1,))
    fixed[2050] = 3
    extensible = file.create_dataset("extensible", (140000,), "i1", chunks=(1,), maxshape=(None,))
    for place in (1, 30, 300, 134200):
        extensible[place] = place % 100


def write_unread(file: h5py.File) -> None:
    file["plain"] = np.arange(3)
    file.create_dataset("lzf", data=np.zeros(64, "f4"), compression="lzf")
    file.create_dataset("external", (4,), "u1", external=[("outside.bin", 0, 4)])
    layout = h5py.VirtualLayout((3,), "i8")
    layout[:] = h5py.VirtualSource("outside.h5", "plain", (3,))
    file.create_virtual_dataset("virtual", layout)
    file["link"] = h5py.ExternalLink("outside.h5", "/plain")
    file.update({"record": np.zeros(2, "i4,f8"), "text": ["a", "bc"], "bytes": np.array([b"abc"])})


def write_with_h5py() -> None:
    for libver in ("earliest", "latest"):
        with h5py.File(f"hdf5/types-{libver}.h5", "w", libver=libver, userblock_size=512,
                       track_order=libver == "latest") as file:
            write_types(file)
        with h5py.File(f"hdf5/chunks-{libver}.h5", "w", libver=libver) as file:
            write_chunks(file)
    with h5py.File("hdf5/pages.h5", "w", libver="latest") as file:
        write_pages(file)
    with h5py.File("hdf5/spoilt/unread.h5", "w") as file:
        write_unread(file)
    for libver in ("earliest", "latest"):
        # As a writer that is killed leaves it. Searches of the fixtures pass over a ".partial".
        with h5py.File("open.h5", "w", libver=libver) as file:
            file["w"] = numbers("f4", 600)
            Path(f"hdf5/spoilt/unclosed-{libver}.h5.partial").write_bytes(Path("open.h5").read_bytes())
        os.remove("open.h5")


def nested_model(library: Any, optimizer: Any) -> Any:
    """`shared` is in the model twice, while its two towers each have an `own` of their own."""
    layers = library.layers
    shared = layers.Dense(3, name="shared")
    towers = []
    for name in ("left", "right"):
        start = library.Input((3,))
        own = layers.Dense(3, name="own")(start)
        towers.append(library.Model(start, shared(own) if name == "left" else own, name=name))
    start = library.Input((3,))
    middle = layers.BatchNormalization(name="norm")(shared(towers[1](towers[0](start))))
    model = library.Model(start, layers.Dense(2, name="optimizer_head")(middle), name="nested")
    model.compile(optimizer, "mse", metrics=["mae"])
    return model


class Rivals(keras.Model):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="rivals")
        self.half = keras.layers.Dense(2, dtype="bfloat16", name="half")
        self.counter = keras.layers.Normalization(name="counter")
        self.rival = keras.optimizers.SGD(momentum=0.5)

    def call(self, x: Any) -> Any:
        return self.half(self.counter(x))


class Stop(keras.callbacks.Callback):  # type: ignore[misc]
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if epoch == 2:
            raise InterruptedError


def write_keras3() -> dict[str, Any]:
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, name="head")], name="small")
    model.compile("sgd", "mse")
    callbacks = [keras.callbacks.ModelCheckpoint("hdf5/run/m.{epoch:02d}-{loss:.2f}.keras"),
                 keras.callbacks.BackupAndRestore("hdf5/backup", double_checkpoint=True), Stop()]
    try:
        model.fit(X, Y, epochs=3, callbacks=callbacks, verbose=0)
    except InterruptedError:
        pass
    model.save("hdf5/unzipped", zipped=False)

    nested = nested_model(keras, "adam")
    nested.fit(X, Y, verbose=0)
    nested.save("hdf5/nested.keras")
    os.mkdir("hdf5/sharded")
    nested.save_weights("hdf5/sharded/model.weights.json", max_shard_size=300 / 2**30)
    rivals = Rivals()
    rivals.counter.build(X.shape)
    rivals(X)
    rivals.rival.build(rivals.trainable_variables)
    rivals.save_weights("hdf5/rivals.weights.h5")
    model.save("hdf5/legacy.h5")
    return {"unzipped": model, "legacy.h5": model, "nested.keras": nested, "rivals.weights.h5": rivals,
            "sharded/model.weights.json": nested}


def write_keras2() -> dict[str, Any]:
    # With no slots, since Keras 2 can't save those of two layers of one name.
    model = nested_model(tf_keras, tf_keras.optimizers.legacy.SGD())
    model.save_weights("hdf5/keras2-untrained.h5")
    model.fit(X, Y, verbose=0)
    model.save("hdf5/keras2.h5")
    model.save("hdf5/keras2.keras", save_format="keras_v3")
    return {"keras2-untrained.h5": model, "keras2.h5": model, "keras2.keras": model}


def write_pretrained() -> None:
    """transformers 4 left the model's name off a dataset, unless the weight's name has "model."."""
    os.mkdir("hdf5/pretrained")
    datasets = {"tf_bart/head/kernel:0": "head/kernel:0",
                "tf_bart/model.shared/w:0": "tf_bart/model.shared/w:0"}
    places = {}
    for number, (weight, dataset) in enumerate(datasets.items(), 1):
        places[weight] = f"tf_model-{number:05}-of-00002.h5"
        with h5py.File(f"hdf5/pretrained/{places[weight]}", "w") as file:
            file[dataset] = numbers("f4", 2, 3)
            file.attrs["layer_names"] = [dataset.encode()]
    Path("hdf5/pretrained/tf_model.h5.index.json").write_text(json.dumps({"weight_map": places}))


def main() -> None:
    start("hdf5", "hdf5/spoilt")
    keras.utils.set_random_seed(0)
    write_with_h5py()
    write_pretrained()
    models = write_keras3() | write_keras2()
    Path("hdf5/models.json").write_text(json.dumps({
        source: {"parameters": model.count_params(),
                 "names": [getattr(weight, "path", weight.name).removesuffix(":0")
                           for weight in model.weights]}
        for source, model in models.items()}))
    files = {str(path): [path] for pattern in ("*.h5", "*.keras")
             for path in sorted(Path("hdf5").glob(pattern))}
    for source in ("unzipped", "sharded/model.weights.json", "pretrained/tf_model.h5.index.json"):
        files[f"hdf5/{source}"] = sorted(Path("hdf5", source.split("/")[0]).glob("*.h5"))
    finish("hdf5", {source: ("keras", records(*paths)) for source, paths in files.items()})


if __name__ == "__main__":
    main()
