"""Writes pickles of NumPy 2's arrays and of torch's rarer tensors, and what their libraries read."""

import enum
import pickle
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

from record import Record, described, finish, listed, numbers, start
from torch_fixtures import drop_debug_records, network, of_tensor, tensors_in

EXPECTED: dict[str, tuple[str, list[Record]]] = {}


class Part(enum.Enum):
    HEAD = "head"
    SECOND = 2


class Buffers(torch.nn.Module):
    def __init__(self, **buffers: torch.Tensor):
        super().__init__()
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x


def of_array(name: str, array: Any) -> Record:
    return described(name, np.asarray(array).astype(array.dtype.newbyteorder("=")))


def array_files() -> None:
    cube = np.random.default_rng(0).normal(size=(2, 3, 4)) * 50
    arrays = {"plain": cube.astype("f4"), "fortran": np.asfortranarray(cube), "big": cube.astype(">i2"),
              "permuted": cube.astype("f2").transpose(1, 2, 0), "empty": np.zeros((0, 2)),
              "single": np.array(True), "masked": np.ma.masked_less([1, -2], 0)}
    arrays |= {name: np.arange(-4, 4).astype(getattr(ml_dtypes, name))
               for name in ("bfloat16", "float8_e4m3fn", "int4")}
    for protocol in (2, 5):
        path = Path(f"pickles/arrays-{protocol}.pkl")
        path.write_bytes(pickle.dumps(arrays, protocol))
        EXPECTED[str(path)] = "pickle", [of_array(*item) for item in pickle.loads(path.read_bytes()).items()]
    torch.save({"array": arrays["fortran"], "tensor": torch.ones(2)}, "pickles/mixed.pt")
    EXPECTED["pickles/mixed.pt"] = "pytorch", [of_array("array", cube), of_tensor("tensor", torch.ones(2))]
    for protocol in (2, 4):
        path = Path(f"pickles/tensors-{protocol}.pkl")
        path.write_bytes(pickle.dumps({"w": torch.randn(3, 4)[1:, ::2], "n": torch.arange(3)}, protocol))
        EXPECTED[str(path)] = "pickle", list(tensors_in(pickle.loads(path.read_bytes())))


def script_file() -> None:
    wave = torch.randn(3, dtype=torch.cfloat)
    buffers = {"conjugate": wave.conj(), "negated": wave.clone().conj().imag,
               "coo": torch.eye(3).to_sparse(), "csr": torch.eye(3).to_sparse_csr(),
               "meta": torch.empty(4, 2, device="meta")}
    buffers |= {name: torch.arange(1, 7).to(getattr(torch, name))[1:]
                for name in ("float8_e4m3fn", "float8_e5m2", "uint16", "uint32", "uint64")}
    torch.jit.script(Buffers(**buffers)).save("pickles/script.pt")
    drop_debug_records(Path("pickles/script.pt"))
    EXPECTED["pickles/script.pt"] = "pytorch", list(tensors_in(buffers))


def save(name: str, value: Any, records: Any = None) -> None:
    torch.save(value, f"pickles/{name}")
    EXPECTED[f"pickles/{name}"] = "pytorch", list(records or tensors_in(value))


def of_float4(name: str, pairs: torch.Tensor) -> Record:
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(max(pairs.dim() - 1, 0)).numpy()
    return numbers(name, "float4_e2m1fn", codes.tobytes(), codes.view(ml_dtypes.float4_e2m1fn))


def rare_tensors() -> None:
    pairs = torch.randint(256, (4, 6), dtype=torch.uint8)
    views = {"all": pairs, "rows": pairs[2:], "inner": pairs[1:3, 1:4], "one": pairs[1, 1]}
    save("float4.pt", {name: view.view(torch.float4_e2m1fn_x2) for name, view in views.items()},
         [of_float4(*item) for item in views.items()])

    for name, sizes in {"nested.pt": (2, 1), "nested-otherwise.pt": (1, 2)}.items():
        rows = list(torch.arange(9.0).reshape(3, 3).split(sizes))
        save(name, {"strided": torch.nested.nested_tensor(rows),
                    "jagged": torch.nested.nested_tensor(rows, layout=torch.jagged)},
             [listed("strided", "float32", [9]), listed("jagged", "float32", [3, 3])])

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    shard = DTensor.from_local(torch.randn(2, 4), init_device_mesh("cpu", (2,)), [Shard(0)])
    save("dtensor.pt", {"w": shard}, [of_tensor("w", shard.to_local())])


def named_things() -> None:
    keys = {np.int64(7): "7", np.uint8(200): "200", np.str_("né"): "né", np.float32(0.1): "0.1",
            np.bool_(True): "True", 2.5e-7: "2.5e-07", b"raw": "raw", Part.HEAD: "head", Part.SECOND: "2"}
    tensors = {name: torch.randn(1) for name in keys.values()}
    save("keys.pt", {key: tensors[name] for key, name in keys.items()}, tensors_in(tensors))
    save("fx.pt", torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.Linear(2, 3))))
    save("compiled.pt", torch.compile(torch.nn.Sequential(torch.nn.Linear(2, 3)), backend="eager"))
    with torch.serialization.skip_data():
        torch.save({"w": torch.ones(300)}, "pickles/skipped.pt")


def trained(model: torch.nn.Module, inputs: torch.Tensor, is_named: bool = True) -> dict[str, Any]:
    parameters = list(model.named_parameters() if is_named else model.parameters())
    optimizer = torch.optim.Adam([{"params": parameters[1:]}, {"params": parameters[:1]}])
    model(inputs).square().sum().backward()
    optimizer.step()
    return optimizer.state_dict()


def optimizers() -> None:
    model, inputs = network(), torch.tensor([0, 1, 2])
    save("named.pt", {"opt": trained(model, inputs), "net": model.state_dict()})
    save("unnamed.pt", {"opt": trained(model, inputs, is_named=False), "net": model.state_dict()})
    models = {"a": torch.nn.Linear(2, 3), "b": torch.nn.Linear(2, 3), "c": torch.nn.Linear(2, 4)}
    save("alike.pt", {name: model.state_dict() for name, model in models.items()}
         | {f"opt_{name}": trained(model, torch.ones(2)) for name, model in models.items()})


def main() -> None:
    start("pickles")
    torch.manual_seed(0)
    array_files()
    script_file()
    rare_tensors()
    named_things()
    optimizers()
    allowed = sorted(torch._weights_only_unpickler._get_allowed_globals())
    Path("pickles/safe_globals.txt").write_text("\n".join(allowed) + "\n")
    finish("pickles", EXPECTED)


if __name__ == "__main__":
    main()
