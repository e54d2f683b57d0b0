"""The engine for GPUs: vLLM schedules, batches and caches."""

import math
import pickle
from collections.abc import Sequence
from typing import Any

from earvox.engine import Draft, DraftRequest, Score, ScoreRequest, Work
from earvox.engines.vllm_settings import start
from earvox.models.checkpoint import Checkpoint
from earvox.prompts import Prompt, prompt_length


class VllmEngine:
    def __init__(
        self, checkpoint: Checkpoint, device: str = "cpu", tensor_parallel: int = 1
    ) -> None:
        self._family = checkpoint.family()
        self.prompter = self._family.prompter
        self._llm = start(
            checkpoint,
            self._family,
            device,
            tensor_parallel_size=tensor_parallel,
            worker_extension_cls="earvox.engines.vllm_worker.Extension",
        )
        self._llm.collective_rpc("earvox_attach", args=(pickle.dumps(checkpoint),))
        self._tokens = 0

    def work(self) -> Work:
        return Work(self._llm.collective_rpc("earvox_encoded_seconds")[0], self._tokens)

    def draft(self, requests: Sequence[DraftRequest]) -> list[Draft]:
        closing = self.prompter.vocabulary.closing
        outputs = self._run([(r.prompt, {"max_tokens": r.max_tokens}) for r in requests])
        written = (tuple(output.outputs[0].token_ids) for output in outputs)
        return [Draft(w[:-1], True) if w[-1] == closing else Draft(w, False) for w in written]

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]:
        """vLLM scores only the positions that it computes, so by default it computes them all.

        We let it read its cache, and ask again without on the rare hit that covers forced tokens.
        """
        results = self._score(requests, cached=True)
        again = [r for r, scores in zip(requests, results, strict=True) if not scores]
        redone = iter(self._score(again, cached=False))
        return [scores or next(redone) for scores in results]

    def _score(self, requests: Sequence[ScoreRequest], *, cached: bool) -> list[list[Score]]:
        options = {"max_tokens": 1, "flat_logprobs": True, "skip_reading_prefix_cache": not cached}
        outputs = self._run(
            [
                (
                    prompt + tokens[:-1],
                    options
                    | {
                        "logprob_token_ids": [tokens[-1]],
                        "prompt_logprobs": 1 if tokens[1:] else None,
                    },
                )
                for prompt, tokens in requests
            ]
        )
        return [self._scores(*pair) for pair in zip(requests, outputs, strict=True)]

    def _scores(self, request: ScoreRequest, output: Any) -> list[Score]:
        """Empty if a position that predicts a forced token came from the cache."""
        if output.num_cached_tokens >= prompt_length(self.prompter, request.prompt):
            return []
        # From the end: one model runner pads the cached positions, and the other leaves them out.
        known, count = output.prompt_logprobs, len(request.tokens) - 1
        positions = [known[len(known) - count + at] for at in range(count)]
        positions.append(output.outputs[0].logprobs[0])
        scores = []
        for token, logprobs in zip(request.tokens, positions, strict=True):
            best, top = max(logprobs.items(), key=lambda entry: entry[1].logprob)
            scores.append(Score(best, math.exp(top.logprob) - math.exp(logprobs[token].logprob)))
        return scores

    def _run(self, requests: Sequence[tuple[Prompt, dict[str, Any]]]) -> list[Any]:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        from earvox.engines.vllm_inputs import Inputs

        engine, inputs, outputs = self._llm.llm_engine, Inputs(self._family), {}
        for index, (prompt, options) in enumerate(requests):
            params = SamplingParams(
                temperature=0,
                detokenize=False,
                ignore_eos=True,
                stop_token_ids=[self.prompter.vocabulary.closing],
                output_kind=RequestOutputKind.FINAL_ONLY,
                skip_clone=True,
                **options,
            )
            engine.add_request(str(index), inputs(prompt), params)
        while engine.has_unfinished_requests():
            for output in engine.step():
                outputs[int(output.request_id)] = output
                computed = len(output.prompt_token_ids) - output.num_cached_tokens
                self._tokens += computed + len(output.outputs[0].token_ids) - 1
        return [outputs[index] for index in range(len(requests))]
