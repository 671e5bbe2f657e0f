"""Writes, with torch, one rank's file of DTensors under each kind of placement."""

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

from record import start


def main() -> None:
    start("shares")
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    mesh = init_device_mesh("cpu", (2, 1))
    placements = {"sharded": [Shard(0), Replicate()], "partial": [Partial(), Replicate()],
                  "replicated": [Replicate(), Replicate()], "one_shard": [Replicate(), Shard(1)]}
    for name, value in {"ones": 1.0, "twos": 2.0}.items():
        tensors = {key: DTensor.from_local(torch.full((2, 3), value), mesh, each)
                   for key, each in placements.items()}
        torch.save(tensors | {"parameter": torch.nn.Parameter(tensors["sharded"].clone())},
                   f"shares/{name}.pt")


if __name__ == "__main__":
    main()
