// The bar that chooses a span of the run, and a rank or process.

function showControls() {
  byId("by-time").checked = choice.byTime;
  byId("scope").value = choice.scope;
  byId("reset").disabled = isJudgedRange() && !chosenScope();
  if (!canChooseRange) return;
  // A slider must not move under the pointer when the text beside it changes.
  const width = `${Math.max(...rows.map((_, index) => placeOfRow(index).length))}ch`;
  for (const end of ["first", "last"]) {
    const place = placeOfRow(choice[end]);
    byId(end).value = choice[end];
    byId(end).setAttribute("aria-valuetext", place);
    fill(byId(`${end}-place`), place).style.width = width;
  }
}

function setUpSlider(end, bounded) {
  const slider = byId(end);
  // However far the keys move it, Back undoes that in one step.
  let isNewStep = true;
  slider.max = DEFAULT_CHOICE.last;
  slider.onfocus = slider.onpointerdown = () => (isNewStep = true);
  addEventListener("popstate", () => (isNewStep = true));
  slider.oninput = () => apply({ [end]: bounded(slider.valueAsNumber) });
  slider.onchange = () => {
    remember(isNewStep);
    isNewStep = false;
  };
}

function scopeOptions() {
  const option = ([index, { label, bytes_per_epoch: growth }]) =>
    element("option", { value: index }, label, page.first_judged_row != null && `: ${rate(growth)}`);
  return [...new Set(page.scopes.map(({ group }) => group))].map((name) =>
    element("optgroup", { label: name },
      [...page.scopes.entries()].filter(([, { group }]) => group === name).map(option)));
}

function setUpControls() {
  const canChooseScope = page.scopes.length > 0 && rows.length > 1;
  byId("controls").hidden = !canChooseRange && !canChooseScope;
  byId("first-label").hidden = byId("last-label").hidden = !canChooseRange;
  byId("scope-label").hidden = !canChooseScope;
  byId("by-time-label").hidden = rows.length < 2;
  setUpSlider("first", (row) => Math.min(row, choice.last - 1));
  setUpSlider("last", (row) => Math.max(row, choice.first + 1));
  fill(byId("scope"), element("option", { value: WHOLE_JOB }, "The whole job"), scopeOptions());
  byId("scope").onchange = ({ target }) => choose({ scope: Number(target.value) }, true);
  byId("by-time").onchange = ({ target }) => choose({ byTime: target.checked });
  const { first, last, scope } = DEFAULT_CHOICE;
  byId("reset").onclick = () => choose({ first, last, scope }, true);
}
