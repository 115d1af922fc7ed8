// The flame graph, outermost frame at the top.

const FRAME_HEIGHT = 22;
/** The graph that is shown, its bytes, and the frame that the keys move. */
const flame = { graph: null, total: 0, current: null };

function showsSurvivors() {
  return byId("flame-measure").value === "survivors";
}

function flameAmount(bytes) {
  return showsSurvivors() ? size(bytes) : rate(bytes);
}

/** Each is a stack, outermost first, with its bytes. */
function flameStacks() {
  if (showsSurvivors()) return page.survivors.map(({ node, bytes }) => [shownFrames(node), bytes]);
  const rest = [[{ short: "smaller findings", function: "smaller findings", role: "runtime" }], omittedPart()];
  return report.findings.flatMap((finding, index) => {
    const { stacks } = page.findings[index];
    const titled = [{ short: finding.title, function: finding.title, role: "runtime" }];
    if (!stacks.length) return [[titled, chosenGrowth(finding)]];
    const framesOf = ({ node }) => (node == null ? titled : shownFrames(node));
    return stacks.map((stack) => [framesOf(stack), chosenGrowth(finding, stack)]);
  }).concat([rest]);
}

function shownFrames(node) {
  const frames = framesFrom(node).reverse();
  const kept = frames.filter(({ language, role }) => language === "python" || role === "own");
  return byId("native").checked || !kept.length ? frames : kept;
}

function flameTree() {
  const branch = (name, frame) => ({ name, frame, value: 0, children: [], byKey: new Map() });
  const root = branch("all", null);
  for (const [frames, bytes] of flameStacks().filter(([, bytes]) => bytes > 0)) {
    let at = root;
    at.value += bytes;
    for (const frame of frames) {
      if (!at.byKey.has(frame)) {
        at.byKey.set(frame, branch(`${frame.short}  ${shortPlaceOf(frame)}`.trim(), frame));
        at.children.push(at.byKey.get(frame));
      }
      at = at.byKey.get(frame);
      at.value += bytes;
    }
  }
  root.name = `all: ${flameAmount(root.value)}`;
  return root;
}

function frameColour({ highlight, data: { frame } }) {
  if (highlight) return "var(--frame-match)";
  const kind = frame?.role === "own" ? "own" : frame?.role === "library" ? frame.language : "runtime";
  return `var(--frame-${kind})`;
}

function describe({ data: { frame, value } }) {
  const amount = `${flameAmount(value)} (${percent(value / flame.total)})`;
  return frame ? `${amount}  ${frame.function.slice(0, 400)}\n${placeOf(frame)}` : amount;
}

function showFlame() {
  const tree = flameTree();
  const holder = select(fill(byId("flame")));
  Object.assign(flame, { graph: null, total: tree.value });
  fill(byId("matches"));
  fill(byId("flame-detail"), tree.value ? "" : "There are no stacks to show.");
  if (!tree.value) return;
  flame.graph = flamegraph()
    .width(byId("flame").clientWidth)
    .cellHeight(FRAME_HEIGHT)
    .inverted(true)
    .minFrameSize(1)
    .resetHeightOnZoom(true)
    .transitionDuration(0)
    .sort((a, b) => b.data.value - a.data.value)
    .label(describe)
    .setColorMapper(frameColour)
    .setDetailsHandler((text) => fill(byId("flame-detail"), text ?? describe(flame.current)))
    // Plain text, since C++ names are full of what a regular expression would choke on.
    .setSearchMatch(({ data: { frame } }, term) =>
      Boolean(term && frame && `${frame.function} ${placeOf(frame)}`.toLowerCase().includes(term)))
    .setSearchHandler(showMatches)
    .onClick(moveToFrame);
  holder.datum(tree).call(flame.graph);
  moveToFrame(holder.datum());
  search();
}

function search() {
  flame.graph?.search(byId("search").value.trim().toLowerCase());
}

function showMatches(matches) {
  const outermost = matches.filter((node) => !node.ancestors().slice(1).some(({ highlight }) => highlight));
  const bytes = outermost.reduce((sum, { data }) => sum + data.value, 0);
  const found = `${count(matches.length, "frame")}: ${flameAmount(bytes)} (${percent(bytes / flame.total)})`;
  fill(byId("matches"), byId("search").value.trim() && (matches.length ? found : "No match"));
}

function moveToFrame(node) {
  flame.current = node;
  select("#flame").selectAll("rect").attr("data-current", (each) => (each === node ? "" : null));
  fill(byId("flame-detail"), describe(node));
}

function onFlameKey(event) {
  if (!flame.graph) return;
  const { current, graph } = flame;
  const visible = (nodes) => (nodes ?? []).filter(({ data }) => !data.hide);
  const siblings = visible(current.parent?.children);
  const actions = {
    ArrowUp: () => moveToFrame(current.parent ?? current),
    ArrowDown: () => moveToFrame(visible(current.children)[0] ?? current),
    ArrowLeft: () => moveToFrame(siblings[siblings.indexOf(current) - 1] ?? current),
    ArrowRight: () => moveToFrame(siblings[siblings.indexOf(current) + 1] ?? current),
    Enter: () => graph.zoomTo(current),
    Escape: () => graph.resetZoom(),
  };
  if (!actions[event.key]) return;
  event.preventDefault();
  actions[event.key]();
  byId("flame").querySelector("[data-current]")?.scrollIntoView({ block: "nearest" });
}

function setUpFlame() {
  const hasPython = page.frames.some(({ language }) => language === "python");
  byId("native").checked = !hasPython;
  byId("flame-measure").hidden = !page.survivors.length;
  byId("flame-measure").value = page.survivors.length && !report.findings.length ? "survivors" : "growth";
  byId("native").onchange = byId("flame-measure").onchange = showFlame;
  byId("search").oninput = search;
  byId("flame").onkeydown = onFlameKey;
}
