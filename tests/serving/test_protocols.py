"""Each route, with the clients that users have, against the library's text."""

import asyncio
import base64
import io
import json
import subprocess
from contextlib import ExitStack

import httpx
import numpy as np
import openai
import pytest
import soundfile
import soxr
import websockets
from simulstream.client import wav_reader_client
from websockets.sync.client import connect

from earvox import Translator
from earvox.client import Client, ServiceError
from earvox.output import write_steps
from support import speeches, until, whole


def pcm(samples):
    return np.rint(samples * 32768).astype("<i2").tobytes()


def text(steps):
    return "".join(step.text for step in steps)


@pytest.fixture(scope="module")
def expected(local, talk):
    steps = whole(local, talk[1], "de", vad=True)
    assert text(steps).count(".") == 2
    return steps


def upload(server, file, **fields):
    route, data = f"{server.url}/v1/audio/translations", {"to_language": "de", **fields}
    return httpx.post(route, files={"file": file}, data=data, timeout=60)


@pytest.mark.parametrize("size", [333, 32_000, 10**6])
def test_our_client_gets_the_librarys_steps_whatever_the_packets(server, talk, expected, size):
    packets = np.split(talk[1], range(size, len(talk[1]), size))
    assert list(Client(server.url).translate(packets, "de")) == expected


def test_each_stream_picks_its_adapter_language_and_policy(server, talk, local, adapters):
    client, chosen = Client(server.url), {"policy": "confidence", "value": 2, "vad": False}
    odd = list(client.translate([talk[1]], "zh", adapter="odd", **chosen))
    base = list(client.translate([talk[1]], "zh", adapter="base", protocol="multi-turn", **chosen))
    assert odd == whole(
        Translator("miniature", adapter=adapters / "other"), talk[1], "zh", **chosen
    )
    assert odd != base == whole(local, talk[1], "zh", protocol="multi-turn", **chosen)


def test_openais_realtime_client(server, talk, expected):
    sent = pcm(soxr.resample(talk[1], 16_000, 24_000))
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")
    with client.realtime.translations.connect(
        model="gpt-realtime-translate", websocket_connection_options={"ping_timeout": None}
    ) as connection:
        assert connection._connection.ping_timeout is None
        connection.session.update(session={"audio": {"output": {"language": "de"}}})
        for at in range(0, len(sent), 9601):  # Some samples are cut in two.
            piece = base64.b64encode(sent[at : at + 9601]).decode()
            connection.session.input_audio_buffer.append(audio=piece)
        connection.session.close()
        created, updated, *deltas, closed = connection
    for event in (created, updated, *deltas, closed):
        type(event).model_validate(event.to_dict())
    assert (created.type, closed.type) == ("session.created", "session.closed")
    assert updated.session.audio.output.language == "de"
    assert "".join(event.delta for event in deltas) == text(expected)


def test_realtime_goes_on_after_bad_events_a_flush_and_a_new_language(server, talk, local):
    first = talk[1][-70_000:]
    append = {"type": "session.input_audio_buffer.append"}
    speech = append | {"audio": base64.b64encode(pcm(first)).decode()}

    def update(language):
        audio = {"input": {"format": {"rate": 16_000}}, "output": {"language": language}}
        return {"type": "session.update", "session": {"audio": audio}}

    events = [[], {"type": "sing", "event_id": "mine"}, append | {"audio": "?"}, update("ko")]
    events += [update("de"), speech, {"type": "session.input_audio_buffer.commit"}, speech]
    events += [update("fr"), speech, {"type": "session.close"}]
    with connect(server.socket_url("realtime/translations", "policy=offline")) as socket:
        for event in events:
            socket.send(json.dumps(event))
        got = [json.loads(frame) for frame in socket]
    errors = [(e["error"]["code"], e["error"]["event_id"]) for e in got[1:5]]
    assert errors == [
        *(("invalid_request", None), ("invalid_request", "mine")),
        *(("invalid_audio", None), ("invalid_language", None)),
    ]
    de, fr = (text(whole(local, first, to, policy="offline")) for to in ("de", "fr"))
    assert [event.get("delta") or event["type"].rpartition(".")[2] for event in got[5:]] == [
        *("updated", de, "committed", f" {de}", "updated", f" {fr}", "closed")
    ]


def test_simulstreams_own_client(server, talk, expected, caplog):
    with caplog.at_level("DEBUG", wav_reader_client.LOGGER.name):
        url = server.socket_url(query="")
        asyncio.run(wav_reader_client.stream_wav_files(url, [str(talk[0])], 100, "de", "en"))
    replies = [json.loads(line) for line in caplog.messages if line.startswith("{")]
    assert "".join(reply["new"] for reply in replies[:-1]) == text(expected)


def test_openais_upload_in_every_format(server, talk, expected):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")

    def create(form):
        return client.audio.translations.create(
            file=talk[0], model="whisper-1", response_format=form, extra_body={"to_language": "de"}
        )

    assert create("json").text == text(expected)
    verbose = create("verbose_json")
    assert " ".join(segment.text for segment in verbose.segments) == text(expected)
    assert verbose.duration == pytest.approx(len(talk[1]) / 16_000)
    for form in ("text", "srt", "vtt"):
        write_steps(expected, form, "de", out := io.StringIO())
        assert create(form) == out.getvalue()


@pytest.mark.parametrize("to", ["de", "zh"])
def test_an_upload_of_many_segments_keeps_their_order_and_spaces(server, local, tmp_path, to):
    parts = [np.pad(speech.samples, (0, 24_000)) for speech in speeches(5, seed=71)]
    soundfile.write(path := tmp_path / "talk.wav", np.concatenate(parts), 16_000)
    steps = whole(local, soundfile.read(path)[0], to, vad=True)
    form = {"files": {"file": path.read_bytes()}, "data": {"to_language": to}}
    reply = httpx.post(f"{server.url}/v1/audio/translations", timeout=120, **form)
    assert reply.json() == {"text": text(steps)} and sum(step.final for step in steps) > 4


def test_curl_gets_server_sent_events(server, talk, expected):
    fields = ["-F", f"file=@{talk[0]}", "-F", "to_language=de", "-F", "stream=true"]
    out = subprocess.check_output(["curl", "-sN", f"{server.url}/v1/audio/translations", *fields])
    *chunks, done = (line.removeprefix("data: ") for line in out.decode().split("\n\n")[:-1])
    deltas = [json.loads(chunk)["choices"][0]["delta"]["content"] for chunk in chunks]
    assert done == "[DONE]" and deltas == [*(step.text for step in expected if step.text), ""]


def test_bad_uploads_are_refused_with_their_cause(server, talk, adapters):
    good = talk[0].read_bytes()
    playlists = [
        ("a.m3u8", f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{talk[0]}\n#EXT-X-ENDLIST\n"),
        ("a.ffconcat", f"ffconcat version 1.0\nfile {talk[0]}\n"),
    ]
    for file, fields, status, code in [
        *((playlist, {}, 400, "invalid_audio") for playlist in playlists),
        (b"", {}, 400, "invalid_audio"),
        (good[:44], {}, 400, "invalid_audio"),
        (good, {"adapter": str(adapters / "same")}, 404, "model_not_found"),
        (good, {"model": "openai/whisper-tiny"}, 404, "model_not_found"),
        (good, {"to_language": ""}, 400, "invalid_language"),
        (good, {"value": "nan"}, 400, "invalid_request"),
        (good, {"response_format": "srt", "stream": "true"}, 400, "invalid_request"),
    ]:
        reply = upload(server, file, **fields)
        assert (reply.status_code, reply.json()["error"]["code"]) == (status, code), fields
    assert str(adapters) not in httpx.get(f"{server.url}/v1/models").text


def test_sizes_are_limited(server):
    head = ["-H", f"Content-Length: {2**33}", "-H", "Content-Type: multipart/form-data; boundary=a"]
    command = ["curl", "-s", *head, "-d", "x", f"{server.url}/v1/audio/translations"]
    assert b"too_large" in subprocess.check_output(command, timeout=60)
    with connect(server.socket_url()) as socket, pytest.raises(websockets.ConnectionClosed) as end:
        socket.send(bytes(2**24 + 2))
        socket.recv(60)
    assert end.value.rcvd is None or end.value.rcvd.code == 1009


def test_other_sites_are_refused(server):
    with pytest.raises(websockets.InvalidStatus, match="403"):
        connect(server.socket_url(), origin="https://elsewhere.example")
    rebound = {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"}
    assert httpx.get(f"{server.url}/v1/models", headers=rebound).status_code == 403
    assert httpx.get(f"{server.url}/v1/models", headers={"Origin": server.url}).is_success


def test_one_too_many_is_refused_and_a_vanished_client_frees_its_slot(server, talk, expected):
    until(lambda: server.metric("streams") == 0)
    sockets = [ExitStack().enter_context(connect(server.socket_url())) for _ in range(40)]
    until(lambda: server.metric("streams") == 40)
    with pytest.raises(ServiceError, match="full"):
        list(Client(server.url).translate([talk[1]], "de"))
    with connect(server.socket_url("realtime/translations")) as socket:
        assert json.loads(socket.recv())["error"]["code"] == "too_many_streams"
    assert upload(server, talk[0].read_bytes()).status_code == 429
    assert server.metric("refusals_total", code="too_many_streams") == 3
    sockets[0].send(pcm(np.tile(talk[1], 4)))
    sockets[0].recv()
    for socket in sockets:
        socket.close_socket()
    until(lambda: server.metric("streams") == 0)
    assert list(Client(server.url).translate([talk[1]], "de")) == expected
    assert server.metric("lag_seconds_count") > 0 < server.metric("queue_seconds_count")


def test_a_client_that_outruns_the_decoder_is_slowed(server, talk):
    async def taken():
        async with websockets.connect(server.socket_url(), compression=None) as socket:
            for count in range(200):
                try:
                    await asyncio.wait_for(socket.send(pcm(talk[1])), 2)
                except TimeoutError:
                    socket.transport.abort()
                    return count * len(talk[1]) * 2

    replicas = server.replicas()
    try:
        for replica in replicas:
            replica.suspend()
        assert asyncio.run(taken()) < 2**24
    finally:
        for replica in replicas:
            replica.resume()
    until(lambda: server.metric("streams") == 0)
