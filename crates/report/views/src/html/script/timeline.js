// Memory over time, and the forecast.

/** From the bottom of the stack up: a row's key, its name and its colour. */
const LAYERS = [
  ["heap", "Heap", "heap"],
  ["python", "Python objects", "python"],
  ["mapping", "Mappings", "mapping"],
  ["pinned", "Pinned", "pinned"],
  ["fragmentation", "Freed but resident", "fragmentation"],
  ["copy_on_write", "Copied on write", "copy-on-write"],
  ["unattributed", "Unattributed", "unattributed"],
].filter(([key]) => rows.some((row) => row[key] > 0));
const CHART_HEIGHT = 250;

function showTimeline() {
  const isWhole = choice.scope === wholeJob;
  byId("by-time-label").hidden = rows.length < 2 || !isWhole;
  byId("forecast-figure").hidden = !report.forecast || !isWhole || rows.length < 2;
  const byTime = rows.length < 2 || (isWhole && byId("by-time").checked);
  const xOf = (row) => (byTime ? row.seconds : row.epoch);
  const { caption, ...chart } = byTime ? clockChart() : epochChart();
  if (!chart.x.length) {
    fill(byId("timeline-caption"), "The trace ends before its first measurement.");
    return;
  }

  const draw = rows.length < 2 ? [] : [epochMarks(xOf), dimUnchosen(xOf)];
  const peak = Math.max(...chart.series.flatMap(({ values }) => values));
  // A distant limit would flatten the curve. The forecast shows it instead.
  const limit = isWhole && report.limit?.bytes <= 2 * peak ? report.limit.bytes : 0;
  if (limit) draw.push(limitLine(limit));
  const hooks = { draw, setSelect: [(plot) => chooseDragged(plot, xOf)] };
  const drag = rows.length > 2;
  drawChart(byId("timeline"), { ...chart, height: CHART_HEIGHT, legend: true, top: limit, drag, hooks });
  fill(byId("timeline-caption"), caption, drag && ` Drag to choose ${epochWord}s.`);
  byId("timeline").setAttribute("aria-label", `${caption} The figures are in a table under Details.`);
  if (!byId("forecast-figure").hidden) showForecast();
}

function rssSeries(points) {
  const values = points.map(({ rss }) => rss);
  return values.some(Boolean) ? [{ label: "RSS", colour: "text", dash: [6, 4], values }] : [];
}

function epochChart() {
  const chart = { x: rows.map(({ epoch }) => epoch), xLabel: capitalized(epochWord) };
  const { curve, label } = choice.scope;
  if (curve) {
    const series = [{ label: "Memory", colour: "heap", filled: 0.3, values: curve }];
    return { ...chart, series, caption: `${label}: its share of the job's memory.` };
  }
  let sums = rows.map(() => 0);
  const layers = LAYERS.map(([key, label, colour]) => {
    sums = sums.map((sum, index) => sum + rows[index][key]);
    return { label, colour, filled: 1, values: sums, shown: rows.map((row) => row[key]) };
  });
  // Each layer is filled down to zero, so the tallest is painted first.
  const series = [...layers.reverse(), ...rssSeries(rows)];
  return { ...chart, series, caption: `Where each ${epochWord} begins. RSS also counts file pages.` };
}

function clockChart() {
  const { history } = report;
  const line = (key, label, colour) => ({ label, colour, filled: 0.35, values: history.map((moment) => moment[key]) });
  return {
    x: history.map(({ seconds }) => seconds),
    xLabel: "Time",
    xText: duration,
    series: [
      line("charged", "Charged by the kernel", "unattributed"),
      line("live", "Live", "heap"),
      ...rssSeries(history),
    ],
    caption: `From start to exit. Thin lines mark ${epochWord}s.`,
  };
}

function chooseDragged(plot, xOf) {
  const { left, width } = plot.select;
  const nearestRow = (position) => {
    const distances = rows.map((row) => Math.abs(xOf(row) - plot.posToVal(position, "x")));
    return distances.indexOf(Math.min(...distances));
  };
  const [first, last] = [nearestRow(left), nearestRow(left + width)];
  plot.setSelect({ left: 0, width: 0 }, false);
  // Choosing replaces this chart, which must first finish with the event.
  if (first < last) setTimeout(() => choose({ first, last }));
}

function showForecast() {
  const { forecast, limit } = report;
  // With several machines the curve is their sum, while the forecast is for the first to run out.
  const isOneLimit = limit?.bytes === forecast.limit_bytes;
  const measured = rows.map((row) => row.charged ?? row.live);
  const x = rows.map(({ epoch }) => epoch);
  const ahead = forecast.epoch - x.at(-1);
  const series = [{ colour: "heap", filled: 0.3, values: measured }];
  if (ahead > 0) {
    const end = isOneLimit ? limit.bytes : measured.at(-1) + ahead * report.growth.bytes_per_epoch;
    series.push({ colour: "growing", dash: [6, 4], values: [...x.slice(1).fill(null), measured.at(-1), end] });
    measured.push(null);
    x.push(forecast.epoch);
  }
  const top = isOneLimit ? limit.bytes : 0;
  const xText = epochWord === "epoch" ? undefined : (windows) => duration(windows * report.epochs.seconds);
  const hooks = { draw: top ? [limitLine(top)] : [] };
  drawChart(byId("forecast"), { x, xText, series, height: CHART_HEIGHT, top, hooks });
  const owner = limit?.source === "cgroup" ? "the control group's limit" : "the machine's memory";
  const where = isOneLimit ? "" : ` on ${forecast.host}`;
  fill(byId("forecast-caption"), `If it goes on like this, it reaches ${owner}${where} ${forecastMoment()}.`);
}
