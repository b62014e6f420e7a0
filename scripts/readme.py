"""Write README.md from nbs/index.ipynb: its prose, its visible code and its Markdown outputs."""

import re
from pathlib import Path

import nbformat

blocks = []
for cell in nbformat.read("nbs/index.ipynb", as_version=4).cells:
    if cell.cell_type == "markdown":
        blocks.append(cell.source)
    elif not re.search(r"^#\| (hide|echo: false)", cell.source, re.MULTILINE):
        code = re.sub(r"^#\|.*\n", "", cell.source, flags=re.MULTILINE)  # Quarto's directives
        blocks.append(f"```python\n{code}\n```")
    for output in cell.get("outputs", []):
        if "text/markdown" in output.get("data", {}):
            blocks.append(output.data["text/markdown"].strip())

text = "\n\n".join(blocks)
text = text.replace("```\n\n```python\n", "\n")  # Neighbouring cells make one example
# The README stands one folder above the notebooks, and GitHub knows nothing of Quarto's attributes.
text = re.sub(r"\]\(([\w/]+\.(?:ipynb|svg))(#[\w-]+)?\)(\{fig-alt=.*?\})?", r"](nbs/\1)", text)
Path("README.md").write_text(
    f"<!-- Made from nbs/index.ipynb by `make export`. -->\n\n{text}\n", encoding="utf-8"
)
