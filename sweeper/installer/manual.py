"""`python -m sweeper.installer.manual DIR`: installs the man page and the shell completions under a prefix."""

import os

import click

from sweeper.errors import cause
from sweeper.installer import completion
from sweeper.installer.man_page import man_page
from sweeper.installer.outline import outline
from sweeper.linux.files import replace_file


@click.command()
@click.argument("prefix", metavar="DIR")
def manual(prefix: str) -> None:
    """Write the man page and the bash, zsh and fish completions under DIR/share, and print their paths."""
    if not prefix:
        raise click.UsageError("DIR is empty; name a prefix, like /usr/local")
    top, commands = outline()
    files = {
        "man/man1/sweeper.1": man_page(top, commands),
        "bash-completion/completions/sweeper": completion.bash(commands),
        "zsh/site-functions/_sweeper": completion.zsh(commands),
        "fish/vendor_completions.d/sweeper.fish": completion.fish(commands),
    }
    os.umask(0o022)  # every user's shell reads these
    for name, text in files.items():
        path = os.path.join(prefix, "share", name)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            replace_file(path, text.encode(), 0o644)
        except OSError as error:
            raise click.ClickException(f"cannot write {path} ({cause(error)}); check DIR and its permissions") from None
        click.echo(os.fsencode(path))


if __name__ == "__main__":
    manual()
