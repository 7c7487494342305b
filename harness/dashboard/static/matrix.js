// The matrix's search, filters and keys.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const table = document.getElementById("matrix");
  const form = document.getElementById("filters");
  const FILLERS = ["in", "on", "and"];

  const plain = (text) => text.toLowerCase().replace(/[\s:,;()[\]·"]+/g, " ").trim();
  const list = (text) => (text ? text.split("\t").map(plain) : []);
  const statuses = [...form.elements.status.options].map((option) => option.value);
  const meanings = new Map(
    [...document.querySelectorAll("[data-tone]")].map(({ dataset }) => [dataset.tone, plain(dataset.meaning)]),
  );

  const columns = [...table.tHead.rows[0].cells].slice(1);
  const columnTerms = columns.map((column) => list(column.dataset.terms));
  const rows = [...table.tBodies[0].rows].map((row) => {
    const label = row.querySelector(".name").textContent;
    const name = plain(`${label} ${row.dataset.id}`);
    const cells = [...row.cells].slice(1).map((cell, index) => {
      const { status, on, terms } = cell.dataset;
      const verdict = cell.querySelector(".verdict");
      const place = on && `executed on ${on}`;
      return {
        cell,
        name,
        statuses: list(status),
        terms: [...list(terms), ...list(place), ...columnTerms[index], plain(row.dataset.variant)],
        meaning: meanings.get(verdict?.classList[1]),
        sentence: verdict ? plain(`${verdict.textContent}. ${cell.firstChild.title}`) : "",
      };
    });
    return { row, label, cells };
  });
  const phrases = new Set([...statuses, ...rows.flatMap((r) => r.cells.flatMap((c) => c.terms))]);
  for (const meaning of meanings.values()) phrases.add(meaning);

  // Splits a query into words, but keeps together what is one field's value, as "not executed" is.
  function needles(query) {
    const found = [];
    for (const words = query.split(" "); words.length; ) {
      let length = words.length;
      while (length > 1 && !phrases.has(words.slice(0, length).join(" "))) length--;
      found.push(words.splice(0, length).join(" "));
    }
    return found.length > 1 ? found.filter((word) => !FILLERS.includes(word)) : found.filter(Boolean);
  }

  // Matches from the start of a word, unless it is denied: "f16" is not in "bf16", nor "exact" in "not exact".
  function pattern(needle) {
    const literal = needle.replace(/[^\p{L}\p{N} ]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
    return new RegExp(`(?<![\\p{L}\\p{N}]|\\b(?:no|not|not an?) )${literal}`, "u");
  }

  function searcher(text) {
    const query = plain(text);
    const tests = needles(query).map((needle) => {
      const word = pattern(needle);
      const inFields = (c) => c.meaning === needle || c.terms.some((term) => word.test(term));
      if (needle === "new") return (c) => c.statuses.includes(needle) || c.name.includes(needle);
      return (c) => c.name.includes(needle) || c.statuses.some((s) => word.test(s)) || inFields(c);
    });
    const hasAll = (c) => tests.every((test) => test(c));
    if (!query.includes(" ") || rows.some(({ cells }) => cells.some((c) => c.sentence && hasAll(c)))) return hasAll;
    // Several words that no fields have may be copied from a cause or a verdict.
    const quotation = pattern(query);
    return (c) => quotation.test(c.sentence);
  }

  numerics.bind(form, (filter) => {
    const isFound = searcher(filter.q);
    for (const column of columns) {
      column.hidden = Boolean(filter.backend) && filter.backend !== column.dataset.backend;
    }
    let [count, above] = [0, null];
    for (const { row, label, cells } of rows) {
      const earlier = count;
      const isWanted = !filter.variant || filter.variant === row.dataset.variant;
      cells.forEach((own, index) => {
        const matches =
          isWanted &&
          (filter.status ? own.statuses.includes(filter.status) : own.cell.hasChildNodes()) &&
          (!filter.on || filter.on === own.cell.dataset.on) &&
          isFound(own);
        own.cell.hidden = columns[index].hidden;
        own.cell.classList.toggle("faint", !matches);
        count += matches && !own.cell.hidden ? 1 : 0;
      });
      row.hidden = count === earlier;
      row.classList.toggle("repeat", label === above);
      above = row.hidden ? above : label;
    }
    form.elements.shown.value = count ? numerics.counted(count, "cell") : "No cell matches";
    numerics.fit(table);
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.closest("input, select")) {
      event.preventDefault();
      form.elements.q.focus();
    }
  });

  // Arrow keys, since the matrix has too many links to reach with Tab.
  table.addEventListener("keydown", (event) => {
    const from = event.target.closest("tbody td, tbody th");
    if (!from || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    const isVertical = event.key === "ArrowUp" || event.key === "ArrowDown";
    const line = isVertical
      ? [...from.closest("tbody").rows].map((row) => row.cells[from.cellIndex])
      : [...from.parentElement.cells];
    const links = line.map((cell) => cell.querySelector("a")).filter((link) => link?.offsetParent);
    const step = event.key === "ArrowDown" || event.key === "ArrowRight" ? 1 : -1;
    links[links.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
});
