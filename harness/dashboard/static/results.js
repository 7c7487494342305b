// Loads and shows the results of past runs, for a run's page and for the comparison.
"use strict";

Object.assign(numerics, {
  runNamed: (name) => numerics.runs.find((run) => run.name === name),

  missing: (name) => `This history has no run named ${name}. It may have been removed.`,

  UNREADABLE: "The results of a run are missing from this site. Build it again.",

  async load(run) {
    if (!Object.hasOwn(numerics.results, run.name)) {
      await new Promise((onload, onerror) => {
        document.head.append(numerics.element("script", { src: run.file, onload, onerror }));
      });
    }
    const { states, rows } = numerics.results[run.name];
    return rows.map(([number, state, text, ratio, code, bits, outputs]) => ({
      ...states[state], run, cell: numerics.cells.all[number], text, ratio, code, bits, outputs,
    }));
  },

  runLink: (run) =>
    numerics.element("a", { href: `run.html?${new URLSearchParams({ run: run.name })}` }, run.name),

  // The address of a result's evidence.
  address({ cell, run }) {
    const past = cell.past.find(([first, last]) => first <= run.index && run.index <= last);
    return `${cell.page}?${new URLSearchParams({ run: run.name })}#${past?.[2] ?? cell.anchor}`;
  },

  cellName(result) {
    const { element } = numerics;
    const { cell } = result;
    const device = cell.device ? ` (${cell.device})` : "";
    return element(
      "th",
      { scope: "row" },
      element("a", { className: "name", href: numerics.address(result) }, cell.label),
      element("span", { className: "quiet" }, ` ${cell.backend}${device} in ${cell.variant}`),
    );
  },

  verdict(result) {
    const { element } = numerics;
    const [status, ...figure] = result.text.split(" ");
    const place = result.place === "hardware" ? "" : (result.place ?? "");
    return element(
      "a",
      { className: `verdict ${result.tone} ${place}`, href: numerics.address(result) },
      element("b", { ariaHidden: "true" }, numerics.cells.marks[result.tone]),
      ` ${status} `,
      element("span", {}, figure.join(" ")),
      " ",
      element("small", {}, place),
    );
  },
});
