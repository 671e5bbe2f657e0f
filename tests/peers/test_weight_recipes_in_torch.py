"""The recipes that mix, repair and inspect weights, against what torch's users write."""

import json
from collections import defaultdict

from support import ROOT

MODEL = """
    import json, torch
    from torch import nn
    from torch.nn.utils import prune
    def model(seed):
        torch.manual_seed(seed)
        net = nn.Sequential(nn.Embedding(50, 16, padding_idx=7), nn.Linear(16, 24), nn.BatchNorm1d(24),
                            nn.Linear(24, 16), nn.Linear(16, 50, bias=False))
        net[4].weight = net[0].weight
        return net
    def loaded(path):
        net = model(9)
        net.load_state_dict(torch.load(path))
        return net.state_dict()
"""


def run(db, recipe, **parameters):
    sql = (ROOT / f"sql/{recipe}.sql").read_text()
    return db.execute(sql, defaultdict(lambda: None, parameters)).fetchall()


def test_mixing_and_repairing(db, run_in):
    run_in("torch", MODEL + """
    for seed in range(3):
        torch.save(model(seed).state_dict(), f"{seed}.pt")
    spoilt = model(0).state_dict()
    spoilt["0.weight"][3, :2] = torch.tensor([torch.nan, torch.inf])
    torch.save(spoilt, "spoilt.pt")
    """)
    run(db, "weighted_soup", models='{"0.pt": 0.7, "1.pt": 0.3}', target="soup.pt")
    run(db, "task_arithmetic", base="0.pt", models='{"1.pt": 0.5, "2.pt": -0.2}', target="task.pt")
    run(db, "replace_nans", source="spoilt.pt", target="mended.pt")
    run_in("torch", MODEL + """
    a, b, c, soup, task, spoilt, mended = (
        loaded(f"{name}.pt") for name in (0, 1, 2, "soup", "task", "spoilt", "mended"))
    for name in a:
        assert torch.equal(mended[name], spoilt[name].nan_to_num(0, 0, 0))
        if a[name].is_floating_point():
            torch.testing.assert_close(soup[name], torch.lerp(a[name], b[name], 0.3))
            torch.testing.assert_close(task[name],
                                       a[name] + 0.5 * (b[name] - a[name]) - 0.2 * (c[name] - a[name]))
    """)


def test_inspecting(db, run_in):
    pruned, outliers = json.loads(run_in("torch", MODEL + """
    net = model(0)
    prune.ln_structured(net[1], "weight", amount=3, n=2, dim=0)
    pruned = (net[1].weight_mask[:, 0] == 0).nonzero().flatten().tolist()
    prune.remove(net[1], "weight")
    net[3].weight.data[:, 5] *= 40
    peaks = net[3].weight.abs().amax(0)
    torch.save(net.state_dict(), "net.pt")
    print(json.dumps([pruned, (peaks > 10 * peaks.median()).nonzero().flatten().tolist()]))
    """))
    assert [row[0] for row in run(db, "untrained_tokens", source="net.pt", name="0.weight")] == [7]
    assert [row[1:3] for row in run(db, "dead_units", source="net.pt", axis=0)] \
        == [("0.weight", 7), *(("1.weight", unit) for unit in pruned)]
    assert [row[2] for row in run(db, "outlier_channels", source="net.pt", axis=1)] == outliers == [5]
