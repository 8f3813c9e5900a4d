"""The `bieru` command: arguments and terminal output, and nothing else."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import tyro

from bieru_jax import __version__
from bieru_jax.cli.commands import Evaluate, Predict, Report, Train
from bieru_jax.errors import BieruError

COMMANDS: dict[str, Any] = {
    "train": Train,
    "predict": Predict,
    "evaluate": Evaluate,
    "report": Report,
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments == ["--version"]:
        print(f"bieru {__version__}")
        return
    try:
        command = tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="bieru",
            description=f"Label the emotion of each turn in a conversation. Version {__version__}.",
            args=arguments or ["--help"],
            config=(
                tyro.conf.FlagCreatePairsOff,
                tyro.conf.DisallowNone,
                tyro.conf.UseAppendAction,
            ),
        )
        command()
        sys.stdout.flush()
    except BieruError as error:
        print(f"bieru: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        mend = " Repeat the command with --resume to go on." if arguments[0] == "train" else ""
        print(f"\nbieru: interrupted.{mend}", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
