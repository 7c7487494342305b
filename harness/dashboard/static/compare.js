// Compares two runs side by side. A run's results are loaded when it is chosen.
"use strict";

(() => {
  const { element, counted } = numerics;
  const { factor, outputs: outputNames } = numerics.cells;
  const form = document.getElementById("pair");
  const table = document.getElementById("sides");
  const shown = document.getElementById("shown");
  let asked;

  // In the order in which they are listed.
  const WORSE = ["broke", "fails differently", "stopped executing", "error grew"];
  const BETTER = ["mended", "error fell", "started executing"];
  const DIFFERENCES = [...WORSE, ...BETTER, "other status", "executed elsewhere", "error changed"];
  const LISTED = [...DIFFERENCES, "new bits"];
  const UNPAIRED = ["not compared", "only before", "only after"];
  const ORDER = [...LISTED, "new code, same bits", "new code", "same bits", "same code", "", ...UNPAIRED];

  // Pairs a cell with itself, or else by name, so that it matches across machines and flags.
  function pairs(left, right) {
    const nameOf = ({ cell }) => JSON.stringify([cell.id, cell.label, cell.backend, cell.variant]);
    const [unmatched, partners] = [new Set(left), new Map()];
    for (const keyOf of [({ cell }) => cell, nameOf]) {
      const free = new Map([...unmatched].map((result) => [keyOf(result), result]));
      for (const result of right.filter((result) => !partners.has(result))) {
        const partner = free.get(keyOf(result));
        if (unmatched.delete(partner)) partners.set(result, partner);
      }
    }
    return [...right.map((b) => [partners.get(b), b]), ...[...unmatched].map((a) => [a, undefined])];
  }

  const apart = (a, b) => Math.max(a, b) > factor * Math.min(a, b);
  const hasSameSeeds = (a, b) => String(a.seeds) === String(b.seeds);

  // The number of the first output whose error ratio differs, if both results have the figures.
  function movedOutput(a, b) {
    const hasMoved = (n) => a.outputs[n] != null && b.outputs[n] != null && apart(a.outputs[n], b.outputs[n]);
    return a?.outputs && b?.outputs ? Object.keys(b.outputs).find(hasMoved) : undefined;
  }

  // Null if unknown. Other seeds give other inputs, and other weights in the code.
  function isSame(a, b, hash) {
    if (a[hash] === null || b[hash] === null) return null;
    return a[hash] === b[hash] || (hasSameSeeds(a, b) ? false : null);
  }

  function change(a, b) {
    if (!a || !b) return a ? "only before" : "only after";
    if (a.lost || b.lost) return "not compared";
    if (b.failed && !a.failed) return "broke";
    if (b.failed && (a.status !== b.status || a.signature !== b.signature)) return "fails differently";
    if (a.place && !b.place && !b.failed) return "stopped executing";
    if (a.failed && !b.failed && b.status !== "unsupported") return "mended";
    if (b.place && !a.place) return "started executing";
    if (a.status !== b.status) return "other status";
    if (a.place !== b.place) return "executed elsewhere";
    const output = movedOutput(a, b);
    const [was, now] = output ? [a.outputs[output], b.outputs[output]] : [a.ratio, b.ratio];
    if (was === null || now === null) {
      if (a.text !== b.text) return "error changed";
    } else if (apart(was, now)) return now > was ? "error grew" : "error fell";
    const [code, bits] = [isSame(a, b, "code"), isSame(a, b, "bits")];
    if (bits === false) return "new bits";
    if (code === false) return bits ? "new code, same bits" : "new code";
    return bits ? "same bits" : code ? "same code" : "";
  }

  function side(result, run, output) {
    if (!result) return element("td", { className: "quiet" }, run.complete ? "not run" : "not reached");
    const detail = output ? [` ${outputNames[output]}: ${numerics.times(result.outputs[output])}`] : [];
    return element("td", {}, numerics.verdict(result), element("span", { className: "quiet" }, ...detail));
  }

  function resultRow({ a, b, kind }, before, after) {
    const mood = WORSE.includes(kind) ? "bad" : BETTER.includes(kind) ? "good" : "";
    const told = element("td", { className: "wide" });
    if (kind) told.append(element("span", { className: `kind ${mood}` }, kind));
    if (a && b && LISTED.includes(kind)) {
      const code = { true: "same code", false: "new code" }[isSame(a, b, "code")];
      const notes = [code, !hasSameSeeds(a, b) && "other seeds"].filter(Boolean);
      told.append(element("span", { className: "quiet" }, ` ${notes.join(", ")}`));
    }
    const output = movedOutput(a, b);
    return element("tr", {}, numerics.cellName(b ?? a), side(a, before, output), side(b, after, output), told);
  }

  function factRow(name, values) {
    const isShared = values[0] === values[1];
    const sides = isShared
      ? [element("td", { className: "quiet wide", colSpan: 3 }, values[0])]
      : [...values.map((value) => element("td", { className: "differs" }, value)), element("td", {})];
    return element("tr", {}, element("th", { scope: "row", className: "quiet" }, isShared ? `${name}, in both` : name), ...sides);
  }

  function summary(rows) {
    const count = (kinds) => rows.filter(({ kind }) => kinds.includes(kind)).length;
    const [compared, different] = [rows.length - count(UNPAIRED), count(DIFFERENCES)];
    const rest = {
      "new bits": count(["new bits"]),
      "the same bits": count(["same bits", "new code, same bits"]),
    };
    const alone = (side) => {
      const failing = rows.filter(({ a, b, kind }) => kind === `only ${side}` && (a ?? b).failed).length;
      return `only in the run ${side}${failing ? ` (${failing} failing)` : ""}`;
    };
    const left = {
      [alone("before")]: count(["only before"]),
      [alone("after")]: count(["only after"]),
      "lost to a fault of the machine": count(["not compared"]),
    };
    const told = (lead, counts, words) => {
      const parts = Object.entries(counts).filter(([, n]) => n).map(words);
      return parts.length ? ` ${lead} ${parts.join(", ")}.` : "";
    };
    const verdicts = compared
      ? `${different} of ${counted(compared, "cell")} ${different === 1 ? "differs" : "differ"} ` +
        `in status, in where they executed, or by over ${factor}× in error.`
      : "No cell can be compared.";
    return (
      verdicts +
      told("Of the others,", rest, ([what, n]) => `${n} gave ${what}`) +
      told("Not compared:", left, ([why, n]) => `${counted(n, "cell")} ${why}`)
    );
  }

  function say(text, className = "") {
    Object.assign(shown, { value: text, className });
  }

  // With no "before" in the address, it is the run that suits the "after".
  const after = numerics.runNamed(new URLSearchParams(location.search).get("b") ?? form.elements.b.value);
  form.elements.a.value = after?.before ?? (numerics.runs[after?.index - 1] ?? numerics.runs[0]).name;

  numerics.bind(form, async (choice) => {
    asked = choice;
    table.hidden = true;
    const names = [choice.a, choice.b];
    const unknown = names.filter((name) => !numerics.runNamed(name));
    if (unknown.length) return say(`${unknown.map(numerics.missing).join(" ")} Choose another.`, "notice");
    if (choice.a === choice.b) {
      return say(numerics.runs.length > 1 ? "Choose two different runs." : "This history has only one run.");
    }
    say("Loading…");
    const runs = names.map(numerics.runNamed);
    const results = await Promise.all(runs.map(numerics.load)).catch(() => null);
    if (asked !== choice) return;
    if (!results) return say(numerics.UNREADABLE, "notice");

    const all = pairs(...results).map(([a, b]) => ({ a, b, kind: change(a, b) }));
    const rows = all.filter(({ kind }) => choice.show || LISTED.includes(kind));
    rows.sort((x, y) => ORDER.indexOf(x.kind) - ORDER.indexOf(y.kind));
    const heads = [["Cell"], ["Before: ", numerics.runLink(runs[0])], ["After: ", numerics.runLink(runs[1])], ["Change"]];
    table.tHead.replaceChildren(element("tr", {}, ...heads.map((words) => element("th", { scope: "col" }, ...words))));
    document.getElementById("results").replaceChildren(...rows.map((row) => resultRow(row, ...runs)));
    const facts = Object.keys(runs[0].facts).map((name) => factRow(name, runs.map((run) => run.facts[name] ?? "")));
    document.getElementById("facts").replaceChildren(factRow("run", runs.map(numerics.runLink)), ...facts);
    table.hidden = false;
    numerics.fit(table);
    say(summary(all));
  });
})();
