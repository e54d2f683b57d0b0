"""Batches of freshly drawn, complete utterances, with their translations and alignments."""

import random
import re
from typing import NamedTuple

import numpy as np
import torch
import transformers as hf
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from earvox.languages import language_name
from earvox.miniature.language import PHRASES, SOURCE, TARGETS, Sentence
from earvox.miniature.speech import RATE, Speech, speak
from earvox.models.omni_tower import CHUNK_FRAMES, audio_tokens

BATCH_SIZE = 16
TOKEN_SECONDS = 0.04
NO_LOSS = -100
NO_PHRASE = -1
FEATURES = hf.WhisperFeatureExtractor(feature_size=128, chunk_length=300)
SYSTEMS = ["You are a simultaneous interpreter.", "You are a helpful assistant."]
INSTRUCTIONS = [
    "Translate this ongoing English speech into {}. After each segment, write only the new part"
    " of the translation that you are sure of, or nothing. At [END], finish the translation.",
    "Translate the English speech into {}.",
    "Listen to the audio and reply with its {} translation only.",
]
_CLAUSE_END = re.compile("[,.，。]")


class Batch(NamedTuple):
    mel: Tensor  # (blocks, 128, CHUNK_FRAMES)
    frames: Tensor  # (blocks,) frames of each block that hold audio
    kinds: Tensor  # (audio tokens,) which of the language's phrases is sounding; 0 is none
    ids: Tensor  # (BATCH_SIZE, tokens)
    labels: Tensor  # (BATCH_SIZE, tokens)
    heard: Tensor  # (BATCH_SIZE, tokens) an audio token's phrase, counted within the utterance
    written: Tensor  # (BATCH_SIZE, tokens) the same for a token of the translation


class _Example(NamedTuple):
    blocks: list[Tensor]  # each (frames, 128)
    kinds: Tensor
    ids: Tensor
    labels: Tensor
    heard: Tensor
    written: Tensor


def draw_batch(
    tokenizer: hf.Qwen2Tokenizer, rng: random.Random, clauses: int, device: torch.device
) -> Batch:
    examples = [_example(tokenizer, rng, clauses) for _ in range(BATCH_SIZE)]
    blocks = [block for example in examples for block in example.blocks]
    mel = pad_sequence(blocks, batch_first=True).mT
    batch = Batch(
        mel=pad(mel, (0, CHUNK_FRAMES - mel.shape[-1])),
        frames=torch.tensor([len(block) for block in blocks]),
        kinds=torch.cat([example.kinds for example in examples]),
        ids=pad_sequence([example.ids for example in examples], True, 0),
        labels=pad_sequence([example.labels for example in examples], True, NO_LOSS),
        heard=pad_sequence([example.heard for example in examples], True, NO_PHRASE),
        written=pad_sequence([example.written for example in examples], True, NO_PHRASE),
    )
    return Batch(*(field.to(device) for field in batch))


def _example(tokenizer: hf.Qwen2Tokenizer, rng: random.Random, clauses: int) -> _Example:
    speech, target = speak(rng, clauses), rng.choice(TARGETS)
    blocks = _mel_blocks(speech.samples)
    kinds, heard = _sounding(speech, sum(audio_tokens(len(block)) for block in blocks))
    head, tail = map(tokenizer.encode, _prompt_around_audio(target, rng))
    prompt = head + [tokenizer.audio_token_id] * len(heard) + tail
    answer, written = _answer(tokenizer, speech.sentence, target)
    return _Example(
        blocks,
        kinds,
        ids=torch.tensor(prompt + answer),
        labels=torch.tensor([NO_LOSS] * len(prompt) + answer),
        heard=pad(heard, (len(head), len(tail) + len(answer)), value=NO_PHRASE),
        written=torch.tensor([NO_PHRASE] * len(prompt) + written),
    )


def _mel_blocks(samples: np.ndarray) -> list[Tensor]:
    """Log-mel frames as the published processor computes them, cut into encoder blocks."""
    # The processor pads with zeros, which the last frames' windows reach into.
    padded = np.pad(samples, (0, 4 * FEATURES.hop_length))
    mel = FEATURES(padded, sampling_rate=RATE, padding=False, return_tensors="pt").input_features
    frames = -(-len(samples) // FEATURES.hop_length)
    return list(mel[0].T[:frames].split(CHUNK_FRAMES))


def _sounding(speech: Speech, token_count: int) -> tuple[Tensor, Tensor]:
    """The phrase under each audio token: which one it is, and its place in the utterance."""
    kinds = torch.zeros(token_count, dtype=torch.long)
    heard = torch.full((token_count,), NO_PHRASE)
    for number, phrase in enumerate(speech.sentence.phrases):
        start, end = (round(seconds / TOKEN_SECONDS) for seconds in speech.spans[number])
        kinds[start:end], heard[start:end] = 1 + PHRASES.index(phrase[SOURCE]), number
    return kinds, heard


def _prompt_around_audio(target: str, rng: random.Random) -> tuple[str, str]:
    system = _varied(rng.choice(SYSTEMS), rng)
    instruction = _varied(rng.choice(INSTRUCTIONS), rng).format(language_name(target))
    return (
        f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{instruction}<|audio_bos|>",
        f"<|audio_eos|>{rng.choice(['', '[END]'])}<|im_end|>\n<|im_start|>assistant\n",
    )


def _varied(text: str, rng: random.Random) -> str:
    """Half of the time, drop and add words so that no exact wording is learned."""
    if rng.random() < 0.5:
        return text
    words = [word for word in text.split() if "{}" in word or rng.random() < 0.8]
    for _ in range(rng.randrange(3)):
        word = "".join(rng.choices("etaoinshrdlucmfwypvbg", k=rng.randint(2, 6)))
        words.insert(rng.randint(0, len(words)), word)
    return " ".join(words)


def _answer(
    tokenizer: hf.Qwen2Tokenizer, sentence: Sentence, target: str
) -> tuple[list[int], list[int]]:
    """The translation's tokens, and the spoken phrase that each renders."""
    encoded = tokenizer(sentence.text(target), return_offsets_mapping=True)
    numbers = _phrase_of_each_character(sentence, target)
    written = [numbers[end - 1] for _, end in encoded.offset_mapping]
    return [*encoded.input_ids, tokenizer.eos_token_id], [*written, NO_PHRASE]


def _phrase_of_each_character(sentence: Sentence, target: str) -> list[int]:
    text = sentence.text(target).lower()
    numbers, number = [NO_PHRASE] * len(text), 0
    starts = [0, *(stop.end() for stop in _CLAUSE_END.finditer(text))][:-1]
    for clause, start in zip(sentence.clauses, starts, strict=True):
        for wording in (phrase[target].lower() for phrase in clause.values()):
            at = text.index(wording, start)
            numbers[at : at + len(wording)] = [number] * len(wording)
            number += 1
    return numbers
