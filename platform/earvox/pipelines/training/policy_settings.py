"""The settings of a wait policy's training."""

from typing import ClassVar, Literal

from pydantic import Field

from earvox.engines import check_engine
from earvox.errors import UserError
from earvox.models import checkpoint, defaults
from earvox.models.abilities import SMALL_WIDTH
from earvox.models.bestow.config import BLOCK_SECONDS, FRAME_SECONDS, BestowConfig
from earvox.models.checkpoint import Checkpoint, Pretrained, find_pretrained
from earvox.models.shapes import SIZES
from earvox.pipelines.training.courses import BestowCourse, PolicyCourse
from earvox.pipelines.training.settings import Fitting, Folder
from earvox.pipelines.training.source import Source
from earvox.policies import Learned
from earvox.runs.folder import RunFolder
from earvox.training.plan import POLICY_HABITS, PolicyPlan

MAX_SECONDS = 60
STREAMING_CONFORMERS = ("nemotron_asr_streaming", "nemotron_asr_streaming_encoder")


class PolicySettings(Fitting, frozen=True):
    command: ClassVar[str] = "train-policy"

    model: str | None = None  # to stand in front of
    llm: str | None = None  # to train a Bestow around
    encoder: str | None = None
    size: Literal["small", "paper"] | None = None
    rank: int = Field(8, gt=0, le=512)
    block_seconds: float | None = None
    noise: Folder | None = None

    def base(self, source: Source | None = None) -> Pretrained:
        """The model to stand in front of, or else a new Bestow's language model."""
        if self.model and self.llm:
            raise UserError("give --model to train in front of it, or --llm for a Bestow; not both")
        if self.encoder and not self.llm:
            raise UserError("--encoder is a new Bestow's; add --llm, or leave it out")
        if self.llm and self.engine == "vllm":
            raise UserError("vLLM cannot run a Bestow; leave out --engine")
        # A hub's model may get new commits while a training lasts.
        earlier = RunFolder(self.out).record() or {}
        before = {earlier.get("settings", {}).get(key) for key in ("llm", "model")}
        revision = earlier.get("model_revision") if (self.llm or self.model) in before else None
        if self.llm:
            return find_pretrained(self.llm, revision, "--llm")
        if self.model:
            return checkpoint.find(self.model, revision)
        if source and source.synthesized:
            return source.model
        raise UserError("give --model to train in front of it, or --llm to train a Bestow")

    def course(self, source: Source) -> PolicyCourse | BestowCourse:
        if isinstance(base := self.base(source), Checkpoint):
            return self._in_front(base, source)
        return self._bestow(base, source)

    def _in_front(self, model: Checkpoint, source: Source) -> PolicyCourse:
        defaults.check_policy(model, Learned.name)
        if self.engine != "auto":
            check_engine(self.engine, model)
        for to in (to for to in source.languages if to not in model.abilities.targets):
            raise UserError(f"{model.name} does not write {to}; leave it out with --to")
        usual = source.made_with["block_seconds"] if source.synthesized else None
        seconds = defaults.block_length(model, [], self.block_seconds or usual)
        languages = sorted(source.inventory.languages), source.languages
        return PolicyCourse(self._plan(model, seconds, source), model, *languages)

    def _bestow(self, llm: Pretrained, source: Source) -> BestowCourse:
        seconds = defaults.checked_block(self.block_seconds or BLOCK_SECONDS, FRAME_SECONDS)
        plan = self._plan(llm, seconds, source)
        encoder = find_pretrained(self.encoder, option="--encoder") if self.encoder else None
        published = encoder.read("config.json") if encoder else {}
        if encoder and published.get("model_type") not in STREAMING_CONFORMERS:
            raise UserError(
                f"--encoder {encoder.name} is no cache-aware FastConformer;"
                " name one such as nvidia/nemotron-speech-streaming-en-0.6b"
            )
        config = BestowConfig(
            llm=llm.name,
            llm_revision=llm.revision,
            rank=self.rank,
            encoder=published.get("encoder_config", published) or SIZES[plan.size].encoder,
            standardized=not encoder,
            conditioning=SIZES[plan.size].conditioning,
            sources=sorted(source.inventory.languages),
            targets=source.languages,
            block_seconds=seconds,
            trained_seconds=source.longest_seconds(MAX_SECONDS),
        )
        return BestowCourse(plan, config, encoder)

    def _plan(self, model: Pretrained, block_seconds: float, source: Source) -> PolicyPlan:
        config = model.read("config.json")
        text = config.get("thinker_config", config).get("text_config", config)
        width = text.get("conditioning", {}).get("width") or text.get("hidden_size", SMALL_WIDTH)
        size = self.size or ("small" if width < SMALL_WIDTH else "paper")
        habits = POLICY_HABITS[size, bool(self.llm)]
        batch = self.batch_size or habits.batch_rows
        usual = habits.updates(source.count()[0], batch)
        updates = self.updates or usual
        rate = self.learning_rate or habits.learning_rate
        return PolicyPlan(size, block_seconds, updates, batch, rate, self.rank, self.seed)
