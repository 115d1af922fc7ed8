// The flame graph, outermost frame at the top.

const FRAME_HEIGHT = 22;
const flame = {
  graph: null,
  root: null,
  total: 0,
  /** Puts bytes into words. */
  amount: size,
  /** The search whose matches are coloured. */
  term: "",
  /** The frames that are left out until the reader asks for native ones. */
  nativeFrames: new Set(),
  /** The frame that the keys move, and the one that fills the width. */
  current: null,
  zoomed: null,
  /** What the reader zoomed to, which outlasts each drawing: one of a branch's `places`, and in which `stacks`. */
  zoomTarget: null,
};

/** A branch's `places` are the nodes of the call tree that it stands for, or its title. */
function flameTree(stacks) {
  const newBranch = (name, frame) => ({ name, frame, value: 0, children: [], byKey: new Map(), places: new Set() });
  const root = newBranch("all", null);
  flame.nativeFrames.clear();
  for (const { node, title, bytes } of stacks) {
    let at = root;
    at.value += bytes;
    for (const place of node == null ? [title] : shownNodes(node)) {
      const frame = node == null ? null : frameAt(place);
      const key = frame ?? title;
      if (!at.byKey.has(key)) {
        at.byKey.set(key, newBranch(frame ? frameLabel(frame) : title, frame));
        at.children.push(at.byKey.get(key));
      }
      at = at.byKey.get(key);
      at.value += bytes;
      at.places.add(place);
    }
  }
  root.name = `all: ${flame.amount(root.value)}`;
  return root;
}

function frameLabel(frame) {
  return `${frame.short} ${shortPlaceOf(frame)}`.trim();
}

/** Outermost first. A stack with only libraries' native frames keeps them. */
function shownNodes(innermost) {
  const nodes = nodesFrom(innermost).reverse();
  const isPlain = (node) => frameAt(node).language === "python" || frameAt(node).role === "own";
  if (!nodes.some(isPlain)) return nodes;
  nodes.filter((node) => !isPlain(node)).forEach((node) => flame.nativeFrames.add(frameAt(node)));
  return choice.native ? nodes : nodes.filter(isPlain);
}

function frameColour({ highlight, data: { frame } }) {
  if (highlight) return "var(--frame-match)";
  const kind = frame?.role === "own" ? "own" : frame?.role === "library" ? frame.language : "runtime";
  return `var(--frame-${kind})`;
}

function flameShare(bytes) {
  return `${flame.amount(bytes)} (${percent(bytes / flame.total)})`;
}

function describe({ parent, data: { name, frame, value } }) {
  if (frame) return `${flameShare(value)}  ${frame.function.slice(0, 400)}\n${frame.place}`;
  return parent ? `${flameShare(value)}  ${name}` : flameShare(value);
}

function showFlame() {
  const stacks = drawnStacks();
  const { scrollTop } = byId("flame");
  Object.assign(flame, { graph: null, amount: chosenMoment() ? size : rate, term: "" });
  const tree = flameTree(stacks);
  flame.total = tree.value;
  const holder = select(fill(byId("flame")));
  byId("native").checked = choice.native;
  byId("native-label").hidden = !flame.nativeFrames.size;
  byId("flame-parts").hidden = byId("search").hidden = !stacks.length;
  if (!stacks.length) return;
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
    .setSearchMatch(isMatch)
    .onClick(onZoom);
  holder.datum(tree).call(flame.graph);
  flame.root = holder.datum();
  restoreZoom();
  byId("flame").scrollTop = scrollTop;
}

/** Zooms to the frame that the reader chose or, while that is not drawn, to its nearest caller that is. */
function restoreZoom() {
  const target = flame.zoomTarget?.stacks === choice.stacks ? flame.zoomTarget : null;
  const places = typeof target?.place === "number" ? nodesFrom(target.place) : [target?.place];
  const nodes = flame.root.descendants();
  const found = places.map((place) => nodes.find(({ data }) => data.places.has(place))).find(Boolean);
  if (found) flame.graph.zoomTo(found);
  else onZoom(flame.root);
  flame.zoomTarget = target;
}

function onZoom(node) {
  const [place] = node.data.places;
  Object.assign(flame, { zoomed: node, zoomTarget: { place, stacks: choice.stacks } });
  byId("zoom-out").hidden = node === flame.root;
  moveToFrame(node);
  showMatches();
}

function moveToFrame(node) {
  flame.current = node;
  select("#flame").selectAll("rect").attr("data-current", (each) => (each === node ? "" : null));
  fill(byId("flame-detail"), describe(node));
}

function revealCurrentFrame() {
  byId("flame").querySelector("[data-current]")?.scrollIntoView({ block: "nearest" });
}

function onFlameKey(event) {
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
  if (!actions[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  actions[event.key]();
  revealCurrentFrame();
}

function setUpFlame() {
  byId("native").onchange = ({ target }) => choose({ native: target.checked });
  byId("zoom-out").onclick = () => flame.graph.resetZoom();
  byId("flame").onkeydown = onFlameKey;
}
