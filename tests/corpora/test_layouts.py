import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from earvox.errors import UserError
from earvox.records import AudioSource, Rejection, Utterance


def test_librispeech(write, read, ids):
    for split, speaker in [("train-clean-5", 1), ("test-clean", 2)]:
        write(f"L/{split}/{speaker}/7/{speaker}-7.trans.txt", f"{speaker}-7-0 A B\n{speaker}-7-1 C")
        audio = write(f"L/{split}/{speaker}/7/{speaker}-7-0.flac")
    found, missing = read("L", split="test-clean")
    assert found == Utterance("2-7-0", AudioSource(audio), "en", "A B")
    assert "line 2" in missing.reason
    assert ids("L/test-clean/2/7") == ids("L/test-clean") == ["2-7-0", "2-7-1"]
    with pytest.raises(UserError, match="test-clean, train-clean-5"):
        read("L")


def test_common_voice_and_covost(write, read, ids):
    clips = [f"common_voice_en_{n}.mp3" for n in range(4)]
    write(f"cv/en/clips/{clips[0]}")
    table = f'client_id\tpath\tsentence\nx\t{clips[0]}\t"Go" he said\n'
    write("cv/en/validated.tsv", table), write("cv/en/train.tsv", table)
    with pytest.raises(UserError, match="train, validated"):
        read("cv")
    header = "path\ttranslation\tsplit\n"
    rows = ['"Geh\ttrain_covost', "[TO REMOVE]\ttrain", "Fort\ttrain", "Test\ttest"]
    german = header + "".join(f"{clip}\t{row}\n" for clip, row in zip(clips, rows, strict=True))
    apart = write("covost/covost_v2.en_de.tsv", german)
    with pytest.raises(UserError, match="also name Common Voice's en folder"):
        read(apart, split="train")
    found, removed, absent = read(apart, "cv/en", split="train")
    assert (found.transcript, found.references) == ('"Go" he said', {"de": '"Geh'})
    assert "removal" in removed.reason
    assert "is not in" in absent.reason
    assert [found.id] == ids("cv", split="train") == ids("cv/en/validated.tsv")
    beside = write("cv/covost_v2.en_de.tsv", german)
    chinese = write("cv/en/covost_v2.en_zh-CN.tsv", f"{header}{clips[0]}\t走\ttrain\n")
    (both,) = [r for r in read(beside, chinese, split="train") if isinstance(r, Utterance)]
    assert both.references == {"de": '"Geh', "zh": "走"}


def test_fleurs(write, read):
    def table(*rows):
        return "".join(f"{n}\t{file}\t{text}\tx\tx |\t160\tMALE\n" for n, file, text in rows)

    write(
        "f/de_de/test.tsv", table((1, "a.wav", "Eins"), (1, "b.wav", "Eins"), (2, "c.wav", "Zwei"))
    )
    write("f/cmn_hans_cn/test.tsv", table((1, "z.wav", "一")))
    write("f/en_us/test.tsv", table((2, "y.wav", '"""Two"""'), (1, "x.wav", "One")))
    audio = write("f/de_de/audio/test/a.wav")
    first, second, third = read("f/de_de")
    assert first == Utterance(
        "de_de-a", AudioSource(audio), "de", "Eins", {"zh": "一", "en": "One"}
    )
    assert (second.id, third.references) == ("de_de-b", {"en": '"Two"'})
    assert read("f/de_de/test.tsv", split="test")[0] == first
    with pytest.raises(UserError, match="unpack"):
        read("f/en_us")


def test_parquet_shards(write, read, ids):
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        row = {"audio": {"bytes": b"x", "path": "a.mp3"}, "locale": "en", "translation": "Ja"}
        pq.write_table(pa.Table.from_pylist([row] * 2), uri := write(f"en_de/{name}.parquet"))
    assert len(set(ids("en_de", split="train"))) == 4
    name = "en_de/test-00000-of-00001.parquet#1"
    assert read("en_de", split="test")[1] == read(uri)[1]
    assert read(uri)[1] == Utterance(name, AudioSource(uri, row=1), "en", None, {"de": "Ja"})
    with pytest.raises(UserError, match="test, train"):
        read("en_de")
    pq.write_table(pa.table({"audio": [{"bytes": b"x"}] * 3}), "bare.parquet")
    assert [one.audio.row for one in read("bare.parquet")] == [0, 1, 2]


def test_folders_that_describe_themselves(write, read, ids):
    for split in ("train", "test"):
        write(f"hf/{split}/a.wav")
        write(f"hf/{split}/metadata.csv", f"file_name,transcription\na.wav,{split}\n")
    assert [one.transcript for one in read("hf", split="test")] == ["test"]
    with pytest.raises(UserError, match="choose with --split"):
        read("hf")
    write("hf/manifest.jsonl", [{"id": "listed", "audio": "train/a.wav"}])
    assert ids("hf") == ["listed"]
    write("lj/wavs/a.wav"), write("lj/metadata.csv", "a|Some text|Some text\n")
    assert ids("lj") == ["lj/wavs/a.wav"]


def test_subfolders_serve_as_splits(write, ids, caplog):
    write("c/train/a.wav"), write("c/test/a.wav")
    assert ids("c", split="test") == ["c/test/a.wav"]
    assert len(ids("c")) == 2
    assert "together" in caplog.text


def test_an_object_store(write, read, tmp_path, monkeypatch):
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr("earvox.s3.file_system", lambda bucket: store)
    write("bucket/c/a.wav"), write("bucket/lists/m.csv", "audio\n../c/a.wav\n../b.wav\n")
    first, repeat, other = read("s3://bucket/c/", "s3://bucket/lists/m.csv")
    assert first == Utterance("c/a.wav", AudioSource("s3://bucket/c/a.wav"))
    assert isinstance(repeat, Rejection)
    assert other.audio.uri == "s3://bucket/b.wav"
