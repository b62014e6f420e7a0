"""Write README.md from nbs/index.ipynb: its prose, visible code, Markdown outputs and picture."""

import base64
import re
from pathlib import Path

import nbformat

PICTURE = Path("nbs/site/headline.png")


def directive(name: str, source: str) -> str:
    "The text of one of Quarto's directives in a cell."
    [text] = re.findall(rf'^#\| {name}: "(.*)"$', source, re.MULTILINE)
    return text


blocks = []
for cell in nbformat.read("nbs/index.ipynb", as_version=4).cells:
    if cell.cell_type == "markdown":
        blocks.append(cell.source)
    elif not re.search(r"^#\| (hide|echo: false)", cell.source, re.MULTILINE):
        code = re.sub(r"^#\|.*\n", "", cell.source, flags=re.MULTILINE)  # Quarto's directives
        if blocks[-1].startswith("```python"):  # Neighbouring cells make one example
            blocks[-1] = blocks[-1].removesuffix("```") + f"\n{code}\n```"
        else:
            blocks.append(f"```python\n{code}\n```")
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if "text/markdown" in data:
            blocks.append(data["text/markdown"].strip())
        if "image/png" in data:
            PICTURE.write_bytes(base64.b64decode(data["image/png"]))
            blocks.append(f"![{directive('fig-alt', cell.source)}]({PICTURE.as_posix()})")
            blocks.append(f"*{directive('fig-cap', cell.source)}*")

text = "\n\n".join(blocks)
# The README stands one folder above the notebooks, and GitHub knows nothing of Quarto's anchors.
text = re.sub(r"\]\(([\w/]+\.ipynb)(#[\w-]+)?\)", r"](nbs/\1)", text)
Path("README.md").write_text(
    f"<!-- Made from nbs/index.ipynb by `make export`. -->\n\n{text}\n", encoding="utf-8"
)
