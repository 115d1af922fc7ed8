// Searching the flame graph. The search is for plain text, since C++ names are full of a pattern's signs.

function searchForm(text) {
  return text.toLowerCase().replace(/\s+/g, " ").trim();
}

/** A frame is found by its label, by its whole name and path, and by the title that a finding would give it. */
function frameMatches(frame, term) {
  const place = shortPlaceOf(frame);
  const names = [frameLabel(frame), frame.function, `${frame.place} in ${frame.short}`, `${frame.short} in ${place}`];
  return names.some((name) => searchForm(name).includes(term));
}

function isMatch({ data: { name, frame } }, term) {
  return term !== "" && (frame ? frameMatches(frame, term) : searchForm(name).includes(term));
}

function showSearch() {
  if (byId("search").value !== choice.search) byId("search").value = choice.search;
  if (!flame.graph) return;
  const term = searchForm(choice.search);
  if (term !== flame.term) flame.graph.search(term);
  flame.term = term;
  showMatches();
}

/** In reading order: each frame before those that it calls, and these from the left. */
function matchingNodes() {
  const matches = [];
  flame.root.eachBefore((node) => node.highlight && matches.push(node));
  return matches;
}

function matchesInZoom() {
  return matchingNodes().filter(({ data }) => !data.hide);
}

function showMatches() {
  const term = searchForm(choice.search);
  const [matches, inZoom] = [matchingNodes(), matchesInZoom()];
  const outermost = matches.filter((node) => !node.ancestors().slice(1).some(({ highlight }) => highlight));
  const outside = matches.length - inZoom.length;
  const native = choice.native ? 0 : [...flame.nativeFrames].filter((frame) => frameMatches(frame, term)).length;
  const step = inZoom.indexOf(flame.current) + 1;
  const parts = [
    matches.length
      ? `${count(matches.length, "frame")}: ${flameShare(sumOf(outermost, ({ data }) => data.value))}`
      : !native && "No match",
    step > 0 && `${step} of ${inZoom.length}`,
    step > 0 && flame.current !== flame.zoomed && action("Zoom to it", () => flame.graph.zoomTo(flame.current)),
    outside > 0 && `${outside} outside the zoom`,
    native > 0 && action(`Show ${count(native, "match", "matches")} in native frames`, () => choose({ native: true })),
  ];
  fill(byId("matches"), term !== "" && parts.filter(Boolean).map((part) => element("span", { class: "figure" }, part)));
}

/** Goes to the next match inside the zoom or, with Shift, to the one before. */
function onSearchKey({ key, shiftKey }) {
  const matches = key === "Enter" ? matchesInZoom() : [];
  if (!matches.length) return;
  const at = matches.indexOf(flame.current);
  moveToFrame(shiftKey ? matches.at(Math.max(at, 0) - 1) : matches[(at + 1) % matches.length]);
  revealCurrentFrame();
  showMatches();
}

function setUpSearch() {
  byId("search").oninput = ({ target }) => choose({ search: target.value });
  byId("search").onkeydown = onSearchKey;
}
