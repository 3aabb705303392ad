"""The command line. Each module in `commands` is one command, and loads heavy libraries only when it runs."""

import importlib
import io
import logging
import os
import pkgutil
import signal
import sys
from typing import Any

import click

from sealspan.cli import commands
from sealspan.cli.interrupts import interruptible
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.text import printable

# For any other command, status 0 says that a check passed or that work was finished.
_ONLY_PRINT = ("sql", "actions", "why", "redact")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        # A trailing underscore lets a command be named like a Python keyword.
        return sorted(module.name.removesuffix("_") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(commands.__path__):
            if module.name.removesuffix("_") == cmd_name:
                command: click.Command = importlib.import_module(f"{commands.__name__}.{module.name}").command
                return command
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with interruptible():
                result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:  # The reader, such as `head`, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0 if ctx.invoked_subcommand in _ONLY_PRINT else 128 + signal.SIGPIPE)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        except click.Abort:
            click.echo("Nothing was done.", err=True)
            ctx.exit(2)
        except (SealspanError, OSError) as error:
            message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
            click.echo("error: " + "\n".join(map(printable, str(message).split("\n"))), err=True)
            ctx.exit(1 if isinstance(error, CheckFailedError) else 2)
        except click.ClickException, click.exceptions.Exit:
            raise
        except Exception:  # Exit status 1 is kept for evidence that failed.
            logging.exception("sealspan met a fault of its own")
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="sealspan")
def main() -> None:
    """An audit trail for what AI agents really do.

    Exit status: 0 fine, 1 the evidence or the check failed, 2 could not run.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Senders' text must print in any locale.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("sealspan").setLevel(logging.INFO)
