"""The two models behind token times: one times the transcript, and one matches words."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers as hf
from torch import Tensor

from earvox.alignment import ctc
from earvox.audio import RATE
from earvox.engine import Work
from earvox.errors import BadRecord
from earvox.models import onednn
from earvox.models.checkpoint import Pretrained

LEAST_CHANCE = 0.5  # of the letters of a transcript that is right, on average
MATCHED_DEPTH = 2 / 3  # Multilingual encoders match words best at about this share of their layers.


class Aligner:
    def __init__(self, speech: Pretrained, words: Pretrained, device: str) -> None:
        self._device, self._seconds = device, 0.0
        self._recogniser = speech.load(hf.AutoModelForCTC).to(device)
        self._features = speech.load(hf.AutoFeatureExtractor)
        letters = speech.load(hf.AutoTokenizer)
        self._blank, self._space = letters.pad_token_id, letters.word_delimiter_token_id
        self._letters = {k.lower(): v for k, v in letters.get_vocab().items() if v != self._space}
        depth = round(MATCHED_DEPTH * words.load(hf.AutoConfig).num_hidden_layers)
        self._encoder = words.load(hf.AutoModel, num_hidden_layers=depth).to(device)
        self._tokenizer = words.load(hf.AutoTokenizer)
        onednn.speed_up(self._recogniser)

    def work(self) -> Work:
        return Work(self._seconds)

    @torch.inference_mode()
    def word_ends(self, samples: np.ndarray, words: Sequence[str]) -> list[float]:
        """In seconds. A word with no known letter, such as a number, lasts until the next."""
        spelled = [[self._letters[c] for c in w.lower() if c in self._letters] for w in words]
        labels = [label for word in spelled if word for label in (*word, self._space)][:-1]
        if 2 * sum(map(bool, spelled)) < len(words):
            raise BadRecord("the aligner does not know the transcript's letters; change --model")
        heard = self._features(samples, sampling_rate=RATE, return_tensors="pt").to(self._device)
        chances = self._recogniser(**heard).logits.float().log_softmax(-1).cpu()
        self._seconds += (seconds := len(samples) / RATE)
        if chances.shape[1] < len(labels) + np.sum(np.diff(labels) == 0):
            raise BadRecord("the transcript is too long for its recording")
        spans = ctc.align(chances[0].numpy(), labels, self._blank)
        if np.mean([span.chance for span in spans]) < LEAST_CHANCE:
            raise BadRecord("the transcript does not match the speech")
        frames, first = [], 0
        for word in spelled:
            unknown = spans[first].start if first < len(spans) else chances.shape[1]
            frames.append(spans[first + len(word) - 1].end if word else unknown)
            first += len(word) + bool(word)
        return [frame * seconds / chances.shape[1] for frame in frames]

    @torch.inference_mode()
    def similarity(self, words: Sequence[str], units: Sequence[str]) -> np.ndarray:
        """(words, units)"""
        source = self._embedded([f"{word} " for word in words])
        return (source @ self._embedded(units).T).cpu().numpy()

    def _embedded(self, parts: Sequence[str]) -> Tensor:
        """The mean of the states of each part's tokens, by their lengths."""
        encoded = self._tokenizer(
            "".join(parts),
            return_offsets_mapping=True,
            split_special_tokens=True,
            return_tensors="pt",
        ).to(self._device)
        starts, ends = encoded.pop("offset_mapping")[0].T
        if len(starts) > self._tokenizer.model_max_length:
            raise BadRecord(f"the text is over {self._tokenizer.model_max_length} tokens long")
        cuts = torch.tensor([0, *map(len, parts)], device=self._device).cumsum(0)[:, None]
        own = (starts < cuts[1:]) & (ends > cuts[:-1])
        weights = own * (ends - starts).float()
        states = weights @ self._encoder(**encoded).last_hidden_state[0].float()
        return torch.nn.functional.normalize(states, dim=-1)
