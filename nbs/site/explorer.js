// The figure of explore.ipynb. `links[link][context][receiver]` holds a colour, a line style and, for each measure,
// a [value, half-width of its interval] for each number of examples.
function explorer(root, links) {
  const MEASURES = {cross_entropy: "Cross-entropy (nats)", accuracy: "Accuracy", gap: "Gap to Bayes (nats)"};
  const DASHES = {"-": "", "--": "7 4", ":": "2 3", "-.": "8 3 2 3"};
  const HEIGHT = 360, LEFT = 62, RIGHT = 12, TOP = 10, BOTTOM = 44;
  root.innerHTML = `
    <form>
      <label>Link <select name="link" class="form-select"></select></label>
      <label>Context <select name="context" class="form-select"></select></label>
      <label>Measure <select name="measure" class="form-select"></select></label>
    </form>
    <svg width="100%" height="${HEIGHT}" role="img" font-size="13"></svg>
    <label class="examples">Examples <input type="range" min="0" value="4"> <output></output></label>
    <ul></ul>`;
  const {link, context, measure} = root.querySelector("form").elements;
  const [svg, slider, output, legend] = ["svg", "[type=range]", "output", "ul"].map(s => root.querySelector(s));
  const hidden = new Set();
  const fill = (select, names, label = name => name) => select.replaceChildren(...names.map(n => new Option(label(n), n)));
  const stroke = r => `stroke="${r.color}" stroke-dasharray="${DASHES[r.linestyle]}" stroke-width="2" fill="none"`;
  const receivers = () => Object.entries(links[link.value][context.value]);

  // The ends of an axis that holds these values, and round ticks between them.
  function axis(values, log) {
    const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
    const span = most - least || 1, decade = 10 ** Math.floor(Math.log10(span / 7));
    const step = log ? 1 : decade * [1, 2, 5, 10].find(m => span / (m * decade) <= 7);
    const first = Math.floor(least / step), count = Math.max(Math.ceil(most / step) - first, 1);
    return Array.from({length: count + 1}, (_, i) => (first + i) * step);
  }

  function draw() {
    const key = measure.value, log = key === "gap" && context.value === "all", width = svg.clientWidth;
    const scale = log ? v => Math.log10(Math.max(v, 1e-7)) : v => v, last = +slider.max, at = +slider.value;
    const curves = receivers().filter(([name]) => !hidden.has(name)).map(([, r]) => ({
      r, points: r[key].map(([v, ci], n) => ({n, v, ci})).filter(p => !log || p.v > 1e-7),
    })).filter(c => c.points.length > last / 2);
    const ticks = axis(curves.flatMap(c => c.points.flatMap(p => [p.v - p.ci, p.v + p.ci].map(scale))), log);
    const x = n => LEFT + n / last * (width - LEFT - RIGHT), floor = HEIGHT - BOTTOM;
    const y = t => floor - (t - ticks[0]) / (ticks.at(-1) - ticks[0]) * (floor - TOP);
    const trace = (points, side) => points.map(p => `${x(p.n)},${y(scale(p.v + side * p.ci))}`).join(" ");
    const numbers = Array.from({length: last + 1}, (_, n) => n).filter(n => n % 2 === 0);
    svg.setAttribute("aria-label", `${MEASURES[key]} against the number of examples. The list below gives the values.`);
    svg.innerHTML = [
      ...ticks.map(t => `<path d="M${LEFT} ${y(t)}H${x(last)}" stroke="#e4e4e4"/>
        <text x="${LEFT - 6}" y="${y(t) + 4}" text-anchor="end">${log ? `1e${t}` : +t.toFixed(6)}</text>`),
      ...numbers.map(n => `<text x="${x(n)}" y="${floor + 18}" text-anchor="middle">${n}</text>`),
      `<text x="${x(last / 2)}" y="${HEIGHT - 6}" text-anchor="middle">Examples</text>
       <text transform="translate(12 ${(TOP + floor) / 2}) rotate(-90)" text-anchor="middle">${MEASURES[key]}</text>
       <path d="M${x(at)} ${TOP}V${floor}" stroke="#aaa"/>`,
      ...curves.map(({r, points}) => `
        <polygon points="${trace(points, 1)} ${trace([...points].reverse(), -1)}" fill="${r.color}" opacity="0.15"/>
        <polyline points="${trace(points, 0)}" ${stroke(r)}/>` + points.filter(p => p.n === at).map(p =>
        `<circle cx="${x(at)}" cy="${y(scale(p.v))}" r="3.5" fill="${r.color}"/>`).join("")),
    ].join("");
    output.value = at;
    receivers().forEach(([, r], i) => {
      const digits = key === "gap" ? 5 : 3;
      legend.children[i].lastChild.textContent = r[key][at].map(v => v.toFixed(digits)).join(" ± ");
    });
  }

  function chooseLink() {
    fill(context, Object.keys(links[link.value]), name => name === "all" ? "All contexts" : name);
    slider.max = receivers()[0][1].gap.length - 1;
    legend.innerHTML = receivers().map(([name, r]) => `<li><label>
      <input type="checkbox" value="${name}" ${hidden.has(name) ? "" : "checked"}>
      <svg width="28" height="10"><path d="M0 5H28" ${stroke(r)}/></svg> ${name}</label><span></span></li>`).join("");
  }

  fill(link, Object.keys(links));
  fill(measure, Object.keys(MEASURES), key => MEASURES[key]);
  chooseLink();
  root.oninput = ({target}) => {
    if (target === link) chooseLink();
    if (target.type === "checkbox") hidden[target.checked ? "delete" : "add"](target.value);
    draw();
  };
  svg.onpointermove = ({clientX}) => {
    const box = svg.getBoundingClientRect();
    slider.value = Math.round((clientX - box.left - LEFT) / (box.width - LEFT - RIGHT) * slider.max);
    draw();
  };
  new ResizeObserver(draw).observe(root);
  draw();
}
