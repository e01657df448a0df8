// Draws the report from the JSON that page.cpp writes. Texts only ever become text nodes.
// showReport can be called again as a live run grows, and then keeps what the reader has chosen.
/* exported data, showReport */
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

const MAX_LISTED = 500;
const MAX_FEATURES = 12;
const COLOURS = ["#d55e00", "#e69f00", "#56b4e9", "#009e73", "#0072b2"];
const INK = "#1d2430";
const NO_VALUE = "#e0218a";
const EVENTS = { swap: "#7b3fbf", placement: "#56b4e9", fault: "#e69f00", alert: "#c2188b", gap: "#d11a2a" };

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.labels.boxWidth = 12;
Chart.defaults.plugins.legend.position = "bottom";

// ---- Elements and numbers ----

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function table([heading, ...rows]) {
  const line = (tag, cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
  return make("table", "", line("th", heading), ...rows.map((row) => line("td", row)));
}

const short = (value) => String(Number(value.toPrecision(3)));
const scaled = (units) => (value) => {
  const [factor, unit] = units.find(([least]) => Math.abs(value) >= least) ?? units.at(-1);
  return value === 0 ? "0" : `${short(value / factor)} ${unit}`;
};
const seconds = scaled([[1, "s"], [1e-3, "ms"], [1e-6, "µs"]]);
const bytes = scaled([[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]);
const percent = (value) => `${short(value)}%`;
const plain = (value) => String(Number(value.toPrecision(6)));

const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

/** From yellow through green to dark blue, for a share from 0 to 1. */
const shade = (share) => `hsl(${50 + 200 * share} 80% ${55 - 33 * share}%)`;

// ---- Charts along the steps ----

/** A mark stands for one step, or in a long run for several neighbours. */
function points({ series }, values = []) {
  return series.step.map((step, mark) => (
    { x: (step + series.last_step[mark]) / 2, y: values[mark] ?? null, mark }));
}

function nameOfMark({ series }, mark) {
  const { step, last_step: last, timestep, last_timestep: lastTimestep } = series;
  if (step[mark] === last[mark]) return `step ${step[mark]}, timestep ${timestep[mark]}`;
  return `mean of steps ${step[mark]} to ${last[mark]}, timesteps ${timestep[mark]} to ${lastTimestep[mark]}`;
}

function line(label, data, colour, more = {}) {
  const pointRadius = data.length > 60 ? 0 : 2;
  return { type: "line", label, data, pointRadius, borderWidth: 1.5, borderColor: colour,
           backgroundColor: colour, ...more };
}

function stepAxis(stream) {
  const steps = [...stream.series.step, ...stream.series.last_step ?? [], ...stream.events.flatMap((e) => [e.first, e.last])];
  return {
    type: "linear", offset: false, min: least(steps) - 0.5, max: greatest(steps) + 0.5,
    title: { display: true, text: "step" }, grid: { display: false, offset: false },
    ticks: { precision: 0, includeBounds: false, maxRotation: 0 },
  };
}

/** Axes of one width keep the steps of all charts in line. */
const fixWidth = (axis) => { axis.width = Math.max(axis.width, 76); };

/** Marks swaps with a line, and gaps with a band. */
const eventMarks = {
  id: "marks",
  afterDatasetsDraw({ ctx, chartArea, scales, config }) {
    const marked = config.data.events.filter(({ kind }) => kind === "swap" || kind === "gap");
    ctx.save();
    ctx.globalAlpha = marked.length > 100 ? 0.08 : 0.5;
    for (const { kind, first, last } of marked) {
      const left = scales.x.getPixelForValue(first - 0.5);
      const width = kind === "gap" ? scales.x.getPixelForValue(last + 0.5) - left : 0;
      ctx.fillStyle = EVENTS[kind];
      ctx.fillRect(left, chartArea.top, Math.max(width, 1.5), chartArea.height);
    }
    ctx.restore();
  },
};

function alongSteps(stream, datasets, format, y = {}) {
  const title = ([{ raw }]) => nameOfMark(stream, raw.mark);
  const label = ({ dataset, raw }) => `${dataset.label}: ${raw.y === null ? "-" : format(raw.y)}${raw.note ?? ""}`;
  return {
    type: "line", data: { datasets, events: stream.events }, plugins: [eventMarks],
    options: {
      interaction: { mode: "index", intersect: false },
      plugins: { legend: { display: datasets.length > 1 }, tooltip: { callbacks: { title, label } } },
      scales: {
        x: stepAxis(stream),
        y: { beginAtZero: true, afterFit: fixWidth, ticks: { callback: format, maxTicksLimit: 7 }, ...y },
      },
    },
  };
}

function timeToData(stream) {
  const { series } = stream;
  const parts = ["blocked", "queued", "pulled", "processed", "stored"].map((part, p) => ({
    type: "bar", label: part, data: points(stream, series[part]), backgroundColor: COLOURS[p],
    stack: "parts", categoryPercentage: 1, barPercentage: series.step.length > 60 ? 1.05 : 0.85,
  }));
  const whole = line("time to data", points(stream, series.time_to_data), INK, { stack: "whole" });
  return alongSteps(stream, [whole, ...parts], seconds, { stacked: true });
}

function blocked(stream) {
  const { series } = stream;
  const slowest = points(stream, series.most_blocked).map((point) => (
    series.steps_per_mark > 1 && point.y !== null
      ? { ...point, note: `, at most, in step ${series.slowest_step[point.mark]}` } : point));
  return alongSteps(stream, [
    line("mean", points(stream, series.mean_blocked), INK),
    line("slowest rank", slowest, COLOURS[0],
         { fill: { target: "+1", above: "#d55e0030" } }),
    line("fastest rank", points(stream, series.least_blocked), COLOURS[1]),
  ], seconds);
}

function overhead(stream) {
  const { blocked: waits = [], since_interval: since, time_to_data: ready } = stream.series;
  const cycles = points(stream, waits.map((wait, s) => wait && wait + since[s] - ready[s]));
  const shares = points(stream, waits).map((mark, m) => (
    { ...mark, y: cycles[m].y ? 100 * mark.y / cycles[m].y : null }));
  return alongSteps(stream, [line("overhead", shares, COLOURS[0])], percent);
}

function stagerCpu(stream) {
  const used = points(stream, stream.series.stager_cpu);
  return alongSteps(stream, [line("CPU time", used, COLOURS[4])], seconds);
}

function traffic(stream) {
  const lines = [["in", INK], ["moved", COLOURS[1]], ["stored", COLOURS[4]]].map(([name, colour]) => (
    line(name, points(stream, stream.series[`bytes_${name}`].map((size) => size || null)), colour)));
  const afterDataLimits = (axis) => {
    axis.min = 10 ** Math.floor(Math.log10(axis.min));
    axis.max = 10 ** Math.ceil(Math.log10(axis.max));
  };
  const afterBuildTicks = (axis) => {
    axis.ticks = axis.ticks.filter(({ value }) => Number.isInteger(Math.log10(value)));
  };
  return alongSteps(stream, lines, bytes, { type: "logarithmic", beginAtZero: false, afterDataLimits, afterBuildTicks });
}

function kept(stream) {
  return stream.series.kept.some(Number.isFinite) &&
    alongSteps(stream, [line("kept", points(stream, stream.series.kept), COLOURS[3])], percent);
}

function placement(stream) {
  const bars = Object.entries(stream.series.placements).map(([place, shares]) => ({
    type: "bar", label: place, data: points(stream, shares), categoryPercentage: 1, barPercentage: 1.05,
    backgroundColor: { tap: COLOURS[3], stager: COLOURS[4] }[place] ?? COLOURS[1], stack: "places",
  }));
  const config = alongSteps(stream, bars, percent, { stacked: true, max: 100 });
  config.options.plugins.legend.display = true;
  return config;
}

/** `kind` is "features", or "measured" for a SERIES. */
function curve(kind, label) {
  return (stream) => Object.hasOwn(stream.series[kind], label) && alongSteps(
    stream, [line(label, points(stream, stream.series[kind][label]), COLOURS[4])], plain,
    { beginAtZero: false });
}

function events(stream) {
  const datasets = Object.entries(EVENTS).map(([kind, colour]) => ({
    type: "bar", indexAxis: "y", grouped: false, minBarLength: 3, backgroundColor: colour,
    data: stream.events.filter((event) => event.kind === kind).map((event) => (
      { x: [event.first - 0.5, event.last + 0.5], y: kind, event })),
  }));
  const callbacks = { label: ({ raw }) => `step ${raw.event.first}: ${raw.event.text}` };
  return {
    type: "bar", data: { datasets },
    options: {
      indexAxis: "y", plugins: { legend: { display: false }, tooltip: { callbacks } },
      scales: {
        x: stepAxis(stream),
        y: { type: "category", labels: Object.keys(EVENTS), afterFit: fixWidth },
      },
    },
  };
}

/** A column of shaded bins for each snapshot. */
function histogram(name) {
  return (stream) => {
    const cells = stream.snapshots.flatMap(({ step, histograms }) => (histograms[name] ?? [])
      .filter(([lo, hi, count]) => count > 0 && lo !== null && hi !== null)
      .map(([lo, hi, count]) => ({ x: step, y: [lo, hi], count })));
    if (!cells.length) return null;
    const most = Math.log1p(greatest(cells.map(({ count }) => count)));
    const config = alongSteps(stream, [{
      type: "bar", data: cells, grouped: false, categoryPercentage: 1, barPercentage: 1.05,
      backgroundColor: cells.map(({ count }) => shade(Math.log1p(count) / most)),
    }], plain, {
      beginAtZero: false,
      suggestedMin: least(cells.map(({ y }) => y[0])), suggestedMax: greatest(cells.map(({ y }) => y[1])),
    });
    config.options.interaction = { mode: "nearest", intersect: true };
    config.options.plugins.tooltip.callbacks = {
      title: ([{ raw }]) => `step ${raw.x}`,
      label: ({ raw }) => `${raw.count} from ${plain(raw.y[0])} to ${plain(raw.y[1])}`,
    };
    return config;
  };
}

// ---- Panels that are more than a chart ----

const waiting = []; // Charts are made once their canvases have a size.

/** The arrow keys, Home and End move the tooltip along the marks, and its text is read out. */
function followKeys(chart, spoken) {
  let place = -1;
  chart.canvas.onkeydown = (event) => {
    const { datasets } = chart.data;
    const stops = chart.options.interaction.mode === "index"
      ? datasets[0].data.map((_, index) => datasets.map((_, datasetIndex) => ({ datasetIndex, index })))
      : datasets.flatMap((set, datasetIndex) => set.data.map((_, index) => [{ datasetIndex, index }]));
    const wanted = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: Infinity }[event.key];
    if (wanted === undefined || !stops.length) return;
    event.preventDefault();
    place = Math.max(0, Math.min(wanted, stops.length - 1));
    chart.tooltip.setActiveElements(stops[place], { x: 0, y: 0 });
    chart.update();
    const { title = [], body = [] } = chart.tooltip;
    spoken.textContent = [...title, ...body.flatMap(({ lines }) => lines)].join("; ");
  };
}

function plot(config, className, then) {
  const canvas = Object.assign(make("canvas", ""), { tabIndex: 0, role: "img" });
  const spoken = Object.assign(make("span", "spoken"), { role: "status" });
  waiting.push(() => {
    canvas.ariaLabel = canvas.closest(".card").querySelector("h3").textContent;
    const chart = new Chart(canvas, config);
    followKeys(chart, spoken);
    then(chart);
  });
  return make("div", className, canvas, spoken);
}

const chooser = (ariaLabel) => Object.assign(make("select", ""), { ariaLabel });

/** Keeps the choice, if it is still among the names. */
function offer(select, names) {
  const chosen = select.value;
  if (String([...select.options].map(({ value }) => value)) !== String(names)) {
    select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
  select.hidden = !names.length;
}

const stepSlider = (ariaLabel) => Object.assign(make("input", ""), { type: "range", ariaLabel });

/** A slider at the last step follows the run, and any other stays as near its step as it can. */
function slideOver(slider, before, snapshots) {
  const step = Number(slider.value) < before.length - 1 ? before[slider.value].step : Infinity;
  slider.max = snapshots.length - 1;
  slider.value = Math.max(0, snapshots.findLastIndex((snapshot) => snapshot.step <= step));
}

/** A chart with controls. `take` is given the stream at first and whenever it has grown. */
function steered(config, className, controls, { take, draw }, stream, key, caption) {
  let chart = null;
  const start = (made) => {
    chart = made;
    for (const control of controls) control.oninput = () => draw(chart);
    // The scales depend on the chart's shape, which is known only once it is laid out again.
    chart.options.onResize = () => requestAnimationFrame(() => chart.canvas && draw(chart));
    draw(chart);
  };
  if (!take(stream)) return null;
  const panel = make("div", "", plot(config, className, start), key, make("div", "controls", ...controls), caption);
  panel.follow = (grown) => take(grown) && draw(chart);
  return panel;
}

function swatch(colour, text) {
  const sample = make("span", "swatch");
  sample.style.background = colour;
  return make("span", "key", sample, text);
}

/** One range of colours for all of `values`, and the parts of its colour bar. */
function colourScale(values, missing) {
  const finite = values.filter(Number.isFinite);
  const [lo, hi] = [least(finite), greatest(finite)];
  const bar = make("span", "bar");
  bar.style.background = `linear-gradient(to right, ${[0, 1, 2, 3, 4, 5, 6, 7, 8].map((n) => shade(n / 8))})`;
  return {
    of: (value) => (Number.isFinite(value) ? shade(lo < hi ? (value - lo) / (hi - lo) : 1) : missing.colour),
    key: [...finite.length ? [plain(lo), bar, plain(hi)] : [],
          ...finite.length < values.length ? [swatch(missing.colour, missing.text)] : []],
  };
}

const valueText = (value) => (Number.isFinite(value) ? plain(value) : "not finite");

/** The range of an axis over all snapshots, with their boxes. */
function extent(snapshots, axis) {
  const a = "xyz".indexOf(axis);
  const values = snapshots.flatMap(({ picture, box }) => (
    [...picture.axes[axis] ?? [], ...box ? [box.lo[a], box.hi[a]] : []])).filter(Number.isFinite);
  const [lo, hi] = values.length ? [least(values), greatest(values)] : [0, 1];
  return { middle: (lo + hi) / 2, length: 1.04 * (hi - lo) || 1 };
}

function scatter(label) {
  const axis = () => ({ title: { display: true, text: "x" }, ticks: { includeBounds: false, callback: plain } });
  return {
    type: "scatter",
    options: {
      plugins: { legend: { display: false }, tooltip: { callbacks: { label } } },
      scales: { x: axis(), y: { ...axis(), afterFit: fixWidth } },
    },
  };
}

/** Names and sets the axes of a scatter chart. Both get one scale, unless that would leave a sliver. */
function frame(chart, names, extents) {
  const pixels = [chart.chartArea.width, chart.chartArea.height];
  const units = extents.map(({ length }, a) => length / pixels[a]);
  const isEven = greatest(units) < 10 * least(units);
  for (const [a, scale] of [chart.options.scales.x, chart.options.scales.y].entries()) {
    const half = (isEven ? greatest(units) * pixels[a] : extents[a].length) / 2;
    Object.assign(scale, { min: extents[a].middle - half, max: extents[a].middle + half });
    scale.title.text = names[a];
  }
  chart.update();
}

function picture(stream) {
  let snapshots = [];
  let axes = [];
  let overall = {};
  const valuesOf = ({ picture: { colours } }, name) => colours.find((own) => own.name === name)?.values;
  const choice = chooser("projection");
  const column = chooser("colour");
  const slider = stepSlider("step");
  const key = make("div", "controls colours");
  const caption = make("p", "caption");

  function take(grown) {
    const drawable = grown.snapshots.filter((snapshot) => snapshot.picture);
    if (!drawable.length) return false;
    slideOver(slider, snapshots, drawable);
    snapshots = drawable;
    axes = Object.keys(snapshots.at(-1).picture.axes);
    overall = Object.fromEntries(axes.map((axis) => [axis, extent(snapshots, axis)]));
    offer(choice, ["xy", "xz", "yz"].filter((plane) => [...plane].every((a) => axes.includes(a))));
    const names = snapshots.toReversed().flatMap(({ picture: { colours } }) => colours.map(({ name }) => name));
    offer(column, [...new Set(names)]);
    return true;
  }

  function draw(chart) {
    const { step, timestep, records, picture: { axes: places } } = snapshots[slider.value];
    const [across, up] = choice.value;
    const values = valuesOf(snapshots[slider.value], column.value);
    const data = (places[across] ?? []).map((x, p) => ({ x, y: places[up]?.[p], value: values?.[p] }));
    const scale = colourScale(snapshots.flatMap((snapshot) => valuesOf(snapshot, column.value) ?? []),
                              { colour: NO_VALUE, text: "not finite" });
    key.replaceChildren(...values ? scale.key : []);
    chart.data.datasets = [{
      data, borderWidth: 0, pointRadius: data.length > 500 ? 1.8 : 2.5,
      backgroundColor: values?.map(scale.of) ?? COLOURS[4],
    }];
    // The view stands still, unless it has to follow a moving window.
    const extents = Object.fromEntries(axes.map((axis) => {
      const own = extent([snapshots[slider.value]], axis);
      return [axis, 4 * own.length < overall[axis].length ? own : overall[axis]];
    }));
    frame(chart, [across, up], [extents[across], extents[up]]);
    caption.textContent = `Step ${step}, timestep ${timestep}: ${data.length} of ${records} records`;
  }

  const label = ({ raw }) => [
    `${choice.value[0]} = ${valueText(raw.x)}`, `${choice.value[1]} = ${valueText(raw.y)}`,
    ...raw.value === undefined ? [] : [`${column.value} = ${valueText(raw.value)}`]].join(", ");
  return steered(scatter(label), "plot tall", [choice, column, slider], { take, draw }, stream, key, caption);
}

/** Fills each bin of a chart that has two axes. */
const filledBins = {
  id: "bins",
  beforeDatasetsDraw({ ctx, data, scales: { x, y } }) {
    for (const { bounds: [across, up], colour } of data.datasets[0]?.data ?? []) {
      if (!up) return;
      const [left, right] = across.map((edge) => x.getPixelForValue(edge));
      const [bottom, top] = up.map((edge) => y.getPixelForValue(edge));
      ctx.fillStyle = colour;
      ctx.fillRect(left, top, right - left + 0.5, bottom - top + 0.5);
    }
  },
};

/** A histogram of two axes, or a binned mean of one or two, with a slider for the step. */
function binned(name) {
  return (stream) => {
    let snapshots = [];
    const slider = stepSlider(`step of ${name}`);
    const key = make("div", "controls colours");
    const caption = make("p", "");

    function take(grown) {
      const drawable = grown.snapshots.filter((snapshot) => Object.hasOwn(snapshot.binned, name));
      if (!drawable.length) return false;
      slideOver(slider, snapshots, drawable);
      snapshots = drawable;
      return true;
    }

    function draw(chart) {
      const { step, timestep, binned: { [name]: { edges: [across, up], values } } } = snapshots[slider.value];
      const all = snapshots.flatMap((snapshot) => snapshot.binned[name].values);
      const scale = colourScale(all, { colour: "#eceef2", text: "empty" });
      const rows = up ? up.length - 1 : 1;
      const data = values.map((value, b) => {
        const bounds = [across.slice(Math.floor(b / rows)).slice(0, 2), up?.slice(b % rows).slice(0, 2)];
        const [x, y] = bounds.map((edges) => edges && (edges[0] + edges[1]) / 2);
        return { x, y: up ? y : value, value, bounds, colour: scale.of(value) };
      });
      chart.data.datasets = [up ? { data, pointRadius: 0, pointHitRadius: 8 } : line("mean", data, COLOURS[4])];
      const { x, y } = chart.options.scales;
      const finite = all.filter(Number.isFinite);
      Object.assign(x, { min: across[0], max: across.at(-1) });
      Object.assign(y, up ? { min: up[0], max: up.at(-1) }
        : { suggestedMin: least(finite), suggestedMax: greatest(finite) });
      [x.title.text, y.title.text] = up ? ["first axis", "second axis"] : ["axis", "mean"];
      key.replaceChildren(...up ? scale.key : []);
      caption.textContent = `Step ${step}, timestep ${timestep}`;
      chart.update();
    }

    const label = ({ raw }) => `${raw.value === null ? "empty" : plain(raw.value)} in ` +
      raw.bounds.filter(Boolean).map(([lo, hi]) => `${plain(lo)} to ${plain(hi)}`).join(" by ");
    return steered({ ...scatter(label), plugins: [filledBins] }, "plot", [slider], { take, draw }, stream, key, caption);
  };
}

function operators(stream) {
  return make("div", "scroll", ...stream.operators.map((version) => {
    const sources = [version.op, ...version.op.arrays, ...version.ranks.map((own) => own.op)];
    const details = make("details", "",
      make("summary", "", `${version.number}, ${version.description}`),
      ...sources.filter((op) => op.source).map((op) => make("pre", "", op.source)));
    details.open = stream.operators.length <= 3;
    return details;
  }));
}

function eventList(stream) {
  if (!stream.events.length) return null;
  const rows = stream.events.slice(0, MAX_LISTED).map(({ kind, first, last, text }) => (
    [first === last ? `${first}` : `${first}–${last}`, kind, text]));
  const more = stream.event_count - rows.length;
  return make("div", "scroll", table([["steps", "", ""], ...rows]),
              make("p", "", more ? `"jitstager ls" lists ${more} more.` : ""));
}

// ---- The page ----

const standing = new Map(); // The elements that stay from one showReport to the next.

function lasting(key, create) {
  const name = JSON.stringify(key);
  if (!standing.has(name)) standing.set(name, create());
  return standing.get(name);
}

/** As replaceChildren, but a child that stays is not moved, and so keeps the keyboard's focus. */
function arrange(parent, children) {
  for (const child of [...parent.children].filter((old) => !children.includes(old))) child.remove();
  children.forEach((child, c) => parent.children[c] === child || parent.insertBefore(child, parent.children[c]));
  return parent;
}

/** Draws a panel into its card, or brings it up to date. Returns whether it has anything to show. */
function fill(card, draw, stream) {
  const shown = card.lastChild;
  if (shown.follow) {
    shown.follow(stream);
    return true;
  }
  const content = draw(stream);
  if (!content) return false;
  if (card.chart) {
    Object.assign(card.chart, { data: content.data, options: content.options }).update();
  } else if (content.options) {
    shown.replaceWith(plot(content, "plot", (chart) => { card.chart = chart; }));
  } else if (content.follow || content.textContent !== shown.textContent) {
    shown.replaceWith(content);
  }
  return true;
}

/** Runs that are compared get the same vertical range. */
function shareRange(charts) {
  if (charts.length < 2 || charts[0].scales.y.type === "category") return;
  const min = least(charts.map((chart) => chart.scales.y.min));
  const max = greatest(charts.map((chart) => chart.scales.y.max));
  for (const chart of charts) {
    Object.assign(chart.options.scales.y, { min, max });
    chart.update();
  }
}

/** One stream, with a column for each run that has it. */
function section(streams, compares) {
  const namesIn = (objects) => [...new Set(objects.flatMap(Object.keys))];
  const features = namesIn(streams.map(({ series }) => series.features));
  const histograms = namesIn(streams.flatMap(({ snapshots }) => snapshots.map((s) => s.histograms)));
  const bins = namesIn(streams.flatMap(({ snapshots }) => snapshots.map((s) => s.binned)));
  const ifSteps = (draw) => (stream) => stream.series.step.length > 0 && draw(stream);
  const panels = [
    ["Kept particles", "", picture],
    ["Operators", "", operators],
    ...namesIn(streams.map(({ series }) => series.measured)).map((name) => (
      [name, "", curve("measured", name), "series"])),
    ["Time to data", "Each part is the longest that any rank's block took.", ifSteps(timeToData)],
    ["Records kept", "", ifSteps(kept)],
    ["Blocked in the simulation", "", ifSteps(blocked)],
    ["Overhead", "The share of the simulation's time that its slowest rank was blocked.", ifSteps(overhead)],
    ["Bytes in, moved and stored", "", ifSteps(traffic)],
    ["Stagers' CPU time", "", ifSteps(stagerCpu)],
    ["Where the operator ran", "", ifSteps(placement)],
    ["Swaps, placement, faults, alerts and gaps", "", events],
    ["What happened", "", eventList],
    ...features.slice(0, MAX_FEATURES).map((label) => [label, "", curve("features", label)]),
    ...histograms.map((name) => [name, "Darker bins hold more, on a log scale.", histogram(name)]),
    ...bins.map((name) => [name, "", binned(name)]),
  ];
  // Runs that are compared get a row for each panel, which wraps in a narrow window.
  const { stream: name } = streams[0];
  const rows = panels.flatMap(([title, note, draw, kind]) => {
    const cards = streams.map(({ run }, s) => lasting([name, title, s, kind], () => make("div", "card",
      make("h3", "", compares ? `${title} · ${run}` : title), make("p", ""), make("div", ""))));
    const filled = cards.map((card, s) => fill(card, draw, streams[s]));
    if (!filled.some(Boolean)) return [];
    cards.forEach((card, s) => { card.children[1].textContent = filled[s] ? note : "None."; });
    waiting.push(() => shareRange(cards.map(({ chart }) => chart).filter(Boolean)));
    return streams.length > 1 ? make("div", "grid", ...cards) : cards;
  });
  const size = greatest(streams.map(({ series }) => series.steps_per_mark));
  return arrange(lasting([name], () => make("section", "")), [
    make("h2", "", `Stream ${name}`),
    make("p", "", size > 1 ? `Each mark stands for up to ${size} steps. ` : "",
      features.length > MAX_FEATURES ? `${MAX_FEATURES} of ${features.length} features are drawn.` : ""),
    make("p", "legend", swatch(EVENTS.swap, "A line marks a swap."),
      swatch(EVENTS.gap, "A band marks a gap, where steps could not be stored.")),
    arrange(lasting([name, "grid"], () => make("div", streams.length > 1 ? "rows" : "grid single")), rows)]);
}

/** A live page gives the title, and has its own elements come first. */
function showReport({ runs, streams, totals }, title = "JITStager report", first = []) {
  document.title = `${title}: ${runs.map((run) => run.name).join(", ")}`;
  const figures = streams.map((_, s) => make("dl", "", ...totals.map((row) => (
    make("div", "", make("dt", "", row[0] || "stream"), make("dd", "", row[s + 1]))))));
  const summary = make("div", "card totals", ...streams.length ? figures : ["No steps are stored."],
    ...runs.filter((run) => run.spilled_steps).map((run) => (
      make("p", "", `${run.name}: spilled steps that wait for "jitstager recover": ${run.spilled_steps}`))));
  const sections = [...new Set(streams.map(({ stream }) => stream))].map((name) => (
    section(streams.filter(({ stream }) => stream === name), runs.length > 1)));
  arrange(document.querySelector("main"), [make("h1", "", document.title), ...first, summary, ...sections]);
  for (const draw of waiting.splice(0)) draw();
}
