// The figure of explore.ipynb. `links[link][context][receiver]` holds the look of a line and, for each measure,
// a [value, half-width of its interval] for each number of examples.
function explorer(root, links) {
  const MEASURES = {cross_entropy: "Cross-entropy (nats)", accuracy: "Accuracy", gap: "Gap to Bayes (nats)"};
  const DASHES = {"-": "", "--": "7 4", ":": "2 3", "-.": "8 3 2 3"};
  const HEIGHT = 360;
  const MARGIN = {left: 62, right: 12, top: 10, bottom: 44};
  const MOST_TICKS = 7;
  const LEAST_GAP = 1e-7; // A smaller gap is rounding, and is left off the log axis

  // The browser must not refill the controls after Back: it would do so without telling us. `restore` does it.
  root.innerHTML = `
    <form autocomplete="off">
      <label>Link <select name="link" class="form-select"></select></label>
      <label>Context <select name="context" class="form-select"></select></label>
      <label>Measure <select name="measure" class="form-select"></select></label>
    </form>
    <svg width="100%" height="${HEIGHT}" role="img" font-size="13"></svg>
    <label class="examples">Examples <input type="range" min="0" autocomplete="off"> <output></output></label>
    <ul></ul>`;
  const {link, context, measure} = root.querySelector("form").elements;
  const svg = root.querySelector("svg");
  const slider = root.querySelector("[type=range]");
  const legend = root.querySelector("ul");
  const hidden = new Set();

  const receivers = () => Object.entries(links[link.value][context.value]);
  const stroke = ({color, linestyle, width = 1.5, opacity = 1}) =>
    `stroke="${color}" stroke-dasharray="${DASHES[linestyle]}" stroke-width="${width}" opacity="${opacity}" fill="none"`;

  function fill(menu, names, label = name => name) {
    menu.replaceChildren(...names.map(name => new Option(label(name), name)));
  }

  // Round ticks whose ends hold these values. On a log axis the values are exponents.
  function roundTicks(values, log) {
    const least = values.length ? Math.min(...values) : 0;
    const most = values.length ? Math.max(...values) : 1;
    const finest = (most - least || 1) / MOST_TICKS;
    const decade = 10 ** Math.floor(Math.log10(finest));
    const step = log ? 1 : decade * [1, 2, 5, 10].find(multiple => multiple * decade >= finest);
    const first = Math.floor(least / step);
    const steps = Math.max(Math.ceil(most / step) - first, 1);
    return Array.from({length: steps + 1}, (_, i) => (first + i) * step);
  }

  // The curve of each ticked receiver that has most of its points on the axis.
  function shownCurves(log) {
    const scale = value => log ? Math.log10(Math.max(value, LEAST_GAP)) : value;
    const curves = receivers().filter(([name]) => !hidden.has(name)).map(([, receiver]) => {
      const points = receiver[measure.value]
        .map(([value, ci], n) => ({n, value, low: scale(value - ci), middle: scale(value), high: scale(value + ci)}))
        .filter(point => !log || point.value > LEAST_GAP);
      return {receiver, points};
    });
    return curves.filter(curve => curve.points.length > slider.max / 2);
  }

  function draw() {
    const log = measure.value === "gap" && context.value === "all";
    const title = MEASURES[measure.value];
    const last = +slider.max;
    const chosen = +slider.value;
    const curves = shownCurves(log);
    const ticks = roundTicks(curves.flatMap(curve => curve.points.flatMap(point => [point.low, point.high])), log);
    const floor = HEIGHT - MARGIN.bottom;
    const x = n => MARGIN.left + n / last * (svg.clientWidth - MARGIN.left - MARGIN.right);
    const y = value => floor - (value - ticks[0]) / (ticks.at(-1) - ticks[0]) * (floor - MARGIN.top);
    const trace = (points, edge) => points.map(point => `${x(point.n)},${y(point[edge])}`).join(" ");

    const parts = [];
    for (const tick of ticks) {
      const label = log ? `1e${tick}` : +tick.toFixed(6);
      parts.push(`<path d="M${x(0)} ${y(tick)}H${x(last)}" stroke="#e4e4e4"/>`);
      parts.push(`<text x="${x(0) - 6}" y="${y(tick) + 4}" text-anchor="end">${label}</text>`);
    }
    for (let n = 0; n <= last; n += 2) {
      parts.push(`<text x="${x(n)}" y="${floor + 18}" text-anchor="middle">${n}</text>`);
    }
    parts.push(`<text x="${x(last / 2)}" y="${HEIGHT - 6}" text-anchor="middle">Examples</text>`);
    parts.push(`<text transform="translate(12 ${floor / 2}) rotate(-90)" text-anchor="middle">${title}</text>`);
    parts.push(`<path class="marker" d="M${x(chosen)} ${MARGIN.top}V${floor}" stroke="#aaa"/>`);
    for (const {receiver, points} of curves) {
      const band = `${trace(points, "high")} ${trace([...points].reverse(), "low")}`;
      parts.push(`<polygon points="${band}" fill="${receiver.color}" opacity="0.15"/>`);
      parts.push(`<polyline points="${trace(points, "middle")}" ${stroke(receiver)}/>`);
      const marked = points.find(point => point.n === chosen);
      if (marked) parts.push(`<circle cx="${x(chosen)}" cy="${y(marked.middle)}" r="3.5" fill="${receiver.color}"/>`);
    }
    svg.innerHTML = parts.join("");
    svg.setAttribute("aria-label", `${title} against the number of examples. The list below gives the values.`);

    root.querySelector("output").value = chosen;
    const digits = measure.value === "gap" ? 5 : 3;
    receivers().forEach(([, receiver], i) => {
      const numbers = receiver[measure.value][chosen].map(number => number.toFixed(digits));
      legend.children[i].lastChild.textContent = numbers.join(" ± ");
    });
  }

  function chooseLink() {
    fill(context, Object.keys(links[link.value]), name => name === "all" ? "All contexts" : name);
    const [, first] = receivers()[0];
    slider.max = first.gap.length - 1;
    legend.innerHTML = receivers().map(([name, receiver]) => `<li><label>
      <input type="checkbox" autocomplete="off" value="${name}" ${hidden.has(name) ? "" : "checked"}>
      <svg width="28" height="10"><path d="M0 5H28" ${stroke(receiver)}/></svg> ${name}</label><span></span></li>`
    ).join("");
  }

  // The choices are kept in the page's entry in the browser's history.
  function remember() {
    const menus = {link: link.value, context: context.value, measure: measure.value};
    history.replaceState({explorer: {...menus, examples: slider.value, hidden: [...hidden]}}, "");
  }

  function restore(choices) {
    choices.hidden.forEach(name => hidden.add(name));
    link.value = choices.link;
    chooseLink();
    context.value = choices.context;
    measure.value = choices.measure;
    slider.value = choices.examples;
  }

  function moveMarker({clientX}) {
    const box = svg.getBoundingClientRect();
    const share = (clientX - box.left - MARGIN.left) / (box.width - MARGIN.left - MARGIN.right);
    slider.value = Math.round(share * slider.max);
    draw();
  }

  root.oninput = ({target}) => {
    if (target === link) chooseLink();
    if (target.type === "checkbox" && target.checked) hidden.delete(target.value);
    if (target.type === "checkbox" && !target.checked) hidden.add(target.value);
    draw();
  };
  root.onchange = remember;
  // The marker follows a pointer only while it is pressed, so a mouse may cross the plot on its way to the legend.
  svg.onpointerdown = event => {
    svg.setPointerCapture(event.pointerId);
    moveMarker(event);
  };
  svg.onpointermove = event => svg.hasPointerCapture(event.pointerId) && moveMarker(event);
  svg.onlostpointercapture = remember;

  fill(link, Object.keys(links));
  fill(measure, Object.keys(MEASURES), key => MEASURES[key]);
  const opening = {link: link.value, context: "all", measure: measure.value, examples: 4, hidden: []};
  const kept = history.state?.explorer;
  restore(links[kept?.link]?.[kept.context] ? kept : opening);
  new ResizeObserver(draw).observe(root);
  draw();
}
