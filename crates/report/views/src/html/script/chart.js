// What all charts share: axes in bytes, the theme, and marks drawn over the data.

const BYTE_STEPS = Array.from({ length: 56 }, (_, power) => 2 ** power);
const WHOLE_STEPS = Array.from({ length: 45 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3));
const CHART_FONT = "system-ui, sans-serif";
const charts = new Map();

/**
 * Draws a chart in `holder`, in place of any that is there. Each series has `values`, a `label` and a
 * `colour`, and may have `filled`, `dash` and `shown`, the values that its legend gives.
 */
function drawChart(holder, { x, xLabel, xText, series, height, legend = false, top = 0, hooks = {}, drag = false }) {
  charts.get(holder)?.destroy();
  const axis = {
    stroke: colour("muted"),
    font: `12px ${CHART_FONT}`,
    ticks: { show: false },
    grid: { stroke: colour("line"), width: 1 },
  };
  // With the pointer elsewhere, the legend gives the last values.
  const legendValue = (values, text) => (_chart, _value, _series, index) => text(values[index ?? x.length - 1]);
  const ticks = (text) => (_, values) => values.map((value) => text(value));
  const xSteps = xText ? undefined : WHOLE_STEPS;
  const options = {
    width: holder.clientWidth,
    height,
    hooks,
    padding: [10, 18, 0, 0],
    legend: { show: legend },
    cursor: { show: legend, y: false, points: { show: false }, drag: { x: drag, setScale: false } },
    scales: {
      x: { time: false },
      y: { range: (_, low, high) => [Math.min(low, 0), Math.max(high, top, 1) * 1.08] },
    },
    axes: [
      { ...axis, size: 26, space: 60, grid: { show: false }, incrs: xSteps, values: ticks(xText ?? String) },
      { ...axis, size: 66, space: 36, incrs: BYTE_STEPS, values: ticks((bytes) => size(bytes, 4)) },
    ],
    series: [
      { label: xLabel, value: legendValue(x, xText ?? String) },
      ...series.map((line) => ({
        label: line.label,
        stroke: colour(line.colour),
        fill: line.filled ? colour(line.colour, line.filled) : undefined,
        width: line.filled === 1 ? 0.5 : 2,
        dash: line.dash,
        spanGaps: true,
        points: { show: false },
        value: legendValue(line.shown ?? line.values, size),
      })),
    ],
  };
  charts.set(holder, new uPlot(options, [x, ...series.map(({ values }) => values)], holder));
}

/** A drawing hook. `paint` gets the canvas, the plot's box, and functions from values to pixels. */
function overlay(paint) {
  return (chart) => {
    chart.ctx.save();
    paint(chart.ctx, chart.bbox, (x) => chart.valToPos(x, "x", true), (y) => chart.valToPos(y, "y", true));
    chart.ctx.restore();
  };
}

function label(canvas, text, x, y, name, align = "left") {
  const pad = 5 * devicePixelRatio;
  Object.assign(canvas, { font: `${12 * devicePixelRatio}px ${CHART_FONT}`, textAlign: align, textBaseline: "top" });
  canvas.fillStyle = colour(name);
  canvas.fillText(text, x + pad, y + pad);
}

/** Dims what lies outside the chosen epochs. `xOf` gives a row's place on the axis. */
function dimUnchosen(xOf) {
  return overlay((canvas, box, toX) => {
    const [from, to] = [toX(xOf(rows[choice.first])), toX(xOf(rows[choice.last]))];
    canvas.fillStyle = colour("card", 0.62);
    canvas.fillRect(box.left - 1, box.top, Math.max(from - box.left, 0), box.height);
    canvas.fillRect(to + 1, box.top, Math.max(box.left + box.width - to, 0), box.height);
    const hasRoom = from - box.left > 62 * devicePixelRatio;
    if (isJudgedRange() && hasRoom) label(canvas, "warm-up", box.left, box.top, "muted");
  });
}

/** A thin line where each epoch begins, or at fewer where they would crowd. */
function epochMarks(xOf) {
  return overlay((canvas, box, toX) => {
    const stride = Math.ceil((rows.length * 12 * devicePixelRatio) / box.width);
    canvas.fillStyle = colour("text", 0.13);
    for (let index = 0; index < rows.length; index += stride) {
      canvas.fillRect(Math.round(toX(xOf(rows[index]))), box.top, 1, box.height);
    }
  });
}

function limitLine(bytes) {
  return overlay((canvas, box, _, toY) => {
    if (toY(bytes) < box.top) return;
    canvas.fillStyle = colour("growing");
    canvas.fillRect(box.left, toY(bytes), box.width, 1.5 * devicePixelRatio);
    label(canvas, `limit ${size(bytes)}`, box.left, toY(bytes), "growing");
  });
}
