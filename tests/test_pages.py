"""The site shows the notebooks' stored outputs, and does not run them."""

from pathlib import Path

import nbformat

NOTEBOOKS = Path(__file__).parents[1] / "nbs"


def has_picture(cell):
    kinds = [kind for output in cell.outputs for kind in output.get("data", {})]
    return any(kind.startswith("image/") or kind == "text/html" for kind in kinds)


def test_every_caption_has_its_figure():
    captioned = [
        (path.name, cell)
        for path in NOTEBOOKS.rglob("*.ipynb")
        if ".ipynb_checkpoints" not in path.parts
        for cell in nbformat.read(path, 4).cells
        if cell.cell_type == "code" and "#| fig-cap" in cell.source
    ]
    assert captioned
    assert [name for name, cell in captioned if not has_picture(cell)] == []
