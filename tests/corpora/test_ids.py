import json
import os
from pathlib import Path

from earvox.records import Rejection, Utterance


def test_folder_ids_ignore_spelling_and_additions(write, ids, monkeypatch):
    for name in (
        "x/1.wav",
        "x/1.MP3",
        "y/1.wav",
        "._1.wav",
        ".git/2.wav",
        "__MACOSX/3.wav",
        "a.txt",
    ):
        write(f"talks/{name}")
    expected = ["talks/x/1.MP3", "talks/x/1.wav", "talks/y/1.wav"]
    Path("link").symlink_to("talks")
    assert ids("talks") == ids("./talks/x/../") == ids("link") == expected
    write("talks/a/1.wav")
    monkeypatch.chdir("talks")
    assert ids(".") == ["talks/a/1.wav", *expected]


def test_equal_paths_in_two_corpora(write, ids):
    write("a/wavs/1.wav"), write("b/wavs/1.wav"), write("b/wavs/2.wav")
    before = ids("a/wavs", "b/wavs")
    assert len(set(before)) == 3
    assert before[:1] == ids("a/wavs")
    write("a/wavs/2.wav")
    assert ids("a/wavs", "b/wavs")[2:] == before[1:]


def test_equal_own_ids_lose_nothing_at_any_limit(write, read, ids):
    write("a.jsonl", [{"id": i, "audio": f"a{n}.wav"} for n, i in enumerate([1, 1, 2])])
    write("b.jsonl", [{"id": 2, "audio": "b.wav"}])
    found = read("a.jsonl", "b.jsonl")
    assert all(isinstance(record, Utterance) for record in found)
    assert len({record.id for record in found}) == 4
    assert (found[0].id, found[2].id) == ("1", "2")
    assert ids("a.jsonl", "b.jsonl", limit=1) == [found[0].id, found[3].id]


def test_a_recording_is_read_once(write, read):
    write("c/1.wav")
    write("m.jsonl", [{"audio": "c/1.wav"}, {"audio": "c/1.wav", "offset": 2}])
    found = read("c", "c/1.wav", "m.jsonl")
    assert [type(record) for record in found] == [Utterance, Rejection, Rejection, Utterance]
    assert "same recording as c/1.wav" in found[1].reason
    assert len({record.id for record in found}) == 4


def test_a_bad_row_never_shares_an_id(write, ids):
    write("m.jsonl", [{"id": "a"}, {"id": "a", "audio": "1.wav"}, {"id": "a"}])
    assert len(set(ids("m.jsonl"))) == 3


def test_a_name_that_is_not_utf8(write, read):
    write(os.fsdecode(b"c/caf\xe9.wav")), write("c/tea.wav")
    bad, good = read("c")
    assert b"UTF-8" in json.dumps([bad.id, bad.reason], ensure_ascii=False).encode()
    assert good.id == "c/tea.wav"
