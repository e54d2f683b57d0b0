"""What a wait policy's settings ask to have trained, and on which plan."""

from earvox.engines import check_engine
from earvox.errors import UserError
from earvox.models import checkpoint, defaults
from earvox.models.abilities import SMALL_WIDTH, text_config
from earvox.models.bestow.config import BLOCK_SECONDS, FRAME_SECONDS, BestowConfig
from earvox.models.checkpoint import Checkpoint, Pretrained, find_pretrained
from earvox.models.shapes import SIZES
from earvox.pipelines.training.courses import BestowCourse, PolicyCourse
from earvox.pipelines.training.settings import PolicySettings
from earvox.pipelines.training.source import Source
from earvox.policies import Learned
from earvox.runs.folder import RunFolder
from earvox.training.plan import POLICY_HABITS, PolicyPlan

MAX_SECONDS = 60
STREAMING_CONFORMERS = ("nemotron_asr_streaming", "nemotron_asr_streaming_encoder")


def base(settings: PolicySettings, source: Source | None = None) -> Pretrained:
    """The model to stand in front of, or else a new Bestow's language model."""
    if settings.model and settings.llm:
        raise UserError("give --model to train in front of it, or --llm for a Bestow; not both")
    if settings.encoder and not settings.llm:
        raise UserError("--encoder is a new Bestow's; add --llm, or leave it out")
    if settings.llm and settings.engine == "vllm":
        raise UserError("vLLM cannot run a Bestow; leave out --engine")
    # A hub's model may get new commits while a training lasts.
    earlier = RunFolder(settings.out).record() or {}
    before = {earlier.get("settings", {}).get(key) for key in ("llm", "model")}
    revision = earlier.get("model_revision") if (settings.llm or settings.model) in before else None
    if settings.llm:
        return find_pretrained(settings.llm, revision, "--llm")
    if settings.model:
        return checkpoint.find(settings.model, revision)
    if source and source.synthesized:
        return source.model
    raise UserError("give --model to train in front of it, or --llm to train a Bestow")


def course(settings: PolicySettings, source: Source) -> PolicyCourse | BestowCourse:
    if isinstance(found := base(settings, source), Checkpoint):
        return _in_front(settings, found, source)
    return _bestow(settings, found, source)


def _in_front(settings: PolicySettings, model: Checkpoint, source: Source) -> PolicyCourse:
    defaults.check_policy(model, Learned.name)
    if settings.engine != "auto":
        check_engine(settings.engine, model)
    for to in (to for to in source.languages if to not in model.abilities.targets):
        raise UserError(f"{model.name} does not write {to}; leave it out with --to")
    usual = source.made_with["block_seconds"] if source.synthesized else None
    seconds = defaults.block_length(model, [], settings.block_seconds or usual)
    languages = sorted(source.inventory.languages), source.languages
    return PolicyCourse(_plan(settings, model, seconds, source), model, *languages)


def _bestow(settings: PolicySettings, llm: Pretrained, source: Source) -> BestowCourse:
    seconds = defaults.checked_block(settings.block_seconds or BLOCK_SECONDS, FRAME_SECONDS)
    plan = _plan(settings, llm, seconds, source)
    encoder = find_pretrained(settings.encoder, option="--encoder") if settings.encoder else None
    published = encoder.read("config.json") if encoder else {}
    if encoder and published.get("model_type") not in STREAMING_CONFORMERS:
        raise UserError(
            f"--encoder {encoder.name} is no cache-aware FastConformer;"
            " name one such as nvidia/nemotron-speech-streaming-en-0.6b"
        )
    config = BestowConfig(
        llm=llm.name,
        llm_revision=llm.revision,
        rank=settings.rank,
        encoder=published.get("encoder_config", published) or SIZES[plan.size].encoder,
        standardized=not encoder,
        conditioning=SIZES[plan.size].conditioning,
        sources=sorted(source.inventory.languages),
        targets=source.languages,
        block_seconds=seconds,
        trained_seconds=source.longest_seconds(MAX_SECONDS),
    )
    return BestowCourse(plan, config, encoder)


def _plan(
    settings: PolicySettings, model: Pretrained, block_seconds: float, source: Source
) -> PolicyPlan:
    text = text_config(model.read("config.json"))
    width = text.get("conditioning", {}).get("width") or text.get("hidden_size", SMALL_WIDTH)
    size = settings.size or ("small" if width < SMALL_WIDTH else "paper")
    habits = POLICY_HABITS[size, bool(settings.llm)]
    batch = settings.batch_size or habits.batch_rows
    usual = habits.updates(source.count()[0], batch)
    updates = settings.updates or usual
    rate = settings.learning_rate or habits.learning_rate
    return PolicyPlan(size, block_seconds, updates, batch, rate, settings.rank, settings.seed)
