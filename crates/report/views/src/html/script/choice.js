// What the reader has chosen. It is kept in the page's address, so that Back, a reload and a link restore it.
// Controls hold nothing of their own: each is set from here whenever the page is drawn.

const WHOLE_JOB = -1;
const DEFAULT_CHOICE = {
  /** Rows. */
  first: page.first_judged_row ?? 0,
  last: Math.max(rows.length - 1, 0),
  /** A position in `page.scopes`. */
  scope: WHOLE_JOB,
  // A rise inside the last epoch shows only by the clock.
  byTime: page.verdict.death != null || rows.length < 2,
  /** The keys of the chart's hidden series, with commas between them. */
  hidden: "",
  stacks: defaultStacks(),
  native: !page.frames.some(({ language }) => language === "python"),
  search: "",
};
/** Without a trend there are no findings, whose rates are what a range changes. */
const canChooseRange = page.first_judged_row != null && rows.length > 2;
const choice = choiceInAddress();

function defaultStacks() {
  const has = (wanted) => page.moments.some(({ key }) => key === wanted);
  if (page.verdict.death && has("end")) return "end";
  if (page.verdict.has_cause) return "growth";
  if (page.has_notable_peak) return "peak";
  return ["survivors", "end"].find(has) ?? "growth";
}

/** Whatever makes no sense for this report is ignored, since the file may have been made again. */
function choiceInAddress() {
  const chosen = { ...DEFAULT_CHOICE };
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    const parse = { number: Number, boolean: (word) => word === "true", string: String }[typeof chosen[key]];
    if (parse) chosen[key] = parse(text);
  }
  const { first, last, scope, stacks } = DEFAULT_CHOICE;
  const isRange = canChooseRange && rows[chosen.first] && rows[chosen.last] && chosen.first < chosen.last;
  if (!isRange) Object.assign(chosen, { first, last });
  if (!page.scopes[chosen.scope] || rows.length < 2) chosen.scope = scope;
  if (!stackSets().some(({ key }) => key === chosen.stacks)) chosen.stacks = stacks;
  chosen.byTime ||= rows.length < 2;
  return chosen;
}

/** Changes the choice, and redraws what depends on it. */
function apply(changes) {
  const changed = Object.keys(changes).filter((key) => changes[key] !== choice[key]);
  Object.assign(choice, changes);
  redraw(changed);
}

/** Writes the choice to the address. `isStep` makes it something that Back undoes. */
function remember(isStep) {
  const changed = Object.entries(choice).filter(([key, value]) => value !== DEFAULT_CHOICE[key]);
  const hash = String(new URLSearchParams(changed));
  if (hash === location.hash.slice(1)) return;
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", `#${hash}`);
  } catch {
    // A sandboxed frame, as in a notebook or a CI viewer, may not change its address.
  }
}

function choose(changes, isStep = false) {
  apply(changes);
  remember(isStep);
}

function isJudgedRange() {
  return choice.first === DEFAULT_CHOICE.first && choice.last === DEFAULT_CHOICE.last;
}

/** Undefined for the whole job. */
function chosenScope() {
  return page.scopes[choice.scope];
}

function growthIn(scope, finding) {
  return sumOf(scope.processes, (process) => finding.by_process[process] ?? 0);
}

/** How much of a finding's growth is in the chosen rank or process, from 0 to 1. */
function chosenPart(finding) {
  return chosenScope() ? growthIn(chosenScope(), finding) / (finding.bytes_per_epoch || 1) : 1;
}

/** A curve's mean change per epoch over the chosen rows. */
function chosenSlope(curve) {
  const { first, last } = choice;
  return (curve[last] - curve[first]) / (rows[last].epoch - rows[first].epoch);
}

/** The growth of a finding, or of one of its stacks: as judged, or else the mean over the chosen rows. */
function chosenGrowth(finding, { bytes_per_epoch: judged, curve } = finding) {
  return chosenPart(finding) * (isJudgedRange() ? judged : chosenSlope(curve));
}
