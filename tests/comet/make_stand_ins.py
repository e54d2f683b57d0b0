"""Runs in COMET's environment: `python make_stand_ins.py FOLDER < triples.json`.

Saves one-layer checkpoints with random weights, and unbabel-comet's own scores of the triples.
"""

import json
import string
import sys
from pathlib import Path

import pytorch_lightning as lightning
import tokenizers
import torch
import transformers
import yaml

import comet

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}


def encoder(folder, config_class):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *"你好.", "<mask>"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(p, -1.0) for p in pieces], 3))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    transformers.XLMRobertaTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    config_class(
        vocab_size=len(pieces), num_hidden_layers=1, max_position_embeddings=514, **SIZES
    ).save_pretrained(folder)
    return {"pretrained_model": str(folder), "load_pretrained_weights": False, "hidden_sizes": [8]}


def save(model, folder, kind):
    weights = folder / "checkpoints" / "model.ckpt"
    trainer = lightning.Trainer(accelerator="cpu", logger=False)
    trainer.strategy.connect(model)
    trainer.save_checkpoint(weights)
    (folder / "hparams.yaml").write_text(yaml.dump({"class_identifier": kind}))
    return weights


def main(root):
    samples = [{"src": s, "mt": h, "ref": r} for s, h, r in json.load(sys.stdin)]
    torch.manual_seed(0)
    base = encoder(root / "xlmr", transformers.XLMRobertaConfig)
    large = encoder(root / "xlmr-xl", transformers.XLMRobertaXLConfig)
    for kind, settings in {
        "regression_metric": base,
        "xcomet_metric": large | {"word_layer": 1},
    }.items():
        weights = save(comet.models.str2model[kind](**settings), root / kind, kind)
        prediction = comet.load_from_checkpoint(weights).predict(samples, gpus=0)
        (root / f"{kind}.json").write_text(json.dumps(prediction.scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
