"""A recipe for a wait policy or a Bestow: token times, training, sweeps and a report."""

from collections.abc import Iterator

from earvox import uris
from earvox.errors import UserError
from earvox.models.abilities import BESTOW_LACKS
from earvox.models.checkpoint import Checkpoint
from earvox.models.wait_policy import find_wait_policy
from earvox.pipelines import align
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.recipes import checking, running
from earvox.pipelines.recipes.sections import Top
from earvox.pipelines.training import policy_course, policy_job
from earvox.pipelines.training.settings import PolicySettings
from earvox.pipelines.training.source import Source

SECTION = "train_policy"
ALIGNERS = {"model", "block_seconds"}  # keys that `align` has for itself


class PolicyRecipe:
    def __init__(self, top: Top) -> None:
        top.check({SECTION, "align", "traces"}, {"model", "from", "to", "engine", "device"})
        if ("align" in top.values) == ("traces" in top.values):
            raise UserError(f"{SECTION} needs token times; give either align or traces")
        self.out, self.report, shared = top.out, top.report(), top.shared

        def only(*keys: str) -> dict[str, object]:
            return {key: shared[key] for key in keys if key in shared}

        times, self._align = top.values.get("traces") or uris.join(self.out, "times"), None
        if "align" in top.values:
            given = only("source", "to", "device") | {"out": times}
            self._align = top.job(align.AlignSettings, "align", given, own=ALIGNERS)
        given = only("model", "to", "engine", "device")
        given |= {"chains": times, "out": uris.join(self.out, "trained")}
        self._training = top.job(PolicySettings, SECTION, given, {"chains"}, {"block_seconds"})
        self.sweeps = {
            name: test.with_wait_policy()
            for name, test in top.sweeps(only("source", "to", "engine", "device")).items()
        }

    def plan(self) -> Iterator[str]:
        """A line for each step. A mistake raises UserError."""
        training, to = self._training, self._training.to or []
        training.check_installed()
        if self._align:
            speech = checking.usable(self._align, None)
            yield checking.line(f"align {checking.counted(speech)}", self._align.out)
            base = policy_course.base(training)
        else:
            source = Source(training.chains, training.to, training.margin)
            speech, base = source.inventory, policy_course.base(training, source)
        lacks = base.abilities.lacks if isinstance(base, Checkpoint) else BESTOW_LACKS
        for name, test in self.sweeps.items():
            for policy in (policy for policy, _ in test.policies() if policy in lacks):
                raise UserError(f"sweep.{name}.policy: this model cannot use {policy}; drop it")
        kind = "a Bestow around" if training.llm else "a wait policy for"
        yield checking.line(f"train {kind} {base.name}, into {','.join(to)}", training.out)
        yield from checking.sweeps(self, to, {u.audio for u in speech.utterances()}, None)

    def run(self, cluster: Cluster) -> running.Result:
        if self._align:
            align.run(self._align, cluster)
        training = self._training
        made = policy_job.run(training, cluster)["result"]
        policy = find_wait_policy(made)
        assert policy
        given = {"wait_policy": policy.uri}
        sweeps = [
            running.swept(self, name, test, given, training.out, [policy.revision], cluster)
            for name, test in self.sweeps.items()
        ]
        return running.reported(self, sweeps, [], made)
