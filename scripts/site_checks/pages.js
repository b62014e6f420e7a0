// What pages.py asks of an open page.
(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];

  // A line of the report for each element that matches `selector` and `test`.
  function report(what, selector, test = () => true) {
    return all(selector).filter(test).map(element => {
      const named = element.closest("[data-tex]")?.dataset.tex ?? element.closest("figure")?.textContent;
      const text = (named || element.textContent || element.src || "").replace(/\s+/g, " ").trim();
      return `${what}: ${text.slice(0, 100)}`;
    });
  }

  const overflows = element => element.scrollWidth > element.clientWidth + 1;
  const saysItScrolls = element => getComputedStyle(element, "::after").content.includes("Scroll");

  function content() {
    const prose = document.querySelector("main").cloneNode(true);
    all("pre, code, script, style, .formula", prose).forEach(element => element.remove());
    return {
      prose: prose.textContent,
      outputs: all(".cell-output").map(element => element.textContent).join("\n"),
      enlarged: all("a.lightbox").map(link => link.title).join("\n"),
      solutions: all("#exercises details:not([open]) > summary").filter(fold => fold.textContent === "Solution").length,
      ids: all("[id]").map(element => element.id),
      links: all("a[href]").map(link => link.href),
      sidebar: all("#quarto-sidebar a[href]").map(link => link.href),
      faults: [
        ...report("maths not rendered", ".formula, .math", formula => !formula.querySelector(".katex")),
        ...report("KaTeX error", '.katex-error, .katex mstyle[mathcolor="#cc0000"]'),
        ...report("stored warning", ".cell-output-stderr, .cell-output-error"),
        ...report("figure with no stored output", "figure.quarto-float-fig", f => !f.querySelector("img, svg")),
        ...report("a line that starts with a reference became a list", "main ol.example"),
        ...report("answer outside its fold", "#exercises .cell:has(summary) .cell-output", output => !output.closest("details")),
        ...report("broken image", "img", image => !image.naturalWidth),
        ...report("image with no alt text", "main img", image => !image.alt),
        ...report("reference with no link", "main .csl-entry", entry => !entry.querySelector("a[href^=http]")),
        ...report("gap in the API reference", "main :is(p, dd, td)", part => part.querySelector(":scope > .missing")),
        ...(document.querySelector("h1.title") ? [] : ["no title"]),
      ],
    };
  }

  // Nothing may pass the edge of the text column unless it scrolls in a box of its own.
  function pastTheEdge() {
    const main = document.querySelector("main");
    const page = document.documentElement;
    const excess = Math.max(main.scrollWidth - main.clientWidth - 8, page.scrollWidth - page.clientWidth);
    return excess > 0 ? [`the page is ${excess} px too wide`] : [];
  }

  function clippedCode() {
    const longestLine = code => code.textContent.split("\n").reduce((a, b) => b.length > a.length ? b : a);
    const clipped = all("main :is(div.sourceCode, pre, pre > code)").filter(overflows);
    return clipped.map(code => `line cut off: ${longestLine(code).slice(0, 100)}`);
  }

  function brokenFlags() {
    const broken = [];
    for (const code of all("main code:not(.python)")) {
      const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT);
      while (walker.nextNode()) {
        for (const flag of walker.currentNode.data.matchAll(/(?<![\w-])--[a-z-]+/g)) {
          const range = new Range();
          range.setStart(walker.currentNode, flag.index);
          range.setEnd(walker.currentNode, flag.index + flag[0].length);
          const lines = new Set([...range.getClientRects()].map(box => box.top));
          if (lines.size > 1) broken.push(`a line breaks inside ${flag[0]}`);
        }
      }
    }
    return broken;
  }

  // On a desktop, everything fits.
  function desktop() {
    return [
      ...pastTheEdge(),
      ...report("equation cut off", ".katex-display", overflows),
      ...report("table cut off", "main table", overflows),
      ...clippedCode(),
    ];
  }

  // On a phone, code wraps, what else does not fit says so, and plots keep enough of their size to be read.
  function phone(leastScale) {
    const shrunk = image => image.width < leastScale * image.naturalWidth;
    return [
      ...pastTheEdge(),
      ...report("cut off with no sign", "main :is(.katex-display, table)", box => overflows(box) && !saysItScrolls(box)),
      ...clippedCode(),
      ...brokenFlags(),
      ...report("plot too wide for its labels to be read", "main img", shrunk),
    ];
  }

  // Open every fold, and wait until the page has answered the change.
  async function settle() {
    all("main details").forEach(fold => fold.open = true);
    await document.fonts.ready;
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  }

  window.checks = {content, desktop, phone, settle};
})();
