from typing import Any

import click

from earvox.cli import options


@click.command()
@options.model
@click.option(
    "--adapter",
    type=options.CommaList(),
    help="Adapters, each DIR or NAME=DIR. The first is the default; it may be `base`.",
)
@click.option("--to", help="The language for clients that name none.")
@options.decoding
@click.option("--host", help="Any but loopback needs EARVOX_API_KEY.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="[default: 8000]")
@click.option("--allow-origin", type=options.CommaList(), help="Other sites whose pages may call.")
@click.option("--min-replicas", type=int, help="Of the decoder.  [default: 1]")
@click.option("--max-replicas", type=int, help="[default: as many as fit]")
@click.option("--tensor-parallel", type=int, help="GPUs for each vLLM replica.  [default: 1]")
@click.option(
    "--streams-per-replica",
    type=int,
    help="More start another replica.  [default: 128 on a GPU; on a CPU 64, or 8 for Whisper]",
)
@click.option("--max-streams", type=int, help="More are refused.  [default: 4 times all replicas']")
@click.option(
    "--scale-down-seconds", type=float, help="That a spare replica stays.  [default: 300]"
)
@click.option("--idle-seconds", type=float, help="That a client may be silent.  [default: 300]")
@click.option("--drain-seconds", type=float, help="That streams get at shutdown.  [default: 15]")
def serve(**given: Any) -> None:
    """Serve live translation over sockets, uploads and a page."""
    from earvox.serving.settings import ServeSettings

    settings = ServeSettings.parse(**given)
    from earvox.serving import app

    app.run(settings, lambda url: click.echo(f"Serving at {url}"))
