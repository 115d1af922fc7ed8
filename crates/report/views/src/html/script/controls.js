// The reader's choice of epochs and of process or rank.

const judgedRange = { first: report.judged?.first_row ?? 0, last: Math.max(rows.length - 1, 0) };
/** A scope's `part` is how much of a finding's growth is its own, from 0 to 1. */
const wholeJob = { label: "Whole job", curve: null, part: () => 1 };
const scopes = [wholeJob, ...report.ranks.map(rankScope), ...report.processes.flatMap(processScope)];
const choice = { ...judgedRange, scope: wholeJob };

function rankScope({ rank, run, curve }) {
  const isMember = (index) => report.processes[index].rank === rank && report.processes[index].run === run;
  const label = `${rank == null ? `Trace ${run + 1}` : `Rank ${rank}`} on ${report.runs[run].host}`;
  return { label, curve, part: partOf(isMember) };
}

function processScope({ pid, command, curve }, index) {
  const label = `${pid}: ${command.join(" ").slice(0, 80)}`;
  return curve.length ? [{ label, curve, part: partOf((other) => other === index) }] : [];
}

function partOf(isMember) {
  return ({ processes, process_bytes_per_epoch: rates, bytes_per_epoch: whole }) =>
    processes.reduce((sum, index, at) => sum + (isMember(index) ? rates[at] / whole : 0), 0);
}

function isJudgedRange() {
  return choice.first === judgedRange.first && choice.last === judgedRange.last;
}

/** The growth of a finding, or of one of its stacks: as judged, or else the mean over the chosen epochs. */
function chosenGrowth(finding, { bytes_per_epoch, curve } = finding) {
  const { first, last, scope } = choice;
  const mean = (curve[last] - curve[first]) / (rows[last].epoch - rows[first].epoch);
  return scope.part(finding) * (isJudgedRange() ? bytes_per_epoch : mean);
}

function choose(changes) {
  Object.assign(choice, changes);
  for (const end of ["first", "last"]) {
    const epoch = rows[choice[end]]?.epoch ?? "";
    byId(end).value = choice[end];
    byId(end).setAttribute("aria-valuetext", `${epochWord} ${epoch}`);
    byId(`${end}-epoch`).value = epoch;
  }
  byId("scope").value = scopes.indexOf(choice.scope);
  byId("reset").disabled = isJudgedRange() && choice.scope === wholeJob;
  document.dispatchEvent(new Event("choice"));
}

function setUpControls() {
  byId("controls").hidden = rows.length < 2;
  byId("first").previousSibling.textContent = `From ${epochWord}`;
  byId("first").max = byId("last").max = judgedRange.last;
  byId("first").oninput = ({ target }) => choose({ first: Math.min(target.valueAsNumber, choice.last - 1) });
  byId("last").oninput = ({ target }) => choose({ last: Math.max(target.valueAsNumber, choice.first + 1) });
  fill(byId("scope"), scopes.map(({ label }, index) => element("option", { value: index }, label)));
  byId("scope-label").hidden = scopes.length <= 2 && !report.ranks.length;
  byId("scope").onchange = ({ target }) => choose({ scope: scopes[target.value] });
  byId("reset").onclick = () => choose({ ...judgedRange, scope: wholeJob });
}
