// The chart's geometry: a numbered axis between bands, and which runs get a label.
"use strict";

numerics.chartLayout = (() => {
  const BAND = 28;
  const AXIS = 230;
  const GAP = 8;
  const LETTER = 7;
  const TURNED_LABEL = 15;

  // Returns the range and ticks of a log axis.
  function numbered(values, isRatio) {
    let [low, high] = isRatio ? [1, 1] : [values[0], values[0]];
    for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
    const margin = Math.log10(Math.max(1.25, (high / low) ** 0.08));
    const range = [Math.log10(low) - margin, Math.log10(high) + margin];
    const decades = range[1] - range[0];
    const steps = decades > 2.5 ? [1] : decades > 0.9 ? [1, 2, 5] : [1, 1.2, 1.5, 2, 3, 4, 5, 6, 8];
    const every = Math.ceil(decades / 7);
    const ticks = [];
    for (let power = every * Math.floor(range[0] / every); power <= range[1]; power += every) {
      ticks.push(...steps.map((step) => Number(`${step}e${power}`)));
    }
    const tickvals = ticks.filter((tick) => range[0] <= Math.log10(tick) && Math.log10(tick) <= range[1]);
    const asError = (tick) => (tick < 1e-3 || tick >= 1e5 ? tick.toExponential() : String(tick));
    return { type: "log", range, tickvals, ticktext: tickvals.map(isRatio ? numerics.times : asError) };
  }

  // Returns the panels from the bottom up, each with its share of the height.
  function panels(below, values, above, isRatio) {
    const band = (name, failed) => ({
      name, failed, size: BAND, axis: { range: [-1, 1], tickvals: [0], ticktext: [name], showgrid: false },
    });
    const all = [
      ...below.map((name) => band(name, false)),
      ...(values.length ? [{ name: null, size: AXIS, axis: numbered(values, isRatio) }] : []),
      ...above.map((name) => band(name, true)),
    ];
    const height = all.reduce((sum, panel) => sum + panel.size + GAP, -GAP);
    let bottom = 0;
    for (const [index, panel] of all.entries()) {
      panel.suffix = index ? index + 1 : "";
      panel.axis.domain = [bottom / height, Math.min(1, (bottom + panel.size) / height)];
      bottom += panel.size + GAP;
    }
    return { all, height };
  }

  // Labels every run if there is room. Releases cannot be counted off as dates can, so their labels
  // turn to make room. Otherwise `wanted` go first.
  function ticks(runs, first, wanted, width) {
    const xs = runs.map((_, x) => x).slice(first);
    const length = LETTER * Math.max(...xs.map((x) => runs[x].tick.length)) + 6;
    const pitch = width / xs.length;
    const hasReleases = xs.some((x) => runs[x].tick === runs[x].iree);
    const isTurned = length > pitch && (hasReleases || width < 5 * length);
    const room = isTurned ? TURNED_LABEL * (hasReleases ? 1 : 2) : length > pitch ? 1.3 * length : 0;
    const tickvals = [];
    for (const x of [...wanted.filter((x) => x >= first).reverse(), ...xs.reverse()]) {
      if (tickvals.every((other) => other !== x && Math.abs(other - x) * pitch >= room)) tickvals.push(x);
    }
    tickvals.sort((a, b) => a - b);
    return {
      tickvals,
      tickangle: isTurned ? -90 : 0,
      height: isTurned ? length + 8 : 28,
      overhang: isTurned ? 0 : Math.max(0, (length - pitch) / 2),
    };
  }

  return { LETTER, panels, ticks };
})();
