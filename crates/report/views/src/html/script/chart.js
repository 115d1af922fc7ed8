// What all charts share: their axes, the theme, and marks drawn over the data.

const BYTE_STEPS = Array.from({ length: 56 }, (_, power) => 2 ** power);
const WHOLE_STEPS = Array.from({ length: 45 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3));
const CHART_FONT = "system-ui, sans-serif";
const charts = new WeakMap();

/**
 * Draws a chart in `holder`, in place of any that is there. Each series has `values` and a `colour`, and
 * may have `filled` and `dash`. `pointed` is told the position under the pointer, or null.
 */
function drawChart(holder, { clock, x, series, height, top = 0, overlays = [], pointed }) {
  // uPlot takes its room a moment later, which would move what is below it.
  holder.style.height = `${height}px`;
  charts.get(holder)?.destroy();
  const font = `12px ${CHART_FONT}`;
  const axis = { stroke: colour("muted"), font, ticks: { show: false }, grid: { stroke: colour("line"), width: 1 } };
  const ignored = () => null;
  const options = {
    width: holder.clientWidth,
    height,
    hooks: { draw: overlays, setCursor: pointed ? [(chart) => pointed(chart.cursor.idx)] : [] },
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: {
      show: Boolean(pointed),
      y: false,
      points: { show: false },
      bind: { mousedown: ignored, dblclick: ignored },
    },
    scales: {
      x: { time: false, range: (_, low, high) => [low, high > low ? high : low + 1] },
      y: { range: (_, low, high) => [Math.min(low ?? 0, 0), Math.max(high ?? 0, top, 1) * 1.12] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: Math.max(12 + 7 * Math.round(x.at(-1)).toLocaleString("en").length, 46),
        grid: { show: false },
        incrs: clock.isWhole ? WHOLE_STEPS : undefined,
        values: (_, places) => places.map((place) => place.toLocaleString("en", { maximumFractionDigits: 6 })),
        label: clock.title,
        labelFont: font,
        labelSize: 18,
      },
      { ...axis, size: 68, space: 30, incrs: BYTE_STEPS, values: (_, sizes) => inOneUnit(sizes) },
    ],
    series: [{}, ...series.map((line) => ({
      stroke: colour(line.colour),
      fill: line.filled ? colour(line.colour, line.filled) : undefined,
      width: line.filled === 1 ? 0.5 : 2,
      dash: line.dash,
      spanGaps: true,
      points: { show: x.length === 1 },
    }))],
  };
  const chart = new uPlot(options, [x, ...series.map(({ values }) => values)], holder);
  charts.set(holder, chart);
  return chart;
}

function inOneUnit(sizes) {
  const unit = sizeUnit(Math.max(...sizes.map(Math.abs)));
  return sizes.map((bytes) => `${Number((bytes / 1024 ** unit).toPrecision(4))} ${SIZE_UNITS[unit]}`);
}

/** A drawing hook. `paint` gets the canvas, the plot's box, and functions from values to pixels. */
function overlay(paint) {
  return (chart) => {
    chart.ctx.save();
    paint(chart.ctx, chart.bbox, (x) => chart.valToPos(x, "x", true), (y) => chart.valToPos(y, "y", true));
    chart.ctx.restore();
  };
}

function label(canvas, text, x, y, name, textAlign = "left") {
  const pad = 5 * devicePixelRatio;
  Object.assign(canvas, { font: `${12 * devicePixelRatio}px ${CHART_FONT}`, textAlign, textBaseline: "top" });
  const place = [x + (textAlign === "left" ? pad : -pad), y + pad];
  // An outline in the card's colour keeps the text readable where a line crosses it.
  Object.assign(canvas, { fillStyle: colour(name), strokeStyle: colour("card"), lineWidth: pad, lineJoin: "round" });
  canvas.setLineDash([]);
  canvas.strokeText(text, ...place);
  canvas.fillText(text, ...place);
}

/** Dims what lies before the chosen rows, and what lies after them unless they go on to the last. */
function dimUnchosen(clock) {
  return overlay((canvas, box, toX) => {
    if (!canChooseRange) return;
    const [from, to] = [choice.first, choice.last].map((row) => toX(clock.of(rows[row])));
    canvas.fillStyle = colour("card", 0.62);
    canvas.fillRect(box.left - 1, box.top, Math.max(from - box.left, 0), box.height);
    if (choice.last < DEFAULT_CHOICE.last) canvas.fillRect(to + 1, box.top, box.left + box.width - to, box.height);
    const hasRoom = from - box.left > 62 * devicePixelRatio;
    if (isJudgedRange() && hasRoom) label(canvas, "warm-up", box.left, box.top, "muted");
  });
}

function limitLine(bytes) {
  return overlay((canvas, box, _, toY) => {
    canvas.fillStyle = colour("bad");
    canvas.fillRect(box.left, toY(bytes), box.width, 1.5 * devicePixelRatio);
    label(canvas, `limit ${size(bytes)}`, box.left, toY(bytes), "bad");
  });
}

/** A dot, with its text above it on the side that has room. */
function markedPoint(text, place, bytes, name) {
  return overlay((canvas, box, toX, toY) => {
    const [x, y] = [Math.min(toX(place), box.left + box.width), toY(bytes)];
    canvas.fillStyle = colour(name);
    canvas.beginPath();
    canvas.arc(x, y, 3.5 * devicePixelRatio, 0, 2 * Math.PI);
    canvas.fill();
    label(canvas, text, x, y - 20 * devicePixelRatio, name, x > box.left + box.width / 2 ? "right" : "left");
  });
}
