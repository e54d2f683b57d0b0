"""Three English sentences in synthetic voices, for a first run with a pretrained model."""

from pathlib import Path

MANIFEST = Path(__file__).with_name("manifest.jsonl")
