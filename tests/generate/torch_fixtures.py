"""Writes the safetensors and PyTorch fixtures with their libraries, and what they read."""

import argparse
import json
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from record import Record, finish, listed, numbers, start

DTYPES = ("float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool"
          " complex64 float8_e5m2 float8_e4m3fn float8_e8m0fnu").split()
EXPECTED: dict[str, tuple[str, list[Record]]] = {}


def of_tensor(name: str, tensor: torch.Tensor) -> Record:
    dtype = str(tensor.dtype).split(".")[1]
    if tensor.layout != torch.strided or tensor.is_meta:
        return listed(name, dtype, tensor.shape)
    plain = tensor.int_repr() if tensor.is_quantized else tensor.detach()
    plain = plain.resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
    wide = plain.double() if plain.is_floating_point() else plain
    if tensor.is_quantized:
        wide = tensor.dequantize()
    data = bytes(plain.untyped_storage().tolist()) if plain.numel() else b""
    return numbers(name, dtype, data, (wide.cdouble() if wide.is_complex() else wide).numpy())


def tensors_in(value: Any, *path: object) -> Iterator[Record]:
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if isinstance(value, (list, tuple)):
        value = dict(enumerate(value))
    if isinstance(value, torch.Tensor):
        yield of_tensor(".".join(map(str, path)), value)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from tensors_in(item, *path, key)


def save(path: str, value: Any, **options: Any) -> None:
    torch.save(value, path, **options)
    EXPECTED[path] = "pytorch", list(tensors_in(torch.load(path, weights_only=False)))


def samples(dtypes: list[str]) -> dict[str, torch.Tensor]:
    def sample(dtype: torch.dtype) -> torch.Tensor:
        if dtype.itemsize == 1 and dtype != torch.bool:
            return torch.arange(256, dtype=torch.uint8).view(dtype).reshape(16, 16)
        return (torch.randn(2, 3, dtype=torch.cfloat if dtype.is_complex else None) * 50).to(dtype)

    return {name: sample(getattr(torch, name)) for name in dtypes} | {
        "scalar": torch.tensor(7), "empty": torch.zeros(0, 3)}


def network() -> torch.nn.Sequential:
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.BatchNorm1d(3),
                                torch.nn.Linear(3, 5))
    model[2].weight = model[0].weight
    return model


def views() -> dict[str, torch.Tensor]:
    base, wave = torch.arange(120.0).reshape(4, 5, 6), torch.randn(3, dtype=torch.cfloat)
    return {"base": base, "permuted": base.permute(2, 0, 1), "inner": base[1:3, 2:, ::2],
            "row": base[3, 4], "one": base[2, 2, 2], "expanded": base[0, :, :1].expand(3, 5, 4),
            "windows": base.flatten().unfold(0, 7, 3), "diagonal": base.diagonal(0, 1, 2),
            "conjugate": wave.conj(), "negated": wave.clone().conj().imag}


def pytorch_files() -> None:
    save("pytorch/dtypes.pt", samples(DTYPES + ["complex128", "float8_e4m3fnuz", "float8_e5m2fnuz"]))
    save("pytorch/views.pt", views())
    save("pytorch/views-legacy.pt", views(), _use_new_zipfile_serialization=False)
    save("pytorch/alone.pt", torch.ones(2))
    for protocol in range(1, 6):
        value = {"w": torch.randn(2, 2), "more": [2**70, -1.5, {1, 2}, b"raw", None, True, "é",
                                                  (torch.ones(1),), frozenset([3])]}
        for is_zip in (False, True):
            save(f"pytorch/protocol-{protocol}{'' if is_zip else '-legacy'}.pt", value,
                 pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.tensor([0, 1, 2])).square().sum().backward()
    optimizer.step()
    save("pytorch/training.pt", {"model": model.state_dict(), "opt": optimizer.state_dict(),
                                 "epoch": 7, "best": np.float64(0.25), "seen": np.int64(12),
                                 "config": argparse.Namespace(rate=0.5, name="tiny")})
    save("pytorch/lightning.ckpt", {"state_dict": model.state_dict(), "global_step": 3,
                                    "optimizer_states": [optimizer.state_dict()]})
    save("pytorch/module.pt", network())
    save("pytorch/unusual.pt", {
        "sparse": torch.eye(3).to_sparse(), "csr": torch.eye(3).to_sparse_csr(),
        "meta": torch.empty(4, 2, device="meta"),
        "quantized": torch.quantize_per_tensor(torch.randn(4), 0.1, 0, torch.qint8)})
    torch.save(argparse.Namespace(rate=0.5), "pytorch/training_args.bin")
    torch.jit.trace(torch.nn.Linear(2, 3), torch.ones(2)).save("pytorch/script.pt")
    drop_debug_records(Path("pytorch/script.pt"))
    EXPECTED["pytorch/script.pt"] = "pytorch", list(tensors_in(torch.jit.load("pytorch/script.pt")))


def drop_debug_records(path: Path) -> None:
    """They hold the paths of the machine that traced the module."""
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist() if "debug_pkl" not in name}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in members.items():
            new.writestr(name, data)


def sharded(kind: str, name: str, write: Callable[[dict[str, torch.Tensor], str], None]) -> None:
    stem, suffix = name.split(".")
    shards = {f"{stem}-0000{number}-of-00002.{suffix}":
              {f"layer{number}.{part}": torch.randn(4, 4) for part in ("weight", "bias")}
              for number in (1, 2)}
    Path(f"{kind}/sharded").mkdir()
    for file, tensors in shards.items():
        write(tensors, f"{kind}/sharded/{file}")
    index = {"metadata": {"total_size": 256},
             "weight_map": {key: file for file, tensors in shards.items() for key in tensors}}
    Path(f"{kind}/sharded/{name}.index.json").write_text(json.dumps(index, indent=2))
    EXPECTED[f"{kind}/sharded/{name}.index.json"] = kind, [
        record for tensors in shards.values() for record in tensors_in(tensors)]


def main() -> None:
    start("safetensors", "pytorch")
    torch.manual_seed(0)
    path = "safetensors/dtypes.safetensors"
    safetensors.torch.save_file(samples(DTYPES), path, {"format": "pt", "note": "a \"quote\""})
    EXPECTED[path] = "safetensors", list(tensors_in(safetensors.torch.load_file(path)))
    sharded("safetensors", "model.safetensors",
            lambda tensors, file: safetensors.torch.save_file(tensors, file, {"format": "pt"}))
    sharded("pytorch", "pytorch_model.bin", torch.save)
    pytorch_files()
    finish("torch", EXPECTED)


if __name__ == "__main__":
    main()
