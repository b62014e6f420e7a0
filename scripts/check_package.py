"""Install the package as a user would, outside the checkout and with no nbdev, and use it there.

The wheel is built from the working tree. The second install is from a git URL, so it is of the last
commit. With --installed, use the package that is already installed: that works on any system.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
AWKWARD = "données d'été"  # A folder's name

FROM_PYTHON = """
import importlib, importlib.util, pathlib, pkgutil, sys
import ice_nb as ice
from ice_nb.experiment.store import shipped

home = pathlib.Path(ice.__file__).parent
assert home.is_relative_to(sys.prefix) and (home / "py.typed").exists(), home
assert not any(map(importlib.util.find_spec, ["nbdev", "fastcore", "IPython", "h5py", "sigmf"]))
for module in pkgutil.walk_packages(ice.__path__, "ice_nb."):
    importlib.import_module(module.name)
assert sorted(shipped()) == sys.argv[1:] and all(ice.load(name) for name in shipped()), shipped()

link = ice.scenario("time-invariant", snr_db=10)
ice.train(link, "runs/python", steps=64, batch_size=32, progress=False)
mine = ice.load("runs/python")
assert ice.evaluate({"mine": mine}, link, frames=50, by_position=False).accuracy.min() > 0.8
frames = link.sample(20, seed=0)
for detect in (mine.detect, ice.detect):
    found = detect(frames.y, frames.x[:, :2], "qpsk")
    assert (found.symbols == frames.symbols[:, 2:]).float().mean() > 0.95
"""
FROM_THE_COMMAND = [
    "models",
    "train time-invariant --snr-db 10 --steps 64 --set batch_size=32 --test-frames 20 --run-dir r",
    "evaluate r --frames 20",
    "simulate time-invariant --snr-db 10 --frames 20 -o frames.mat",
    "detect frames.mat --constellation qpsk -o frames.npz",
    "simulate --slots 2 --snr-db 20 -o slots.mat",
    "detect slots.mat --constellation qpsk -o slots.npz --plot slots.png",
]
COMPARE = """
import numpy, scipy.io
for name in ("frames", "slots"):
    assert (numpy.load(f"{name}.npz")["bits"] == scipy.io.loadmat(name)["bits"]).mean() > 0.95
"""
NEEDS_AN_EXTRA = {
    "detect capture.sigmf-meta -c qpsk -o found.npz": "files",
    "train --steps 1 --tensorboard -q": "tensorboard",
}


def readme_examples() -> str:
    "One program that runs the README's Python blocks and `ice-nb` lines, in their order."
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    parts = ["import subprocess"]
    kinds = set()
    for language, block in re.findall(r"^``` ?(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            parts.append(block)
            kinds.add("python")
            continue
        for line in re.findall(r"^ice-nb .*", block.replace("\\\n", ""), re.MULTILINE):
            parts.append(f"subprocess.run({line!r}, shell=True, check=True)")
            kinds.add("command")
    if len(kinds) < 2:
        raise SystemExit("README.md must hold examples in Python and of ice-nb")
    return "\n".join(parts)


def step(title: str, words: list, folder: Path, status: int = 0) -> str:
    "Run a command, and stop with its output unless it exits with `status`."
    started = time.monotonic()
    folder.mkdir(exist_ok=True)
    done = subprocess.run(
        words,
        cwd=folder,
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode != status:
        raise SystemExit(f"{done.stdout}\nFAILED with status {done.returncode}: {title}")
    print(f"{time.monotonic() - started:4.0f} s  {title}", flush=True)
    return done.stdout


def use_from_python(folder: Path, python: str = "python") -> None:
    "Import every module, load every shipped model, and train and detect."
    weights = ROOT / "ice_nb" / "weights"
    models = sorted(path.name for path in weights.iterdir() if path.is_dir())
    step("use it from Python", [python, "-c", FROM_PYTHON, *models], folder)


def use(folder: Path, python: str = "python") -> None:
    "Train and detect, from Python and from the command."
    use_from_python(folder, python)
    for line in FROM_THE_COMMAND:
        step(f"ice-nb {line}", ["ice-nb", *line.split()], folder)
    step("compare the bits", [python, "-c", COMPARE], folder)


def do_without_extras(folder: Path) -> None:
    "See that what needs an extra names the command that installs it."
    (folder / "capture.sigmf-meta").write_text("{}")
    for line, extra in NEEDS_AN_EXTRA.items():
        message = step(f"do without the extra {extra}", ["ice-nb", *line.split()], folder, status=1)
        if not re.fullmatch(rf"Error: .*pip install .*\[{extra}\].*\n", message):
            raise SystemExit(
                f"{message}\nFAILED: the error must be one line that names the install command"
            )


def copy_source(folder: Path) -> None:
    "Copy the files that git does not ignore, so that no stale build folder comes along."
    listing = ["git", "ls-files", "-zco", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


def main(work: Path) -> None:
    copy_source(work / "source")
    venv.create(work / "env", symlinks=True)
    os.environ.pop("PYTHONPATH", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command would compile PyTorch.
    os.environ["PATH"] = f"{work / 'env' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    pip = [sys.executable, "-m", "pip", "--python", work / "env" / "bin" / "python"]
    install = [*pip, "install", "--no-compile", "--constraint", ROOT / "requirements-dev.txt"]

    step("build the wheel", [*pip, "wheel", "--no-deps", work / "source"], work / "dist")
    shutil.rmtree(work / "source")
    step("install it", [*install, *(work / "dist").glob("*.whl")], work)
    use(work / AWKWARD)
    do_without_extras(work / AWKWARD)
    step("run the README's examples", ["python", "-c", readme_examples()], work / "readme")

    step("uninstall it, and keep its dependencies", [*pip, "uninstall", "--yes", "ice_nb"], work)
    step("see that it is gone", ["python", "-c", "import ice_nb"], work, status=1)
    step("install it from a git URL", [*install, f"git+{ROOT.as_uri()}"], work)
    use_from_python(work / "git")
    step("ice-nb models", ["ice-nb", "models"], work / "git")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["--installed"]:
            use(Path(scratch, AWKWARD), sys.executable)
        else:
            main(Path(scratch).resolve())
