// Shared by all pages: the theme, copy buttons, form state in the URL, and the matrix filters.
"use strict";

const numerics = {
  results: {},

  // Fills a form from the URL, and calls `show` now and after each change.
  bind(form, show) {
    const fields = [...form.elements];
    const defaults = new Map(fields.map((field) => [field, field.value]));
    const asked = new URLSearchParams(location.search);
    for (const field of fields.filter((field) => asked.has(field.name))) {
      field.value = asked.get(field.name);
      if (field.selectedIndex < 0) field.value = defaults.get(field);
    }
    const values = () => Object.fromEntries(new FormData(form));
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", () => {
      const url = new URL(location.href);
      url.search = new URLSearchParams(Object.entries(values()).filter(([, value]) => value));
      history.replaceState(null, "", url);
      show(values());
    });
    show(values());
  },
};

(() => {
  const root = document.documentElement;
  // Some browsers deny storage to a page that was opened from a file.
  const stored = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = stored((storage) => storage.getItem("numerics-theme")) ?? system;

  function switchTheme() {
    root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
    stored((storage) => storage.setItem("numerics-theme", root.dataset.theme));
    document.dispatchEvent(new Event("theme"));
  }

  async function copy(button) {
    const code = button.previousElementSibling;
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  function openTarget() {
    const target = document.getElementById(location.hash.slice(1));
    if (target instanceof HTMLDetailsElement) target.open = true;
  }

  function filterMatrix(table, form) {
    const groups = [...table.tHead.rows[0].cells].slice(1);
    const columns = [...table.tHead.rows[1].cells];
    const rows = [...table.tBodies[0].rows].map((row) => ({
      row,
      cells: [...row.cells].slice(1).map((cell) => ({
        cell,
        statuses: cell.dataset.status?.split(" ") ?? [],
        text: [row.cells[0].textContent, cell.textContent, cell.firstChild?.title]
          .join(" ")
          .toLowerCase(),
      })),
    }));

    numerics.bind(form, (filter) => {
      const words = filter.q.toLowerCase().split(/\s+/);
      const status = filter.status === "not executed" ? "idle" : filter.status;
      for (const column of columns) {
        column.hidden = ["backend", "variant", "on"].some(
          (name) => filter[name] && filter[name] !== column.dataset[name],
        );
      }
      groups.forEach((group, index) => {
        const own = columns.filter((c) => !c.hidden && Number(c.dataset.group) === index);
        group.hidden = !own.length;
        group.colSpan = own.length || 1;
      });
      let count = 0;
      for (const { row, cells } of rows) {
        const earlier = count;
        cells.forEach(({ cell, statuses, text }, index) => {
          cell.hidden = columns[index].hidden;
          const matches =
            (status ? statuses.includes(status) : statuses.length > 0) &&
            words.every((word) => text.includes(word));
          cell.classList.toggle("faint", !matches);
          count += matches && !cell.hidden;
        });
        row.hidden = count === earlier;
      }
      const shown = document.getElementById("shown");
      shown.value = count ? `${count} cell${count > 1 ? "s" : ""}` : "No cell matches";
    });

    document.addEventListener("keydown", (event) => {
      if (event.key === "/" && !event.target.closest("input, select")) {
        event.preventDefault();
        form.elements.q.focus();
      }
    });
    table.addEventListener("keydown", moveInMatrix);
  }

  // Arrow-key navigation, since the matrix has too many links to reach with Tab.
  function moveInMatrix(event) {
    const from = event.target.closest("tbody td, tbody th");
    if (!from || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    const isVertical = event.key === "ArrowUp" || event.key === "ArrowDown";
    const line = isVertical
      ? [...from.closest("tbody").rows].map((row) => row.cells[from.cellIndex])
      : [...from.parentElement.cells];
    const usable = line.filter((c) => c.firstChild && !c.hidden && !c.parentElement.hidden);
    const step = event.key === "ArrowDown" || event.key === "ArrowRight" ? 1 : -1;
    usable[usable.indexOf(from) + step]?.firstChild.focus();
    event.preventDefault();
  }

  document.addEventListener("click", ({ target }) => {
    if (target.id === "theme") switchTheme();
    if (target.matches("[data-copy]")) copy(target);
  });
  window.addEventListener("hashchange", openTarget);
  document.addEventListener("DOMContentLoaded", () => {
    openTarget();
    const table = document.getElementById("matrix");
    if (table) filterMatrix(table, document.getElementById("filters"));
  });
})();
