// Starts the page, and redraws it when the choice, the theme or the width changes.

function redraw() {
  showTimeline();
  showFindings();
  showFlame();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = redraw;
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

// A rise inside the last epoch shows only by the clock.
byId("by-time").checked = Boolean(report.killed);
byId("by-time").onchange = showTimeline;
document.addEventListener("choice", redraw);
showVerdict();
showDetails();
setUpControls();
setUpFlame();
choose({});
