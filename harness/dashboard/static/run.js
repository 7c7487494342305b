// Lists the cells of the run that the address names, or of the latest.
"use strict";

(async () => {
  const { element } = numerics;
  const about = document.getElementById("about");
  const name = new URLSearchParams(location.search).get("run") ?? numerics.runs.at(-1).name;
  const run = numerics.runNamed(name);
  const allRuns = element("a", { href: "compare.html#runs" }, "All runs");
  if (!run) {
    about.className = "notice";
    return about.append(`${numerics.missing(name)} `, allRuns);
  }
  document.querySelector("h1").textContent = `Run ${name}`;
  document.title = `${name} · numerics`;
  const results = await numerics.load(run).catch(() => null);
  if (!results) return about.append(numerics.UNREADABLE);

  if (run.before) {
    const href = `compare.html?${new URLSearchParams({ a: run.before, b: name })}`;
    about.append(element("a", { href }, `Compare with ${run.before}`), " · ");
  }
  about.append(allRuns);
  const warning = "This run is incomplete, and says nothing of the cells that it did not reach.";
  if (!run.complete) about.after(element("p", { className: "notice" }, warning));
  for (const [label, value] of Object.entries(run.facts)) {
    document.querySelector(".facts").append(element("dt", {}, label), element("dd", {}, value ?? ""));
  }
  const row = (result) =>
    element(
      "tr",
      {},
      numerics.cellName(result),
      element("td", { className: "wide" }, numerics.verdict(result)),
      element("td", { className: "remark wide" }, ...(result.cause ? [result.cause] : [])),
    );
  document.getElementById("results").append(...results.sort((a, b) => b.failed - a.failed).map(row));
  document.getElementById("run").hidden = false;
  numerics.fit(document.querySelector("table"));
})();
