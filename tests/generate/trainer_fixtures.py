"""Trains tiny models with transformers' Trainer and with Lightning, and keeps what they save."""

import json
import os
from pathlib import Path
from typing import Any

import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from safetensors.torch import load_file

from record import start

os.environ["HF_HUB_OFFLINE"] = "1"
POISONED = "model.norm.weight"


def total(tensor: torch.Tensor) -> float:
    return tensor.double().sum().item()


def train_with_trainer(folder: str, steps: int, names_parameters: bool) -> dict[str, Any]:
    """The run has one Inf in its optimizer, at step 10 alone."""
    transformers.set_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=8, hidden_size=4, intermediate_size=4, num_hidden_layers=1, num_attention_heads=1,
        max_position_embeddings=8))
    optimizer = torch.optim.AdamW(model.named_parameters(), lr=0.01) if names_parameters else None

    class Poison(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            moment = others["optimizer"].state[model.get_parameter(POISONED)]["exp_avg_sq"]
            if state.global_step == 10:
                moment[2] = float("inf")

        def on_save(self, args: Any, state: Any, control: Any, **others: Any) -> None:
            others["optimizer"].state[model.get_parameter(POISONED)]["exp_avg_sq"].nan_to_num_(posinf=1)

    tokens = torch.randint(8, (16, 4))
    arguments = transformers.TrainingArguments(
        folder, max_steps=steps, save_steps=5, per_device_train_batch_size=2, learning_rate=0.01,
        report_to=[], use_cpu=True, disable_tqdm=True)
    rows = [{"input_ids": row, "labels": row} for row in tokens]
    transformers.Trainer(model, arguments, train_dataset=rows, optimizers=(optimizer, None),
                         callbacks=[Poison()]).train()
    sums = {step: {name: total(tensor)
                   for name, tensor in load_file(f"{folder}/checkpoint-{step}/model.safetensors").items()}
            for step in range(5, steps + 1, 5)}
    answers = {"parameters": model.num_parameters(), "sums": sums}
    if optimizer:
        answers["first_moments"] = {name: total(optimizer.state[parameter]["exp_avg"])
                                    for name, parameter in model.named_parameters()}
    return answers


class Regression(lightning.LightningModule):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(width, 2)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        loss = self.layer(batch).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.1)


def train_with_lightning(folder: str) -> dict[str, Any]:
    lightning.seed_everything(0)
    saver = ModelCheckpoint(folder, "{epoch}-{step}-{loss:.3f}", save_top_k=-1, save_last=True)
    saver.dirpath = folder  # It makes the path absolute, and records it in every checkpoint.
    model = Regression(3)
    trainer = lightning.Trainer(max_epochs=3, callbacks=[saver], logger=False, enable_progress_bar=False)
    trainer.fit(model, torch.utils.data.DataLoader(torch.randn(8, 3), batch_size=2))
    saved = {path.name: torch.load(path) for path in sorted(Path(folder).iterdir())}
    return {"parameters": sum(parameter.numel() for parameter in model.parameters()),
            "saves": {name: {"step": save["global_step"], "weight": total(save["state_dict"]["layer.weight"])}
                      for name, save in saved.items()}}


if __name__ == "__main__":
    start("trainers")
    os.chdir("trainers")
    answers = {"run": train_with_trainer("run", 15, names_parameters=False),
               "named": train_with_trainer("named", 5, names_parameters=True),
               "lightning": train_with_lightning("lightning")}
    Path("answers.json").write_text(json.dumps(answers, indent=1) + "\n")
