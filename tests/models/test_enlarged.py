"""The benchmarks' large model has to decide as the miniature does, or their ratios mean nothing."""

import math
import runpy

import torch
from transformers.models.qwen2_5_omni.modeling_qwen2_5_omni import SinusoidsPositionEmbedding

from earvox.blocks import cut
from earvox.engine import ProposalRequest
from earvox.engines.loading import load_engine
from earvox.models.adapter import find_adapter
from earvox.models.checkpoint import find
from earvox.prompts import Pair
from support import ROOT, miniature_adapter, speeches


def test_it_proposes_the_same_tokens_with_the_same_margins(tmp_path, monkeypatch):
    patched = "compute_default_singular_positional_embedding"
    monkeypatch.setattr(
        SinusoidsPositionEmbedding, patched, vars(SinusoidsPositionEmbedding)[patched]
    )
    enlarge = runpy.run_path(str(ROOT / "benchmarks/enlarge.py"))
    size = enlarge["Size"](768, 6, 2, 512, 2000, 256, 320, 4, 3)  # with the 7B's size of head
    miniature_adapter(tmp_path / "small")
    enlarge["write_model"](tmp_path / "model", size, torch.float32)
    enlarge["write_adapter"](tmp_path / "large", str(tmp_path / "small"), tmp_path / "model", size)
    blocks, found = cut(speeches(1, seed=50)[0].samples), []
    for model, name in [("miniature", "small"), (str(tmp_path / "model"), "large")]:
        enlarge["prepare"](model)
        adapter = find_adapter(str(tmp_path / name))
        engine = load_engine(find(model), "transformers", adapters=[adapter])
        prompt = engine.prompter.single_turn(Pair("en", "de"), blocks, final=True)
        requests = [ProposalRequest(prompt, 8, -math.inf, a) for a in ("base", adapter.uri)]
        found.append(torch.tensor(engine.propose(requests)))
    torch.testing.assert_close(*found, atol=0.01, rtol=0)
    assert not torch.allclose(*found[0], atol=0.1)
