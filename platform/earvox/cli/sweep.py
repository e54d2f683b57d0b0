from typing import Any

import click

from earvox.cli import options
from earvox.cli.score import print_scores
from earvox.comet import DEFAULT_MODEL
from earvox.errors import UserError

_LIST = options.CommaList()


@click.command()
@options.corpus
@click.option("--to", type=_LIST, help="The languages to translate into.")
@click.option("--out", metavar="DIR", help="The output folder. The same command again resumes.")
@options.model
@click.option("--adapter", type=_LIST, help="Adapters' folders; `base` is none.  [default: base]")
@options.wait_policy
@click.option(
    "--protocol",
    type=_LIST,
    help="single-turn, multi-turn.  [default: the adapter's, else single-turn]",
)
@click.option(
    "--policy",
    type=_LIST,
    help=f"{options.POLICIES}; wait-k=3 sets one value."
    "  [default: learned with a wait policy, else confidence]",
)
@click.option(
    "--values", type=_LIST, help="The policy's values.  [confidence: -4,-2,-1,0,1,2,4,6,9]"
)
@click.option("--merge-tail", is_flag=True, help="Join a short last block to the one before.")
@click.option("--lead-in", type=float, metavar="SECONDS", help="Noise at -20 dB before the speech.")
@click.option("--noise", metavar="DIR", help="Recordings for the lead-in.  [default: generated]")
@click.option("--seed", type=int, help="Of the lead-in's noise.  [default: 0]")
@click.option(
    "--calibration", type=int, metavar="N", help="Utterances to calibrate on.  [default: 64]"
)
@click.option(
    "--allow-trained-on", is_flag=True, help="Go on with utterances that an adapter knows."
)
@click.option("--comet", metavar="MODEL", help=f"A COMET checkpoint.  [default: {DEFAULT_MODEL}]")
@click.option("--no-comet", is_flag=True, help="Score without COMET.")
@click.option(
    "--vad/--no-vad",
    default=None,
    help="End sentences at pauses, and keep silence from the model."
    "  [default: for segmented talks, and recordings over 45 s]",
)
@click.option("--endpoint", metavar="URL", help="Decode through `earvox serve`, not a --model.")
@click.option(
    "--streams", type=int, help="Open at once at the endpoint.  [default: half of its limit]"
)
@click.option("--paced", is_flag=True, help="Send the endpoint its audio in real time.")
@options.scale
def sweep(corpora: tuple[str, ...], no_comet: bool, **given: Any) -> None:
    """Measure quality against latency, for every adapter, language, policy and value."""
    if not corpora:
        raise UserError("no corpus was given; name a folder of audio or a manifest")
    options.require(given, to="de", out="runs/sweep")
    if no_comet and given["comet"]:
        raise UserError("give either --comet or --no-comet")
    from earvox.pipelines.sweep_settings import SweepSettings

    given |= {"comet": ""} if no_comet else {}
    settings = SweepSettings.parse(corpora=corpora, **given)
    settings.policies()
    from earvox.pipelines import endpoint_sweep
    from earvox.pipelines import sweep as local
    from earvox.pipelines.cluster import Cluster

    with Cluster() as cluster:
        record, result = (endpoint_sweep.run if settings.endpoint else local.run)(settings, cluster)
    print_scores(result)
    if rejected := record["counts"]["rejected"]:
        click.echo(f"{rejected:,} inputs were left out; see rejected.jsonl beside the report.")
