"""How vLLM is started."""

import os
from collections.abc import Sequence
from typing import Any

from earvox.engines.precision import dtype_for
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint
from earvox.models.family import Family

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # The caller is a worker process already.
    "VLLM_HOST_IP": "127.0.0.1",  # A replica never spans machines.
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
CONTEXT_TOKENS = 16_384  # holds 300 s of audio and its translation
MAX_BLOCKS = 2048  # of audio in one prompt
LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the sizes that vLLM has kernels for
MAX_ACTIVE_LORAS = 24  # At rank 32, each takes 160 MB of the 7B's GPU.


def lora_settings(adapters: Sequence[Adapter], device: str) -> dict[str, Any]:
    if not adapters:
        return {}
    rank = max(adapter.rank for adapter in adapters)
    # On a CPU, vLLM gives a row without an adapter the one in its last slot, so that stays empty.
    slots = len(adapters) + 1 if device == "cpu" else min(len(adapters), MAX_ACTIVE_LORAS)
    return {
        "enable_lora": True,
        "max_lora_rank": next((size for size in LORA_RANKS if size >= rank), rank),
        "max_loras": slots,
        "max_cpu_loras": max(slots, len(adapters)),
    }


def start(checkpoint: Checkpoint, family: Family, device: str, **overrides: Any) -> Any:
    for name, value in ENVIRONMENT.items():  # vLLM reads some as it is imported.
        os.environ.setdefault(name, value)
    from vllm import LLM

    source, revision = checkpoint.source()
    settings = {
        "model": source,
        "revision": revision,
        "dtype": dtype_for(device),
        "max_model_len": min(CONTEXT_TOKENS, family.prompter.context_tokens),
        "max_num_batched_tokens": CONTEXT_TOKENS,
        "generation_config": "vllm",  # A checkpoint's repetition penalty is not greedy decoding.
        "limit_mm_per_prompt": {"audio": MAX_BLOCKS, "image": 0, "video": 0},
        "mm_processor_cache_gb": 0,
        # The audio encoder and its cache are ours, and use what is left beside this share.
        "skip_mm_profiling": True,
        "gpu_memory_utilization": 0.8,
        "disable_log_stats": True,
        "use_tqdm_on_load": False,
    }
    if device == "cpu":
        # Only whole cache blocks are shared, and the CPU's default is 128 tokens.
        settings |= {"enforce_eager": True, "block_size": 32, "max_num_seqs": 512}
    llm = LLM(**settings | overrides)
    # Once collected, an engine would tear down the process groups that the others here share.
    if os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] == "0":
        llm.llm_engine.engine_core._finalizer.detach()
    return llm
