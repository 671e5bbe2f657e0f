"""transformers loads what merge_lora.sql wrote, and gives the outputs of PEFT's own merge."""

import json

from support import FIXTURES, ROOT


def test_a_merged_model_gives_the_logits_of_pefts(db, run_in):
    pairs = {}
    for path in FIXTURES.glob("lora/*/adapter_config.json"):
        adapter = path.parent
        base = adapter.with_name(json.loads(path.read_text())["base_model_name_or_path"])
        pairs[adapter.name] = str(base), str(adapter)
        db.execute((ROOT / "sql/merge_lora.sql").read_text(),
                   {"base": str(base), "adapter": str(adapter), "target": adapter.name}).fetchall()
    assert len(pairs) == 15
    run_in("trainers", f"""
        import torch
        from lora_fixtures import load, merged_by_peft

        for name, (base, adapter) in {pairs}.items():
            given = torch.rand(1, 1, 8, 8) if "convolution" in name else torch.tensor([[1, 5, 9]])
            ours, theirs, before = (model.eval()(given)[0]
                                    for model in (load(name), merged_by_peft(base, adapter), load(base)))
            assert torch.allclose(ours, theirs, 1e-4, 1e-6), name
            assert not torch.allclose(before, theirs, 1e-4, 1e-6), name
        """)
