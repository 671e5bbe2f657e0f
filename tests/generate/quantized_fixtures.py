"""Writes PyTorch's quantized tensors, each file beside an .npz of what dequantize() gives, and
the other files of torch's that the tests of verdicts need."""

from pathlib import Path

import numpy as np
import torch
from torch.ao.nn import quantized

from record import start
from torch_fixtures import drop_debug_records


def per_channel(values: torch.Tensor, axis: int, dtype: torch.dtype,
                has_float_zeros: bool = False) -> torch.Tensor:
    count = values.shape[axis]
    scales = torch.rand(count, dtype=torch.float if has_float_zeros else torch.double) / 4 + 0.05
    zeros = torch.rand(count) * 3 if has_float_zeros else torch.randint(0, 9, (count,))
    return torch.quantize_per_channel(values, scales, zeros, axis, dtype)


def samples() -> dict[str, torch.Tensor]:
    cube, image = torch.randn(3, 4, 5), torch.randn(2, 3, 4, 5)
    tensors = {}
    for name in "qint8", "quint8", "qint32", "quint4x2", "quint2x4":
        dtype = getattr(torch, name)
        tensors[f"{name}.whole"] = torch.quantize_per_tensor(cube, 0.3, 2, dtype)
        if name != "qint32":
            tensors[f"{name}.float_zeros"] = per_channel(cube, 0, dtype, has_float_zeros=True)
    for name, axis in ("qint8", 0), ("qint8", 1), ("quint8", 2), ("qint32", 1):
        tensors[f"{name}.axis{axis}"] = per_channel(cube, axis, getattr(torch, name))
    whole, by_rows = tensors["qint8.whole"], tensors["qint8.axis0"]
    return tensors | {
        "permuted": whole.permute(2, 0, 1), "inner": whole[1:, ::2, 3], "later_rows": by_rows[1:],
        "channels_last": per_channel(image.to(memory_format=torch.channels_last), 1, torch.quint8),
        "scalar": torch.quantize_per_tensor(torch.tensor(1.7), 0.1, 3, torch.quint8),
        "empty": torch.quantize_per_tensor(torch.zeros(0, 2), 0.1, 0, torch.qint8)}


def write_truth(path: str, tensors: dict[str, torch.Tensor]) -> None:
    np.savez_compressed(f"{path}.npz", **{name: item.dequantize().numpy() for name, item in tensors.items()})


def write_layers() -> None:
    linear, convolution = quantized.Linear(4, 3), quantized.Conv2d(2, 3, 2)
    linear.set_weight_bias(per_channel(torch.randn(3, 4), 0, torch.qint8), torch.randn(3))
    kernel = torch.quantize_per_tensor(torch.randn(3, 2, 2, 2), 0.05, 0, torch.qint8)
    convolution.set_weight_bias(kernel, torch.randn(3))
    model = torch.nn.Sequential(linear, convolution)
    torch.save(model.state_dict(), "quantized/layers.pt")
    torch.jit.script(model).save("quantized/script.pt")
    drop_debug_records(Path("quantized/script.pt"))
    write_truth("quantized/layers.pt", {"linear": linear.weight(), "convolution": convolution.weight()})


def write_rescaled() -> None:
    """The same integers in each file. Of the zeros, the real values are the same too."""
    integers = torch.arange(-3, 3, dtype=torch.int8).reshape(2, 3)
    for name, scale, zero in ("base", 0.5, 0), ("scale", 50.0, 0), ("zero", 0.5, 1):
        scales, zeros = torch.tensor([0.25, scale], dtype=torch.double), torch.tensor([0, zero])
        torch.save({"whole": torch._make_per_tensor_quantized_tensor(integers, scale, zero),
                    "rows": torch._make_per_channel_quantized_tensor(integers, scales, zeros, 0),
                    "zeros": torch._make_per_tensor_quantized_tensor(integers * 0 + zero, scale, zero)},
                   f"quantized/{name}.pt")


def write_undecoded() -> None:
    """A matrix and its transpose have the same bytes, as CSR and CSC."""
    matrix = torch.tensor([[0.0, 1.0], [2.0, 3.0]])
    bits = torch.arange(8, dtype=torch.uint8).view(torch.bits8)
    for name, is_first in ("first", True), ("second", False):
        torch.save({"coo": matrix.to_sparse(), "scaled": (matrix * (1 if is_first else 2)).to_sparse(),
                    "layout": matrix.to_sparse_csr() if is_first else matrix.T.to_sparse_csc(),
                    "meta": torch.empty(2, device="meta"), "half": bits[:4] if is_first else bits[4:],
                    "strided": bits[::2]}, f"quantized/undecoded-{name}.pt")


def main() -> None:
    start("quantized")
    torch.manual_seed(0)
    tensors = samples()
    torch.save(tensors, "quantized/all.pt")
    torch.save(tensors, "quantized/all-legacy.pt", _use_new_zipfile_serialization=False)
    write_truth("quantized/all.pt", torch.load("quantized/all.pt"))
    write_layers()
    write_rescaled()
    write_undecoded()
    torch.save([torch.randn(20, 30), torch.randn(20, 30)], "quantized/dense-legacy.pt",
               _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    main()
