import json

import pytest

from earvox.corpora import read_corpora
from earvox.errors import UserError

SEGMENTS = [("a.wav", 4, 2), ("a.wav", 0, 3.5), ("b.wav", 1, 2)]


def write(folder, segments=SEGMENTS, german="zwei\neins\ndrei\n", name="test.yaml"):
    for part in ("txt", "wav"):
        (folder / part).mkdir()
    for wav, *_ in segments:
        (folder / "wav" / wav).touch()
    items = [{"wav": wav, "offset": start, "duration": length} for wav, start, length in segments]
    (folder / "txt" / name).write_text(json.dumps(items))
    (folder / "txt" / "test.de").write_bytes(german.encode())
    return folder / "txt" / name


@pytest.mark.parametrize("name", ["test.yaml", "test.json"])
@pytest.mark.parametrize("german", ["zwei\neins\ndrei", "\ufeffzwei\r\n\r\neins\r\ndrei\r\n\r\n"])
def test_must_cs_layout_gives_talks_with_their_sentences_in_order(tmp_path, german, name):
    first, second = read_corpora([write(tmp_path, german=german, name=name)])
    assert first.audio.uri == str(tmp_path / "wav" / "a.wav")
    assert (first.segments, first.references) == (((0, 3.5), (4, 2)), {"de": "eins\nzwei"})
    assert second.references == {"de": "drei"}


def test_a_bad_segment_costs_only_its_talk(tmp_path):
    first, second = read_corpora(
        [write(tmp_path, [("a.wav", 0, 1), ("a.wav", "x", 1), SEGMENTS[2]])]
    )
    assert "segment 2, offset is 'x'" in first.reason and second.references == {"de": "drei"}


def test_a_missing_line_is_refused(tmp_path):
    with pytest.raises(UserError, match="2 lines for 3 segments"):
        read_corpora([write(tmp_path, german="zwei\neins\n")])
