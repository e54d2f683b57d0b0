"""The wait policy's network."""

from torch import Tensor, nn

from earvox.models.paths import Batch
from earvox.models.reader import Reader
from earvox.models.wait_policy import PolicyCard

EMBEDDING = 32  # A large vocabulary's would otherwise outweigh the rest.


class WaitNetwork(nn.Module):
    def __init__(self, card: PolicyCard) -> None:
        super().__init__()
        self.embedding = nn.Embedding(card.vocabulary_size, EMBEDDING)
        self.reader = Reader(card.shape, EMBEDDING, card.speech_width, len(card.targets))
        self.head = nn.Linear(card.shape.width, 2)

    def forward(self, states: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each step's log-odds of EMIT, and that nobody has spoken yet; and each frame's clock."""
        speech = self.reader.listen(states, batch.languages)
        x, _ = self.reader(self.embedding(batch.last), batch.steps, speech)
        emit, silent = self.head(x).float().unbind(-1)
        return emit, silent, speech.clock
