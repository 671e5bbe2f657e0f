"""Saves tiny models, PEFT's adapters for them, and what PEFT's own merge makes of each pair."""

import json
import os
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file

from record import start

LLAMA = {"vocab_size": 10, "hidden_size": 8, "intermediate_size": 6, "num_hidden_layers": 2,
         "num_attention_heads": 2, "num_key_value_heads": 1}
ATTENTION = ["q_proj", "v_proj"]
# Each adapter's base and settings.
ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "plain": ("llama", {"target_modules": "all-linear"}),
    "patterns": ("llama", {"target_modules": ATTENTION, "use_rslora": True,
                           "rank_pattern": {r"^model\.layers\.[1-9]\d*\..*(q|k)_proj": 1, "v_proj": 2},
                           "alpha_pattern": {"0.self_attn.q_proj": 2.5, "proj": 99, r"\w+_proj": 11}}),
    "one-layer": ("llama", {"target_modules": ATTENTION, "layers_to_transform": 0}),
    "biases": ("llama", {"target_modules": ATTENTION, "lora_bias": True, "bias": "all"}),
    "embedding": ("llama", {"target_modules": ["embed_tokens"], "modules_to_save": ["lm_head", "norm"]}),
    "dora": ("llama", {"target_modules": [*ATTENTION, "embed_tokens"], "use_dora": True}),
    "rounded": ("bfloat16", {"target_modules": [*ATTENTION, "embed_tokens"]}),
    "tied-table": ("tied", {"target_modules": ["embed_tokens"]}),
    "tied-both": ("tied", {"target_modules": ["embed_tokens", "lm_head"]}),
    "untying": ("tied", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}),
    "conv1d": ("gpt2", {"target_modules": ["c_attn", "c_proj", "lm_head"]}),
    "conv1d-dora": ("gpt2", {"target_modules": ["c_attn", "c_proj"], "use_dora": True}),
    "convolution": ("resnet", {"target_modules": ["convolution"]}),
    "convolution-dora": ("resnet", {"target_modules": ["convolution"], "use_dora": True}),
    "pickled": ("tied", {"target_modules": ["q_proj"]}),
}


def bases() -> dict[str, Any]:
    def llama(**settings: Any) -> Any:
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA, **settings))

    gpt2 = transformers.GPT2Config(vocab_size=10, n_positions=4, n_embd=4, n_layer=1, n_head=2,
                                   bos_token_id=0, eos_token_id=0)
    resnet = transformers.ResNetConfig(num_channels=1, embedding_size=2, hidden_sizes=[3], depths=[1],
                                       layer_type="basic")
    return {"llama": llama(attention_bias=True), "bfloat16": llama().bfloat16(),
            "tied": llama(tie_word_embeddings=True), "gpt2": transformers.GPT2LMHeadModel(gpt2),
            "resnet": transformers.ResNetModel(resnet)}


def load(folder: str) -> Any:
    [architecture] = json.loads(Path(folder, "config.json").read_text())["architectures"]
    return getattr(transformers, architecture).from_pretrained(folder)


def merged_by_peft(base: str, adapter: str) -> Any:
    return peft.PeftModel.from_pretrained(load(base), adapter).merge_and_unload()


def write_adapter(name: str, base: str, settings: dict[str, Any]) -> None:
    model = peft.get_peft_model(load(base), peft.LoraConfig(r=3, lora_alpha=5, **settings))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) / 8
    model.save_pretrained(name, safe_serialization=name != "pickled")
    os.remove(f"{name}/README.md")
    before, after = load(base).state_dict(), merged_by_peft(base, name).state_dict()
    changed = {key: value.clone() for key, value in after.items() if not value.equal(before[key])}
    save_file(changed, f"{name}.safetensors")


def main() -> None:
    start("lora")
    os.chdir("lora")
    torch.manual_seed(0)
    for name, model in bases().items():
        model.save_pretrained(name)
        Path(name, "generation_config.json").unlink(missing_ok=True)
    for name, (base, settings) in ADAPTERS.items():
        write_adapter(name, base, settings)


if __name__ == "__main__":
    main()
