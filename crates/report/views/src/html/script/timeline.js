// Memory over time.

/** From the bottom of the stack up: a row's key, its name and its colour. */
const LAYERS = [
  ["earlier", "From before the attach", "earlier"],
  ["heap", "Heap", "heap"],
  ["python", "Python objects", "python"],
  ["mapping", "Mappings", "mapping"],
  ["pinned", "Pinned", "pinned"],
  ["fragmentation", "Freed but kept", "fragmentation"],
  ["copy_on_write", "Copied by workers", "copy-on-write"],
  ["unattributed", "Unknown origin", "unattributed"],
].filter(([key]) => rows.some((row) => row[key] > 0));
const TIMELINE_HEIGHT = 260;
/** Peaks get a line once one of them is this many times the level at both of its ends. */
const VISIBLE_PEAK = 1.05;

function showTimeline() {
  const clock = chosenClock();
  const { points, series, caption } = chosenScope() ? scopeCurve() : choice.byTime ? wholeRun() : layeredRows();
  fill(byId("timeline-remarks"), page.timeline_remarks.join(" "));
  byId("timeline").hidden = !points.length;
  if (!points.length) {
    fill(byId("timeline-caption"), "The trace ends before its first measurement.");
    return;
  }

  const x = points.map(clock.of);
  const drawn = stacked(series.filter(({ key }) => series.length === 1 || !hiddenSeries().includes(key)));
  const marks = points === page.history ? markedMoments() : [];
  const highest = Math.max(0, ...marks.map(({ bytes }) => bytes), ...drawn.flatMap(({ values }) => values));
  // A distant limit would flatten the curve. The forecast shows it instead.
  const limit = !chosenScope() && page.limit_bytes <= 2 * highest ? page.limit_bytes : null;
  const overlays = [
    choice.byTime && page.units.clock === "epoch" && epochMarks(clock),
    dimUnchosen(clock),
    limit && limitLine(limit),
    ...marks.map(({ text, bytes, name, ...moment }) => markedPoint(text, clock.of(moment), bytes, name)),
  ];
  const pointed = showLegend(series, (index) => clock.text(x[index]));
  const chart = drawChart(byId("timeline"), {
    clock,
    x,
    series: drawn,
    height: TIMELINE_HEIGHT,
    top: Math.max(highest, limit),
    overlays: overlays.filter(Boolean),
    pointed,
  });
  if (canChooseRange) chooseByDragging(chart, clock);
  fill(byId("timeline-caption"), canChooseRange && rangeSentence(), caption,
    canChooseRange && " Drag to choose a span.");
}

function rangeSentence() {
  const curve = chosenScope()?.curve ?? rows.map(memoryOf);
  const { first, last } = choice;
  const span = `From ${placeOfRow(first)} to ${placeOfRow(last)}`;
  return element("span", { id: "range" }, `${span}: ${size(curve[first])} → ${size(curve[last])}. `);
}

function seriesOf(points, key, name, look) {
  const values = points.map((point) => point[key]);
  return values.some(Boolean) ? [{ key, name, values, ...look }] : [];
}

function rssSeries(points) {
  return seriesOf(points, "rss", "RSS", { colour: "text", dash: [6, 4] });
}

function layeredRows() {
  const layers = LAYERS.flatMap(([key, name, shade]) => seriesOf(rows, key, name, { colour: shade, filled: 1 }));
  // A row has the peak of the span before it, which belongs where that span begins.
  const values = rows.map((_, index) => rows[index + 1]?.peak ?? null);
  const hasPeaks = values.some((peak, index) =>
    peak > VISIBLE_PEAK * Math.max(...rows.slice(index, index + 2).map(memoryOf)));
  const peaks = hasPeaks ? [{ key: "peak", name: "Peak", values, colour: "bad", dash: [2, 3] }] : [];
  const caption = `${page.units.clock === "epoch" ? "Drawn where each epoch begins. " : ""}RSS also counts file pages.`;
  return { points: rows, series: [...layers, ...peaks, ...rssSeries(rows)], caption };
}

function wholeRun() {
  const { history: points } = page;
  const series = [
    ...seriesOf(points, "charged", "Total", { colour: "unattributed", filled: 0.35 }),
    ...seriesOf(points, "live", "Allocated", { colour: "heap", filled: 0.35 }),
    ...rssSeries(points),
  ];
  const marks = page.units.clock === "epoch" && rows.length > 0 ? "Thin lines mark epochs. " : "";
  return { points, series, caption: `${marks}RSS also counts file pages.` };
}

function scopeCurve() {
  const { label: name, curve: values } = chosenScope();
  const series = [{ key: "scope", name: "Memory", colour: "heap", filled: 0.3, values }];
  return { points: rows, series, caption: `${name}: its share of the job's memory.` };
}

/** Puts each layer on those that are shown beneath it. Each is filled down to zero, so the top is painted first. */
function stacked(series) {
  const layers = [];
  for (const layer of series.filter(({ filled }) => filled === 1)) {
    const beneath = layers[0]?.values;
    layers.unshift({ ...layer, values: layer.values.map((bytes, row) => bytes + (beneath?.[row] ?? 0)) });
  }
  return [...layers, ...series.filter(({ filled }) => filled !== 1)];
}

/** The death, and the peak unless the job died at it. */
function markedMoments() {
  const [peak, end] = ["peak", "end"].map((wanted) => page.moments.find(({ key }) => key === wanted));
  const death = page.verdict.death && end;
  const isApart = !death || peak?.bytes > VISIBLE_PEAK * death.bytes;
  return [
    peak && isApart && { ...peak, text: `peak ${size(peak.bytes)}`, name: "text" },
    death && { ...death, text: `killed at ${size(death.bytes)}`, name: "bad" },
  ].filter(Boolean);
}

/** A thin line where each epoch begins, or at fewer where they would crowd. */
function epochMarks(clock) {
  return overlay((canvas, box, toX) => {
    const stride = Math.ceil((rows.length * 12 * devicePixelRatio) / box.width);
    canvas.fillStyle = colour("text", 0.13);
    for (let index = 0; index < rows.length; index += stride) {
      canvas.fillRect(Math.round(toX(clock.of(rows[index]))), box.top, 1, box.height);
    }
  });
}

function hiddenSeries() {
  return choice.hidden.split(",").filter(Boolean);
}

/** Returns the function that shows the values at a position, or else the last ones. */
function showLegend(series, placeAt) {
  const place = element("span", { class: "place" });
  const values = series.map(() => element("span", { class: "value" }));
  fill(byId("legend"), place, series.map(({ key, name, colour: shade, dash }, index) => {
    const swatch = element("i", { class: dash ? "dashed" : "", style: `color: var(--${shade})` });
    const content = [swatch, name, values[index]];
    if (series.length === 1) return element("span", {}, content);
    const others = hiddenSeries().filter((hidden) => hidden !== key);
    const isShown = others.length === hiddenSeries().length;
    const button = element("button", { type: "button", id: `series-${key}`, "aria-pressed": isShown }, content);
    button.onclick = () => choose({ hidden: (isShown ? [...others, key] : others).join() });
    return button;
  }));
  const show = (position) => {
    const index = position ?? (series[0]?.values.length ?? 1) - 1;
    fill(place, capitalized(placeAt(index)));
    series.forEach((line, at) => fill(values[at], size(line.values[index])));
  };
  show(null);
  return show;
}

/** The pointer is followed outside the plot too, where the span ends at the nearest point inside. */
function chooseByDragging(chart, clock) {
  const { over } = chart;
  const offsetOf = ({ clientX }) =>
    Math.min(Math.max(clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  const nearestRow = (offset) => {
    const distances = rows.map((row) => Math.abs(clock.of(row) - chart.posToVal(offset, "x")));
    return distances.indexOf(Math.min(...distances));
  };
  let start = null;
  const ends = (event) => [start, offsetOf(event)].sort((a, b) => a - b);
  over.classList.add("draggable");
  over.onpointerdown = (event) => {
    if (event.button !== 0) return;
    start = offsetOf(event);
    over.setPointerCapture(event.pointerId);
  };
  over.onpointermove = (event) => {
    if (start == null) return;
    const [left, right] = ends(event);
    chart.setSelect({ left, width: right - left, top: 0, height: over.clientHeight }, false);
  };
  over.onpointercancel = () => {
    start = null;
    chart.setSelect({ left: 0, width: 0 }, false);
  };
  over.onpointerup = (event) => {
    if (start == null) return;
    const [first, last] = ends(event).map(nearestRow);
    over.onpointercancel();
    if (first < last) choose({ first, last }, true);
  };
}
