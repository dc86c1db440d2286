"""`queuety completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands and options.

    \b
    bash, in ~/.bashrc:    eval "$(queuety completion bash)"
    zsh, in ~/.zshrc:      eval "$(queuety completion zsh)"
    fish, in config.fish:  queuety completion fish | source
    """
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(ctx.find_root().command, {}, "queuety", "_QUEUETY_COMPLETE").source())
