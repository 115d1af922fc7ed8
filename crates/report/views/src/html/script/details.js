// Tables of everything else in the report.

const SNAPSHOT_COLUMNS = ["Where", "Line", "Size"];

function showDetails() {
  const workColumn = report.work ? [report.work.unit] : [];
  const growing = (title, findings) =>
    [title, ["Where", "Growth"], findings.map((finding) => [finding.title, rate(finding.bytes_per_epoch)])];
  const tables = [
    ...page.snapshots.map(({ heading, lines }) => [heading, SNAPSHOT_COLUMNS, lines]),
    ["The kernel's growth, by cause", ["Cause", "Mean change"], reconciliationRows()],
    [
      "Not growth: one-offs and caches that levelled off",
      ["Where", "Shape", "Rise", `Settled by ${epochWord}`],
      report.settled.map((each) => [each.title, each.shape, change(each.rise_bytes), each.settled_at_epoch]),
    ],
    growing("Not memory: address space that is never touched", report.reserved),
    growing("Registered with CUDA and never unregistered", report.registered),
    ["Suppressed", ["Rule", "Growth"], suppressionRows()],
    [
      `Memory where each ${epochWord} begins`,
      [capitalized(epochWord), ...workColumn, "Time", ...LAYERS.map(([, name]) => name), "Peak before", "RSS"],
      rows.map((row) => [
        row.label ? `${row.epoch} (${row.label})` : row.epoch,
        ...workColumn.map(() => row.work),
        duration(row.seconds),
        ...LAYERS.map(([key]) => size(row[key], 4)),
        size(row.peak, 4),
        size(row.rss, 4),
      ]),
    ],
    [
      "Ranks",
      ["Rank", "Host", "Growth", ""],
      report.ranks.map((each) =>
        [each.rank, report.runs[each.run].host, rate(each.bytes_per_epoch), each.stands_out ? "stands out" : ""]),
    ],
    ["Processes", ["Command", "Pid", "Rank", "Growth", "Ended with", "Traced"], report.processes.map(processRow)],
    ["Notes", [""], report.notices.filter((notice) => !isWarning(notice)).map(({ text }) => [text])],
  ];
  fill(byId("details"), tables.filter(([, , lines]) => lines.length).map(([title, columns, lines]) =>
    disclosure({}, title, () => table(columns, lines))));
}

function table(columns, lines) {
  const line = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, String(cell ?? "–"))));
  return element("div", { class: "scroll", tabindex: 0 }, element("table", { class: "data" },
    element("thead", {}, line("th", columns)),
    element("tbody", {}, lines.map((cells) => line("td", cells)))));
}

function reconciliationRows() {
  const names = {
    retained: "Allocated and not freed",
    overhead: "The allocator's headers",
    fragmentation: "Freed but resident",
    copy_on_write: "Copied on write",
    unattributed: "Unattributed",
    kernel: "Charged by the kernel, in all",
  };
  const { reconciliation } = report;
  return reconciliation ? Object.entries(names).map(([key, name]) => [name, rate(reconciliation[key])]) : [];
}

function suppressionRows() {
  const { used = [], unused = [] } = report.suppressed ?? {};
  return [...used.map((use) => [use.rule, rate(use.bytes_per_epoch)]), ...unused.map((rule) => [rule, "no match"])];
}

function processRow({ command, pid, rank, bytes_per_epoch, exit, untraced }) {
  const ending = exit && ("signal" in exit ? `signal ${exit.signal}` : `code ${exit.code}`);
  return [command.join(" "), pid, rank, rate(bytes_per_epoch), ending, untraced ? `no: ${untraced}` : "yes"];
}
