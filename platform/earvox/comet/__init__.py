"""COMET through unbabel-comet, whose old transformers and numpy need an environment apart."""

DEFAULT_MODEL = "Unbabel/wmt22-comet-da"
