"""Record the phrases that the miniature's sentences are built from."""

import json
from pathlib import Path

import click
import numpy as np

from earvox.miniature.language import PHRASES
from earvox.miniature.speech import CLIP_ENDS, CLIPS, RATE
from scripts.voices import VOICES, say, write_opus

LENGTH_SCALES = (0.8, 1.0)
ATTEMPTS = 30


def record(voice: str, phrase: str, length_scale: float) -> np.ndarray:
    """A trimmed take. Piper may babble after a very short input, so an overlong one is redone."""
    for _ in range(ATTEMPTS):
        samples = say(voice, f"{phrase}.", length_scale)
        first, last = np.flatnonzero(np.abs(samples) > 0.02)[[0, -1]]
        if (last - first) / RATE < 0.5 + 0.06 * len(phrase):
            return samples[first:last]
    raise click.ClickException(f"{voice} gave no clean take of {phrase!r}; reword the phrase")


@click.command()
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(out: Path) -> None:
    """Voice every phrase in every voice and pace, into OUT/clips.ogg and OUT/clips.json."""
    out.mkdir(parents=True, exist_ok=True)
    takes = [
        record(voice, phrase, length_scale)
        for phrase in PHRASES
        for voice in VOICES
        for length_scale in LENGTH_SCALES
    ]
    write_opus(out / CLIPS.name, np.concatenate(takes))
    (out / CLIP_ENDS.name).write_text(json.dumps(np.cumsum([len(t) for t in takes]).tolist()))


if __name__ == "__main__":
    main()
