"""Write the API reference's entries from the package's signatures, comments and docstrings.

A page in nbs/reference/api/ holds only a heading for each name and an example under it. Quarto runs
this script in _proc/ before it renders, and the entries go into the copies of the pages there.
Run from anywhere else, it lists what the reference lacks:

    python scripts/api_reference.py

The comments are read by `docments`, as in nbdev's `show_doc`. We lay them out ourselves because
`show_doc` neither links types nor lists fields, and quartodoc reads only docstrings.
"""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nbformat
from fastcore.docments import docments

import ice_nb
from ice_nb import correlated, detection
from ice_nb.experiment.store import ARCHITECTURES
from ice_nb.training.optimizers import Recipe

NOTEBOOKS = Path(__file__).resolve().parents[1] / "nbs"
# By the name that the examples give each.
PACKAGES = {"ice": ice_nb, "correlated": correlated, "detection": detection}
# Public classes that callers are handed, and do not build.
HANDED = {"Allocation", "Detection", "Distortion", "NoSlotFound", "Spectrum"}
HEADING = re.compile(r"## `(\w+)`")
MISSING = "[No description]{.missing}"  # The browser check fails on this class
SIGNATURE_COLUMNS = 88

# The names that an argument takes, and where the package keeps them. A bare key is any function's.
VALID_NAMES = {
    "constellation": ["ice_nb.signals:_NAMED"],
    "baseline.name": ["ice_nb.receivers.exact:BASELINES", "ice_nb.receivers.exact:CLASSICAL"],
    "load.source": ["ice_nb.experiment.store:shipped"],
    "scenario.name": ["ice_nb.links.link:SCENARIOS"],
    "train.model": ["ice_nb.experiment.training:PRESETS"],
    "train.start_from": ["ice_nb.experiment.store:shipped"],
    "train_attention.model": ["ice_nb.correlated.attention:MODELS"],
}
OTHER_TYPES = {
    "DataFrame": "https://pandas.pydata.org/docs/reference/api/pandas.DataFrame.html",
    "Figure": "https://matplotlib.org/stable/api/figure_api.html",
    "Generator": "https://pytorch.org/docs/stable/generated/torch.Generator.html",
    "Path": "https://docs.python.org/3/library/pathlib.html",
    "Tensor": "https://pytorch.org/docs/stable/tensors.html",
    "device": "https://pytorch.org/docs/stable/tensor_attributes.html#torch.device",
    "ndarray": "https://numpy.org/doc/stable/reference/arrays.ndarray.html",
}

# Each public name, as a caller writes it, and what it stands for.
CALLS = {name: f"{short}.{name}" for short, package in PACKAGES.items() for name in package.__all__}
PUBLIC = {name: getattr(package, name) for package in PACKAGES.values() for name in package.__all__}
# No two classes of the package share a name.
CLASSES = {
    name: value
    for module_name, module in list(sys.modules.items())
    if module_name.startswith("ice_nb.")
    for name, value in vars(module).items()
    if inspect.isclass(value) and value.__module__ == module_name
}
# The page of each name that has an entry.
PAGES = {
    heading[1]: path.relative_to(NOTEBOOKS).as_posix()
    for path in sorted(NOTEBOOKS.glob("reference/api/*.ipynb"))
    for cell in nbformat.read(path, as_version=4).cells
    if (heading := HEADING.match(cell.source))
}


def source_page(thing: Any) -> str:
    "The notebook that exports a function or a class."
    module = Path(inspect.getfile(inspect.unwrap(thing))).read_text(encoding="utf-8")
    return re.search(r"File to edit: \S*?nbs/(\S+\.ipynb)", module)[1]


def address(name: str) -> str | None:
    "Where a type is described: in its entry, on the page that defines it, or in another manual."
    if name in PAGES:
        return f"/{PAGES[name]}#{name}"
    if name in CLASSES:
        return f"/{source_page(CLASSES[name])}"
    return OTHER_TYPES.get(name)


def type_text(annotation: Any) -> str:
    "An annotation with no module names and no quotes, or nothing if it says nothing."
    if annotation in (Any, inspect.Parameter.empty):
        return ""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"ForwardRef\((.*?)\)", r"\1", text)
    text = re.sub(r"\b(?:\w+\.)+(?=\w)", "", text)
    return text if "Literal" in text else text.replace("'", "")


def linked_type(annotation: Any) -> str:
    "An annotation as Markdown, with a link on each type that has an address."

    def link(word: re.Match[str]) -> str:
        target = address(word[0])
        return f"[{word[0]}]({target})" if target else word[0]

    text = re.sub(r"[][|'.]", r"\\\g<0>", type_text(annotation))
    return "[" + re.sub(r"\w+", link, text) + "]{.type}" if text else ""


def sentence(comment: str | None) -> str:
    "A comment or a docstring on one line, with strings as code and no note to a linter."
    text = re.sub(r"#? *(noqa|type: ignore).*", "", comment or "")
    text = " ".join(text.split())
    text = re.sub(r'(`.*?`)|"[^"]+"', lambda found: found[1] or f"`{found[0]}`", text)
    return text if not text or text.endswith((".", "?")) else f"{text}."


def valid_names(owner: str, argument: str) -> str:
    "The sentence that lists the names that an argument takes, if it takes names."
    names = []
    for place in VALID_NAMES.get(f"{owner}.{argument}", VALID_NAMES.get(argument, [])):
        found = pkgutil.resolve_name(place)
        names += found() if callable(found) else found
    listed = ", ".join(f'`"{name}"`' for name in names)
    return f" [Names: {listed}.]{{.names}}" if names else ""


def item(label: str, annotation: Any, description: str) -> str:
    "One argument, attribute or result, as an item of a definition list."
    return f"{label} {linked_type(annotation)}\n:   {description or MISSING}\n"


def signature(call: str, thing: Any) -> str:
    "The call with its defaults, without `self` and the types."
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = str(inspect.Signature(parameters))
    text = re.sub(r"<[^=]*>", "...", text)  # A default that is a function or is made by one
    if len(call + text) > SIGNATURE_COLUMNS:
        text = "(\n    " + re.sub(r", (?=\*|\w+[=,]|[a-z_]\w*$)", ",\n    ", text[1:-1]) + ",\n)"
    return f"```{{.python .signature}}\n{call}{text}\n```"


def arguments(name: str, thing: Any) -> Iterator[str]:
    "The items for the arguments of a function or a class, and for a function's result."
    comments = docments(inspect.unwrap(thing), args_kwargs=True)
    whole = inspect.signature(thing)
    for argument, parameter in whole.parameters.items():
        if argument in ("self", "cls"):
            continue
        description = sentence(comments.get(argument)) or MISSING
        yield item(f"`{argument}`", parameter.annotation, description + valid_names(name, argument))
    if not inspect.isclass(thing) and whole.return_annotation not in (None, "None"):
        result = f"Returns {linked_type(whole.return_annotation)}"
        comment = sentence(comments.get("return"))
        if comment:
            yield f"{result}\n:   {comment}\n"
        elif type_text(whole.return_annotation):
            yield result


def training_settings() -> Iterator[str]:
    "What `train` takes as further keywords: how to optimise, and the sizes of each architecture."
    yield "**Settings** of the optimiser. A preset may change any default."
    comments = docments(Recipe)
    for field in fields(Recipe):
        if field.name not in inspect.signature(PUBLIC["train"]).parameters:
            yield item(
                f"`{field.name}={field.default!r}`", field.type, sentence(comments[field.name])
            )
    links = [f"[{name}](/{source_page(kind.config)})" for name, kind in ARCHITECTURES.items()]
    yield (
        f"The sizes are the fields of each architecture's configuration: {', '.join(links)}. "
        f"[The presets](/{source_page(PUBLIC['train'])}) also set `curriculum` and `vary`."
    )


def members(cls: type) -> dict[str, Any]:
    "A class's documented methods and properties, but for those that another entry shows."
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if base is not cls and (base.__name__ in PAGES or base.__name__ not in CLASSES):
            break
        for name, member in vars(base).items():
            found.setdefault(name, member)
    kinds = (property, cached_property, classmethod, staticmethod)
    return {
        name: member
        for name, member in found.items()
        if (name == "__call__" or not name.startswith("_"))
        and (inspect.isfunction(member) or isinstance(member, kinds))
        and member.__doc__
        and name not in inspect.get_annotations(cls)
    }


def attributes(cls: type, built_by_caller: bool) -> Iterator[str]:
    "The items for a class's fields and properties. A field that is an argument is not repeated."
    given = [field.name for field in fields(cls) if field.init] if is_dataclass(cls) else []
    comments = docments(cls) if given else {}
    for name, annotation in inspect.get_annotations(cls).items():
        if name.startswith("_") or (name in given and built_by_caller):
            continue
        # `docments` reads arguments only.
        declared = re.search(
            rf"((?:^    #.*\n)*)^    {name}:[^#\n]*(.*)", inspect.getsource(cls), re.M
        )
        comment = comments.get(name) or (declared[2] or declared[1]).replace("#", "")
        yield item(f"`.{name}`", annotation, sentence(comment))
    for name, member in members(cls).items():
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            result = inspect.signature(getter).return_annotation
            yield item(f"`.{name}`", result, sentence(member.__doc__))


def methods(cls: type) -> Iterator[str]:
    "A heading, a signature, a description and the arguments of each documented method."
    for name, member in members(cls).items():
        if not isinstance(member, property | cached_property):
            method = getattr(cls, name)
            title = f"{cls.__name__}.{name}"
            yield f"### `{title}` {{#{title}}}"
            yield signature(title, method)
            yield inspect.getdoc(method)
            yield from arguments(title, method)


def summary(thing: Any) -> str:
    "The docstring. A dataclass that has none is given its signature as one, which does not count."
    text = inspect.cleandoc(thing.__doc__ or "")
    return MISSING if not text or text.startswith(f"{thing.__name__}(") else text


def entry(name: str) -> tuple[str, str]:
    "The Markdown that goes above a name's example, and the Markdown that goes below it."
    thing = PUBLIC.get(name) or CLASSES[name]
    bases = [base.__name__ for base in getattr(thing, "__mro__", [])[1:] if base.__name__ in PAGES]
    kind = f" It is a kind of [`{bases[0]}`]({address(bases[0])})." if bases else ""
    above = [f"{summary(thing)}{kind} [Source](/{source_page(thing)})"]
    called = name in PUBLIC and name not in HANDED and bool(inspect.signature(thing).parameters)
    if called:
        above += [signature(CALLS[name], thing), *arguments(name, thing)]
    if name == "train":
        above += training_settings()
    if not inspect.isclass(thing):
        return "\n\n".join(above), ""
    if listed := list(attributes(thing, called)):
        above += ["**Attributes**", *listed]
    return "\n\n".join(above), "\n\n".join(methods(thing))


def generated(text: str) -> nbformat.NotebookNode:
    "A Markdown cell that `cells_by_hand` leaves out, so that a second render starts afresh."
    return nbformat.v4.new_markdown_cell(text, metadata={"generated": True})


def cells_by_hand(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [cell for cell in notebook.cells if not cell.metadata.get("generated")]


def fill_page(path: Path) -> None:
    "Put each name's entry around its example."
    notebook = nbformat.read(path, as_version=4)
    cells = []
    below = ""
    for cell in cells_by_hand(notebook):
        if heading := HEADING.match(cell.source):
            name = heading[1]
            cell.source = f"{heading[0]} {{#{name}}}"
            cells += [generated(below), cell]
            above, below = entry(name)
            cells.append(generated(f"{above}\n\n**Example**"))
        else:
            cells.append(cell)
    notebook.cells = [cell for cell in [*cells, generated(below)] if cell.source]
    nbformat.write(notebook, path)


def fill_index(path: Path) -> None:
    "List every name with the first sentence of its docstring, page by page."
    lines = []
    for page in dict.fromkeys(PAGES.values()):
        title = nbformat.read(NOTEBOOKS / page, as_version=4).cells[0].source.splitlines()[0]
        lines += ["", f"#{title}", "", "| Name | What it is |", "| --- | --- |"]
        for name in [name for name in PAGES if PAGES[name] == page]:
            first = sentence(summary(PUBLIC.get(name) or CLASSES[name])).split(". ")[0]
            lines.append(f"| [`{name}`]({address(name)}) | {sentence(first)} |")
    lines += [f"\n[`{name}` has no entry]{{.missing}}" for name in PUBLIC if name not in PAGES]
    notebook = nbformat.read(path, as_version=4)
    notebook.cells = [*cells_by_hand(notebook), generated("\n".join(lines))]
    nbformat.write(notebook, path)


def gaps() -> Iterator[str]:
    "Each public name with no entry, and each part of an entry with no description."
    for name in PUBLIC:
        if name not in PAGES:
            yield f"{name}: needs a heading and an example in nbs/reference/api/"
    for name in PUBLIC | PAGES:
        thing = PUBLIC.get(name) or CLASSES[name]
        for part in re.split(r"^### `", "\n".join(entry(name)), flags=re.M):
            owner = re.match(rf"{name}\.\w+|", part)[0] or name
            bare = re.findall(rf"^`([\w.]+)`.*\n: +{re.escape(MISSING)}", part, flags=re.M)
            if part.startswith(MISSING):
                bare.insert(0, "the docstring")
            if bare:
                yield f"nbs/{source_page(thing)}: {owner}: describe {', '.join(bare)}"


def main() -> None:
    if project := os.environ.get("QUARTO_PROJECT_DIR"):
        if Path(project).resolve() == NOTEBOOKS:
            sys.exit("Build the site with `make docs`, which renders a copy of nbs/.")
        for page in set(PAGES.values()):
            fill_page(Path(project, page))
        fill_index(Path(project, "reference/api.ipynb"))
    else:
        found = sorted(gaps())
        print(*found, f"{len(PAGES)} entries; gaps: {len(found)}", sep="\n")
        sys.exit(bool(found))


if __name__ == "__main__":
    main()
