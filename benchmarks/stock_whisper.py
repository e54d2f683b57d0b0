"""WhisperLiveKit's SimulStreaming backend, translating one stream into English.

It has the best settings that we found: the encoder in CTranslate2's int8, one beam, the published
alignment heads, and nothing of its server around it.
"""

from pathlib import Path

import numpy as np
from ctranslate2.converters import TransformersConverter
from huggingface_hub import snapshot_download
from whisperlivekit.config import WhisperLiveKitConfig
from whisperlivekit.simul_whisper import SimulStreamingASR, SimulStreamingOnlineProcessor
from whisperlivekit.whisper import _ALIGNMENT_HEADS

from earvox.audio import RATE
from earvox.blocks import BLOCK_SECONDS
from earvox.records import Step


def load(model: str, source: str, scratch: Path) -> SimulStreamingASR:
    folder = snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    TransformersConverter(folder, copy_files=["tokenizer.json"]).convert(str(scratch), force=True)
    config = WhisperLiveKitConfig(
        lan=source,
        direct_english_translation=True,
        decoder_model_path=folder,
        encoder_model_path=str(scratch),
        backend="faster-whisper",
        custom_alignment_heads=_ALIGNMENT_HEADS[model.partition("whisper-")[2]].decode(),
        min_chunk_size=BLOCK_SECONDS,
        warmup_file="",
    )
    return SimulStreamingASR(**vars(config))


def translate(asr: SimulStreamingASR, frames: int, blocks: list[np.ndarray]) -> list[Step]:
    asr.cfg.frame_threshold = frames
    stream, steps, heard = SimulStreamingOnlineProcessor(asr), [], 0.0
    for block in blocks:
        stream.insert_audio_chunk(block, heard := heard + len(block) / RATE)
        words, _ = stream.process_iter(is_last=block is blocks[-1])
        steps.append(Step(heard, "".join(word.text for word in words)))
    _used.append(stream)
    return steps


_used: list[SimulStreamingOnlineProcessor] = []  # Dropping one runs a full garbage collection.
