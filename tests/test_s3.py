"""Storage, the lock and a job's checks, against a real S3 server."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from earvox import lease, s3, samples, storage
from earvox.corpora import read_corpora
from earvox.errors import UserError
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import take_inventory
from s3_server import SECRET, relay, settings
from support import free_port, refusal


@pytest.fixture
def between(s3_server, bucket, aws):
    with relay(s3_server.port) as server:
        aws(settings(server.server_port))
        yield server


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1.5)


def test_a_long_listing_with_any_names_takes_few_requests(s3_server, bucket, between):
    names = [f"{n // 20}/{n // 5}/a talk+%20#{n}? 日本語 é.wav" for n in range(1100)]
    prefix = bucket.removeprefix("s3://test/")
    with ThreadPoolExecutor(4) as pool:
        put = s3_server.client.put_object
        list(pool.map(lambda n: put(Bucket="test", Key=f"{prefix}/{n}", Body=b"x"), names))
    utterances = list(read_corpora([bucket]))
    inventory = take_inventory(utterances, "en")
    assert {u.audio.uri.removeprefix(f"{bucket}/") for u in inventory.utterances()} == set(names)
    assert len(between.requests) < 100
    (name, alone), *_ = take_inventory(utterances[-1:], "en").fingerprints.items()
    assert inventory.fingerprints[name] == alone and storage.read(utterances[-1].audio.uri) == b"x"


@pytest.mark.parametrize("trouble", ["throttle", "drop"])
def test_trouble_on_every_other_request_costs_only_time(bucket, between, trouble):
    s3.file_system("test")
    between.troubles, data = itertools.cycle([trouble, None]), os.urandom(300_000)
    with RunFolder(bucket).locked():
        storage.write(uri := f"{bucket}/sub/a", data)
        assert storage.files(f"{bucket}/sub") == [uri] and storage.read(uri) == data
        with storage.open_binary(uri) as file:
            assert file.read() == data
    assert storage.files(bucket) == [uri]


def test_a_second_run_is_kept_out_and_a_dead_ones_lock_lapses(bucket, brief):
    with RunFolder(bucket).locked(), pytest.raises(UserError, match="another run is writing"):
        lease._Lease(bucket).acquire()
    lease._Lease(bucket).acquire()  # and never renews it
    with RunFolder(bucket).locked():
        storage.write(f"{bucket}/a", b"")
    assert storage.files(bucket) == [f"{bucket}/a"]


def test_a_run_that_was_held_up_and_lost_its_lock_writes_nothing_more(bucket, brief, monkeypatch):
    monkeypatch.setattr(lease._Lease, "keep", lambda *_: None)
    with RunFolder(bucket).locked():
        time.sleep(1)
        storage.write(f"{bucket}/a", b"It is still its own.")
        (successor := lease._Lease(bucket)).acquire()
        for change in (lambda uri: storage.write(uri, b""), storage.delete):
            with pytest.raises(UserError, match="taken over"):
                change(f"{bucket}/a")
    successor.renew()


@pytest.mark.parametrize(
    ("variables", "out", "cause"),
    [
        ({}, "s3://absent/out", "there is no bucket s3://absent"),
        ({"AWS_SECRET_ACCESS_KEY": SECRET[::-1]}, "s3://test/out", "refuses the credentials"),
        ({"AWS_ACCESS_KEY_ID": "OTHER"}, "s3://test/out", "refuses the credentials"),
        ({"AWS_PROFILE": "absent"}, "s3://test/out", "AWS settings are unusable"),
        ({}, "s3://No Bucket/out", "no bucket's name"),
    ],
)
def test_mistakes_are_named_before_a_model_loads(bucket, aws, capsys, variables, out, cause):
    aws(variables)
    arguments = ["synthesize", samples.MANIFEST, "--model", "miniature", "--to", "de"]
    line = refusal(capsys, *arguments, "--out", out)
    assert cause in line and SECRET not in line and SECRET[::-1] not in line


def test_an_endpoint_that_does_not_answer_is_named_without_its_password(aws, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    port = free_port()
    aws(settings(port) | {"AWS_ENDPOINT_URL": f"http://user:{SECRET}@127.0.0.1:{port}"})
    with pytest.raises(OSError, match=f"^S3 at 127.0.0.1:{port} does not answer"):
        storage.is_file("s3://test/a")
