"""The `ice-nb` command."""

from ice_nb.cli.main import app as app
