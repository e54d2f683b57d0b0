"""The streaming encoder, against its own masked pass and against the library's."""

import numpy as np
import pytest
import torch
import transformers as hf

from earvox.decoding.boundaries import boundaries
from earvox.engines.ears import ConformerEars
from earvox.models.bestow import conformer
from earvox.models.shapes import SIZES
from support import speeches


@pytest.fixture(scope="module")
def encoder():
    torch.manual_seed(0)
    made = conformer.Conformer(SIZES["small"].encoder, standardized=True).eval()
    for name, weight in made.named_parameters():
        if "o_proj" in name or "bias_" in name:  # so that attention counts
            torch.nn.init.normal_(weight, std=0.2)
    return made.requires_grad_(False)


def blocks(speech, seconds):
    return [boundary.block for boundary in boundaries(speech.samples, seconds)]


def test_streams_of_any_age_and_block_get_the_states_of_the_masked_pass(encoder):
    histories = list(map(blocks, speeches(3, seed=140, clauses=2), (0.16, 0.64, 4.0)))
    whole, ears = encoder(histories), ConformerEars(encoder)
    for count in [*range(1, max(map(len, histories)), 2), 1000, 2]:
        heard = [history[:count] for history in histories]
        for row, own, history in zip(ears(heard), whole, heard, strict=True):
            frames = sum(map(conformer.frames, history))
            torch.testing.assert_close(row[:frames], own[:frames], atol=1e-4, rtol=0)
    assert ears.seconds == pytest.approx(sum(b.seconds for h in histories for b in h))


def test_a_history_whose_carry_is_gone_is_encoded_again(encoder):
    history, ears = blocks(speeches(1, seed=141)[0], 0.64), ConformerEars(encoder)
    ears([history[:3]])
    other = [*history[:2], history[4]]
    torch.testing.assert_close(ears([other]), encoder([other]), atol=1e-4, rtol=0)


def test_the_layers_get_the_librarys_own_mask(encoder):
    torch.manual_seed(1)
    x = encoder.network.subsampling(mel := torch.randn(1, 8 * 80 - 7, 40))
    chunk, keys = torch.arange(80)[:, None] // 8 * 8, torch.arange(80)
    ours = encoder._layers(x, ((keys >= chunk - 32) & (keys < chunk + 8))[None])
    theirs = encoder.network(mel[:, :-1], num_lookahead_tokens=7).last_hidden_state
    torch.testing.assert_close(ours[:, :72], theirs[:, :72], atol=1e-4, rtol=0)


def test_the_features_are_those_of_the_published_checkpoints():
    samples = speeches(1, seed=142)[0].samples
    extractor = hf.NemotronAsrStreamingFeatureExtractor(feature_size=128)
    theirs = extractor(samples, sampling_rate=16_000, center=False, return_tensors="pt")
    ours = conformer.log_mel(torch.from_numpy(samples), 128)
    np.testing.assert_allclose(ours[:300], theirs.input_features[0, :300], atol=2e-3)
