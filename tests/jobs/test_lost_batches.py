"""What becomes of batches whose workers die: exactly, and then on real Ray."""

import pickle
import zlib
from functools import partial

import pyarrow as pa
import pytest

from earvox.corpora import read_corpora
from earvox.engine import Work
from earvox.errors import UserError
from earvox.miniature.speech import write_corpus
from earvox.pipelines import dataflow, stages
from earvox.pipelines.cluster import Cluster, Placement
from earvox.pipelines.passes import Passes
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import take_inventory
from earvox.runs.shard import Ledger, Shard

ONE = Placement("cpu", 1, 1, 1, 0)


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    manifest = write_corpus(tmp_path_factory.mktemp("corpus"), 100, seed=40)
    return take_inventory(read_corpora([manifest]), "en")


def passes(monkeypatch, inventory, dies):
    """The ids that were translated, and those that were given up."""

    def one_pass(cluster, plan, blocks):
        most_lost = dataflow.MOST_LOST
        for block in blocks:
            utterances, refusal = pickle.loads(zlib.decompress(*stages.unpacked(block)))
            ids = [utterance.id for utterance in utterances]
            if refusal or not dies(ids):
                yield stages.Outcome(ids, None, Work(), 0, dict.fromkeys(ids if refusal else ()))
            elif (most_lost := most_lost - 1) < 0:
                return

    monkeypatch.setattr(dataflow, "_one_pass", one_pass)
    found = list(
        dataflow.outcomes(Cluster(), stages.Plan(None, ONE, 0, 0, None), inventory, (), 16)
    )
    assert sorted(name for outcome in found for name in outcome.ids) == [*inventory.fingerprints]
    return {name for outcome in found for name in outcome.unsettled}


@pytest.mark.parametrize("places", [[], [0], [99], [3, 4, 70], range(10), range(0, 100, 9)])
@pytest.mark.parametrize("fitting", [16, 5, 1])
def test_only_what_kills_a_worker_alone_is_given_up(monkeypatch, inventory, places, fitting):
    fatal = {[*inventory.fingerprints][place] for place in places}
    assert passes(monkeypatch, inventory, lambda ids: len(ids) > fitting or fatal & {*ids}) == fatal


def test_workers_that_always_die_stop_the_job(monkeypatch, inventory):
    with pytest.raises(UserError, match="workers keep failing"):
        passes(monkeypatch, inventory, lambda ids: True)


def test_a_fault_that_meets_every_batch_is_named_in_the_first_pass(inventory):
    sizes, fault = [], stages.Failure("KeyError: 'x'")

    def one_pass(orders):
        return sizes.append(len(orders)) or iter([fault] * len(orders))

    with pytest.raises(UserError, match="KeyError: 'x'"):
        list(Passes(one_pass, inventory.without(()), done=0).until_done(10))
    assert sizes == [10]


def test_an_utterance_that_fits_no_memory_is_listed_and_tried_by_the_next_run(inventory, tmp_path):
    first, huge, *rest = inventory.fingerprints
    inventory, folder = inventory.without(rest[1:]), RunFolder(str(tmp_path))

    class Engine:
        work = partial(Work)

    def process(engine, recordings):
        import torch

        ids = [utterance.id for utterance, _ in recordings]
        torch.empty(2**50 * (huge in ids))
        return Shard(pa.table({"id": pa.array(ids, pa.string())}), Ledger())

    with Cluster() as cluster:
        plan = stages.Plan(Engine, ONE, 0, 60, process)
        for outcome in dataflow.outcomes(cluster, plan, inventory, set(), 2):
            folder.add(outcome.marked(inventory))
    assert sorted(pa.concat_tables(folder.tables())["id"].to_pylist()) == [first, rest[0]]
    (note,) = folder.notes("rejected")
    assert note["id"] == huge and "makes a worker fail (RuntimeError" in note["reason"]
    assert folder.reconcile(inventory.fingerprints)[0] == {first, rest[0]}
