"""Things that a reader does with the site. Each is given a fresh tab, and yields its faults."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from playwright.sync_api import Locator, Page
from repository import repository

from site_checks.pages import PHONE, RAW_TEX, matches

# What a reader types, and what the address of the first result must hold.
WANTED = {
    "DMRS": "#Grid",
    "DM-RS": "#Grid",
    "CFO": "#FrequencyOffset",
    "phase noise": "#PhaseNoise",
    "install": "/index.html",
}
# All that the explorer shows: the values of its controls, and its drawing.
EXPLORER = """() => {
  const controls = [...document.querySelectorAll("#explorer :is(select, input)")];
  const values = controls.map(control => [control.value, control.checked]);
  return JSON.stringify(values) + document.querySelector("#explorer > svg").innerHTML;
}"""
# Once an enlarged figure has loaded: whether its caption begins below it.
ENLARGED = """() => {
  const [image, caption] = ["img", ".gslide-description"].map(
    part => document.querySelector(`.gslide.current.loaded ${part}`)?.getBoundingClientRect());
  return image?.height && {apart: caption.top >= image.bottom - 1};
}"""


def search(page: Page, words: str) -> Locator:
    "The links that a search for `words` gives, once they are there."
    page.locator(".aa-Input:visible").first.fill(words)
    asked = f"[href*='q={words}#'], [href$='q={words}']"
    page.locator(f".aa-Panel a.search-result-link:is({asked})").first.wait_for()
    return page.locator(".aa-Panel a.search-result-link")


def follow_a_search(page: Page, base: str) -> Iterator[str]:
    "Search from a sub-folder for a word that stands in a formula, and open that formula's page."
    page.goto(f"{base}reference/notation.html")
    search(page, "LLR").and_(page.locator("[href*='02_signals']")).first.click()
    page.wait_for_url("**/02_signals.html*")
    page.locator("main mark").first.wait_for(state="attached")
    formulas = page.locator(".formula[data-tex*=LLR]")
    if not formulas.count():
        yield "02_signals has no formula with LLR in it: give this check another word"
    faults = page.evaluate("checks.content().faults")
    yield from (fault for fault in faults if fault.startswith(("maths", "KaTeX")))


def read_the_snippets(page: Page, base: str) -> Iterator[str]:
    "Snippets are cut from the index. Its text holds code too, where a backslash is at home."
    for record in page.request.get(f"{base}search.json").json():
        text = f"{record['title']} {record['section']} {record['text']}"
        prose = re.sub(r"""\b[rfb]*("|').*?\1|("|').*?\2""", "", text)
        for quote in matches(r"\\(?:\(|\[|frac|math|sum|text|sigma)", prose):
            yield f"raw TeX in a snippet of {record['href']}: {quote}"


def enlarge_a_figure(page: Page, base: str) -> Iterator[str]:
    "Enlarge a plot whose caption holds a formula."
    page.goto(f"{base}12_sat_rate.html")
    page.locator("figure:has(figcaption .formula) a.lightbox").first.click()
    caption = page.locator(".gslide.current .gslide-title").inner_text()
    yield from (f"raw TeX in the caption: {quote}" for quote in matches(RAW_TEX, caption))


def look_up_every_name(page: Page, base: str) -> Iterator[str]:
    "A search for a name in the API's index gives that name's entry first."
    page.goto(f"{base}reference/api.html")
    names = page.locator("main td:first-child a").all_inner_texts()
    for name in [*names, "Receiver.detect"]:
        first = search(page, name).first.get_attribute("href")
        if "reference/api/" not in first or not first.endswith(f"#{name}"):
            yield f"a search for {name} gives {first} first"


def look_up_topics(page: Page, base: str) -> Iterator[str]:
    "The field's abbreviations, however they are spelled, lead to the page that a user needs."
    page.goto(f"{base}reference/api.html")
    for words, wanted in WANTED.items():
        first = search(page, words).first.evaluate("link => link.href")
        if wanted not in first:
            yield f"a search for {words} gives {first.removeprefix(base)} first"


def read_the_reference(page: Page, base: str) -> Iterator[str]:
    "Each entry is in the contents and has an example. Types are links, and names are listed."
    page.goto(f"{base}reference/api.html")
    links = page.locator("main td:first-child a").evaluate_all("links => links.map(a => a.href)")
    shown = set()
    for address in dict.fromkeys(link.partition("#")[0] for link in links):
        page.goto(address)
        for entry in page.locator("main section.level2").all():
            name = entry.get_attribute("id")
            if not page.locator(f"#TOC a[href$='#{name}']").count():
                yield f"{name} is not in its page's contents"
            if not entry.locator(".cell-code:visible").count():
                yield f"{name} has no example in view"
        shown |= set(page.locator(".type a, .names code").all_inner_texts())
        if (
            page.locator("#train").count()
            and not page.locator("#train dt", has_text="learning_rate").count()
        ):
            yield "the entry of train does not list its settings"
    for wanted in ["Link", "Tensor", '"16qam"', '"predictive"', '"universal"', '"time-varying"']:
        if wanted not in shown:
            yield f"{wanted} is neither a linked type nor a listed name"


def copy_the_example(page: Page, base: str) -> Iterator[str]:
    "The Python in view on the landing page runs when copied, and its source is at the remote."
    page.goto(base)
    code = "\n".join(page.locator("main pre.python:visible").all_inner_texts())
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True
        )
    if done.returncode or not code:
        yield f"the example fails when copied: {done.stderr[-200:]}"
    links = page.locator(".toc-actions a").evaluate_all("links => links.map(a => a.href)")
    address = repository()
    if bool(links) != bool(address) or not all(link.startswith(f"{address}/") for link in links):
        yield f"the links to the source are {links}, and the git remote's address is {address}"


def explore_and_come_back(page: Page, base: str) -> Iterator[str]:
    "Each menu of the explorer changes the drawing, and Back shows what was left."
    page.goto(f"{base}explore.html")
    drawing = page.locator("#explorer > svg")
    for menu in ("link", "context", "measure"):
        before = drawing.inner_html()
        page.select_option(f"#explorer select[name={menu}]", index=1)
        if drawing.inner_html() == before or "NaN" in drawing.inner_html():
            yield f"choosing another {menu} drew nothing new"
    page.locator("#explorer [type=checkbox]").first.uncheck()
    page.mouse.move(0, 0)
    left = page.evaluate(EXPLORER)
    page.goto(f"{base}reference/notation.html")
    page.go_back()
    if page.evaluate(EXPLORER) != left:
        yield "after Back, the menus or the plot are not as they were left"


def cross_the_explorer(page: Page, base: str) -> Iterator[str]:
    "A mouse moves the marker while its button is down, and at no other time."
    page.goto(f"{base}explore.html")
    drawing = page.locator("#explorer > svg")
    slider = page.locator("#explorer [type=range]")
    before = slider.input_value()
    drawing.hover(position={"x": 700, "y": 100})
    if slider.input_value() != before:
        yield "a mouse that crosses the plot moves the marker"
    page.mouse.down()
    drawing.hover(position={"x": 5, "y": 100})
    page.mouse.up()
    drawing.hover(position={"x": 700, "y": 100})
    if slider.input_value() != "0":
        yield "a drag does not leave the marker where it ended"


def read_on_a_phone(page: Page, base: str) -> Iterator[str]:
    "The training table shows its gap, columns stand apart, and no caption covers its figure."
    page.set_viewport_size(PHONE | {"height": 560})  # What a browser's bars leave of the screen
    page.goto(f"{base}06_train.html")
    gap = page.locator("main thead th", has_text=re.compile("^gap$")).first.bounding_box()
    if gap["x"] + gap["width"] > PHONE["width"]:
        yield "the training table's gap is off the screen"
    page.goto(base)
    padding = "cell => parseFloat(getComputedStyle(cell).paddingLeft)"
    if page.locator("main td + td").first.evaluate(padding) < 10:
        yield "the columns of the landing page's table run together"
    # The lightbox knows a phone by its touch screen, which every tab here has.
    page.locator("a.lightbox").first.click()
    if not page.wait_for_function(ENLARGED).json_value()["apart"]:
        yield "an enlarged figure's caption covers it"


def touch_the_explorer(page: Page, base: str) -> Iterator[str]:
    "A tap moves the marker, and so does a finger that slides."
    page.set_viewport_size(PHONE)
    page.goto(f"{base}explore.html")
    drawing = page.locator("#explorer > svg")
    slider = page.locator("#explorer [type=range]")
    drawing.scroll_into_view_if_needed()
    box = drawing.bounding_box()
    right = box["x"] + box["width"] - 14
    height = box["y"] + box["height"] / 2
    page.touchscreen.tap(right, height)
    if slider.input_value() != slider.get_attribute("max"):
        yield "a tap does not move the marker"
    # Playwright can only tap, so the slide goes through Chromium's own protocol.
    chromium = page.context.new_cdp_session(page)
    path = [{"x": x, "y": height} for x in range(int(right), int(box["x"]), -20)]
    chromium.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": path[:1]})
    for point in path[1:]:
        chromium.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [point]})
    chromium.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    if slider.input_value() != "0":
        yield "a sliding finger does not move the marker"


USES = [
    follow_a_search,
    read_the_snippets,
    enlarge_a_figure,
    look_up_every_name,
    look_up_topics,
    read_the_reference,
    copy_the_example,
    explore_and_come_back,
    cross_the_explorer,
    touch_the_explorer,
    read_on_a_phone,
]
