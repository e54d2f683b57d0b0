"""Train the miniature: first its audio tower, then its decoder.

Like the published model it never sees partial audio. The prompt's wording varies, so that only the
target language's English name has to appear.
"""

import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import torch
import transformers as hf
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import Qwen2_5OmniThinkerForConditionalGeneration as Thinker

from earvox.miniature.language import CLAUSE_COUNTS, PHRASES
from earvox.models.omni_tower import encode
from scripts.miniature.architecture import WIDTH, make_model, make_tokenizer, save
from scripts.miniature.examples import NO_LOSS, NO_PHRASE, Batch, draw_batch

REPORT_STEPS = 100

Draw = Callable[[int], Batch]  # from the number of clauses in each utterance
Losses = dict[str, Tensor]


def fit(parameters: list[nn.Parameter], steps: int, losses: Callable[[int], Losses]) -> None:
    optimizer = torch.optim.AdamW(parameters, 2e-3, betas=(0.9, 0.98), weight_decay=0.05)
    schedule = hf.get_wsd_schedule(optimizer, 50, steps // 3, steps, decay_type="linear")
    means: defaultdict[str, float] = defaultdict(float)
    for step in range(1, steps + 1):
        parts = losses(step)
        torch.stack([*parts.values()]).sum().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        for name, part in parts.items():
            means[name] += part.item() / REPORT_STEPS
        if step % REPORT_STEPS == 0:
            print(step, *(f"{name} {mean:.4f}" for name, mean in means.items()), flush=True)
            means.clear()


def train_tower(thinker: Thinker, draw: Draw, steps: int) -> None:
    """Teach the tower to name the phrase under each audio token."""
    tower, namer = thinker.audio_tower, nn.Linear(WIDTH, 1 + len(PHRASES), device=thinker.device)

    def losses(_: int) -> Losses:
        batch = draw(1)
        return {"naming": cross_entropy(namer(encode(tower, batch.mel, batch.frames)), batch.kinds)}

    fit([*tower.parameters(), *namer.parameters()], steps, losses)


@torch.no_grad()
def rescale_tower(thinker: Thinker, batch: Batch) -> None:
    """Have audio enter the decoder at the scale of its token embeddings."""
    scale = 0.05 / encode(thinker.audio_tower, batch.mel, batch.frames).std()
    for parameter in thinker.audio_tower.proj.parameters():
        parameter *= scale


def train_decoder(thinker: Thinker, draw: Draw, rng: random.Random, steps: int) -> None:
    """Teach the decoder to translate, short sentences first."""
    thinker.model.config._attn_implementation = "eager"  # the others return no attention weights

    def losses(step: int) -> Losses:
        clauses = rng.choice(CLAUSE_COUNTS[: 1 + 15 * step // steps])
        return translation_losses(thinker, draw(clauses))

    fit([*thinker.model.parameters(), *thinker.lm_head.parameters()], steps, losses)


def translation_losses(thinker: Thinker, batch: Batch) -> Losses:
    """The next token's loss, and one that shows a head of the last layer where to look."""
    with torch.no_grad():
        audio = encode(thinker.audio_tower, batch.mel, batch.frames)
    is_audio = batch.ids[..., None] == thinker.config.audio_token_id
    embeds = thinker.model.embed_tokens(batch.ids).masked_scatter(is_audio, audio)
    out = thinker.model(inputs_embeds=embeds, use_cache=False, output_attentions=True)
    row, column = (batch.labels != NO_LOSS).nonzero(as_tuple=True)
    logits = thinker.lm_head(out.last_hidden_state[row, column - 1])
    written = batch.written[row, column]
    on_phrase = out.attentions[-1][row, 0, column - 1] * (batch.heard[row] == written[:, None])
    return {
        "translation": cross_entropy(logits, batch.labels[row, column]),
        "looking": -0.3 * (on_phrase.sum(1)[written != NO_PHRASE] + 1e-6).log().mean(),
    }


@click.command(context_settings={"show_default": True})
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--steps", type=click.IntRange(min=3), default=3000, help="Updates of the decoder.")
@click.option("--seed", default=0)
def main(out: Path, steps: int, seed: int) -> None:
    """Train a miniature from scratch and save it in OUT."""
    out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    rng, tokenizer = random.Random(f"train-{seed}"), make_tokenizer()
    model = make_model(tokenizer).to("cuda" if torch.cuda.is_available() else "cpu")
    draw = partial(draw_batch, tokenizer, rng, device=model.device)
    train_tower(model.thinker, draw, steps // 3)
    rescale_tower(model.thinker, draw(1))
    train_decoder(model.thinker, draw, rng, steps)
    save(model, tokenizer, out)


if __name__ == "__main__":
    main()
