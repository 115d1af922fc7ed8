// Tables of everything else in the report.

function showDetails() {
  const sections = [...page.details];
  if (rows.length) sections.push({ heading: "The chart's figures", blocks: [rowsTable()] });
  byId("details-section").hidden = !sections.length;
  fill(byId("details"), sections.map(({ heading, blocks }) =>
    disclosure({}, heading, () => element("div", {}, blocks.map(blockOf)))));
}

function rowsTable() {
  const time = timeClock();
  const sizes = (key) => (row) => (row[key] == null ? "" : size(row[key]));
  const columns = [
    ["epoch", ({ epoch }) => (page.units.clock === "epoch" ? String(epoch) : "")],
    [page.units.work, ({ work }) => work?.toLocaleString("en") ?? ""],
    ["time", (row) => time.text(time.of(row))],
    ...LAYERS.map(([key, name]) => [name, sizes(key)]),
    ["Peak before", sizes("peak")],
    ["RSS", sizes("rss")],
    ["label", (row) => row.label ?? ""],
  ];
  const cells = (row) => columns.map(([, cell]) => cell(row));
  return { kind: "table", header: columns.map(([name]) => name), rows: rows.map(cells), ends_in_prose: true };
}
