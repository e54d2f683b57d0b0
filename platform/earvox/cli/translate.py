import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from earvox.cli import options
from earvox.errors import BadRecord, UserError

if TYPE_CHECKING:
    import numpy as np

    from earvox.records import Step
    from earvox.translator import Stream


@click.command()
@click.argument("file", metavar="FILE|-")
@click.option("--to", help="The language to translate into.")
@options.model
@click.option("--adapter", metavar="DIR", help="A LoRA adapter. It knows its base and protocol.")
@options.decoding
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl", "srt", "vtt"]),
    default="text",
    show_default=True,
)
def translate(file: str, form: str, **given: Any) -> None:
    """Translate a recording or a pipe as it arrives, printing text once it is final.

    \b
    ffmpeg -i talk.mp4 -f wav - | earvox translate - --to de
    arecord -f S16_LE -r 16000 | earvox translate - --to de
    """
    options.require(given, to="de")
    from earvox.languages import language_code, target_code
    from earvox.policies import make_policy

    target_code(given["to"])
    language_code(given["source"] or "en")
    if given["policy"]:
        make_policy(given["policy"], given["value"])
    from earvox.audio.live import ReadAhead
    from earvox.engines import engine_for
    from earvox.output import write_steps
    from earvox.translator import Translator

    given = {name: value for name, value in given.items() if value is not None}
    given["engine"] = engine_for(given.get("engine", "auto"), [given.get("policy")])
    parts = "model", "adapter", "wait_policy", "engine", "device"
    loading = {name: given.pop(name, None) for name in parts}
    try:
        chunks = ReadAhead(_open(file))
        translator = Translator(**loading)
        chunks.wait_for_audio()
        steps = _steps(translator.session(**given), chunks.pieces())
        write_steps(steps, form, given["to"], sys.stdout)
    except BadRecord as reason:
        hint = "; a pipe has to carry a container, as with ffmpeg -f wav" if file == "-" else ""
        raise UserError(f"{'standard input' if file == '-' else file}: {reason}{hint}") from reason


def _open(file: str) -> BinaryIO:
    from earvox import storage, uris

    if file == "-":
        if sys.stdin.isatty():
            raise UserError("nothing is piped to standard input; pipe audio in, or name a file")
        # Not sys.stdin, whose lock a thread that waits for audio would still hold at exit.
        return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    try:
        return storage.open_binary(uris.absolute(file))
    except OSError as error:
        raise UserError(
            f"cannot read {file} ({error.strerror or error}); check the path"
        ) from error


def _steps(stream: "Stream", chunks: "Iterator[np.ndarray]") -> "Iterator[Step]":
    """Ctrl-C ends the audio and finishes the sentence. So does a file that turns bad halfway."""
    try:
        for chunk in chunks:
            yield from stream.push(chunk)
    except KeyboardInterrupt:
        pass
    except BadRecord:
        yield from stream.finish()
        raise
    yield from stream.finish()
