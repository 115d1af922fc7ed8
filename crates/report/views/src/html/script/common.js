// The page's data, and what every part uses to show it. The scripts in this folder share one scope.

const { uPlot, flamegraph, select } = libraries;
const page = JSON.parse(byId("data").textContent);
const { report } = page;
const [rateUnit, rateUnitInWords, epochsPerUnit] = page.rate_unit;
const rows = report.timeline;
const epochWord = report.epochs.source === "time" ? "window" : "epoch";

function byId(id) {
  return document.getElementById(id);
}

/** Makes an element. Strings become text nodes, so nothing from a trace is ever parsed as HTML. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return fill(made, ...children);
}

/** Replaces an element's children. Null, undefined and false are left out. */
function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(2).filter((child) => child != null && child !== false));
  return parent;
}

/** A disclosure whose content is made when it first opens. `shown` runs once that is laid out. */
function disclosure(attributes, summary, content, shown = () => {}) {
  const details = element("details", attributes, element("summary", {}, summary));
  details.addEventListener("toggle", () => {
    if (!details.open || details.children.length > 1) return;
    details.append(content());
    shown();
  });
  return details;
}

/** A colour from the style sheet, resolved for the current theme, since a canvas knows no variables. */
function colour(name, opacity = 1) {
  const probe = document.body.appendChild(element("i", { style: `color: var(--${name})` }));
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

function size(bytes, digits = 3) {
  if (bytes == null) return "–";
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let [amount, unit] = [Math.round(Math.abs(bytes) * 100) / 100, 0];
  while (amount >= 1024 && unit < units.length - 1) [amount, unit] = [amount / 1024, unit + 1];
  const shown = amount >= 10 ** (digits - 1) ? Math.round(amount) : Number(amount.toPrecision(digits));
  return `${bytes < 0 && shown ? "−" : ""}${shown} ${units[unit]}`;
}

/** Such as `269 → 416 MiB`, with both units where they differ. */
function span(from, to) {
  const [amount, unit] = size(from).split(" ");
  return `${size(to).endsWith(` ${unit}`) ? amount : size(from)} → ${size(to)}`;
}

function change(bytes) {
  return (bytes >= 0.005 ? "+" : "") + size(bytes);
}

function rate(bytesPerEpoch) {
  return `${change(bytesPerEpoch * epochsPerUnit)}/${rateUnit}`;
}

function duration(seconds) {
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const [unit, length] = units.find(([, each]) => seconds >= 2 * each) ?? units.at(-1);
  return `${Number((seconds / length).toPrecision(3))} ${unit}`;
}

function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
}

function count(number, noun, plural = `${noun}s`) {
  const rounded = number < 10 ? Number(number.toPrecision(2)) : Math.round(number);
  return `${rounded.toLocaleString("en")} ${rounded === 1 ? noun : plural}`;
}

function capitalized(text) {
  return text[0].toUpperCase() + text.slice(1);
}

function forecastMoment() {
  const position = page.phrases.forecast_position;
  return position ? `near ${position}` : `after ${duration(report.forecast.seconds)}`;
}

/** Where a frame is: its file and line, else its library. */
function placeOf(frame) {
  if (!frame.file) return frame.module ?? "";
  return frame.line ? `${frame.file}:${frame.line}` : frame.file;
}

function shortPlaceOf(frame) {
  return placeOf(frame).split("/").pop();
}

/** The frames from a node of the call tree outwards. */
function framesFrom(node) {
  const frames = [];
  for (let at = node; at != null; at = page.nodes[at][0]) frames.push(page.frames[page.nodes[at][1]]);
  return frames;
}
