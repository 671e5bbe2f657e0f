"""PyTorch's distributed checkpoints, saved by four processes over gloo on loopback."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_optimizer_state_dict, get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

from record import FIXTURES, Record, finish, numbers, start

RANKS = 4
SOURCES = ["layouts", "file-each", "run/step-9", "run/step-10", "titan", "lightning.ckpt", "tied"]


class Marked(ZStandard):
    """It has the descriptor of zstd, which is all that a refusal reads, and needs no package."""

    def __init__(self) -> None:
        pass

    def transform_to(self, output: Any) -> Any:
        return output


def save(state: dict[str, Any], name: str, group: Any = None, **options: Any) -> None:
    writer = dcp.FileSystemWriter(f"distributed/{name}", **options)
    dcp.save(state, storage_writer=writer, process_group=group)


def write_layouts() -> None:
    line, grid = init_device_mesh("cpu", (RANKS,)), init_device_mesh("cpu", (2, 2))
    base = torch.randn(2, 3, 2, 2)
    turned = (torch.arange(6.0).reshape(3, 2) + 10 * dist.get_rank()).T
    save({"rows": distribute_tensor(torch.randn(5, 3), line, [Shard(0)]),
          "columns": distribute_tensor(torch.randn(3, 7).bfloat16(), line, [Shard(1)]),
          "grid": distribute_tensor(torch.randint(99, (3, 2, 5)), grid, [Shard(0), Shard(2)]),
          "hybrid": distribute_tensor(torch.randn(4, 2).half(), grid, [Replicate(), Shard(0)]),
          "transposed": DTensor.from_local(turned, line, [Shard(0)]),
          "base": base, "tied": base, "channels_last": base.contiguous(memory_format=torch.channels_last),
          "scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), "list": [torch.randn(2).cfloat()],
          "in_a_tuple": (torch.full((4,), 7.25), 1), "config": {"name": "run", "sizes": range(3)}}, "layouts")


def write_tied(group: Any) -> int:
    model = torch.nn.ModuleDict({"embed_tokens": torch.nn.Embedding(5, 2),
                                 "lm_head": torch.nn.Linear(2, 5, bias=False),
                                 "other_head": torch.nn.Linear(2, 5, bias=False)})
    model.lm_head.weight = model.embed_tokens.weight
    count = sum(parameter.numel() for parameter in model.parameters())
    whole = fully_shard(torch.nn.Sequential(model), mesh=dist.DeviceMesh.from_group(group, "cpu"))
    save({"model": whole.state_dict()}, "tied", group)
    return count


def write_training(group: Any) -> None:
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1, bias=False))
    count = sum(parameter.numel() for parameter in model.parameters())
    fully_shard(model, mesh=dist.DeviceMesh.from_group(group, "cpu"))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for step in (9, 10):
        model(torch.randn(4, 3)).square().mean().backward()
        optimizer.step()
        weights, state = get_state_dict(model, optimizer)
        app = {"model": weights, "optim": state, "scaler": {"scale": torch.ones(1)}}
        save({"app": app, "step": step}, f"run/step-{step}", group)

    flat = get_optimizer_state_dict(model, optimizer,
                                    options=StateDictOptions(flatten_optimizer_state_dict=True))
    flat = {key: value for key, value in flat.items() if key.startswith("state.") or key.endswith(".lr")}
    save({**weights, "optimizer": flat, "train_state": {"losses": torch.ones(3)}}, "titan", group)
    save({"state_dict": weights, "optimizer_0": state}, "lightning.ckpt", group)
    save({"model": weights}, "trainer/checkpoint-5/pytorch_model_fsdp_0", group)
    save({"optimizer": state}, "trainer/checkpoint-5/optimizer_0", group)

    small = {"w": weights["0.weight"]}
    save(small | {"b": weights["0.bias"]}, "file-each", group, single_file_per_rank=False)
    save(small, "refused/safetensors", group, serialization_format=SerializationFormat.SAFETENSORS)
    save(small, "refused/zstd", group, _extensions=[Marked()])
    dcp.save(small, checkpoint_id="distributed/refused/per-rank", process_group=group, use_collectives=False)
    counts = {"parameters": count, "tied": write_tied(group)}
    if dist.get_rank() == 0:
        torch.save({"epoch": 1, "global_step": 10}, "distributed/lightning.ckpt/meta.pt")
        torch.save({"last_epoch": 5}, "distributed/trainer/checkpoint-5/scheduler.pt")
        Path("distributed/trainer/checkpoint-5/trainer_state.json").write_text('{"global_step": 5}\n')
        Path("distributed/facts.json").write_text(json.dumps(counts) + "\n")


def work(rank: int, meeting_place: str) -> None:
    os.chdir(FIXTURES)
    dist.init_process_group("gloo", f"file://{meeting_place}/store", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    write_layouts()
    pair = dist.new_group([0, 1])
    if rank < 2:
        write_training(pair)
    dist.barrier()
    dist.destroy_process_group()


def loaded(folder: str) -> list[Record]:
    entries = dcp.FileSystemReader(folder).read_metadata().state_dict_metadata
    state = {name: torch.empty(entry.size, dtype=entry.properties.dtype)
             for name, entry in entries.items() if isinstance(entry, dcp.TensorStorageMetadata)}
    dcp.load(state, checkpoint_id=folder, no_dist=True)
    return [numbers(name, str(tensor.dtype).removeprefix("torch."),
                    tensor.flatten().view(torch.uint8).numpy().tobytes(), tensor.cdouble().numpy())
            for name, tensor in state.items()]


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    start("distributed")
    with tempfile.TemporaryDirectory() as place:
        torch.multiprocessing.spawn(work, (place,), RANKS)
    folders = [f"distributed/{name}" for name in SOURCES]
    finish("distributed", {folder: ("pytorch-dcp", loaded(folder)) for folder in folders})
