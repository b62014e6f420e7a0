"""Give the site its links to the source, if this clone came from a repository that has an address.

Quarto runs this script in _proc/ before it renders, and merges the file that it writes there into
_quarto.yml. Run from anywhere else, it prints the address.
"""

import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import yaml

ROOT = Path(__file__).resolve().parents[1]


def web_address(remote: str) -> str | None:
    "A remote's page, rebuilt from its host and path alone, so that no name or token is published."
    if "://" not in remote:  # As scp writes it: git@host:owner/name.git
        remote = "ssh://" + remote.replace(":", "/", 1) if re.match(r"[^/]+:", remote) else ""
    try:
        parts = urlsplit(remote)
        port = f":{parts.port}" if parts.port and parts.scheme.startswith("http") else ""
    except ValueError:
        return None
    host = parts.hostname or ""
    path = parts.path.strip("/").removesuffix(".git")
    has_domain = re.fullmatch(r"[\w.-]+\.[a-z]{2,}", host)  # Not a drive, an alias or this machine
    if parts.scheme not in ("http", "https", "ssh", "git") or not has_domain:
        return None
    if not re.fullmatch(r"[\w.~/-]+", path):
        return None
    return f"{'http' if parts.scheme == 'http' else 'https'}://{host}{port}/{path}"


def repository(root: Path = ROOT) -> str | None:
    "The page of the remote `origin`. A copy with no history has none, even inside another clone."
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "config", "--get", "remote.origin.url"]
    return web_address(subprocess.run(command, capture_output=True, text=True).stdout.strip())


def main() -> None:
    address = repository()
    if project := os.environ.get("QUARTO_PROJECT_DIR"):
        links = {"repo-url": address, "repo-subdir": "nbs", "repo-actions": ["source", "issue"]}
        settings = {"website": links} if address else {}
        Path(project, "_quarto.yml.local").write_text(yaml.safe_dump(settings), encoding="utf-8")
    else:
        print(address or "This clone has no remote with a web address.")


if __name__ == "__main__":
    main()
