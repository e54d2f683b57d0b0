"""A tiny Qwen2.5-Omni and the small spoken language that it translates."""

from pathlib import Path

MODEL = Path(__file__).with_name("model")
DEMO_RECIPE = Path(__file__).with_name("demo.yaml")
