// The answer, at the top of the page.

const SOURCE_NAMES = {
  api: "marked by the program",
  function: "calls of the named function",
  keras: "from Keras",
  lightning: "from Lightning",
  transformers: "from Transformers",
  torch: "passes over the PyTorch loader",
  output: "from progress lines",
  time: "equal spans of time",
};

function showVerdict() {
  const { verdict, growth, runs } = report;
  const more = runs.length > 1 ? ` (and ${count(runs.length - 1, "more trace")})` : "";
  byId("command").title = byId("command").textContent = (runs[0]?.command.join(" ") ?? "") + more;

  const speed = `${size(growth.bytes_per_epoch * epochsPerUnit)} ${rateUnitInWords}`;
  const tone = verdict === "stable" && report.killed ? "inconclusive" : verdict;
  const word = element("span", { class: tone }, capitalized(verdict));
  fill(byId("headline"), word, verdict === "growing" && ` by ${speed}`, report.killed && ", and killed",
    report.running && !report.killed && ", and still running");
  document.title = `${byId("headline").textContent} – leakscan`;

  showDeath();
  fill(byId("lead"), leadSentence(), page.phrases.peak && element("br", {}),
    page.phrases.peak && `It ${page.phrases.peak}.`);
  fill(byId("figures"), keyFigures().map(([name, value, note]) =>
    element("div", { class: "card" },
      element("dt", {}, name), element("dd", { class: "figure" }, value), element("dd", { class: "muted" }, note))));
  fill(byId("notices"), report.notices.filter(isWarning).map(({ text }) => element("li", {}, text)));
  fill(byId("footer"), runs.slice(0, 1).map(({ host, started_unix_ms, recorder }) =>
    `Recorded on ${host}, ${new Date(started_unix_ms).toLocaleString()}, by leakscan ${recorder}.`));
}

/** A job that was killed leads with that, and with what it held. */
function showDeath() {
  const { death } = page.phrases;
  const held = page.snapshots.filter(({ on_first_screen }) => on_first_screen).map(({ heading, lines }) =>
    element("div", { class: "card" }, element("h2", {}, heading), table(SNAPSHOT_COLUMNS, lines)));
  fill(byId("death"), death && element("p", {}, `${capitalized(death)}.`), held);
}

function isWarning({ kind }) {
  return !["information", "epochs", "suggest-holders"].includes(kind);
}

function leadSentence() {
  const [first] = report.findings;
  if (report.verdict === "inconclusive") return report.reason;
  if (!first) return "Nothing grows beyond its noise after the warm-up.";
  if (report.verdict === "stable") {
    return `What grows is minor: ${rate(report.growth.bytes_per_epoch)} in all.`;
  }
  return [`${percent(first.share)} of it: `, element("a", { href: "#finding-0" }, first.title)];
}

/** Each is a name, a value and a note. */
function keyFigures() {
  const { growth, judged, epochs, forecast, limit, processes } = report;
  const errorBytes = growth.error_bytes * epochsPerUnit;
  const error = errorBytes ? `± ${size(errorBytes)} from sampling` : "no sampling error";
  const { work, growth_per_work: perWork } = page.phrases;
  const epochLength = `${SOURCE_NAMES[epochs.source]}, ${duration(epochs.seconds)} each`;
  const untraced = processes.filter((process) => process.untraced).length;
  return [
    judged && ["Growth", rate(growth.bytes_per_epoch), [perWork, error].filter(Boolean).join(", ")],
    judged && [
      "Memory",
      span(judged.start_bytes, judged.end_bytes),
      `over ${epochWord}s ${judged.first_epoch} to ${judged.last_epoch}`,
    ],
    work && epochWord === "window"
      ? ["Run", work, `in ${duration(Math.max(...report.runs.map(({ seconds }) => seconds)))}`]
      : ["Run", [count(epochs.count, epochWord), work].filter(Boolean).join(", "), epochLength],
    forecast
      ? [
        `Reaches the ${size(forecast.limit_bytes)} limit`,
        forecastMoment(),
        `${duration(forecast.seconds_left)} after the last ${epochWord}`,
      ]
      : [
        "Traced",
        `${processes.length - untraced} of ${count(processes.length, "process", "processes")}`,
        limit ? `with a limit of ${size(limit.bytes)}` : "",
      ],
  ].filter(Boolean);
}
