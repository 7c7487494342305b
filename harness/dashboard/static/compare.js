// Compares two runs side by side. A run's results are loaded when it is chosen.
"use strict";

(() => {
  const { all: cells, marks, factor, outputs: outputNames } = numerics.cells;
  const shown = document.getElementById("shown");
  let asked;

  // Children that are strings become text, never markup.
  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function load(run) {
    return new Promise((resolve, reject) => {
      if (Object.hasOwn(numerics.results, run.name)) return resolve();
      document.head.append(element("script", { src: run.file, onload: resolve, onerror: reject }));
    });
  }

  // Pairs cells by name rather than by series, so that they match across machines and flags.
  function pairs(before, after) {
    const [left, right] = [before, after].map((run) =>
      numerics.results[run.name].map(([number, tone, text, outcome, ratio, outputs]) => ({
        cell: cells[number], tone, text, outcome, ratio, outputs,
      })),
    );
    const nameOf = ({ cell }) => JSON.stringify([cell.id, cell.label, cell.backend, cell.variant]);
    const unmatched = new Map(left.map((result) => [nameOf(result), result]));
    const matched = right.map((result) => {
      const partner = unmatched.get(nameOf(result));
      unmatched.delete(nameOf(result));
      return [partner, result];
    });
    return [...matched, ...[...unmatched.values()].map((result) => [result, undefined])];
  }

  const apart = (a, b) => Math.max(a, b) > factor * Math.min(a, b);

  // The number of the first output whose error ratio differs, if both results have the figures.
  function movedOutput(a, b) {
    const hasMoved = (n) => a.outputs[n] != null && b.outputs[n] != null && apart(a.outputs[n], b.outputs[n]);
    return a?.outputs && b?.outputs ? Object.keys(b.outputs).find(hasMoved) : undefined;
  }

  function differ([a, b]) {
    if (!a || !b || a.outcome !== b.outcome || a.cell.place !== b.cell.place) return true;
    if (movedOutput(a, b)) return true;
    if (a.ratio === null || b.ratio === null) return a.text !== b.text;
    return apart(a.ratio, b.ratio);
  }

  function side(result, run, output) {
    if (!result) return element("td", { className: "quiet" }, run.complete ? "not run" : "not reached");
    const place = result.tone === "idle" || result.cell.place === "hardware" ? "" : result.cell.place;
    const verdict = element(
      "span",
      { className: `verdict ${result.tone} ${place ?? ""}` },
      element("b", {}, marks[result.tone]),
      ` ${result.text} `,
      element("small", {}, place ?? ""),
    );
    const detail = output ? ` ${outputNames[output]}: ${result.outputs[output]}×` : "";
    return element("td", {}, verdict, element("span", { className: "quiet" }, detail));
  }

  function resultRow([a, b], before, after) {
    const { cell } = b ?? a;
    const name = element(
      "th",
      { scope: "row" },
      element("a", { className: "name", href: cell.link }, cell.label),
      element("span", { className: "quiet" }, ` ${cell.backend} in ${cell.variant}`),
    );
    const output = movedOutput(a, b);
    return element("tr", {}, name, side(a, before, output), side(b, after, output));
  }

  function factRow(name, before, after) {
    const values = [before, after].map((run) => run.facts[name] ?? "");
    const className = values[0] === values[1] ? "quiet" : "differs";
    const sides = values.map((value) => element("td", { className }, value));
    return element("tr", {}, element("th", { scope: "row", className: "quiet" }, name), ...sides);
  }

  numerics.bind(document.getElementById("pair"), async (choice) => {
    asked = choice;
    const runs = [choice.a, choice.b].map((name) => numerics.runs.find((run) => run.name === name));
    try {
      await Promise.all(runs.map(load));
    } catch {
      shown.value = "The results of a run are missing from this site. Build it again.";
      return;
    }
    if (asked !== choice) return;
    const all = pairs(...runs);
    const different = all.filter(differ);
    const facts = Object.keys(runs[0].facts).map((name) => factRow(name, ...runs));
    const rows = (choice.show ? all : different).map((pair) => resultRow(pair, ...runs));
    document.getElementById("facts").replaceChildren(...facts);
    document.getElementById("results").replaceChildren(...rows);
    shown.value =
      `${different.length} of ${all.length} cells differ in status, ` +
      `in where they executed, or by over ${factor}× in error ratio.`;
  });
})();
