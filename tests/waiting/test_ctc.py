import numpy as np
import pytest
import torch

from earvox.alignment import ctc
from support import require


@pytest.mark.parametrize(("frames", "labels"), [(40, [1, 2, 2, 3, 1]), (4, [2, 2, 1]), (1, [3])])
def test_forced_alignment_equals_torchaudios(frames, labels):
    require("torchaudio")
    from torchaudio.functional import forced_align, merge_tokens

    chances = (3 * torch.randn(1, frames, 4, generator=torch.manual_seed(frames))).log_softmax(-1)
    path, scores = forced_align(chances, torch.tensor([labels]), blank=0)
    expected = [(s.start, s.end, s.score) for s in merge_tokens(path[0], scores[0].exp())]
    np.testing.assert_allclose(ctc.align(chances[0].numpy(), labels, 0), expected, rtol=1e-5)
