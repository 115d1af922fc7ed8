// One card for each finding: its curve, source lines, holder and advice.

/** The findings after these, and minor ones, are folded into one line. */
const LEADING_FINDINGS = 10;
const OPEN_FINDINGS = 2;
const CURVE_HEIGHT = 170;
/** Cards are made once and then updated, so that what the reader has opened stays open. */
const cards = new Map();

function chosenTotal() {
  return sumOf(findings, (finding) => chosenGrowth(finding));
}

function showFindings() {
  const isAsJudged = isJudgedRange() && !chosenScope();
  const chosen = findings.filter((finding) => chosenPart(finding) > 0);
  if (!isAsJudged) chosen.sort((a, b) => chosenGrowth(b) - chosenGrowth(a));
  const leading = chosen.filter(({ minor, tag }) => tag && !(minor && isJudgedRange())).slice(0, LEADING_FINDINGS);
  const folded = chosen.filter((finding) => !leading.includes(finding));
  const rising = sumOf(chosen, (finding) => Math.max(chosenGrowth(finding), 0));
  const cardsOf = (shown) => shown.map((finding) => updatedCard(finding, rising));

  fill(byId("leading"), chosen.length ? cardsOf(leading) : element("p", { class: "card muted" }, nothingGrows()));
  const noun = folded.every(({ minor }) => minor) ? "minor finding" : "more finding";
  byId("folded").hidden = !folded.length;
  fill(byId("folded-summary"), count(sumOf(folded, (finding) => finding.count), noun),
    `, together ${rate(sumOf(folded, (finding) => chosenGrowth(finding)))}`);
  fill(byId("folded-cards"), byId("folded").open && cardsOf(folded));
  cards.forEach(({ drawCurve }) => drawCurve());

  fill(byId("findings-note"),
    !isJudgedRange() && `The mean change from ${placeOfRow(choice.first)} to ${placeOfRow(choice.last)}. `,
    chosenScope() && `${chosenScope().label}. `,
    !isAsJudged && "Inside a card, figures stay as judged. ",
    chosen.length > 0 && element("span", { id: "findings-total" }, `In all ${rate(chosenTotal())}`));
}

function nothingGrows() {
  if (page.first_judged_row == null) return "The run is too short for a trend.";
  const atDeath = page.verdict.death ? " A sudden rise shows only in what the job held at death." : "";
  return `No line ${chosenScope() ? "here " : ""}has a rising trend.${atDeath}`;
}

function updatedCard(finding, rising) {
  if (!cards.has(finding)) cards.set(finding, findingCard(finding));
  const { card, show } = cards.get(finding);
  const growth = chosenGrowth(finding);
  show(growth, rising > 0 ? Math.max(growth, 0) / rising : 0);
  return card;
}

function findingCard(finding) {
  const index = findings.indexOf(finding);
  const [growthText, shareText] = ["rate", "percent muted"].map((name) => element("span", { class: name }));
  const bar = element("i", { style: `background: var(--${finding.colour})` });
  const summary = [
    element("span", { class: "number muted" }, finding.tag),
    growthText,
    element("h3", {}, finding.title),
    finding.badges.map((badge) => element("span", { class: "badge" }, badge)),
    element("span", { class: "share" }, bar),
    shareText,
  ];
  const curve = element("div", { role: "img", "aria-label": "Its memory over the run" });
  const drawCurve = () => {
    if (!curve.isConnected || !card.open) return;
    const clock = chosenClock();
    const series = [{ colour: finding.colour, filled: 0.25, values: finding.curve }];
    drawChart(curve, { clock, x: rows.map(clock.of), series, height: CURVE_HEIGHT, overlays: [dimUnchosen(clock)] });
  };
  const body = () => element("div", { class: "finding-body" },
    element("div", {},
      element("p", { class: "muted" }, figureList(finding.figures)),
      factList([...finding.facts, ...scopesFact(finding), ...stackFact(finding)], true)),
    element("figure", {}, curve));
  const attributes = { class: "card finding", id: `finding-${index}` };
  if (index < OPEN_FINDINGS && !finding.minor) attributes.open = "";
  const card = disclosure(attributes, summary, body, drawCurve);
  const show = (growth, share) => {
    fill(growthText, rate(growth));
    fill(shareText, percent(share));
    bar.style.width = `${share * 100}%`;
  };
  return { card, show, drawCurve };
}

/** A sentence has room for only a few ranks or processes. This has them all. */
function scopesFact(finding) {
  const group = page.scopes[0]?.group;
  const parts = page.scopes.filter((scope) => scope.group === group).map((scope) => [growthIn(scope, finding), scope]);
  const lines = parts.filter(([growth]) => growth > 0).sort(([a], [b]) => b - a)
    .map(([growth, scope]) => [rate(growth), scope.label]);
  const list = () => table({ header: ["growth", "where"], rows: lines, ends_in_prose: true });
  if (lines.length < 2) return [];
  return [{ label: group, content: disclosure({}, `Its growth in each of ${lines.length}`, list) }];
}

function stackFact({ stacks }) {
  if (stacks[0]?.node == null) return [];
  const line = (frame) => element("li", { title: `${frame.function}\n${frame.place}`, class: frame.role },
    frame.short, " ", element("span", { class: "muted" }, shortPlaceOf(frame)));
  const summary = stacks.length > 1 ? "The largest, innermost first" : "Innermost first";
  const list = () => element("ol", { class: "stack", tabindex: 0 }, nodesFrom(stacks[0].node).map(frameAt).map(line));
  return [{ label: "stack", content: disclosure({}, summary, list) }];
}

function setUpFindings() {
  byId("folded").ontoggle = showFindings;
}
