// Shared by all pages: the theme, copy buttons, form state in the URL, and tables that fit.
"use strict";

const numerics = {
  results: {},

  // Children that are strings become text, never markup.
  element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  },

  counted: (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`,

  // Formats a ratio as "2.15×", "3,580×" or "3 million×".
  times(ratio) {
    if (ratio >= 1e15) {
      const power = String(Math.round(Math.log10(ratio)));
      return `about 10${power.replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit])}×`;
    }
    const words = ratio >= 1e6 && { notation: "compact", compactDisplay: "long" };
    return `${ratio.toLocaleString("en", { maximumSignificantDigits: 3, ...words })}×`;
  },

  // Fills a form from the URL, and calls `show` now and after each change.
  bind(form, show) {
    const asked = new URLSearchParams(location.search);
    for (const field of [...form.elements].filter((field) => asked.has(field.name))) {
      const [usual, value] = [field.value, asked.get(field.name)];
      field.value = value;
      if (field.selectedIndex >= 0 || !field.options) continue;
      if ("keepUnknown" in field.dataset) field.add(new Option(`${value} (missing)`, value, true, true), 0);
      else field.value = usual;
    }
    const values = () => Object.fromEntries(new FormData(form));
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", () => {
      const url = new URL(location.href);
      for (const [name, value] of Object.entries(values())) {
        if (value) url.searchParams.set(name, value);
        else url.searchParams.delete(name);
      }
      history.replaceState(null, "", url);
      show(values());
    });
    show(values());
  },

  // Where a table's columns do not fit, each row becomes a block of labelled cells.
  // `data-widths` gives the least width of the first column, and of each other.
  fit(table) {
    const heads = [...(table.tHead.rows[0]?.cells ?? [])];
    const [first, other] = table.dataset.widths.split(" ").map(Number);
    const needed = first + other * (heads.filter((head) => !head.hidden).length - 1);
    if (!table.classList.toggle("stacked", needed > table.parentElement.clientWidth)) return;
    const labels = heads.map((head) => head.dataset.label ?? head.textContent);
    for (const cell of table.querySelectorAll("tbody td:not([data-label])")) {
      cell.dataset.label = labels[cell.cellIndex];
    }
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

  // Goes to what the address names. If that is nothing, opens the worst cell.
  function openTarget() {
    const target = document.getElementById(location.hash.slice(1));
    const cell = target ?? document.querySelector("[data-worst]");
    if (cell instanceof HTMLDetailsElement) cell.open = true;
    target?.scrollIntoView();
  }

  const fitTables = () => document.querySelectorAll("table.fits").forEach(numerics.fit);

  document.addEventListener("click", ({ target }) => {
    if (target.closest("#theme")) switchTheme();
    if (target.matches("[data-copy]")) copy(target);
    // A link to the present address fires no `hashchange`.
    if (target.closest("a")?.href === location.href) openTarget();
  });
  window.addEventListener("hashchange", openTarget);
  window.addEventListener("resize", fitTables);
  // The window hears this after the document, so the other scripts have laid the page out.
  window.addEventListener("DOMContentLoaded", () => {
    fitTables();
    openTarget();
  });
})();
