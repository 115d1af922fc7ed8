// Lays out the sentences, facts and tables that the page shares with the text report.

/** The text report has clauses beside whole sentences. Only a sentence can begin with a user's name or path. */
function asSentence(text) {
  return text.endsWith(".") ? text : `${capitalized(text)}.`;
}

function paragraphs(sentences, attributes = {}) {
  return sentences.map((text) => element("p", attributes, text));
}

function figureList(figures) {
  return figures.filter(Boolean).map((text) => element("span", { class: "figure" }, text));
}

/** With `inContext`, a line of source is shown among its neighbours. */
function factList(facts, inContext = false) {
  const row = ({ label, subject = "", code = "", remark = "", place, context = [], content }) => {
    const quoted = inContext && context.length > 0;
    return [
      element("dt", {}, label),
      element("dd", {},
        subject !== "" && element("code", { class: "subject", title: place ?? "" }, subject),
        code !== "" && !quoted && element("code", { class: "line" }, code),
        remark !== "" && element("span", {}, remark),
        quoted && sourceLines(context),
        content),
    ];
  };
  return element("dl", { class: "facts" }, facts.map(row));
}

function sourceLines(context) {
  return element("pre", { class: "source", tabindex: 0 }, context.map(([number, text, isOwn]) =>
    element("span", { "data-line": number, class: isOwn ? "blamed" : "" }, text)));
}

/** Columns of figures, and then perhaps one of prose. A column with nothing in it is left out. */
function table({ header, rows: lines, ends_in_prose: endsInProse }) {
  const columns = [...header.keys()].filter((column) => lines.some((cells) => cells[column] !== ""));
  const line = (tag, cells) => element("tr", {}, columns.map((column) =>
    element(tag, endsInProse && column === header.length - 1 ? { class: "prose" } : {}, cells[column])));
  const hasProse = endsInProse && columns.includes(header.length - 1);
  const attributes = hasProse ? { class: "with-prose", style: `--figures: ${Math.max(columns.length - 1, 1)}` } : {};
  return element("div", { class: "scroll", tabindex: 0 }, element("table", attributes,
    element("thead", {}, line("th", header)),
    element("tbody", {}, lines.map((cells) => line("td", cells)))));
}

function blockOf(block) {
  if (block.kind === "table") return table(block);
  if (block.kind === "entry") return [element("p", {}, figureList(block.figures)), factList(block.facts)];
  return paragraphs(block.sentences);
}
