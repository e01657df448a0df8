// The live page. It follows page.js in one script, polls watch.cpp, and adds the form that tries
// and swaps filters.
/* global COLOURS, chooser, data, frame, greatest, least, make, offer, plot, scatter, showReport, valueText, waiting */

const POLL_MILLISECONDS = 1000;

/** Rejects with the server's message, which for a snippet is the compiler's. */
async function call(path, request) {
  const response = await fetch(path + location.search, { method: "POST", body: JSON.stringify(request) });
  if (response.headers.get("Content-Type") !== "application/json") throw new Error(await response.text());
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// ---- The form ----

const banner = Object.assign(make("div", "card state"), { role: "status" });
const streamChoice = chooser("stream");
const source = Object.assign(make("textarea", ""), { rows: 7, spellcheck: false, ariaLabel: "filter" });
const fields = Object.assign(make("input", ""), { placeholder: "all" });
const parameters = make("div", "controls");
const outcome = Object.assign(make("pre", "outcome"), { role: "status" });
const listing = make("pre", "listing");
let trialChart = null;
let trialPicture = null;
let liveStreams = [];

const chosenStream = () => liveStreams.find(({ stream }) => stream === streamChoice.value);
const operatorOf = ({ versions, operator }) => versions.findLast(({ number }) => number === operator).op;

/** Shows the text again, with the compiler's messages under their lines. */
function markErrors(text, message) {
  const errors = [...message.matchAll(/^(?:-e|watch\.c):(\d+):(?:\d+:)? (?:fatal )?(error: .*)$/gm)];
  listing.replaceChildren(...!errors.length ? [] : text.split("\n").flatMap((line, index) => {
    const own = errors.filter(([, number]) => Number(number) === index + 1).map(([, , what]) => `    ${what}`);
    const numbered = `${index + 1}  ${line}`;
    return own.length ? make("mark", "", [numbered, ...own].join("\n")) : `${numbered}\n`;
  }));
}

function drawTrial() {
  const { axes = ["x", "y"], all = [], kept = [] } = trialPicture ?? {};
  const dots = (label, points, backgroundColor) => ({ label, data: points, backgroundColor, borderWidth: 0, pointRadius: 2 });
  trialChart.data.datasets = [dots("kept", kept, COLOURS[0]), dots("rejected", all, "#c8ccd4")];
  frame(trialChart, axes, ["x", "y"].map((axis) => {
    const values = all.map((point) => point[axis]).filter(Number.isFinite);
    const [lo, hi] = values.length ? [least(values), greatest(values)] : [0, 1];
    return { middle: (lo + hi) / 2, length: 1.04 * (hi - lo) || 1 };
  }));
}

async function submit(path, request, progress) {
  outcome.textContent = progress;
  listing.replaceChildren();
  try {
    const { text, picture } = await call(path, { stream: streamChoice.value, ...request });
    outcome.textContent = text;
    if (path !== "/try") return;
    trialPicture = picture;
    drawTrial();
  } catch (error) {
    outcome.textContent = error.message;
    markErrors(request.source ?? "", error.message);
  }
}

function button(text, action) {
  const element = make("button", "", text);
  element.onclick = async () => {
    if (element.ariaDisabled === "true") return;
    element.ariaDisabled = "true";
    await action();
    element.ariaDisabled = "false";
  };
  return element;
}

/** A snippet that is unchanged keeps the values that its PARAMs have been given. */
function candidate() {
  const current = operatorOf(chosenStream());
  return { source: source.value, fields: fields.value,
           parameters: source.value === current.source ? current.parameters : {} };
}

function parameterField(name) {
  const input = Object.assign(make("input", ""), { name, size: 12 });
  const set = button("Set", () => submit("/swap", { parameters: { [name]: input.value } }, "Setting…"));
  set.ariaLabel = `Set ${name}`;
  input.onkeydown = ({ key }) => key === "Enter" && set.click();
  return make("span", "controls", make("label", "", name, input), set);
}

/** A field follows the run, unless the reader has typed something else into it. */
function follow(input, value) {
  const isEdited = input.value !== (input.dataset.shown ?? "") && input.value !== value;
  if (isEdited) return;
  if (input.value !== value) input.value = value;
  input.dataset.shown = value;
}

function updateForm() {
  offer(streamChoice, liveStreams.map(({ stream }) => stream));
  const stream = chosenStream();
  form.disabled = !stream;
  if (!stream) return;
  const op = operatorOf(stream);
  follow(source, op.source);
  follow(fields, op.fields.join(","));
  const values = stream.parameters ?? {};
  const inputs = () => [...parameters.querySelectorAll("input")];
  if (String(inputs().map(({ name }) => name)) !== String(Object.keys(values))) {
    parameters.replaceChildren(...Object.keys(values).map(parameterField));
  }
  for (const input of inputs()) follow(input, values[input.name]);
}

const trialConfig = scatter(({ dataset, raw }) => `${dataset.label}: ${valueText(raw.x)}, ${valueText(raw.y)}`);
trialConfig.options.plugins.legend.display = true;
const form = make("fieldset", "card",
  make("h3", "", "Filter"),
  make("p", "", "Type an expression, such as x > 0, or a whole snippet. A trial takes one unfiltered step, and changes nothing."),
  source,
  make("div", "controls", streamChoice, make("label", "", "Columns to store", fields)),
  make("div", "controls",
    button("Try", () => submit("/try", candidate(), "Waiting for the next step…")),
    button("Swap in", () => submit("/swap", candidate(), "Swapping…")),
    button("Undo", () => submit("/swap", { undo: true }, "Going back…"))),
  parameters, listing, outcome);
streamChoice.oninput = updateForm;
const steering = make("div", "grid single steering", form, make("div", "card",
  make("h3", "", "What the tried filter keeps"), make("p", "", "Each colour shows a sample of at most 4,000 records."),
  plot(trialConfig, "plot tall", (chart) => {
    trialChart = chart;
    chart.options.onResize = () => requestAnimationFrame(drawTrial);
  })));

// ---- Following the run ----

let lastStep = { text: "", since: Date.now() };

function describeState({ state, reason, status }) {
  if (state === "ended") return ["The run has ended."];
  if (state === "silent") return [`The run has gone silent: ${reason}`];
  const stored = status.streams.filter(({ step }) => step !== null);
  const text = stored.map(({ stream, step, timestep }) => `${stream} is at step ${step}, timestep ${timestep}`).join("; ");
  if (text !== lastStep.text) lastStep = { text, since: Date.now() };
  const quiet = Math.round((Date.now() - lastStep.since) / 1000);
  const waits = status.streams.filter((stream) => stream.waiting_for).map((stream) => stream.waiting_for);
  return [`The run is live: ${text || "no step is stored yet"}.`,
          ...quiet < 10 ? [] : [`No step has come for ${quiet} s.${waits.length ? ` It waits for ${waits.join(", and ")}.` : ""}`],
          ...status.alerts.map(({ line }) => line)];
}

function showState(state, lines) {
  banner.className = `card state ${state}`;
  if (banner.textContent !== lines.join("")) banner.replaceChildren(...lines.map((line) => make("div", "", line)));
}

let edition = 0;
let snapshots = new Map(); // By the server's key, so that each is fetched once.

async function updateReport() {
  const report = await call("/report", { edition });
  if (!report) return;
  const wanted = new Map();
  for (const entry of report.streams) {
    for (const { key, step } of entry.snapshots) {
      wanted.set(key, snapshots.has(key) ? snapshots.get(key) : await call("/snapshot", { stream: entry.stream, step }));
    }
    entry.snapshots = entry.snapshots.map(({ key }) => wanted.get(key)).filter(Boolean);
  }
  snapshots = wanted;
  edition = report.edition;
  showReport(report, "JITStager watch", [banner, steering]);
}

async function poll() {
  try {
    const now = await call("/state", {});
    liveStreams = now.status?.streams.filter(({ open }) => open) ?? [];
    updateForm();
    showState(now.state, describeState(now));
    await updateReport();
  } catch (error) {
    showState("lost", [`This page cannot be updated: ${error.message}. Is "jitstager watch" still running?`]);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

document.querySelector("main").append(make("h1", "", `JITStager watch: ${data.name}`), banner, steering);
for (const draw of waiting.splice(0)) draw();
poll();
