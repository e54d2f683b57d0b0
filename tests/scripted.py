"""An engine whose every probability a test decides, for exact edge cases."""

import math

import numpy as np

from earvox.blocks import Block
from earvox.engine import Choice, Draft, Score, Work
from earvox.text import units
from earvox.vocabulary import Vocabulary, _byte_values

CLOSE = b"</s>"
_LETTERS = {byte: letter for letter, byte in _byte_values().items()}


def piece(text):
    return text if isinstance(text, bytes) else text.encode()


class _Tokenizer:
    def __init__(self, pieces):
        self.pieces = pieces
        self.added_tokens_decoder = {}

    def get_vocab(self):
        return {p.decode("latin-1").translate(_LETTERS): i for i, p in enumerate(self.pieces)}


class ScriptedEngine:
    """`model(blocks heard, final, pieces written)` gives the next piece's probabilities."""

    context_tokens, window_seconds = 10_000, math.inf
    STREAMING, FINAL = -1, -2

    def __init__(self, pieces, model):
        self.pieces = [CLOSE, *dict.fromkeys(p for p in map(piece, pieces) if p != CLOSE)]
        self.vocabulary = Vocabulary(_Tokenizer(self.pieces), CLOSE.decode(), len(self.pieces))
        self.prompter, self._model = self, model
        self.proposals = []  # every request, for tests of how much was asked

    def width(self, block):
        return 1

    def single_turn(self, pair, blocks, *, final):
        return (*blocks, self.FINAL if final else self.STREAMING)

    def answer(self, text, *, first):
        return tuple(self.pieces.index(piece(word)) for word in units(text, "de"))

    def work(self):
        return Work()

    def _next(self, prompt):
        heard = sum(isinstance(item, Block) for item in prompt)
        written = tuple(self.pieces[t] for t in prompt if isinstance(t, int) and t >= 0)
        chances = self._model(heard, self.FINAL in prompt, written)
        found = {self.pieces.index(piece(p)): chance for p, chance in chances.items()}
        return [found.get(token, math.ulp(0)) for token in range(len(self.pieces))]

    def score(self, requests):
        return [
            [self._score(r.prompt + r.tokens[:at], token) for at, token in enumerate(r.tokens)]
            for r in requests
        ]

    def _score(self, prompt, token):
        chances = self._next(prompt)
        return Score(int(np.argmax(chances)), max(chances) - chances[token])

    def propose(self, requests):
        self.proposals += requests
        return [self._propose(request) for request in requests]

    def _propose(self, request):
        choices = []
        while not (choices and request.ends_with(choices)):
            closing, *others = self._next(request.prompt + tuple(c.token for c in choices))
            choices.append(
                Choice(1 + int(np.argmax(others)), math.log(max(others)) - math.log(closing))
            )
        return choices

    def draft(self, requests):
        return [self._draft(request) for request in requests]

    def _draft(self, request):
        tokens = ()
        while len(tokens) < request.max_tokens:
            token = int(np.argmax(self._next(request.prompt + tokens)))
            if token == self.vocabulary.closing:
                return Draft(tokens, True)
            tokens += (token,)
        return Draft(tokens, False)


def following(lines):
    """An engine that says `lines[blocks heard]`. A dict in a line gives one position's chances."""
    lines = {n: [p if isinstance(p, dict) else {p: 1.0} for p in line] for n, line in lines.items()}

    def model(heard, final, written):
        line = lines[heard]
        return line[len(written)] if len(written) < len(line) else {CLOSE: 1.0}

    return ScriptedEngine([p for line in lines.values() for at in line for p in at], model)
