"""Packed rows against transformers' own forward pass on each row alone."""

import random
from functools import partial

import peft
import pytest
import torch
import torch.nn.functional as F

from earvox.blocks import Block
from earvox.engines.loading import load_for_training
from earvox.engines.lora import trained_modules
from earvox.errors import UserError
from earvox.learner import optimizers
from earvox.learner.adapter import AdapterLearner
from earvox.learner.loss import PackedLoss
from earvox.models.checkpoint import find
from earvox.prompts import Pair
from earvox.training.examples import Example
from earvox.training.packing import pack
from earvox.training.plan import Plan
from earvox.training.rows import RowMaker, encoded_blocks


def omni_logits(model, row, states):
    embed = model.get_input_embeddings()
    parts = [states[i] if isinstance(i, Block) else embed(torch.tensor([i])) for i in row.items]
    hidden = model.model(inputs_embeds=torch.cat(parts)[None]).last_hidden_state[0]
    return model.lm_head(hidden)[torch.tensor([len(part) for part in parts]).cumsum(0) - 1]


def whisper_logits(model, row, states):
    block, *tokens = row.items
    logits = model(encoder_outputs=(states[block][None],), decoder_input_ids=torch.tensor([tokens]))
    return F.pad(logits.logits[0], (0, 0, 1, 0))


@pytest.mark.parametrize(
    ("name", "protocol", "logits"),
    [
        ("miniature", "multi-turn", omni_logits),
        ("miniature", "single-turn", omni_logits),
        ("openai/whisper-tiny", "single-turn", whisper_logits),
    ],
)
def test_loss_and_gradients_equal_the_plain_computation(lessons, name, protocol, logits):
    family, model = load_for_training(find(name), "cpu")
    torch.manual_seed(0)
    peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=trained_modules(family)))
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        torch.nn.init.normal_(weight, std=0.02)
    chosen = [lesson for lesson, _ in lessons[logits is whisper_logits :]]
    make = RowMaker(family.prompter, protocol, 0.5)
    # One chain comes twice, as it does when a batch is larger than the corpus.
    chains = [make(lesson, random.Random(n % 3)) for n, lesson in enumerate([*chosen, chosen[0]])]
    blocks = [b for lesson in chosen for b in encoded_blocks(family.prompter, lesson.blocks)]
    with torch.no_grad():
        states = dict(zip(blocks, family.encode(model, blocks), strict=True))
    plain = sum(
        F.cross_entropy(
            logits(model, row, states)[-row.learned - 1 : -1],
            torch.tensor(row.items[-row.learned :]),
            reduction="sum",
        )
        for rows in chains
        for row in rows
    )
    packed = PackedLoss(family, model)(pack(chains, family.prompter.width), states, model.device)
    assert packed.item() == pytest.approx(plain.item(), rel=1e-5)
    for ours, theirs in zip(
        *(torch.autograd.grad(x, trained) for x in (packed, plain)), strict=True
    ):
        assert theirs.norm() > 0 and (ours - theirs).norm() < 1e-3 * theirs.norm()


@pytest.fixture(scope="module")
def examples(encoded):
    return encoded("miniature")


def learner(passes, protocol="multi-turn", rate=1e-3):
    plan = Plan(protocol, 2.0, 6, 4, rate, 4, 0.5, 0, 1)
    optimizer = partial(optimizers.Plain, passes=passes)
    return AdapterLearner(*load_for_training(find("miniature"), "cpu"), plan, optimizer)


@pytest.mark.parametrize("protocol", ["single-turn", "multi-turn"])
def test_stored_states_give_the_loss_of_the_audio_itself(lessons, examples, protocol):
    family, model = load_for_training(find("miniature"), "cpu")
    make = RowMaker(family.prompter, protocol, 0.5)
    chains = [make(lesson, e.rng(0)) for (lesson, _), e in zip(lessons, examples, strict=True)]
    blocks = [block for lesson, _ in lessons for block in lesson.blocks]
    states = dict(zip(blocks, family.encode(model, blocks), strict=True))
    packed = pack(chains, family.prompter.width)
    expected = PackedLoss(family, model)(packed, states, model.device) / len(packed.labels)
    assert learner(1, protocol).learn([examples]).loss == pytest.approx(expected.item(), rel=1e-4)


def test_passes_and_a_restart_change_nothing(examples):
    whole, first, second = learner(1), learner(1), learner(3)
    losses = [whole.learn([examples]).loss for _ in range(4)]
    for _ in range(2):
        first.learn([examples])
    second.restore(first.state(), 3)
    again = [second.learn([examples[:1], [], examples[1:]]).loss for _ in range(2)]
    assert again == pytest.approx(losses[2:], rel=1e-4) and losses[3] < losses[0]
    torch.testing.assert_close(second.weights(), whole.weights(), atol=2e-5, rtol=0)


def test_a_loss_that_is_not_a_number_stops_the_training(examples):
    diverging = learner(1, rate=1e30)
    with pytest.raises(UserError, match="lower --learning-rate"):
        for _ in range(4):
            diverging.learn([examples])


@pytest.mark.parametrize("name", ["miniature", "openai/whisper-tiny"])
def test_a_bfloat16_model_learns_with_float32_adapters(name):
    """As on a GPU without DeepSpeed."""
    family = find(name).family()
    model = family.load(dtype=torch.bfloat16)
    states = torch.randn(5, model.get_input_embeddings().embedding_dim).bfloat16()
    example = Example(
        0, Pair("en", "de"), ["Heute"], 3200, [5], states.view(torch.uint8).numpy().tobytes()
    )
    plan = Plan("single-turn", 2.0, 9, 1, 1e-3, 4, 0, 0, 1)
    half = AdapterLearner(family, model, plan, partial(optimizers.Plain, passes=1))
    first, second = (half.learn([[example]]).loss for _ in range(2))
    assert second < first
