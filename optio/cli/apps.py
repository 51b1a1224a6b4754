"""`optio apps` and `optio data`."""

from typer import Typer

app = Typer()
