"""torch's side of the benchmark for each dtype and operation, on files of 256 MiB."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import gguf
import numpy as np
import safetensors
import safetensors.torch
import torch

from torch_peer import stats
from workload import serve

FILE_BYTES = 256 << 20
COLUMNS = (4096, 1024, 2752, 5120)  # a matrix of each width takes a quarter of the file
BLOCK_TYPES = {"q8_0": gguf.GGMLQuantizationType.Q8_0, "q4_0": gguf.GGMLQuantizationType.Q4_0}
Shape = tuple[int, int]
KINDS: dict[str, tuple[int, Callable[[Shape], torch.Tensor]]] = {
    "float32": (4, lambda shape: torch.randn(shape) / 50),
    "float64": (8, lambda shape: torch.randn(shape, dtype=torch.float64) / 50),
    "float16": (2, lambda shape: (torch.randn(shape) / 50).half()),
    "bfloat16": (2, lambda shape: (torch.randn(shape) / 50).bfloat16()),
    "float8_e4m3fn": (1, lambda shape: (torch.randn(shape) * 20).to(torch.float8_e4m3fn)),
    "int8": (1, lambda shape: torch.randint(-128, 128, shape, dtype=torch.int8)),
    "int32": (4, lambda shape: torch.randint(-2**31, 2**31, shape, dtype=torch.int32)),
    "int64": (8, lambda shape: torch.randint(-2**40, 2**40, shape)),
    "nans": (4, lambda shape: torch.randn(shape).masked_fill(torch.rand(shape) < 0.01, torch.nan)),
    "small": (4, lambda shape: torch.randn(shape).square() * 1e-20),
}


def shapes(element_bytes: float) -> Iterator[tuple[str, Shape]]:
    for columns in COLUMNS:
        yield f"w{columns}", (int(FILE_BYTES / len(COLUMNS) / element_bytes) // columns, columns)


def make_gguf(path: str, kind: gguf.GGMLQuantizationType, seed: int) -> None:
    """Quantizing is slow, so each matrix repeats its first rows."""
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, "llama")
    for name, (rows, columns) in shapes(size / elements):
        blocks = gguf.quantize(random.standard_normal((1000, columns), np.float32) / 50, kind)
        writer.add_tensor(name, np.resize(blocks, (rows, blocks.shape[1])), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make() -> None:
    torch.manual_seed(0)
    for seed, variant in enumerate(("", "-tuned")):
        for kind, (element_bytes, draw) in KINDS.items():
            safetensors.torch.save_file({name: draw(shape) for name, shape in shapes(element_bytes)},
                                        f"{kind}{variant}.safetensors")
        for kind, block_type in BLOCK_TYPES.items():
            make_gguf(f"{kind}{variant}.gguf", block_type, seed)
    torch.save({name: torch.randn(shape).T for name, shape in shapes(4)}, "views.pt")
    safetensors.torch.save_file(
        {f"model.layers.{i // 900}.mlp.experts.{i % 900 // 3}.{('up', 'gate', 'down')[i % 3]}_proj.weight":
         torch.ones(4, 4) for i in range(90_000)}, "many.safetensors")


def load(kind: str, variant: str = "") -> Iterator[torch.Tensor]:
    if kind in BLOCK_TYPES:
        for item in gguf.GGUFReader(f"{kind}{variant}.gguf").tensors:
            yield torch.from_numpy(gguf.dequantize(item.data, item.tensor_type))
    else:
        yield from safetensors.torch.load_file(f"{kind}{variant}.safetensors").values()


def stats_of(kind: str) -> object:
    return stats(load(kind), torch.float64 if kind.endswith("64") else torch.float32)


def diff(kind: str) -> object:
    rows, dtype = [], torch.float64 if kind.endswith("64") else torch.float32
    for first, second in zip(load(kind), load(kind, "-tuned")):
        a, b = first.to(dtype).flatten(), second.to(dtype).flatten()
        gap = a - b
        rows.append(((a != b).sum(), gap.abs().max(), gap.norm(), a.norm(), b.norm(), a @ b))
    return rows


def cast(source: str, dtype: str) -> object:
    return [tensor.to(getattr(torch, dtype)).shape for tensor in load(source)]


def mean(kind: str) -> object:
    return [torch.lerp(a, b, 0.5).shape for a, b in zip(load(kind), load(kind, "-tuned"))]


def soup(kind: str) -> object:
    return stats(0.7 * a.float() + 0.3 * b.float() for a, b in zip(load(kind), load(kind, "-tuned")))


def axis_stats(kind: str, axis: int) -> object:
    other = 1 - axis
    return [(x.amin(other), x.amax(other), torch.std_mean(x, other, correction=0), x.norm(dim=other),
             x.isnan().sum(other), x.isinf().sum(other), (x == 0).sum(other))
            for x in (tensor.float() for tensor in load(kind))]


def listing() -> object:
    with safetensors.safe_open("many.safetensors", "np") as file:
        parts = ((name, file.get_slice(name)) for name in file.keys())
        return [(name, part.get_dtype(), part.get_shape()) for name, part in parts]


def convert() -> None:
    tensors = safetensors.torch.load_file("float32.safetensors")
    safetensors.torch.save_file({name: tensor.half() for name, tensor in tensors.items()}, "out.safetensors")
    with open("out.safetensors", "rb") as file:
        os.fsync(file.fileno())


CASTS = [("float32", "float16"), ("float32", "float8_e4m3fn"), ("float32", "bfloat16"),
         ("bfloat16", "float32")]

if __name__ == "__main__":
    compared = [kind for kind in [*KINDS, *BLOCK_TYPES] if kind != "float32"]
    serve(make, {
        **{f"stats_{kind}": partial(stats_of, kind) for kind in compared},
        **{f"diff_{kind}": partial(diff, kind) for kind in compared},
        **{f"cast_{source}_{dtype}": partial(cast, source, dtype) for source, dtype in CASTS},
        **{f"mean_{kind}": partial(mean, kind) for kind in ("float32", "bfloat16")},
        **{f"soup_{kind}": partial(soup, kind) for kind in ("float32", "bfloat16")},
        **{f"axis_{kind}_{axis}": partial(axis_stats, kind, axis)
           for kind in ("float32", "bfloat16") for axis in (0, 1)},
        "transpose": lambda: [tensor.T.contiguous().shape for tensor in load("float32")],
        "histogram": lambda: [tensor.histc(20) for tensor in load("float32")],
        "list_safetensors": listing,
        "convert_float16": convert})
