import io
import os
import struct
import threading

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from earvox import storage
from earvox.audio import RATE, load, stream
from earvox.errors import BadRecord
from earvox.records import AudioSource

ENCODINGS = [
    ("wav", "pcm_s16le", 16_000, 1),
    ("wav", "pcm_u8", 8_000, 1),
    ("wav", "pcm_s24le", 44_100, 2),
    ("wav", "pcm_f32le", 48_000, 8),
    ("aiff", "pcm_s16be", 22_050, 1),
    ("flac", "flac", 44_100, 2),
    ("mp3", "libmp3lame", 44_100, 2),
    ("ogg", "libopus", 48_000, 1),
    ("webm", "libopus", 48_000, 2),
    ("mp4", "aac", 44_100, 1),
    ("mpeg", "mp2", 44_100, 2),
    ("mpegts", "aac", 48_000, 2),
]


def sweep(seconds, rate=RATE):
    """A rising tone, so that no shift of it matches itself."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 + 40 * time) * time)).astype(np.float32)


def encode(channels, kind="wav", codec="pcm_f32le", rate=RATE):
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[len(channels)]
    file = io.BytesIO()
    with av.open(file, "w", format=kind) as container:
        track = container.add_stream(codec, rate=rate, layout=layout)
        packed = np.stack(channels, axis=1).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(track.encode(frame) + track.encode(None))
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(data, name="clip.wav"):
        (tmp_path / name).write_bytes(data)
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(("kind", "codec", "rate", "channels"), ENCODINGS)
def test_formats_keep_level_and_segments_match_the_whole(saved, kind, codec, rate, channels):
    uri = saved(encode([sweep(8, rate)] * channels, kind, codec, rate), f"clip.{kind}")
    whole = load(AudioSource(uri))
    assert whole.dtype == np.float32
    assert len(whole) == pytest.approx(8 * RATE, abs=800)
    assert whole.std() == pytest.approx(sweep(8).std(), rel=0.06)
    for start in (1, 20_001, 83_333, 7 * RATE):
        segment = load(AudioSource(uri, start / RATE, 0.5))
        np.testing.assert_allclose(segment, whole[start : start + 8_000], atol=0.01)


class Counted(io.BytesIO):
    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data


def test_reads_little_of_a_long_recording(saved, monkeypatch):
    data = encode([sweep(300)], codec="pcm_s16le")
    late, long = Counted(data), Counted(data)
    files = [long, late]
    monkeypatch.setattr(storage, "open_binary", lambda uri: files.pop())
    assert len(load(AudioSource(saved(data), 290, 2))) == 2 * RATE
    with pytest.raises(BadRecord, match="too long"):
        load(AudioSource(saved(data)), max_seconds=2)
    assert max(late.count, long.count) < len(data) / 5


def test_channels(saved):
    uri = saved(encode([sweep(1), 0 * sweep(1)]))
    np.testing.assert_array_equal(load(AudioSource(uri, channel=0)), sweep(1))
    np.testing.assert_array_equal(load(AudioSource(uri)), sweep(1) / 2)
    assert not load(AudioSource(uri, channel=1)).any()
    with pytest.raises(BadRecord, match="no channel 2"):
        load(AudioSource(uri, channel=2))


def test_tags_need_not_be_utf8(saved):
    tags = b"LIST" + struct.pack("<I", 16) + b"INFOINAM" + struct.pack("<I", 4) + b"\xe9t\xe9\0"
    plain = encode([sweep(1)])
    tagged = plain.replace(b"data", tags + b"data", 1)
    np.testing.assert_array_equal(load(AudioSource(saved(tagged))), load(AudioSource(saved(plain))))


def test_joined_mp3s_may_change_rate(saved):
    parts = [
        encode([sweep(2, r)] * n, "mp3", "libmp3lame", r) for r, n in [(44_100, 2), (32_000, 1)]
    ]
    assert len(load(AudioSource(saved(b"".join(parts), "a.mp3")))) / RATE == pytest.approx(
        4, abs=0.2
    )


def silent_film():
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        track = container.add_stream("mpeg4", rate=1, width=16, height=16)
        container.mux(track.encode(av.VideoFrame(16, 16, "yuv420p")) + track.encode(None))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "offset", "reason"),
    [
        (b"", 0, "zero bytes"),
        (b"<html>Not found</html>", 0, "unreadable"),
        (encode([sweep(1)], codec="pcm_s16le")[:78], 0, "no samples"),
        (encode([sweep(1) * np.nan]), 0, "not finite"),
        (encode([sweep(1)]), 1, "past the end"),
        (encode([sweep(1)], "flac", "flac"), 60, "past the end"),
        (silent_film(), 0, "no audio stream"),
    ],
    ids=range(7),
)
def test_bad_recordings(saved, data, offset, reason):
    with pytest.raises(BadRecord, match=reason):
        load(AudioSource(saved(data), offset))


def test_missing_file_and_exact_limit(saved, tmp_path):
    with pytest.raises(BadRecord, match="missing"):
        load(AudioSource(str(tmp_path / "absent.wav")))
    assert len(load(AudioSource(saved(encode([sweep(2)]))), max_seconds=2)) == 2 * RATE


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8"])
@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile real.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{real}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(saved, script, name):
    real = saved(encode([sweep(1)], "mp3", "libmp3lame"), "real.mp3")
    with pytest.raises(BadRecord, match="unreadable"):
        load(AudioSource(saved(script.format(real=real).encode(), name)))


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_storage_failure_is_not_the_recordings_fault(saved, monkeypatch, share):
    data = encode([sweep(60)])

    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > share * len(data):
                raise OSError("AWS Error NETWORK_CONNECTION")
            return super().read(size)

    monkeypatch.setattr(storage, "open_binary", lambda uri: Failing(data))
    with pytest.raises(OSError, match="NETWORK_CONNECTION"):
        load(AudioSource(saved(data)))


def test_loads_from_an_object_store(saved, tmp_path, monkeypatch):
    saved(encode([sweep(5)]))
    store = fs.SubTreeFileSystem(str(tmp_path.parent), fs.LocalFileSystem())
    monkeypatch.setattr("earvox.s3.file_system", lambda bucket: store)
    segment = load(AudioSource(f"s3://{tmp_path.name}/clip.wav", 4))
    np.testing.assert_array_equal(segment, sweep(5)[4 * RATE :])


def test_parquet_rows_read_each_group_once(tmp_path, saved, monkeypatch):
    uri = str(tmp_path / "a.parquet")
    cells = [{"bytes": encode([sweep((n + 1) / 100)]), "path": "gone.wav"} for n in range(20)]
    cells += [{"bytes": None, "path": saved(encode([sweep(1)]))}, None]
    pq.write_table(pa.table({"audio": cells}), uri, row_group_size=10)
    opened, open_file = [], storage.open_file
    monkeypatch.setattr(storage, "open_file", lambda uri: opened.append(uri) or open_file(uri))
    assert [len(load(AudioSource(uri, row=n))) for n in range(20)] == list(range(160, 3201, 160))
    assert len(opened) == 3  # the footer and two groups
    assert len(load(AudioSource(uri, row=20))) == RATE
    for row, reason in [(21, "empty"), (22, "missing row")]:
        with pytest.raises(BadRecord, match=reason):
            load(AudioSource(uri, row=row))
    with pytest.raises(BadRecord, match="unreadable Parquet"):
        load(AudioSource(saved(b"no longer Parquet", "a.parquet"), row=0))


@pytest.mark.parametrize(("kind", "codec", "rate", "channels"), [*ENCODINGS[:1], *ENCODINGS[5:9]])
def test_a_pipe_gives_samples_before_it_ends(kind, codec, rate, channels):
    data = encode([sweep(6, rate)] * channels, kind, codec, rate)
    reader, writer = os.pipe()
    heard, in_time = threading.Event(), []

    def feed():
        with open(writer, "wb", buffering=0) as pipe:  # noqa: PTH123
            pipe.write(data[: len(data) // 4])
            in_time.append(heard.wait(10))
            pipe.write(data[len(data) // 4 :])

    threading.Thread(target=feed, daemon=True).start()
    with open(reader, "rb") as pipe:  # noqa: PTH123
        samples = np.concatenate([heard.set() or chunk for chunk in stream(pipe)])
    assert in_time == [True]
    whole = np.concatenate(list(stream(io.BytesIO(data))))
    np.testing.assert_array_equal(samples[: 5 * RATE], whole[: 5 * RATE])


def test_real_files(shared_data):
    paths = sorted((shared_data / "audio_formats").iterdir())
    seconds = [len(load(AudioSource(str(path)))) / RATE for path in paths]
    assert seconds == pytest.approx([9.0 if p.stem == "p001" else 7.42 for p in paths], abs=0.05)
