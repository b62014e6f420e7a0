"""What the site publishes about the clone that built it."""

import runpy
import subprocess
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "repository.py"))


@pytest.mark.parametrize(
    "remote",
    [
        "https://example.org/lab/radio",
        "https://example.org/lab/radio.git/",
        "https://name:secret@example.org/lab/radio.git",
        "https://secret@example.org/lab/radio.git?token=secret#secret",
        "git@example.org:lab/radio.git",
        "ssh://git@example.org:2222/lab/radio.git",
    ],
)
def test_a_remote_gives_its_page_and_nothing_else(remote):
    assert SCRIPT["web_address"](remote) == "https://example.org/lab/radio"


@pytest.mark.parametrize(
    "remote",
    [
        "",
        "/srv/radio.git",
        "../radio.org/a:b",
        "file:///srv/radio.git",
        r"C:\clones\radio",
        "alias:lab/radio.git",
        "http://localhost:3000/lab/radio",
        "https://name:sec/ret@example.org/lab/radio",
        "https://first.last/ret@example.org/lab/radio",
    ],
)
def test_a_remote_with_no_page_gives_none(remote):
    assert SCRIPT["web_address"](remote) is None


def test_the_address_is_that_of_this_clone(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert SCRIPT["repository"](tmp_path) is None
    remote = ["remote", "add", "origin", "git@example.org:lab/radio.git"]
    subprocess.run(["git", "-C", tmp_path, *remote], check=True)
    assert SCRIPT["repository"](tmp_path) == "https://example.org/lab/radio"
    (tmp_path / "copy").mkdir()
    assert SCRIPT["repository"](tmp_path / "copy") is None
