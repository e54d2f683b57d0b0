import pyarrow as pa
import pytest

from earvox.errors import UserError
from earvox.runs.folder import RunFolder
from earvox.runs.shard import Ledger, Shard
from support import json_lines, rows


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(str(tmp_path))
    notes = {"rejected": [{"id": "c", "reason": "empty"}]}
    table = pa.table({"id": ["a", "a", "b"]})
    folder.add(Shard(table, Ledger({"a": "1", "b": "1", "c": "1"}, notes)))
    return folder


def ids(folder):
    return sorted(row["id"] for row in rows(folder.uri))


def test_changed_inputs_lose_their_rows_and_notes(folder):
    assert folder.reconcile({"a": "2", "b": "1", "c": "2", "d": "1"}) == ({"b"}, 2)
    assert ids(folder) == ["b"]
    folder.write_notes("rejected")
    assert json_lines(folder.path("rejected.jsonl")) == []


def test_rows_come_back_with_their_inputs(folder):
    assert folder.reconcile({}) == (set(), 3)
    assert folder.reconcile({"a": "1", "b": "1", "c": "1"}) == ({"a", "b", "c"}, 0)
    assert ids(folder) == ["a", "a", "b"]
    assert folder.write_notes("rejected") == [{"id": "c", "reason": "empty"}]


@pytest.mark.parametrize("fatal_write", [1, 2, 3, 4])
def test_a_stop_at_any_write_loses_and_doubles_nothing(folder, monkeypatch, fatal_write):
    write, writes = Shard.write, iter(range(1, 100))

    def stop_after(shard, uri):
        write(shard, uri)
        if next(writes) == fatal_write:
            raise KeyboardInterrupt

    monkeypatch.setattr(Shard, "write", stop_after)
    with pytest.raises(KeyboardInterrupt):
        folder.reconcile({"c": "1"})
        folder.reconcile({"a": "1", "c": "1"})
    folder.reconcile({"a": "1", "b": "1", "c": "1"})
    assert ids(folder) == ["a", "a", "b"]


def test_a_second_writer_is_refused(folder):
    with (
        folder.locked(),
        pytest.raises(UserError, match="another run"),
        RunFolder(folder.uri).locked(),
    ):
        pass


def test_a_damaged_shard_is_named(folder, tmp_path):
    (tmp_path / "traces" / "x.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(UserError, match=r"x\.parquet is damaged"):
        folder.reconcile({"a": "1"})


def test_a_newer_format_is_refused(folder, tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="newer earvox"):
        folder.record()
