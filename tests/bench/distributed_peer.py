"""The side of torch.distributed.checkpoint in the benchmark."""

import os
from collections.abc import Iterator
from functools import partial

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.default_planner import create_default_global_save_plan
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex, TensorProperties
from torch.distributed.checkpoint.planner import SavePlan, TensorWriteData, WriteItem, WriteItemType

from workload import serve, transformer


class Chunks(dcp.DefaultSavePlanner):
    """Cuts tensors as DTensor does, so that one process can write the files of any number of ranks."""

    def __init__(self, tensors: dict[str, torch.Tensor], ranks: int, axis: int) -> None:
        super().__init__()
        self.tensors, self.ranks, self.axis = tensors, ranks, axis

    def items_of(self, rank: int) -> Iterator[WriteItem]:
        for name, tensor in self.tensors.items():
            offsets, sizes = [0] * tensor.dim(), list(tensor.shape)
            sizes[self.axis] //= self.ranks
            offsets[self.axis] = rank * sizes[self.axis]
            chunk = ChunkStorageMetadata(torch.Size(offsets), torch.Size(sizes))
            data = TensorWriteData(chunk, TensorProperties.create_from_tensor(tensor), tensor.shape)
            yield WriteItem(MetadataIndex(name, offsets), WriteItemType.SHARD, tensor_data=data)

    def resolve_data(self, item: WriteItem) -> torch.Tensor:
        chunk = item.tensor_data.chunk
        whole = self.tensors[item.index.fqn]
        return whole.narrow(self.axis, chunk.offsets[self.axis], chunk.sizes[self.axis]).contiguous()

    def save(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        writer = dcp.FileSystemWriter(folder, sync_files=False)
        plans, index = create_default_global_save_plan(
            [SavePlan(list(self.items_of(rank))) for rank in range(self.ranks)])
        results = [writer.write_data(plan, self).wait() for plan in writer.prepare_global_plan(plans)]
        writer.finish(index, results)


def make() -> None:
    model = {name: torch.from_numpy(array) for name, array in transformer(1).items()}
    Chunks(model, ranks=8, axis=0).save("dcp")
    Chunks(model, ranks=8, axis=-1).save("dcp-columns")
    Chunks(model, ranks=64, axis=0).save("dcp-64")


if __name__ == "__main__":
    # It writes a .pt, under the name of the file that is removed between runs.
    serve(make, {f"convert_{folder}": partial(dcp_to_torch_save, folder, "out.safetensors")
                 for folder in ("dcp", "dcp-columns", "dcp-64")})
