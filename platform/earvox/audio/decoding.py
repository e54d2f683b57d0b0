"""Encoded bytes to samples, chunk by chunk."""

import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from functools import reduce
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from earvox.audio.containers import open_container
from earvox.errors import BadRecord
from earvox.records import RATE

MIN_RATE, MAX_RATE = 1_000, 768_000
FILE_CHUNK = 2**15  # samples. Each chunk costs Python calls, but a pipe's must not wait.

# Timestamps count samples exactly in these; WebM's, for one, are rounded to milliseconds.
EXACT_CONTAINERS = frozenset({"wav", "w64", "aiff", "nistsphere", "flac", "mp3", "ogg", "mov"})
EXACT_CODECS = ("pcm_", "flac", "alac", "mp3", "opus", "aac")


def stream(file: BinaryIO) -> Iterator[np.ndarray]:
    """The samples of a file or pipe, as they arrive. Raises BadRecord if it is not audio."""
    return decode(file)


def decode(
    file: BinaryIO, start: int = 0, channel: int | None = None
) -> Generator[np.ndarray, None, None]:
    """The samples from number `start` on, counted at `RATE`."""
    # A whole second falls on a sample at every rate, and lets the resampler settle before `start`.
    second = max(0, start // RATE - 1)
    try:
        with open_container(file) as container:
            chunks = _from_second(container, second, channel, FILE_CHUNK * file.seekable())
            for chunk in drop(_resample(chunks), start - second * RATE):
                if not np.isfinite(chunk).all():
                    raise BadRecord("the audio holds samples that are not finite numbers")
                yield chunk
    except av.FFmpegError as error:
        hint = "" if file.seekable() else " for a pipe (give MP4 and M4A as files)"
        raise BadRecord(f"unreadable audio: damaged, or not a supported format{hint}") from error


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    if not container.streams.audio:
        raise BadRecord("the file has no audio stream")
    track = container.streams.audio[0]
    for packet in container.demux(track):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            # In an MP3, tags and padding between frames arrive as packets too.
            if container.format.name != "mp3":
                raise


def _seeks_exactly(container: InputContainer) -> bool:
    codec = container.streams.audio[0].codec_context.name
    kind = container.format.name.partition(",")[0]
    return kind in EXACT_CONTAINERS and codec.startswith(EXACT_CODECS)


def _seek(container: InputContainer, second: int) -> tuple[Iterator[av.AudioFrame], float]:
    """The frames from some time before `second`, and that time."""
    frames = _frames(container)
    if (first := next(frames, None)) is None:
        return frames, 0.0
    if second < 2 or first.pts is None or not first.time_base or not _seeks_exactly(container):
        return itertools.chain([first], frames), 0.0
    # One second early, since a lossy decoder needs the frames before.
    target = first.pts + int((second - 1) / first.time_base)
    container.seek(target, stream=container.streams.audio[0])
    frames = _frames(container)
    if (landed := next(frames, None)) is None:
        return frames, 0.0
    now = math.inf if landed.pts is None else float((landed.pts - first.pts) * first.time_base)
    if now > second:
        raise BadRecord("the file's timestamps are damaged, so the offset cannot be found")
    return itertools.chain([landed], frames), now


def _from_second(
    container: InputContainer, second: int, channel: int | None, size: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Mono chunks with their rate, which may change along a file, as may its channels."""
    frames, now = _seek(container, second)
    for (rate, *_), run in itertools.groupby(frames, _shape):
        if not MIN_RATE <= rate <= MAX_RATE:
            raise BadRecord(f"the sample rate, {rate} Hz, is outside {MIN_RATE} to {MAX_RATE} Hz")
        for chunk in _mono(run, channel, size):
            early = max(0, round((second - now) * rate))
            now += len(chunk) / rate
            if early < len(chunk):
                yield rate, chunk[early:]


def _shape(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name


def _convert(
    frames: Iterable[av.AudioFrame], rate: int | None = None, size: int = 0
) -> Iterator[np.ndarray]:
    """Float arrays of shape (samples, channels), with `size` samples unless that is 0."""
    resampler = av.AudioResampler("flt", rate=rate, frame_size=size)
    for frame in itertools.chain(frames, [None]):
        for converted in resampler.resample(frame):
            yield converted.to_ndarray().reshape(converted.samples, -1)


def _mono(frames: Iterable[av.AudioFrame], channel: int | None, size: int) -> Iterator[np.ndarray]:
    # FFmpeg's own downmix to floats is a weighted sum, 3 dB louder than its stereo input.
    for samples in _convert(frames, size=size):
        count = samples.shape[1]
        if channel is None and count > 1:
            yield reduce(np.add, samples.T) / count  # several times faster than `mean`
        elif 0 <= (channel or 0) < count:
            yield np.ascontiguousarray(samples[:, channel or 0])
        else:
            raise BadRecord(f"no channel {channel}: the audio has {count}, counted from 0")


def _frame(rate: int, chunk: np.ndarray) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(chunk[None], format="flt", layout="mono")
    frame.sample_rate = rate
    return frame


def _resample(chunks: Iterable[tuple[int, np.ndarray]]) -> Iterator[np.ndarray]:
    for rate, run in itertools.groupby(chunks, lambda pair: pair[0]):
        if rate == RATE:
            yield from (chunk for _, chunk in run)
        else:
            yield from (chunk[:, 0] for chunk in _convert(itertools.starmap(_frame, run), RATE))


def drop(chunks: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    for chunk in chunks:
        if count < len(chunk):
            yield chunk[count:]
        count = max(0, count - len(chunk))
