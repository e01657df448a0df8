// Draws the report from the JSON that page.cpp writes. Texts only ever become text nodes.
"use strict";

const MAX_MARKS = 300; // Beyond this, neighbouring steps are drawn as one.
const MAX_LISTED = 500;
const MAX_FEATURES = 12;
const COLOURS = ["#d55e00", "#e69f00", "#56b4e9", "#009e73", "#0072b2"];
const INK = "#1d2430";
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

const mean = (values) => values.reduce((a, b) => a + b) / values.length;
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

/** From yellow through green to dark blue, for a share from 0 to 1. */
const shade = (share) => `hsl(${50 + 200 * share} 80% ${55 - 33 * share}%)`;

// ---- Charts along the steps ----

const groupSize = (stream) => Math.ceil(stream.series.step.length / MAX_MARKS);

function points(stream, values = [], join = mean) {
  const steps = stream.series.step;
  const size = groupSize(stream);
  const marks = [];
  for (let first = 0; first < steps.length; first += size) {
    const group = values.slice(first, first + size).filter(Number.isFinite);
    marks.push({ x: steps[first], y: group.length ? join(group) : null, first });
  }
  return marks;
}

function line(label, data, colour, more = {}) {
  const pointRadius = data.length > 60 ? 0 : 2;
  return { type: "line", label, data, pointRadius, borderWidth: 1.5, borderColor: colour,
           backgroundColor: colour, ...more };
}

function stepAxis(stream) {
  const steps = [...stream.series.step, ...stream.events.flatMap((e) => [e.first, e.last])];
  return {
    type: "linear", offset: false, min: least(steps) - 0.5, max: greatest(steps) + 0.5,
    title: { display: true, text: "step" }, grid: { display: false, offset: false },
    ticks: { precision: 0, includeBounds: false, maxRotation: 0 },
  };
}

/** Axes of one width keep the steps of all charts in line. */
const fixWidth = (axis) => { axis.width = Math.max(axis.width, 76); };

/** Marks swaps with a line, and gaps with a band. */
const marksOf = (stream) => ({
  id: "events",
  afterDatasetsDraw({ ctx, chartArea, scales }) {
    const marked = stream.events.filter(({ kind }) => kind === "swap" || kind === "gap");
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
});

function alongSteps(stream, datasets, format, y = {}) {
  const title = ([{ raw }]) => `step ${raw.x}, timestep ${stream.series.timestep[raw.first]}`;
  const label = ({ dataset, raw }) => `${dataset.label}: ${raw.y === null ? "-" : format(raw.y)}`;
  return {
    type: "line", data: { datasets }, plugins: [marksOf(stream)],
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
  return alongSteps(stream, [
    line("mean", points(stream, series.mean_blocked), INK),
    line("slowest rank", points(stream, series.blocked, greatest), COLOURS[0],
         { fill: { target: "+1", above: "#d55e0030" } }),
    line("fastest rank", points(stream, series.least_blocked, least), COLOURS[1]),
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
  const { records_in: given, records_out: left } = stream.series;
  const shares = points(stream, given.map((count, s) => 100 * left[s] / count));
  return alongSteps(stream, [line("kept", shares, COLOURS[3])], percent);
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
      label: ({ raw }) => `${raw.count} from ${plain(raw.y[0])} to ${plain(raw.y[1])}`,
    };
    return config;
  };
}

// ---- Panels that are more than a chart ----

const waiting = []; // Charts are made once their canvases have a size.

function plot(config, className, then) {
  const canvas = make("canvas", "");
  waiting.push(() => then(new Chart(canvas, config)));
  return make("div", className, canvas);
}

/** The range of an axis over all snapshots, with their boxes. */
function extent(snapshots, axis) {
  const a = "xyz".indexOf(axis);
  const values = snapshots.flatMap(({ picture, box }) => (
    [...picture.axes[axis] ?? [], ...box ? [box.lo[a], box.hi[a]] : []])).filter(Number.isFinite);
  const [lo, hi] = values.length ? [least(values), greatest(values)] : [0, 1];
  return { middle: (lo + hi) / 2, length: 1.04 * (hi - lo) || 1 };
}

function picture(stream) {
  const snapshots = stream.snapshots.filter((snapshot) => snapshot.picture);
  if (!snapshots.length) return null;
  const axes = Object.keys(snapshots.at(-1).picture.axes);
  const overall = Object.fromEntries(axes.map((axis) => [axis, extent(snapshots, axis)]));
  const planes = ["xy", "xz", "yz"].filter((plane) => [...plane].every((a) => axes.includes(a)));
  const choice = make("select", "", ...planes.map((plane) => make("option", "", plane)));
  const last = snapshots.length - 1;
  const slider = Object.assign(make("input", ""), { type: "range", max: last, value: last });
  choice.ariaLabel = "projection";
  slider.ariaLabel = "step";
  const caption = make("p", "caption");

  function draw(chart) {
    const { step, timestep, records, picture: { axes: places, colour } } = snapshots[slider.value];
    const [across, up] = choice.value;
    const data = (places[across] ?? []).map((x, p) => ({ x, y: places[up]?.[p] }));
    const values = colour?.values.filter(Number.isFinite) ?? [];
    const [lo, hi] = [least(values), greatest(values)];
    chart.data.datasets = [{
      data, borderWidth: 0, pointRadius: data.length > 500 ? 1.8 : 2.5,
      backgroundColor: lo < hi ? colour.values.map((v) => shade((v - lo) / (hi - lo))) : COLOURS[4],
    }];
    // The view stands still, unless it has to follow a moving window.
    const extents = Object.fromEntries(axes.map((axis) => {
      const own = extent([snapshots[slider.value]], axis);
      return [axis, 4 * own.length < overall[axis].length ? own : overall[axis]];
    }));
    // Both axes get one scale, unless that would leave a sliver.
    const { width, height } = chart.chartArea;
    const units = [extents[across].length / width, extents[up].length / height];
    const isEven = greatest(units) < 10 * least(units);
    for (const [name, axis, pixels] of [["x", across, width], ["y", up, height]]) {
      const half = (isEven ? greatest(units) * pixels : extents[axis].length) / 2;
      const { middle } = extents[axis];
      Object.assign(chart.options.scales[name], { min: middle - half, max: middle + half });
      chart.options.scales[name].title.text = axis;
    }
    chart.update();
    caption.textContent = `Step ${step}, timestep ${timestep}: ${data.length} of ${records} records` +
      (lo < hi ? `; ${colour.name} from ${short(lo)} (light) to ${short(hi)} (dark)` : "");
  }

  const axis = () => ({ title: { display: true, text: "x" }, ticks: { includeBounds: false, callback: plain } });
  const config = {
    type: "scatter",
    options: { plugins: { legend: { display: false } }, scales: { x: axis(), y: { ...axis(), afterFit: fixWidth } } },
  };
  const start = (chart) => {
    slider.oninput = choice.oninput = () => draw(chart);
    draw(chart);
  };
  return make("div", "", plot(config, "plot tall", start), make("div", "controls", choice, slider), caption);
}

function operators(stream) {
  return make("div", "scroll", ...stream.operators.slice(-MAX_LISTED).map((version) => {
    const sources = [version.op, ...version.op.arrays, ...version.ranks.map((own) => own.op)];
    const details = make("details", "",
      make("summary", "", `${version.number}, from step ${version.first_step}: ${version.description}`),
      ...sources.filter((op) => op.source).map((op) => make("pre", "", op.source)));
    details.open = stream.operators.length <= 3;
    return details;
  }));
}

function eventList(stream) {
  if (!stream.events.length) return null;
  const rows = stream.events.slice(0, MAX_LISTED).map(({ kind, first, last, text }) => (
    [first === last ? `${first}` : `${first}–${last}`, kind, text]));
  const more = stream.events.length - rows.length;
  return make("div", "scroll", table([["steps", "", ""], ...rows]),
              make("p", "", more ? `${more} more are in the chart, and in "jitstager ls".` : ""));
}

// ---- The page ----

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
  const ifSteps = (draw) => (stream) => stream.series.step.length > 0 && draw(stream);
  const panels = [
    ["Kept particles", "", picture],
    ["Operators", "", operators],
    ...namesIn(streams.map(({ series }) => series.measured)).map((name) => [name, "", curve("measured", name)]),
    ["Time to data", "Each part is the longest that any rank's block took.", ifSteps(timeToData)],
    ["Records kept", "", ifSteps(kept)],
    ["Blocked in the simulation", "", ifSteps(blocked)],
    ["Overhead", "The share of the simulation's time that its slowest rank was blocked.", ifSteps(overhead)],
    ["Bytes in, moved and stored", "", ifSteps(traffic)],
    ["Stagers' CPU time", "", ifSteps(stagerCpu)],
    ["Swaps, placement, faults, alerts and gaps", "Every chart marks the swaps and gaps.", events],
    ["What happened", "", eventList],
    ...features.slice(0, MAX_FEATURES).map((label) => [label, "", curve("features", label)]),
    ...histograms.map((name) => [name, "Darker bins hold more, on a log scale.", histogram(name)]),
  ];
  const grid = make("div", streams.length > 1 ? "grid" : "grid single");
  grid.style.setProperty("--columns", Math.max(streams.length, 2));
  for (const [title, note, draw] of panels) {
    const contents = streams.map(draw);
    if (!contents.some(Boolean)) continue;
    const charts = [];
    grid.append(...contents.map((content, s) => make("div", "card",
      make("h3", "", compares ? `${title} · ${streams[s].run}` : title),
      make("p", "", content ? note : "None."),
      content?.options ? plot(content, "plot", (chart) => charts.push(chart)) : content || "")));
    waiting.push(() => shareRange(charts));
  }
  const size = greatest(streams.map(groupSize));
  return make("section", "", make("h2", "", `Stream ${streams[0].stream}`),
    make("p", "", size > 1 ? `Each mark stands for up to ${size} steps. ` : "",
      features.length > MAX_FEATURES ? `${MAX_FEATURES} of ${features.length} features are drawn.` : ""),
    grid);
}

const data = JSON.parse(document.getElementById("data").textContent);
document.title = `JITStager report: ${data.runs.map((run) => run.name).join(", ")}`;
const turned = data.totals[0].map((_, column) => data.totals.map((row) => row[column]));
document.body.append(make("h1", "", document.title), make("div", "card scroll",
  data.streams.length ? table(turned) : "No steps are stored.",
  ...data.runs.filter((run) => run.spilled_steps).map((run) => (
    make("p", "", `${run.name}: ${run.spilled_steps} steps wait for "jitstager recover".`)))));
for (const name of new Set(data.streams.map(({ stream }) => stream))) {
  document.body.append(section(data.streams.filter(({ stream }) => stream === name), data.runs.length > 1));
}
for (const draw of waiting) draw();
