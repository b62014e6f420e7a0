// What every page does beyond Quarto. This runs once the page is parsed, and before Quarto's own handlers.

// Typeset the formulas that maths.lua left.
for (const formula of document.querySelectorAll(".formula")) {
  const displayMode = formula.classList.contains("display");
  katex.render(formula.dataset.tex, formula, {displayMode, throwOnError: false});
  // A browser may break a line after any formula, so the comma or full stop that follows moves inside.
  const after = formula.nextSibling;
  if (!displayMode && after instanceof Text && /^[,.:;?)]/.test(after.data)) {
    formula.querySelector(".base:last-child")?.append(after.data[0]);
    after.deleteData(0, 1);
  }
}

// book.scss needs to know how far each line of code is indented, and how long each row's name is.
for (const line of document.querySelectorAll("main code.sourceCode > span")) {
  line.style.setProperty("--indent", `${line.textContent.search(/\S|$/)}ch`);
}
for (const name of document.querySelectorAll("main table.dataframe tbody tr > :first-child")) {
  name.style.setProperty("--length", `${name.textContent.length}ch`);
}

// A browser may break a line after any hyphen, which would turn `--snr-db` into two words that look like others.
const HYPHENATED = /((?<![\w-])(?:--?[a-z]|[a-z]+-[a-z])[\w-]{0,20}(?![\w-]))/;
for (const code of document.querySelectorAll("main code:not(.python)")) {
  const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts.filter(text => HYPHENATED.test(text.data))) {
    const unbroken = textContent => Object.assign(document.createElement("span"), {className: "unbroken", textContent});
    text.replaceWith(...text.data.split(HYPHENATED).map((piece, i) => i % 2 ? unbroken(piece) : piece));
  }
}

// A phone shows only a table's first columns of numbers, and the gap to Bayes is the one that matters.
if (matchMedia("(max-width: 600px)").matches) {
  for (const table of document.querySelectorAll("main table.dataframe")) {
    const names = [...table.rows[0].cells].map(cell => cell.textContent);
    const columns = table.querySelector("tbody tr")?.querySelectorAll("td:not([data-quarto-table-cell-role])").length;
    const fromEnd = names.length - names.indexOf("gap");
    if (!names.includes("gap") || !(fromEnd < columns)) continue;
    for (const row of table.rows) [...row.cells].at(-columns).before([...row.cells].at(-fromEnd));
  }
}

// Mark each box that is wider than the page, so that book.scss can say that it scrolls.
const boxes = new ResizeObserver(changes => {
  for (const {target} of changes) {
    const scrolls = target.scrollWidth > target.clientWidth + 1;
    requestAnimationFrame(() => target.classList.toggle("scrolls", scrolls));
  }
});
document.fonts.ready.then(() => {
  for (const box of document.querySelectorAll("main :is(.katex-display, table)")) boxes.observe(box);
});

// A search for a public name gives its entry first. Quarto's search is Fuse, which would rank it among every mention.
const entries = new Map();
const plain = words => words.toLowerCase().replace(/[\s-]/g, "");

// Words that readers search for, with the page that they want and the book's own word. Case, spaces and hyphens do not count.
const TOPICS = {
  dmrs: {entry: "Grid", word: "DMRS"},
  cfo: {entry: "FrequencyOffset", word: "frequency offset"},
  install: {entry: "index.html", word: "install"},
  installation: {entry: "index.html", word: "install"},
};

function rememberEntry(record) {
  const [page, name] = record.href.split("#");
  if (page === "index.html" && record.text.includes("pip install") && !entries.has(page)) entries.set(page, record);
  if (!page.startsWith("reference/api/") || !name) return;
  entries.set(name, record);
  for (const [, method] of record.text.matchAll(new RegExp(`^${name}\\.(\\w+)\\(`, "gm"))) {
    const section = `${name}.${method}`;
    const text = record.text.slice(record.text.indexOf(`${section}(`));
    entries.set(section, {...record, section, text, href: `${page}#${section}`});
  }
}

function findEntry(query) {
  const wanted = query.trim().replace(/^(ice\.|ice_nb\.)?([a-z]+\.)?/, "");
  const names = [...entries.keys()];
  const name = names.find(name => name === wanted)
    ?? names.find(name => plain(name) === plain(wanted))
    ?? names.find(name => name.endsWith(`.${wanted}`));
  return entries.get(name);
}

window.Fuse = class extends window.Fuse {
  add(record) {
    rememberEntry(record);
    super.add(record);
  }

  search(query, options) {
    const topic = TOPICS[plain(query)];
    const results = super.search(topic?.word ?? query, options);
    const entry = entries.get(topic?.entry) ?? findEntry(query);
    if (!entry) return results;
    // Quarto would put the top of the entry's page before the entry.
    const page = entry.href.split("#")[0];
    const others = results.filter(({item}) => item.href !== entry.href && item.href !== page);
    return [{item: entry}, ...others];
  }
};
