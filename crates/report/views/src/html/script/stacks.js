// What the flame graph can show: the growth, or what the job held at one moment.

/** Each has a `key`, a `name` and, for a moment, its `bytes`. */
function stackSets() {
  return [...(findings.length ? [{ key: "growth", name: "growth" }] : []), ...page.moments];
}

/** Undefined for the growth. */
function chosenMoment() {
  return page.moments.find(({ key }) => key === choice.stacks);
}

/** Each has its `bytes`, and a `node` of the call tree or else a `title`. A finding's add up to its growth. */
function growthStacks() {
  return findings.flatMap((finding) => {
    const { title } = finding;
    const stacks = finding.stacks.map((stack) => ({ node: stack.node, title, bytes: chosenGrowth(finding, stack) }));
    const rest = chosenGrowth(finding) - sumOf(stacks, ({ bytes }) => bytes);
    // Each stack's figure is rounded to a byte.
    return Math.abs(rest) > stacks.length ? [...stacks, { node: null, title, bytes: rest }] : stacks;
  });
}

/** A flame graph has no place for what shrinks, so its total can be above that of the findings. */
function growthSentence() {
  const [drawn, total] = [sumOf(drawnStacks(), ({ bytes }) => bytes), chosenTotal()];
  if (rate(drawn) === rate(total)) return `The stacks add up to ${rate(total)}, as the findings do.`;
  return `These stacks grow by ${rate(drawn)}. Others shrink and are not drawn: ${rate(total - drawn)}. `
    + `That leaves the findings' ${rate(total)}.`;
}

function drawnStacks() {
  return (chosenMoment()?.stacks ?? growthStacks()).filter(({ bytes }) => bytes > 0);
}

/** All that stands around the flame graph. */
function showStacks() {
  const moment = chosenMoment();
  for (const radio of byId("stack-sets").querySelectorAll("input")) radio.checked = radio.value === choice.stacks;
  const isNarrowed = chosenScope() || !isJudgedRange();
  fill(byId("moment"), figureList(moment?.figures ?? []));
  fill(byId("flame-sum"), moment?.sum ?? growthSentence(),
    moment && isNarrowed && " This is the whole job at one moment, whatever is chosen above.");
  fill(byId("moment-lines"), moment?.lines.length > 0 && factList(moment.lines));
}

function goToStacks(key) {
  choose({ stacks: key });
  byId("stacks-title").scrollIntoView();
}

function setUpStacks() {
  const sets = stackSets();
  byId("stacks").hidden = !sets.length;
  fill(byId("stack-sets"), sets.map(({ key, name, bytes }) => {
    const radio = element("input", { type: "radio", name: "stacks", value: key, autocomplete: "off" });
    radio.onchange = () => choose({ stacks: key });
    return element("label", {}, sets.length > 1 && radio, capitalized(name),
      bytes != null && element("span", { class: "muted" }, size(bytes)));
  }));
}
