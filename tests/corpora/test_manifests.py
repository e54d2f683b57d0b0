import gzip
import json
import unicodedata

import pytest

from earvox.corpora import read_corpora
from earvox.errors import UserError
from earvox.records import AudioSource, Utterance

TEXT = 'Grüße, sagte er: "Schön, dass Sie da sind"'
ROW = {"id": "007", "audio": "a.wav", "language": "German", "transcript": TEXT, "offset": 1.5}
JSON = json.dumps(ROW | {"references": {"EN": "Hi"}}, ensure_ascii=False)
HEADER = "id,audio,language,transcript,offset,references.en"
QUOTED = '"' + TEXT.replace('"', '""') + '"'
CSV = f"{HEADER}\n007,a.wav,de,{QUOTED},1.5,Hi\n"
TSV = HEADER.replace(",", "\t") + "\n007\ta.wav\tde\t{}\t1.5\tHi\n"
FILES = [
    ("m.jsonl", f"\ufeff{JSON}\r\n\r\n"),
    ("m.json", f"[\n{JSON}\n]"),
    ("m.jsonl.gz", gzip.compress(JSON.encode())),
    ("m.csv", CSV),
    ("m.csv", unicodedata.normalize("NFD", CSV)),
    ("m.CSV", "My audio clips\r\r" + CSV.replace("\n", "\r") + ",,,,,\r"),
    ("m.csv", CSV.encode("cp1252")),
    ("m.csv", f"{HEADER.upper().replace(',', '; ')}\n007; a.wav; de; {QUOTED}; 1,5; Hi"),
    ("m.tsv", TSV.format(TEXT)),
    ("m.txt", TSV.format(QUOTED).encode("utf-16")),
]


@pytest.mark.parametrize(("name", "content"), FILES, ids=range(len(FILES)))
def test_every_spelling_of_a_manifest(write, read, tmp_path, name, content):
    audio = AudioSource(f"{tmp_path}/a.wav", 1.5)
    assert read(write(name, content)) == [Utterance("007", audio, "de", TEXT, {"en": "Hi"})]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"audio": ', "not valid JSON"),
        ("[1]", "not a JSON object"),
        ('{"audio": null}', "no audio path"),
        ('{"audio": "b.wav", "offset": -1}', "offset"),
        ('{"audio": "b.wav", "duration": NaN}', "duration"),
        ('{"audio": "b.wav", "duration": "1,500"}', "duration"),
        ('{"audio": "b.wav", "language": "xx"}', "not a language"),
        ('{"audio": "b.wav", "references": "Hallo"}', "references"),
        ('{"audio": "b.wav", "transcript": "\\ud800"}', "UTF-8"),
    ],
)
def test_a_bad_row_costs_only_itself(write, read, line, reason):
    uri = write(
        "m.jsonl", f'{{"audio": "a.wav"}}\n{line}\n{{"audio": "c.wav"}}\n{{"audio": "d.wav"}}'
    )
    first, bad, last = read(uri, limit=2)
    assert f"{uri}, line 2" in bad.reason
    assert reason in bad.reason
    assert (first.language, last.audio.uri[-5:]) == (None, "c.wav")


def test_stray_quotes_swallow_no_rows(write, read):
    found = read(write("m.tsv", 'audio\ttranscript\na.wav\t"Go on\nb.wav\tnow."\n'))
    assert [one.transcript for one in found] == ['"Go on', 'now."']
    quote, comma, good = read(write("m.csv", 'audio,text\na.wav,"Go\nb.wav,So, on\nc.wav,Yes\n'))
    assert ("line 2" in quote.reason, "3 cells" in comma.reason, good.transcript) == (1, 1, "Yes")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.jsonl", "", "no JSON objects"),
        ("m.jsonl", [{"text": "a"}], 'no "audio" field'),
        ("m.csv", "id,text\n1,a\n", "no audio column"),
        ("m.csv", "audio\n", "no recordings"),
        ("m.csv", "audio,audio\na,b\n", "two columns"),
        ("m.jsonl.gz", "plain", "damaged"),
        ("m.parquet", "plain", "not a readable Parquet"),
        ("m.xlsx", "", "no known format"),
        ("wav.scp", "a touch ran |", "Kaldi"),
    ],
)
def test_a_bad_corpus_is_refused_before_any_record(write, name, content, message):
    with pytest.raises(UserError, match=message):
        read_corpora([write("good.wav"), write(name, content)])


def test_splits_are_never_ignored_or_mixed(write, ids):
    write("m.csv", "id,audio,split\na,a.wav,train\nb,b.wav,Test\n")
    write("an4_dev.jsonl", [{"id": "c", "audio": "c.wav"}])
    assert ids("m.csv", "an4_dev.jsonl", split="test, dev") == ["b", "c"]
    for uri, split, message in [
        ("m.csv", None, "test, train; choose"),
        ("m.csv", "test,dev", "no split 'dev'.*test, train"),
        ("an4_dev.jsonl", "test", "has no splits"),
        ("absent", None, "no corpus"),
    ]:
        with pytest.raises(UserError, match=message):
            ids(uri, split=split)


def test_nemo_from_another_machine(write, read):
    audio = write("wav/a.wav")
    row = {"audio_filepath": "/old/an4/wav/a.wav", "duration": 2, "text": "Hallo"}
    (found,) = read(write("m.json", [row | {"source_lang": "en", "target_lang": "de"}]))
    assert found.audio == AudioSource(audio, 0, 2)
    assert (found.language, found.transcript, found.references) == ("en", None, {"de": "Hallo"})


def test_lhotse(write, read):
    audio = write("a.wav")
    recording = {"id": "r", "sources": [{"type": "file", "channels": [2, 3], "source": "a.wav"}]}
    command = {"id": "c", "sources": [{"type": "command", "channels": [3], "source": "touch ran"}]}
    said = {"id": "s", "recording_id": "r", "start": 1, "duration": 2, "channel": 3, "text": "Hi"}
    write("recordings_dev.jsonl", [recording, command])
    write("supervisions_dev.jsonl", [said, said | {"recording_id": "c"}])
    good, bad = read(".", split=None)
    assert good == Utterance("s", AudioSource(audio, 1, 2, channel=1), None, "Hi")
    assert "never run" in bad.reason
    cut = {"id": "k", "start": 5, "duration": 4, "recording": recording, "supervisions": [said]}
    cuts = [cut, cut | {"duration": 2}, cut | {"recording": {"id": "r"}}, {"tracks": []}]
    whole, clipped, broken, mixed = read(write("cuts.jsonl", cuts))
    assert whole == Utterance("k", AudioSource(audio, 5, 4), None, "Hi")
    assert clipped.transcript is None
    assert "not a complete" in broken.reason
    assert "mixed cut" in mixed.reason


@pytest.mark.parametrize("offset", ["1,200.5", "1.200,5", "1\u00a0200,5", "1'200.50"])
def test_a_time_with_its_thousands_marked(tmp_path, offset):
    (manifest := tmp_path / "m.tsv").write_text(f"audio\toffset\na.wav\t{offset}\n", "utf-8")
    assert [u.audio.offset_seconds for u in read_corpora([manifest])] == [1200.5]
