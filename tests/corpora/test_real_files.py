import pytest

from earvox.audio import RATE, load
from earvox.corpora.textfiles import Table
from earvox.records import Utterance

COVOST = "formats/covost2/covost_v2.pt_en.tsv"


@pytest.mark.parametrize(
    ("path", "count", "language"),
    [
        ("LibriSpeech", 80, "en"),
        ("fleurs/de.jsonl", 22, "de"),
        ("common_voice/cv-6.1/en", 100, "en"),
        ("common_voice/cv-6.1/pt/validated.tsv", 100, "pt"),
        ("common_voice/cv-22.0-delta", 30, "en"),
        ("formats/hf_parquet", 6, None),
        ("formats/lhotse/cuts.json", 1, None),
    ],
)
def test_corpora_with_audio(shared_data, read, path, count, language):
    found = read(shared_data / path)
    assert len(found) == count
    assert {one.language for one in found} == {language}
    assert all(one.transcript and '""' not in one.transcript for one in found)
    assert len(load(found[-1].audio)) > RATE


def test_covost(shared_data, read, ids):
    assert sum(1 for _ in Table(str(shared_data / COVOST), ["path"]).rows()) == 22_131
    clips = shared_data / "common_voice/cv-6.1/pt"
    records = read(shared_data / COVOST, clips, split="train")
    found = [record for record in records if isinstance(record, Utterance)]
    assert (len(records), len(found)) == (9_158, 26)
    assert all(one.transcript and one.references["en"] for one in found)
    assert {one.id for one in found} < set(ids(clips))


def test_manifests_without_audio(shared_data, read):
    assert (
        len({one.audio for one in read(shared_data / "formats/nemo/an4_test_manifest.json")}) == 130
    )
    commands = read(shared_data / "formats/lhotse/recordings.jsonl.gz")
    assert ["never run" in one.reason for one in commands] == [True] * 38
    cuts = read(shared_data / "formats/lhotse/cuts.000000.jsonl.gz")
    assert ["no recording" in one.reason for one in cuts] == [True] * 2
