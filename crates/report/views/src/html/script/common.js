// The page's data, and what every part uses to show it. The scripts in this folder share one scope.

const { uPlot, flamegraph, select } = libraries;
const page = JSON.parse(byId("data").textContent);
const { rows, findings } = page;
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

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

/** A disclosure whose content is made when it first opens. `opened` runs each time that it does. */
function disclosure(attributes, summary, content, opened = () => {}) {
  const details = element("details", attributes, element("summary", {}, summary));
  const make = () => details.children.length > 1 || details.append(content());
  if (details.open) make();
  details.addEventListener("toggle", () => {
    if (!details.open) return;
    make();
    opened();
  });
  return details;
}

/** A button that looks like a link. */
function action(text, onclick) {
  return Object.assign(element("button", { type: "button", class: "link" }, text), { onclick });
}

/** A colour from the style sheet, resolved for the current theme, since a canvas knows no variables. */
function colour(name, opacity = 1) {
  const probe = document.body.appendChild(element("i", { style: `color: var(--${name})` }));
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

function sumOf(items, amountOf) {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}

/** To three digits, or whole from 100 on, as the text report rounds. */
function rounded(number) {
  const decimals = [100, 10].filter((bound) => Math.abs(number) < bound).length;
  return Number(number.toFixed(decimals));
}

/** The position in `SIZE_UNITS` of the unit that suits so many bytes. */
function sizeUnit(bytes) {
  let unit = 0;
  while (Math.abs(bytes) / 1024 ** unit >= 1023.5 && unit + 1 < SIZE_UNITS.length) unit++;
  return unit;
}

function size(bytes) {
  if (bytes == null) return "–";
  const unit = sizeUnit(bytes);
  return `${rounded(bytes / 1024 ** unit)} ${SIZE_UNITS[unit]}`;
}

function rate(bytesPerEpoch) {
  const bytes = bytesPerEpoch * page.units.epochs_per_rate;
  return `${rounded(bytes) > 0 ? "+" : ""}${size(bytes)}/${page.units.rate}`;
}

function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
}

function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The job's memory in a row: what the kernel charged, else the live bytes. */
function memoryOf(row) {
  return row.charged ?? row.live;
}

/** The nodes of the call tree from this one outwards. */
function nodesFrom(node) {
  const nodes = [];
  for (let at = node; at != null; at = page.nodes[at][0]) nodes.push(at);
  return nodes;
}

function frameAt(node) {
  return page.frames[page.nodes[node][1]];
}

/** A frame's file and line, or its library, without the folders. */
function shortPlaceOf(frame) {
  return frame.place.split("/").pop();
}
