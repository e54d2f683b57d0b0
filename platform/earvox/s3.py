"""Reaching S3 by the standard AWS settings. pyarrow moves the data, and boto3 does the rest."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from pyarrow import fs

from earvox.errors import UserError

ATTEMPTS = 11  # With the pauses between them, a request lasts through about a minute of trouble.
CONNECT_SECONDS, STALL_SECONDS = 10, 60
BAD_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


@cache
def client() -> Any:
    import boto3
    from botocore import UNSIGNED, config, exceptions

    retries = {"mode": "standard", "total_max_attempts": 5}
    patience = config.Config(retries=retries, connect_timeout=CONNECT_SECONDS)
    try:
        if not (session := boto3.Session()).get_credentials():  # Public buckets need none.
            patience = patience.merge(config.Config(signature_version=UNSIGNED))
        return session.client("s3", config=patience)
    except exceptions.BotoCoreError as error:
        raise UserError(f"the AWS settings are unusable ({error}); correct them") from error
    except ValueError as error:  # Its text would quote the address, with any password in it.
        raise UserError(
            "S3's address is no URL; correct AWS_ENDPOINT_URL or AWS_DEFAULT_REGION"
        ) from error


def call(operation: str, **arguments: Any) -> tuple[str | None, dict[str, Any]]:
    """The code of S3's refusal, if it refused, and its answer."""
    from botocore import exceptions

    try:
        return None, getattr(client(), operation)(**arguments)
    except exceptions.ClientError as error:
        return error.response["Error"]["Code"], error.response
    except exceptions.ParamValidationError as error:
        raise UserError(f"s3://{arguments['Bucket']} is no bucket's name; correct it") from error
    except exceptions.BotoCoreError as error:
        if re.search("Token|SSO|Credential|Login", kind := type(error).__name__):
            raise UserError(f"the AWS credentials cannot be had ({kind}); renew them") from error
        host = urlsplit(client().meta.endpoint_url).netloc.rpartition("@")[2]
        raise ConnectionError(f"S3 at {host} does not answer ({kind})") from None


def pages(folder: str) -> Iterator[dict[str, tuple[int, int]]]:
    """The objects under a folder, a request at a time: each URI's size and second of change."""
    bucket, _, prefix = f"{folder}/".removeprefix("s3://").partition("/")
    asked = {"Bucket": bucket, "Prefix": prefix}
    while True:
        answer = call("list_objects_v2", **asked)[1]  # A refusal has no contents.
        yield {
            f"s3://{bucket}/{one['Key']}": (one["Size"], int(one["LastModified"].timestamp()))
            for one in answer.get("Contents", ())
        }
        if not answer.get("IsTruncated"):
            return
        asked["ContinuationToken"] = answer["NextContinuationToken"]


@cache
def file_system(bucket: str) -> fs.FileSystem:
    """A missing bucket and a wrong key are named here, at its first use."""
    from botocore import UNSIGNED

    refusal, answer = call("list_objects_v2", Bucket=bucket, MaxKeys=1)
    if refusal == "NoSuchBucket":
        raise UserError(f"there is no bucket s3://{bucket}; create it, or correct the name")
    if refusal in BAD_KEYS:  # Mere AccessDenied may be a key that is good for one prefix.
        raise UserError(f"S3 refuses the credentials for s3://{bucket} ({refusal}); renew them")
    ours, headers = client().meta, answer["ResponseMetadata"]["HTTPHeaders"]
    usual = urlsplit(ours.endpoint_url).netloc in (
        "s3.amazonaws.com",
        f"s3.{ours.region_name}.amazonaws.com",
    )
    return fs.S3FileSystem(
        region=headers.get("x-amz-bucket-region", ours.region_name),
        endpoint_override=None if usual else ours.endpoint_url,
        anonymous=ours.config.signature_version is UNSIGNED,
        tls_ca_file_path=os.environ.get("AWS_CA_BUNDLE") or None,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(ATTEMPTS),
        connect_timeout=CONNECT_SECONDS,
        request_timeout=STALL_SECONDS,
        allow_delayed_open=True,  # A small file is then one request, not three.
    )
