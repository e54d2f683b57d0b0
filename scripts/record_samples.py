"""Record the English sentences that `earvox synthesize` uses when given no audio."""

import json
from pathlib import Path

import click
import numpy as np

from earvox.miniature.speech import RATE
from earvox.samples import MANIFEST
from scripts.voices import say, write_opus

# Name, voice and text. Selected because whisper-small renders them as sensible German.
SAMPLES = [
    (
        "sample-berlin",
        "ljspeech",
        "Tomorrow morning we will take the train to Berlin, "
        "because my sister has found a new job there.",
    ),
    (
        "sample-next-year",
        "cori",
        "I do not know exactly what will happen next year, "
        "but I hope that we can find a good solution together.",
    ),
    (
        "sample-questions",
        "cori",
        "It is very important that we talk about these questions, "
        "because we do not have much time.",
    ),
]
PAUSE_SAMPLES = RATE // 5


@click.command()
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(out: Path) -> None:
    """Write the recordings and their manifest into OUT."""
    out.mkdir(parents=True, exist_ok=True)
    with (out / MANIFEST.name).open("w", encoding="utf-8") as manifest:
        for name, voice, text in SAMPLES:
            write_opus(out / f"{name}.ogg", np.pad(say(voice, text), PAUSE_SAMPLES))
            row = {"id": name, "audio": f"{name}.ogg", "language": "en", "transcript": text}
            print(json.dumps(row), file=manifest)


if __name__ == "__main__":
    main()
