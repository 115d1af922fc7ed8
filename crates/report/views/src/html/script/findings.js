// One card for each finding: its curve, source lines, holder and advice.

const MEMORY_NAMES = { heap: "heap", python: "Python objects", mapping: "mappings", pinned: "pinned" };
const openFindings = new Set(report.findings.flatMap(({ minor }, index) => (index < 2 && !minor ? [index] : [])));

function showFindings() {
  const chosen = [...report.findings.entries()].filter(([, finding]) => choice.scope.part(finding) > 0);
  if (!isJudgedRange()) chosen.sort(([, a], [, b]) => chosenGrowth(b) - chosenGrowth(a));
  const total = chosen.reduce((sum, [, finding]) => sum + Math.max(chosenGrowth(finding), 0), omittedPart());

  for (const [holder, chart] of charts) {
    if (!byId("findings").contains(holder)) continue;
    chart.destroy();
    charts.delete(holder);
  }
  const cards = chosen.map(([index, finding]) => findingCard(finding, index, total));
  const nothing = report.judged ? "Nothing grows beyond its noise." : "The run is too short for a trend.";
  const [omitted, omittedGrowth] = page.omitted;
  const more = `And ${count(omitted, "smaller finding")}, together ${rate(omittedGrowth)}. --format json lists all.`;
  fill(byId("findings"), cards.length ? cards : element("p", { class: "card muted" }, nothing),
    omitted > 0 && element("p", { class: "card muted" }, more));
  fill(byId("findings-note"),
    !isJudgedRange() && `Mean change from ${epochWord} ${rows[choice.first].epoch} to ${rows[choice.last].epoch}. `,
    choice.scope !== wholeJob && "Rates are this process's or rank's part. Curves and amounts are the whole job's.");
}

/** The growth of the findings that the page leaves out. It is known only for the whole job, as judged. */
function omittedPart() {
  return isJudgedRange() && choice.scope === wholeJob ? page.omitted[1] : 0;
}

function colourName({ cause, memory }) {
  return cause === "retained" ? memory ?? "heap" : cause;
}

function findingCard(finding, index, total) {
  const growth = chosenGrowth(finding);
  const share = total > 0 ? Math.max(growth, 0) / total : 0;
  const bar = element("i", { style: `width: ${share * 100}%; background: var(--${colourName(finding)})` });
  const peak = finding.measure === "peak" && "only at the peak";
  const together = finding.bytes_per_epoch_with_members;
  const kin = together ? `${rate(together)} with its members` : finding.owner != null && `member of #${finding.owner + 1}`;
  const tags = [finding.minor && "minor", kin, peak, MEMORY_NAMES[finding.memory], finding.shape];
  const summary = [
    element("span", { class: "muted" }, `#${index + 1}`),
    element("span", { class: "rate" }, rate(growth)),
    element("h3", {}, finding.title),
    tags.filter(Boolean).map((tag) => element("span", { class: "tag" }, tag)),
    element("span", { class: "share" }, bar),
    element("span", { class: "muted" }, percent(share)),
  ];
  const curve = element("div", { role: "img", "aria-label": `It rose by ${size(finding.rise_bytes)}` });
  const body = () =>
    element("div", { class: "finding-body" },  findingFacts(finding, index), element("figure", {}, curve));
  const card = disclosure({ class: "card finding", id: `finding-${index}` }, summary, body, () =>
    drawChart(curve, {
      x: rows.map(({ epoch }) => epoch),
      series: [{ colour: colourName(finding), filled: 0.25, values: finding.curve }],
      height: 160,
      hooks: { draw: [dimUnchosen(({ epoch }) => epoch)] },
    }));
  card.open = openFindings.has(index);
  card.addEventListener("toggle", () => (card.open ? openFindings.add(index) : openFindings.delete(index)));
  return card;
}

function findingFacts(finding, index) {
  const { holder, thread, advice, blocks_per_epoch: blocks, error_bytes: error } = finding;
  const { blame, allocated, starter, stacks } = page.findings[index];
  const caller = report.common_callers[finding.common_caller];
  const others = caller && count(caller.findings.length - 1, "other finding");
  const owner = report.findings[finding.owner];
  const members = report.findings.flatMap((member, position) =>
    (member.owner === index ? [`#${position + 1}, ${member.title}, ${rate(member.bytes_per_epoch)}`] : []));
  const amount = [
    `${change(finding.rise_bytes)} over the judged span`,
    blocks > 0 && finding.block_bytes
      && `${count(blocks * epochsPerUnit, "block")} of ${size(finding.block_bytes)} ${rateUnitInWords}`,
    page.phrases.growth_per_work && `${change(finding.bytes_per_unit)}/${report.work.unit}`,
    error > 0 && `± ${size(error * epochsPerUnit)}/${rateUnit} from sampling`,
  ];
  const entries = [
    [finding.blame?.role === "own" ? "Your line" : "Frame", blame && quotation(blame)],
    ["Allocated", allocated && quotation(allocated)],
    ["Pool of", finding.pool],
    ["Waits for thread", finding.waits_for],
    ["Thread", thread && [thread.name, starter && [", started at ", quotation(starter)]]],
    ["Held by", holder && holderLines(holder)],
    ["Member of", owner && `#${finding.owner + 1}, ${owner.title}`],
    ["Members", members.length && [...members, `Together ${rate(finding.bytes_per_epoch_with_members)}`]
      .map((text) => element("p", {}, text))],
    ["Called from", caller && `${shortPlaceOf(caller.frame)}, like ${others}`],
    ["Amount", amount.filter(Boolean).map((text) => element("span", { class: "amount" }, text))],
    ["Try", advice.length && advice.map((text) => element("p", {}, text))],
    ["Stack", stacks.length && stackList(stacks)],
  ];
  return element("dl", {}, entries.filter(([, content]) => content).map(([name, content]) =>
    [element("dt", {}, name), element("dd", {}, ...[content].flat(3))]));
}

function holderLines({ path, summary, note, as_of: asOf }) {
  const lines = [path && element("code", {}, path), summary, note, asOf && `As of ${asOf}`];
  return lines.filter(Boolean).map((line) => element("p", {}, line));
}

function frameLine(frame) {
  return element("code", { title: `${frame.function}\n${placeOf(frame)}`, class: frame.role },
    frame.short, " ", element("span", { class: "muted" }, shortPlaceOf(frame)));
}

function quotation({ frame: id, source }) {
  const frame = page.frames[id];
  const lines = source.map(([number, text]) =>
    element("span", { "data-line": number, class: number === frame.line ? "blamed" : "" }, text));
  return [frameLine(frame), lines.length > 0 && element("pre", { class: "source", tabindex: 0 }, lines)];
}

function stackList(stacks) {
  const summary = stacks.length > 1 ? `The largest of ${stacks.length}, innermost first` : "Innermost first";
  return disclosure({}, summary, () => element("ol", { class: "stack", tabindex: 0 },
    framesFrom(stacks[0].node).map((frame) => element("li", {}, frameLine(frame)))));
}
