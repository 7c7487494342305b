// Charts a case's error over time.
"use strict";

(() => {
  const { runs, series, states, marks } = JSON.parse(document.getElementById("chart-data").textContent);
  const { element, chartLayout } = numerics;
  const chart = document.getElementById("chart");
  const form = document.getElementById("measure");
  // Lines differ in dash as well as in colour.
  const COLOURS = ["#2f7ed8", "#e08a00", "#12a17f", "#c667a8", "#7f6fe0", "#8a8f98", "#46b1e0"];
  const DASHES = { solid: "solid", dash: "dashed", dot: "dotted" };
  const TOP = 30;
  const MOST_LABELS = 12;

  // Escapes text, since Plotly parses labels as HTML.
  const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

  series.forEach((one, index) => {
    one.colour = COLOURS[index % COLOURS.length];
    one.dash = Object.keys(DASHES)[index % 3];
    one.isShown = !one.aside;
  });

  // A point has a value on the numbered axis, or else the name of a band.
  function pointsOf(one, measure) {
    return one.x.map((x, i) => {
      const state = states[one.state[i]];
      const value = state.band ? null : one[measure][i] || null;
      const band = state.band ?? (value ? null : `${state.status}<br>(no figure)`);
      const figure = measure === "ratio" ? `${numerics.times(value ?? 0)} PyTorch's error` : `largest error ${value}`;
      const detail = value ? `: ${figure}` : state.band && state.band !== state.status ? `: ${state.band}` : "";
      const text = state.status + detail + state.caveats + (state.place ? ` (${state.place})` : "");
      return { ...state, x, value, band, text };
    });
  }

  function symbol({ status, failed, place }) {
    if (!failed && status !== "pass") return "line-ew-open";
    return (failed ? "x" : "circle") + (place ? "-open" : "");
  }

  function traces(one, points, panel, lane, isDense) {
    const own = points.filter((point) => point.band === panel.name);
    const common = { yaxis: `y${panel.suffix}`, name: plain(one.name) };
    const line = {
      ...common,
      x: points.map((point) => point.x),
      y: points.map((point) => point.value),
      mode: "lines",
      line: { color: one.colour, width: 2, dash: one.dash },
      hoverinfo: "skip",
    };
    const markers = {
      ...common,
      meta: series.indexOf(one),
      x: own.map((point) => point.x),
      y: own.map((point) => point.value ?? lane),
      mode: "markers",
      marker: {
        color: one.colour,
        symbol: own.map(symbol),
        size: own.map((point) => (point.failed ? 7 : 4) + (point.place ? 2 : 0) + (isDense ? 0 : 4)),
        line: { width: own.map((point) => (symbol(point).endsWith("-open") ? 1.5 : 0)) },
        opacity: 1,
      },
      hoverinfo: "text",
      hovertext: own.map(({ x, text }) =>
        [one.name, text, `${runs[x].name}, IREE ${runs[x].iree}`].map(plain).join("<br>"),
      ),
    };
    return !own.length ? [] : panel.name ? [markers] : [line, markers];
  }

  function annotations(shown, first, width) {
    const left = (mark) => ((mark.x - first + 0.5) * width) / (runs.length - first);
    const half = (mark) => (chartLayout.LETTER * mark.text.length + 16) / 2;
    const shift = (mark) => Math.min(0, width - left(mark) - half(mark));
    const middle = (mark) => left(mark) + shift(mark);
    // Labels that would overlap show only their arrow.
    const isCrowded = (mark) =>
      shown.some((other) => other !== mark && Math.abs(middle(other) - middle(mark)) < half(other) + half(mark));
    return shown.slice(-MOST_LABELS).map((mark) => ({
      x: mark.x,
      xshift: isCrowded(mark) ? 0 : shift(mark),
      yref: "paper",
      y: 1,
      yanchor: "bottom",
      showarrow: false,
      text: (mark.bad ? "▲" : "▼") + (isCrowded(mark) ? "" : ` ${mark.text}`),
      hovertext: `${mark.text}: ${plain(runs[mark.x].name)}`,
      font: { color: style(mark.bad ? "--bad" : "--good") },
    }));
  }

  function draw() {
    const measure = form.elements.measure.value;
    const first = Math.max(0, runs.length - (form.elements.last.value || runs.length));
    const lines = series
      .filter((one) => one.isShown)
      .map((one) => ({ one, points: pointsOf(one, measure).filter((point) => point.x >= first) }));
    const points = lines.flatMap((line) => line.points);
    const bands = (failed) => [...new Set(points.filter((p) => p.band && p.failed === failed).map((p) => p.band))];
    const values = points.map((point) => point.value).filter(Boolean);
    const { all, height } = chartLayout.panels(bands(false).sort(), values, bands(true).sort(), measure === "ratio");
    const labels = all.flatMap((panel) => panel.axis.ticktext.flatMap((text) => text.split("<br>")));
    const left = 14 + chartLayout.LETTER * Math.max(4, ...labels.map((text) => text.length));
    const marked = marks.filter((mark) => mark.x >= first);
    const ticks = chartLayout.ticks(runs, first, marked.map((mark) => mark.x), chart.clientWidth - left - 12);
    const margin = { l: Math.max(left, ticks.overhang), r: 12 + ticks.overhang, t: TOP, b: ticks.height };
    // The height is set before the library has loaded, so that the page does not move.
    const whole = Math.max(height, 20) + margin.t + margin.b;
    chart.style.height = `${whole}px`;
    if (!window.Plotly) return;

    const fixed = { fixedrange: true, zeroline: false }; // so that a swipe scrolls the page
    const across = { type: "rect", layer: "below", xref: "paper", yref: "paper", x0: 0, x1: 1, line: { width: 0 } };
    const layout = {
      width: chart.clientWidth,
      height: whole,
      margin,
      paper_bgcolor: style("--card"),
      plot_bgcolor: "#0000",
      font: { family: style("--sans"), color: style("--quiet"), size: 12 },
      hovermode: "closest",
      dragmode: false,
      showlegend: false,
      xaxis: {
        ...fixed,
        tickvals: ticks.tickvals,
        ticktext: ticks.tickvals.map((x) => plain(runs[x].tick)),
        tickangle: ticks.tickangle,
        range: [first - 0.5, runs.length - 0.5],
        showgrid: false,
      },
      shapes: [
        ...all.filter((panel) => panel.name).map(({ axis, failed }) => ({
          ...across, y0: axis.domain[0], y1: axis.domain[1], fillcolor: style(failed ? "--bad-fill" : "--well"),
        })),
        ...marked.map(({ x, bad }) => ({
          ...across, type: "line", xref: "x", x0: x, x1: x, y0: 0, y1: 1,
          line: { color: style(bad ? "--bad" : "--good"), width: 1, dash: "dot" },
        })),
      ],
      annotations: annotations(marked, first, chart.clientWidth - margin.l - margin.r),
    };
    const isDense = chart.clientWidth / (runs.length - first) < 16;
    const data = all.flatMap((panel) => {
      layout[`yaxis${panel.suffix}`] = { ...fixed, ...panel.axis, gridcolor: style("--line"), ticklabelstandoff: 4 };
      // Lines that share a band each have a lane in it.
      const own = lines.filter(({ points }) => points.some((point) => point.band === panel.name));
      const lane = (index) => (own.length > 1 ? 0.55 - (1.1 * index) / (own.length - 1) : 0);
      return own.flatMap(({ one, points }, index) => traces(one, points, panel, lane(index), isDense));
    });
    Plotly.react(chart, data, layout, { displayModeBar: false });
  }

  function legendEntry(one) {
    const sample = element("i", {});
    sample.style.borderTop = `3px ${DASHES[one.dash]} ${one.colour}`;
    const button = element("button", { type: "button", ariaPressed: String(one.isShown) }, sample, one.name);
    button.addEventListener("click", () => {
      button.ariaPressed = String((one.isShown = !one.isShown));
      draw();
    });
    return button;
  }

  // The site keeps the evidence of only some runs. This says so if the address names another.
  function explainRun() {
    document.getElementById("asked")?.remove();
    const name = new URLSearchParams(location.search).get("run");
    const cell = document.getElementById(location.hash.slice(1));
    const one = cell && series.find(({ anchor }) => cell.id.startsWith(anchor));
    if (!one || !name || name === cell.dataset.run) return;
    const point = pointsOf(one, "ratio").find(({ x }) => runs[x].name === name);
    const then = point ? `In ${name} (IREE ${runs[point.x].iree}) this cell gave ${point.text}.` : `This cell has no result in ${name}.`;
    const text = `${then} The evidence below is from ${cell.dataset.run}.`;
    cell.firstElementChild.after(element("p", { id: "asked", className: "notice" }, text));
  }

  function goToEvidence({ points: [{ x, data }] }) {
    const one = series[data.meta];
    const past = one.past.find(([first, last]) => first <= runs[x].index && runs[x].index <= last);
    const url = new URL(location.href);
    url.searchParams.set("run", runs[x].name);
    url.hash = past?.[2] ?? one.anchor;
    history.pushState(null, "", url);
    window.dispatchEvent(new Event("hashchange"));
  }

  if (!series.some((one) => one.ratio.some(Boolean))) form.elements.measure.value = "largest";
  document.getElementById("lines").append(...series.map(legendEntry));
  numerics.bind(form, draw);
  explainRun();
  window.addEventListener("hashchange", explainRun);
  window.addEventListener("resize", () => chart.layout?.width !== chart.clientWidth && draw());
  document.addEventListener("theme", draw);
  const onload = () => {
    draw();
    chart.on?.("plotly_click", goToEvidence);
  };
  document.head.append(element("script", { src: "../assets/plotly.min.js", onload }));
})();
