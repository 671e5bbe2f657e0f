"""A 1 GB Llama in bfloat16 with a LoRA on every matrix, and PEFT as the peer."""

import os
from pathlib import Path

import peft
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from workload import VOCABULARY, serve


def make() -> None:
    config = LlamaConfig(vocab_size=VOCABULARY, hidden_size=2048, intermediate_size=5632,
                         num_hidden_layers=8, num_attention_heads=32, num_key_value_heads=8)
    torch.set_default_dtype(torch.bfloat16)
    model = LlamaForCausalLM(config)
    model.save_pretrained("llama")
    targets = ["embed_tokens", "lm_head", *(f"{name}_proj" for name in "q k v o gate up down".split())]
    settings = peft.LoraConfig(r=16, lora_alpha=32, target_modules=targets, init_lora_weights=False)
    peft.get_peft_model(model, settings).save_pretrained("llama-lora", save_embedding_layers=False)


def merge() -> None:
    model = peft.PeftModel.from_pretrained(LlamaForCausalLM.from_pretrained("llama"), "llama-lora")
    model.merge_and_unload().save_pretrained("out")
    for path in Path("out").iterdir():
        with open(path, "rb") as file:
            os.fsync(file.fileno())


if __name__ == "__main__":
    serve(make, {"merge_lora": merge})
