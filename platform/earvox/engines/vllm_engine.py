"""The engine for GPUs: vLLM schedules, batches and caches."""

import itertools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from earvox.engine import Choice, Draft, DraftRequest, ProposalRequest, Score, ScoreRequest, Work
from earvox.engines.lora import write_for_vllm
from earvox.engines.vllm_settings import lora_settings, start
from earvox.errors import UserError
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint
from earvox.prompts import Prompt, prompt_length
from earvox.records import BASE

NEVER = -1e4  # as a logit bias


class VllmEngine:
    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str = "cpu",
        tensor_parallel: int = 1,
        adapters: Sequence[Adapter] = (),
    ) -> None:
        self._family = checkpoint.family()
        self.prompter = self._family.prompter
        self._scratch = tempfile.TemporaryDirectory(prefix="earvox-adapters-")
        self._loras = {
            a.uri: (i, f"{self._scratch.name}/{i}") for i, a in enumerate(adapters, start=1)
        }
        for adapter in adapters:
            write_for_vllm(adapter, self._family, Path(self._loras[adapter.uri][1]))
        self._llm = start(
            checkpoint,
            self._family,
            device,
            tensor_parallel_size=tensor_parallel,
            worker_extension_cls="earvox.engines.vllm_worker.Extension",
            **lora_settings(adapters, device),
        )
        self._llm.collective_rpc("earvox_attach", args=(pickle.dumps(checkpoint),))
        self._tokens, self._is_sound = 0, True
        self._calls = itertools.count()

    def work(self) -> Work:
        return Work(self._llm.collective_rpc("earvox_encoded_seconds")[0], self._tokens)

    def draft(self, requests: Sequence[DraftRequest]) -> list[Draft]:
        closing = self.prompter.vocabulary.closing
        outputs = self._run([(r.prompt, {"max_tokens": r.max_tokens}) for r in requests])
        written = (tuple(output.outputs[0].token_ids) for output in outputs)
        return [Draft(w[:-1], True) if w[-1] == closing else Draft(w, False) for w in written]

    def propose(self, requests: Sequence[ProposalRequest]) -> list[list[Choice]]:
        """The closing token is kept from being sampled, so we watch its margin and end each row."""
        closing = self.prompter.vocabulary.closing
        options = {"logit_bias": {closing: NEVER}, "logprob_token_ids": [closing]}
        proposals: list[list[Choice]] = [[] for _ in requests]

        def hear(index: int, output: Any) -> bool:
            for token, logprobs in zip(
                output.outputs[0].token_ids, output.outputs[0].logprobs, strict=True
            ):
                proposals[index].append(
                    Choice(token, logprobs[token].logprob - logprobs[closing].logprob)
                )
                if requests[index].ends_with(proposals[index]):
                    return True
            return False

        self._stream(
            [(r.prompt, r.adapter, options | {"max_tokens": r.max_tokens}) for r in requests],
            "DELTA",
            hear,
        )
        return proposals

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]:
        """vLLM scores only the positions that it computes, so by default it computes them all.

        We let it read its cache, and ask again without on the rare hit that covers forced tokens.
        """
        results = self._score(requests, cached=True)
        again = [r for r, scores in zip(requests, results, strict=True) if not scores]
        redone = iter(self._score(again, cached=False))
        return [scores or next(redone) for scores in results]

    def attention_lags(
        self, requests: Sequence[ScoreRequest], adapter: str = BASE
    ) -> list[list[float]]:
        raise UserError("vLLM does not show its attention; use alignatt with --engine transformers")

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
        """Each request's finished output."""
        outputs: dict[int, Any] = {}
        on_base = [(prompt, BASE, options) for prompt, options in requests]
        self._stream(on_base, "FINAL_ONLY", outputs.__setitem__)
        return [outputs[index] for index in range(len(requests))]

    def _stream(
        self,
        requests: Sequence[tuple[Prompt, str, dict[str, Any]]],
        kind: str,
        hear: Callable[[int, Any], bool | None],
    ) -> None:
        """Pass each output to `hear`, which ends its request by returning True."""
        if not self._is_sound:  # Its caches hold what a step was given, even if the step failed.
            raise RuntimeError("vLLM has failed before, and has to be started again")
        engine, call = self._llm.llm_engine, next(self._calls)
        running = {f"{call}-{index}": index for index in range(len(requests))}
        unheard = set(running)
        try:
            self._add(zip(running, requests, strict=True), kind)
            while engine.has_unfinished_requests():
                ended, self._is_sound = [], False
                outputs, self._is_sound = engine.step(), True
                for output in outputs:
                    self._tokens += len(output.outputs[0].token_ids)
                    if (name := output.request_id) in unheard:
                        unheard.remove(name)
                        self._tokens += len(output.prompt_token_ids) - output.num_cached_tokens - 1
                    if hear(running[name], output) and not output.finished:
                        ended.append(name)
                engine.abort_request(ended)
        except BaseException:
            engine.abort_request(list(running))
            raise

    def _add(
        self, requests: Iterable[tuple[str, tuple[Prompt, str, dict[str, Any]]]], kind: str
    ) -> None:
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        from earvox.engines.vllm_inputs import Inputs

        inputs = Inputs(self._family)
        for name, (prompt, adapter, options) in requests:
            params = SamplingParams(
                temperature=0,
                detokenize=False,
                ignore_eos=True,
                stop_token_ids=[self.prompter.vocabulary.closing],
                output_kind=RequestOutputKind[kind],
                skip_clone=True,
                **options,
            )
            lora = None if adapter == BASE else LoRARequest(adapter, *self._loras[adapter])
            self._llm.llm_engine.add_request(name, inputs(prompt), params, lora_request=lora)
