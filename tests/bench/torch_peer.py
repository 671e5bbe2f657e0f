"""The side of torch, safetensors and gguf in the benchmark."""

from collections.abc import Iterable

import gguf
import numpy as np
import safetensors.torch
import torch

from workload import serve, transformer, transformer_shapes

Q4_K = gguf.GGMLQuantizationType.Q4_K


def make_gguf() -> None:
    """The gguf library has no Q4_K quantizer, so the blocks are random, with sensible scales."""
    random = np.random.default_rng(4)
    writer = gguf.GGUFWriter("q4_k.gguf", "llama")
    for name, shape in transformer_shapes():
        blocks = random.integers(0, 256, (*shape[:-1], shape[-1] // 256, 144), np.uint8)
        blocks[..., :4] = np.array([1e-4, 1e-3], np.float16).view(np.uint8)
        writer.add_tensor(name, blocks.reshape(*shape[:-1], -1), raw_dtype=Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make() -> None:
    model = {name: torch.from_numpy(array).bfloat16() for name, array in transformer(1).items()}
    safetensors.torch.save_file(model, "bf16.safetensors")
    torch.save(model, "bf16.pt")
    make_gguf()


def stats(tensors: Iterable[torch.Tensor], dtype: torch.dtype = torch.float32) -> object:
    """Only float64 gives our statistics: in float32 the embedding's norm is 0.2% out."""
    return [(x.min(), x.max(), x.mean(), x.std(correction=0), x.norm(), x.isnan().sum(),
             x.isinf().sum(), (x == 0).sum()) for x in (tensor.to(dtype) for tensor in tensors)]


if __name__ == "__main__":
    serve(make, {
        "stats_exact":
            lambda: stats(safetensors.torch.load_file("bf16.safetensors").values(), torch.float64),
        "stats_safetensors":
            lambda: stats(safetensors.torch.load_file("bf16.safetensors").values()),
        "stats_pytorch": lambda: stats(torch.load("bf16.pt", mmap=True).values()),
        "stats_gguf": lambda: stats(torch.from_numpy(gguf.dequantize(item.data, Q4_K))
                                    for item in gguf.GGUFReader("q4_k.gguf").tensors)})
