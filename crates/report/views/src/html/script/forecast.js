// The job's trend, extended to its limit.

function showForecast() {
  const { forecast } = page;
  byId("forecast-figure").hidden = !forecast;
  if (!forecast) return;
  fill(byId("forecast-title"), page.verdict.death ? "Had it gone on like this" : "If it goes on like this");
  const clock = chosenClock(forecast.seconds);
  // With several machines the curve is their sum, while the forecast is for the first to run out.
  const limit = page.limit_bytes === forecast.limit_bytes ? page.limit_bytes : 0;
  const [x, measured] = [rows.map(clock.of), rows.map(memoryOf)];
  const series = [{ colour: "heap", filled: 0.3, values: measured }];
  if (clock.of(forecast) > x.at(-1)) {
    const end = limit || measured.at(-1) + (forecast.epoch - rows.at(-1).epoch) * page.growth_bytes_per_epoch;
    series.push({ colour: "bad", dash: [6, 4], values: [...x.slice(1).fill(null), measured.at(-1), end] });
    measured.push(null);
    x.push(clock.of(forecast));
  }
  const overlays = limit ? [limitLine(limit)] : [];
  const height = byId("forecast").clientHeight;
  drawChart(byId("forecast"), { clock, x, series, height, top: limit, overlays });
}
