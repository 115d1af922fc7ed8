// What the horizontal axes and the sliders count: epochs, units of work or time. All of them use one clock.

/** Each is a unit's symbol, its name and its seconds. */
const TIME_UNITS = [
  ["d", "days", 86400],
  ["h", "hours", 3600],
  ["min", "minutes", 60],
  ["s", "seconds", 1],
  ["ms", "milliseconds", 0.001],
];
const runSeconds = Math.max(page.history.at(-1)?.seconds ?? 0, rows.at(-1)?.seconds ?? 0);

/** `of` gives a row's place on the axis, `text` puts a place into words, and `title` names the axis. */
function timeClock(longestSeconds = runSeconds) {
  const [symbol, name, length] = TIME_UNITS.find(([, , each]) => longestSeconds >= 2 * each) ?? TIME_UNITS.at(-1);
  return {
    of: ({ seconds }) => seconds / length,
    text: (place) => `${rounded(place)} ${symbol}`,
    title: `${name} since the start`,
    isWhole: false,
  };
}

/** The clock that the reader chose, for an axis that is so many seconds long. */
function chosenClock(longestSeconds) {
  const key = choice.byTime ? "seconds" : page.units.clock;
  if (key === "seconds") return timeClock(longestSeconds);
  const title = key === "work" ? page.units.work : "epoch";
  return { of: (row) => row[key], text: (place) => `${title} ${place.toLocaleString("en")}`, title, isWhole: true };
}

/** Such as `epoch 7` or `12.5 s`. */
function placeOfRow(index) {
  const clock = chosenClock();
  return clock.text(clock.of(rows[index]));
}
