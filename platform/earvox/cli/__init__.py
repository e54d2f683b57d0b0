"""The `earvox` command. Each subcommand imports its work only once its options have parsed."""

import logging
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from earvox.cli.align import align
from earvox.cli.demo import demo
from earvox.cli.export import export
from earvox.cli.miniature import miniature
from earvox.cli.report import report
from earvox.cli.run import run
from earvox.cli.score import score
from earvox.cli.serve import serve
from earvox.cli.show import show
from earvox.cli.sweep import sweep
from earvox.cli.synthesize import synthesize
from earvox.cli.train import train
from earvox.cli.train_policy import train_policy
from earvox.cli.translate import translate
from earvox.errors import UserError, printable, stopped_by


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="earvox")
def earvox() -> None:
    """Turn an offline speech translation model into a simultaneous one."""


for command in (
    synthesize,
    align,
    train,
    train_policy,
    sweep,
    run,
    demo,
    translate,
    serve,
    score,
    report,
    export,
    show,
    miniature,
):
    earvox.add_command(command)


def main(arguments: Sequence[str] | None = None) -> None:
    log = logging.getLogger("earvox")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        earvox.main(arguments, "earvox", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(f"{error.format_message()} See --help.", 2)
    except UserError as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(str(stopped_by(error)), 1)
    except click.Abort:
        _fail("interrupted; a job resumes when you run the same command again", 130)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"earvox: {printable(message)}", err=True)
    sys.exit(status)
