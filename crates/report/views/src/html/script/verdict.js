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

  const unit = { epoch: "an epoch", s: "a second", min: "a minute", h: "an hour" }[paceUnit];
  const pace = `${size(growth.bytes_per_epoch * paceEpochs)} ${unit}`;
  const word = element("span", { class: verdict }, capitalized(verdict));
  fill(byId("headline"), word, verdict === "growing" && ` by ${pace}`);
  document.title = `${byId("headline").textContent} – leakscan`;

  fill(byId("lead"), lead());
  fill(byId("figures"), figures().map(([name, value, note]) =>
    element("div", { class: "card" },
      element("dt", {}, name), element("dd", { class: "figure" }, value), element("dd", { class: "muted" }, note))));
  fill(byId("notices"), report.notices.filter(isWarning).map(({ text }) => element("li", {}, text)));
  fill(byId("footer"), runs.slice(0, 1).map(({ host, started_unix_ms, recorder }) =>
    `Recorded on ${host}, ${new Date(started_unix_ms).toLocaleString()}, by leakscan ${recorder}.`));
}

function isWarning({ kind }) {
  return !["information", "epochs", "suggest-holders"].includes(kind);
}

function lead() {
  const [first] = report.findings;
  if (report.verdict === "inconclusive") return report.reason;
  if (!first) return "Nothing grows beyond its noise after the warm-up.";
  if (report.verdict === "stable") {
    return `What grows is minor: less than ${rate(report.threshold_bytes_per_epoch)} in all.`;
  }
  return [`${percent(first.share)} of it: `, element("a", { href: "#finding-0" }, first.title)];
}

/** Each is a name, a value and a note. */
function figures() {
  const { growth, judged, epochs, forecast, limit, processes } = report;
  const error = growth.error_bytes ? `± ${size(growth.error_bytes * paceEpochs)} from sampling` : "no sampling error";
  const untraced = processes.filter((process) => process.untraced).length;
  return [
    judged && ["Growth", rate(growth.bytes_per_epoch), error],
    judged && [
      "Memory",
      span(judged.start_bytes, judged.end_bytes),
      `over ${epochWord}s ${judged.first_epoch} to ${judged.last_epoch}`,
    ],
    ["Run", count(epochs.count, epochWord), `${SOURCE_NAMES[epochs.source]}, ${duration(epochs.seconds)} each`],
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
