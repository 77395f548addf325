"""The `scanwarden credentials` command."""

import sys
from typing import Annotated

import typer
from pydantic import ValidationError

from scanwarden.cli.options import Config, use_settings
from scanwarden.errors import InputError

app = typer.Typer()

_MIN_PASSWORD_LENGTH = 10


@app.command(name="credentials")
def create_credentials(
    name: Annotated[str, typer.Argument(help="The name of the user or program.")],
    reviewer: Annotated[bool, typer.Option("--reviewer", help="Grant write access.")] = False,
    token: Annotated[bool, typer.Option("--token", help="Create a token, for a program.")] = False,
    config: Config = None,
) -> None:
    """Print the settings for a new user or token. The password comes from a prompt or stdin."""
    import tomlkit

    from scanwarden.settings.network import Role, Token, User
    from scanwarden.utils.credentials import generate_token, hash_password, hash_token

    with use_settings(config):
        role = Role.REVIEWER if reviewer else Role.VIEWER
        entry: User | Token
        try:
            if token:
                entry = Token(
                    name=name, role=role, token_hash=hash_token(secret := generate_token())
                )
                print(f"The token, which is stored nowhere: {secret}", file=sys.stderr)
            else:
                entry = User(name=name, role=role, password_hash=hash_password(_read_password()))
        except ValidationError:
            raise InputError("A name has up to 64 letters, digits and the signs . _ - @") from None
        print(f"\n[[http.{'tokens' if token else 'users'}]]")
        print(tomlkit.dumps(entry.model_dump(mode="json")).rstrip())


def _read_password() -> str:
    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    if len(password) < _MIN_PASSWORD_LENGTH:
        raise InputError(f"A password needs at least {_MIN_PASSWORD_LENGTH} characters.")
    return str(password)
