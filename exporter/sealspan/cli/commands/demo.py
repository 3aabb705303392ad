from pathlib import Path

import click


@click.command("demo")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Leave the demo's store here, to explore. By default it is removed.",
)
def command(data: Path | None) -> None:
    """Play an agent's release against a real receiver, then query and verify it."""
    from sealspan.cli.demo.show import play

    play(data)
