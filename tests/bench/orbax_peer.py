"""Orbax's files for the benchmark, and its times."""

from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.sharding import NamedSharding, PartitionSpec

from workload import numpy_stats, serve, transformer


def make() -> None:
    """Each array is cut over four devices along its last axis, as in tensor parallelism."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "devices")
    params = {}
    for name, array in transformer(0).items():
        axes = PartitionSpec(*[None] * (array.ndim - 1), "devices")
        params[name.replace("/", ".")] = jax.device_put(array, NamedSharding(mesh, axes))
    ocp.PyTreeCheckpointer().save(Path("orbax").resolve(), {"params": params}, force=True)


def stats() -> object:
    checkpointer, path = ocp.PyTreeCheckpointer(), Path("orbax").resolve()
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray),
                            checkpointer.metadata(path).item_metadata.tree)
    return [numpy_stats(x) for x in jax.tree.leaves(checkpointer.restore(path, restore_args=as_numpy))]


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    serve(make, {"stats_orbax": stats})
