// Starts the page, and redraws it when the choice, the theme or the width changes.

/** Each part of the page, in the order of drawing, and the keys of the choice that it depends on. */
function partsOfPage() {
  const span = ["first", "last", "scope"];
  const flameKeys = [...(chosenMoment() ? [] : span), "stacks", "native"];
  return [
    [showForecast, ["byTime"]],
    [showTimeline, [...span, "byTime", "hidden"]],
    [showFindings, [...span, "byTime"]],
    [showStacks, [...span, "stacks"]],
    [showFlame, flameKeys],
    [showSearch, [...flameKeys, "search"]],
  ];
}

function topOf(section) {
  return section?.getBoundingClientRect().top ?? 0;
}

/** The first that begins in the upper half of the window, else the one that fills that half. */
function sectionBeingRead() {
  const begun = [...document.querySelectorAll("section:not([hidden])")].filter((it) => topOf(it) < innerHeight / 2);
  return scrollY > 0 ? begun.find((section) => topOf(section) >= 0) ?? begun.at(-1) : undefined;
}

/** The section being read stays where it is, however those above and below it change. */
function redraw(changed = Object.keys(choice)) {
  const anchor = sectionBeingRead();
  const [top, focused] = [topOf(anchor), document.activeElement?.id];
  // A page that got shorter, even for a moment, would be scrolled up by the browser.
  const keepHeight = (bottom) => (document.body.style.minHeight = `${bottom + innerHeight}px`);
  keepHeight(scrollY);

  showControls();
  for (const [show, keys] of partsOfPage()) {
    if (keys.some((key) => changed.includes(key))) show();
  }

  const wanted = scrollY + topOf(anchor) - top;
  keepHeight(wanted);
  if (wanted !== scrollY) scrollTo(scrollX, wanted);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => redraw();
byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : prefersDark.matches;
  dataset.theme = isDark ? "light" : "dark";
  redraw();
};

let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) redraw();
  drawnWidth = innerWidth;
});
addEventListener("popstate", () => apply(choiceInAddress()));

showVerdict();
showDetails();
setUpControls();
setUpFindings();
setUpStacks();
setUpFlame();
setUpSearch();
redraw();
