"""Runs in COMET's environment, where earvox is not installed: `python -I worker.py CKPT DEVICE`.

Each input line is a JSON list of [source, hypothesis, reference]; each output line has the scores.
"""

import json
import os
import sys
from typing import Any

BATCH = 16


def score(model: Any, triples: list[list[str]]) -> list[float]:
    # model.predict would start a Lightning trainer, and move the weights off the GPU afterwards.
    samples = [{"src": src, "mt": mt, "ref": ref} for src, mt, ref in triples]
    scores: list[float] = []
    for start in range(0, len(samples), BATCH):
        batch = model.prepare_for_inference(samples[start : start + BATCH])
        batch = model.transfer_batch_to_device(batch, model.device, 0)
        scores += model.predict_step(batch)["scores"].tolist()
    return scores


def main(checkpoint: str, device: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the libraries print stays out of the replies.
    import torch

    import comet

    model = comet.load_from_checkpoint(checkpoint).to(device).eval()
    with torch.inference_mode():
        for line in sys.stdin:
            print(
                json.dumps(score(model, json.loads(line)), allow_nan=False),
                file=replies,
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
