"""The sizes of the networks that earvox trains from scratch."""

from typing import Any, NamedTuple

import pydantic


class ReaderShape(pydantic.BaseModel, frozen=True):
    width: int
    layers: int
    heads: int
    feed_forward: int


class Size(NamedTuple):
    encoder: dict[str, Any]  # for transformers' NemotronAsrStreamingEncoderConfig
    conditioning: ReaderShape
    policy: ReaderShape


def _conformer(width: int, layers: int, heads: int, channels: int, drop: float) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "intermediate_size": (4 if drop else 2) * width,
        "subsampling_conv_channels": channels,
        "scale_input": False,
        "activation_dropout": drop,
        "attention_dropout": drop,
    }


SIZES = {
    "paper": Size(
        _conformer(1024, 12, 8, 256, 0.1),
        ReaderShape(width=1024, layers=2, heads=8, feed_forward=4096),
        ReaderShape(width=768, layers=4, heads=12, feed_forward=1024),
    ),
    "small": Size(
        _conformer(96, 2, 2, 16, 0.0) | {"num_mel_bins": 40, "sliding_window": 33},
        ReaderShape(width=128, layers=2, heads=4, feed_forward=256),
        ReaderShape(width=96, layers=2, heads=2, feed_forward=192),
    ),
}
