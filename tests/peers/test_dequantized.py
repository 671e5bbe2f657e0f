"""transformers loads what dequantize.sql wrote, with no library of quantization."""

import numpy as np

from scheme_builders import build, save_model
from support import ROOT


def test_a_dequantized_model_loads_with_its_real_values(db, run_in):
    parts, reals = {}, {}
    for module in (*(f"self_attn.{letter}" for letter in "qkvo"), "mlp.up", "mlp.gate", "mlp.down"):
        stem = f"model.layers.0.{module}_proj."
        more, settings, reals[f"{stem}weight"] = build("gptq-act-order", 64, 64, stem)
        parts |= more
    for name in "layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm":
        parts[f"model.{name}.weight"] = np.ones(64, "f2")
    save_model("m", parts | {"model.embed_tokens.weight": np.ones((3, 64), "f2")}, settings, shards=3)
    np.savez("reals", **reals)
    run_in("trainers", f"""
        from transformers import LlamaConfig

        config = LlamaConfig(vocab_size=3, hidden_size=64, intermediate_size=64, num_hidden_layers=1,
                             num_attention_heads=2, tie_word_embeddings=True)
        config.quantization_config = {settings}
        config.save_pretrained("m")
        """)
    db.execute((ROOT / "sql/dequantize.sql").read_text(), {"source": "m", "target": "out"}).fetchall()
    run_in("trainers", """
        import numpy as np
        import torch
        from transformers import AutoModelForCausalLM

        model, found = AutoModelForCausalLM.from_pretrained("out", dtype="bfloat16", output_loading_info=True)
        assert not any(found.values()), found
        for name, real in np.load("reals.npz").items():
            assert torch.equal(model.get_parameter(name), torch.from_numpy(real).bfloat16()), name
        """)
