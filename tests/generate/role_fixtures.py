"""Writes, with PyTorch, checkpoints in which the model shares tensors with what is saved beside it."""

import torch

from record import start


def main() -> None:
    start("roles")
    state = {"weight": torch.ones(2, 3), "bias": torch.zeros(2)}
    torch.save({"pytorch-lightning_version": "2.5.0", "OwnDataModule": {"mean": state["bias"]},
                "state_dict": state, "added_by_a_hook": torch.ones(4)}, "roles/lightning.pt")
    torch.save({"ema": {"weight": state["weight"] / 2, "bias": state["bias"]}, "model": state},
               "roles/shared.pt")


if __name__ == "__main__":
    main()
