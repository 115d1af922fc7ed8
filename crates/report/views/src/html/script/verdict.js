// The first screen: whether the job grows, at which line, who holds the memory, when it dies and what to do.

function showVerdict() {
  const { word, tone, headline, figures, death, sentences, warnings, remarks } = page.verdict;
  fill(byId("headline"), element("span", { class: tone }, capitalized(word)), headline);
  document.title = `${byId("headline").textContent} – leakscan`;
  fill(byId("figures"), figureList(figures));
  fill(byId("sentences"),
    death && element("p", { id: "death" }, asSentence(death)),
    paragraphs(sentences.map(asSentence)),
    paragraphs(warnings.map(asSentence), { class: "warning" }));
  fill(byId("cards"), deathCard(), causeCard());
  byId("answer").hidden = !byId("cards").hasChildNodes() && !page.forecast;
  fill(byId("remarks"), paragraphs(remarks), !page.verdict.has_cause && paragraphs(page.verdict.next_steps));
  showRun();
}

function showRun() {
  if (!page.run) return;
  const { command, host, started_unix_ms: started, recorder, other_traces: others } = page.run;
  const more = others ? ` (and ${count(others, "more trace")})` : "";
  byId("command").title = byId("command").textContent = command + more;
  fill(byId("footer"), `Recorded on ${host}, ${new Date(started).toLocaleString()}, by leakscan ${recorder}.`);
}

function answerCard(id, title, link, ...content) {
  return element("div", { id, class: "card" },
    element("div", { class: "heading" }, element("h2", {}, title), link), ...content);
}

function deathCard() {
  const lines = page.verdict.held_at_death;
  const end = page.moments.find(({ key }) => key === "end");
  if (!lines.length) return null;
  const link = action("All lines and stacks", () => goToStacks("end"));
  return answerCard("held-at-death", `It held ${size(end.bytes)} at death`, link, factList(lines));
}

function causeCard() {
  const { has_cause: hasCause, next_steps: nextSteps } = page.verdict;
  if (!hasCause) return null;
  const [{ figures, facts }, ...others] = findings;
  const more = sumOf(others, (finding) => finding.count);
  const link = action(more ? `This and ${count(more, "more finding")}` : "Its source and stack", () =>
    byId("findings-title").scrollIntoView());
  const steps = nextSteps.length ? [{ label: "next", content: element("div", {}, paragraphs(nextSteps)) }] : [];
  return answerCard("cause", more ? "The largest cause" : "The cause", link,
    element("p", { class: "muted" }, figureList(figures)), factList([...facts, ...steps]));
}
