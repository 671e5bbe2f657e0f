"""Adapters that untie or add a head, or whose modules are renamed, against PEFT's own merge."""

from support import ROOT

CASES = """
    import torch
    import transformers as t
    from peft import LoraConfig, PeftModel, get_peft_model

    size = dict(vocab_size=12, hidden_size=8, intermediate_size=6, num_hidden_layers=1,
                num_attention_heads=2, num_key_value_heads=2, pad_token_id=0)
    tied = t.LlamaConfig(**size, tie_word_embeddings=True)
    vision = t.CLIPVisionConfig(hidden_size=8, intermediate_size=6, num_hidden_layers=1,
                                num_attention_heads=2, image_size=8, patch_size=4)
    causal, masked = t.AutoModelForCausalLM, t.AutoModelForMaskedLM
    classifying, seeing = t.AutoModelForSequenceClassification, t.AutoModelForImageTextToText
    # The base's config and class, the class that is trained, and the adapter's settings.
    cases = {
        "table": (tied, causal, causal, dict(target_modules=["lm_head"], modules_to_save=["embed_tokens"])),
        "head": (tied, causal, causal, dict(target_modules=["embed_tokens"], modules_to_save=["lm_head"])),
        "kept": (tied, causal, causal, dict(modules_to_save=["embed_tokens"], ensure_weight_tying=True)),
        "both": (tied, causal, causal,
                 dict(modules_to_save=["embed_tokens", "lm_head"], ensure_weight_tying=True)),
        "score": (tied, causal, classifying, dict(task_type="SEQ_CLS")),
        "roberta": (t.RobertaConfig(**size), masked, classifying, dict(task_type="SEQ_CLS")),
        "biases": (t.BertConfig(**size), masked, masked, dict(bias="all")),
        "llava": (t.LlavaConfig(text_config=t.LlamaConfig(**size), vision_config=vision), seeing, seeing,
                  dict(target_modules=["q_proj", "lm_head"]))}

    def load_base(name, trained):
        return trained.from_pretrained(f"{name}/base", **{"num_labels": 3} if trained is classifying else {})
    """


def test_a_merged_model_gives_the_logits_of_pefts(db, run_in):
    names = run_in("trainers", CASES + """
    torch.manual_seed(0)
    for name, (config, saved, trained, settings) in cases.items():
        saved.from_config(config).save_pretrained(f"{name}/base", max_shard_size="1KB")
        model = get_peft_model(load_base(name, trained), LoraConfig(r=2, **settings))
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.data += torch.randn_like(parameter) / 8
        model.save_pretrained(f"{name}/adapter")
        print(name)
    """).split()
    assert len(names) == 8
    for name in names:
        db.execute((ROOT / "sql/merge_lora.sql").read_text(),
                   {"base": f"{name}/base", "adapter": f"{name}/adapter", "target": f"{name}/out"}).fetchall()
    run_in("trainers", CASES + """
    for name, (_, _, trained, _) in cases.items():
        theirs = PeftModel.from_pretrained(load_base(name, trained), f"{name}/adapter").merge_and_unload()
        ours = trained.from_pretrained(f"{name}/out")
        given = torch.tensor([[3, 5, 9]])
        assert torch.allclose(ours.eval()(given).logits, theirs.eval()(given).logits, 1e-4, 1e-6), name
    """)
