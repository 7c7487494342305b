// Charts a case's error over time.
"use strict";

(() => {
  const { series, marks } = JSON.parse(document.getElementById("chart-data").textContent);
  const chart = document.getElementById("chart");
  const form = document.getElementById("measure");
  const runs = numerics.runs;
  // Lines differ in dash as well as in colour.
  const COLOURS = ["#2f7ed8", "#e08a00", "#12a17f", "#c667a8", "#7f6fe0", "#8a8f98", "#46b1e0"];
  const DASHES = ["solid", "dash", "dot", "dashdot"];
  const MOST_TICKS = 10;
  const MOST_LABELS = 12;

  // Escapes text, since Plotly parses labels as HTML.
  const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const isIdle = (status) => status === "compiled" || status === "unsupported";
  const hasFailed = (status) => status !== "pass" && !isIdle(status);

  // Returns the axis range. A log axis cannot show zero or a missing value, so those go at its ends.
  function ends(measure) {
    let [low, high] = measure === "ratio" ? [1, 1] : [Infinity, 0];
    for (const value of series.flatMap((one) => one[measure]).filter(Boolean)) {
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
    if (!high) [low, high] = [1, 1];
    const margin = Math.max(1.25, (high / low) ** 0.1);
    return { bottom: low / margin, top: high * margin, margin };
  }

  function trace(one, index, measure, { bottom, top }) {
    const values = one[measure];
    const colour = COLOURS[index % COLOURS.length];
    const common = { x: one.run, legendgroup: index, visible: one.aside ? "legendonly" : true };
    const figure = (value) =>
      value === null ? "no figure" : measure === "ratio" ? `${value}× PyTorch's error` : value;
    const line = {
      ...common,
      name: plain(one.name),
      y: values.map((value) => value || null),
      mode: "lines",
      line: { color: colour, width: 2, dash: DASHES[index % DASHES.length] },
      hoverinfo: "skip",
    };
    const points = {
      ...common,
      showlegend: false,
      meta: one.anchor,
      y: values.map((value, i) => value || (hasFailed(one.status[i]) ? top : bottom)),
      mode: "markers",
      marker: {
        color: one.status.map((status) => (hasFailed(status) ? style("--bad") : colour)),
        symbol: one.status.map((s) => (hasFailed(s) ? "x" : isIdle(s) ? "circle-open" : "circle")),
        size: one.status.map((status) => (hasFailed(status) ? 7 : 4) + (runs.length < 60 ? 4 : 0)),
        line: { width: 0 },
        opacity: 1,
      },
      hoverinfo: "text",
      hovertext: one.run.map((run, i) =>
        [one.name, `${one.status[i]}: ${figure(values[i])}`, `${runs[run].name}, IREE ${runs[run].facts.IREE}`]
          .map(plain)
          .join("<br>"),
      ),
    };
    return [line, points];
  }

  function draw({ measure }) {
    const range = ends(measure);
    const span = range.top / range.bottom;
    const step = Math.ceil(runs.length / Math.min(MOST_TICKS, chart.clientWidth / 90));
    const ticks = runs.map((_, index) => index).filter((i) => (runs.length - 1 - i) % step === 0);
    const colourOf = (mark) => style(mark.bad ? "--bad" : "--good");
    const layout = {
      height: 380,
      margin: { l: 64, r: 48, t: 36, b: 40 },
      paper_bgcolor: style("--card"),
      plot_bgcolor: style("--card"),
      font: { family: style("--sans"), color: style("--quiet"), size: 12 },
      hovermode: "closest",
      showlegend: true,
      legend: { orientation: "h", y: -0.14 },
      xaxis: {
        tickvals: ticks,
        ticktext: ticks.map((index) => plain(runs[index].tick)),
        range: [-0.5, runs.length - 0.5],
        showgrid: false,
        zeroline: false,
      },
      yaxis: {
        type: "log",
        range: [range.bottom / range.margin ** 0.5, range.top * range.margin ** 0.5].map(Math.log10),
        dtick: span > 300 ? Math.ceil(Math.log10(span) / 8) : span > 8 ? "D2" : undefined,
        minorloglabels: "complete",
        ticksuffix: measure === "ratio" ? "×" : "",
        exponentformat: "e",
        gridcolor: style("--line"),
      },
      shapes: marks.map((mark) => ({
        type: "line",
        layer: "below",
        x0: mark.run,
        x1: mark.run,
        yref: "paper",
        y0: 0,
        y1: 1,
        line: { color: colourOf(mark), width: 1, dash: "dot" },
      })),
      annotations: marks.slice(-MOST_LABELS).map((mark) => ({
        x: mark.run,
        yref: "paper",
        y: 1,
        yanchor: "bottom",
        showarrow: false,
        // Labels that would overlap show only their arrow.
        text: (mark.bad ? "▲" : "▼") + (isCrowded(mark) ? "" : ` ${mark.text}`),
        hovertext: `${mark.text}: ${plain(runs[mark.run].name)}`,
        font: { color: colourOf(mark) },
      })),
    };
    const traces = series.flatMap((one, index) => trace(one, index, measure, range));
    Plotly.react(chart, traces, layout, { displayModeBar: false, responsive: true });
  }

  function isCrowded(mark) {
    const pixels = (other) => (Math.abs(other.run - mark.run) * chart.clientWidth) / runs.length;
    return marks.some((other) => other !== mark && pixels(other) < 7 * mark.text.length + 24);
  }

  if (!series.some((one) => one.ratio.some(Boolean))) form.elements.measure.value = "largest";
  numerics.bind(form, draw);
  document.addEventListener("theme", () => draw({ measure: form.elements.measure.value }));
  chart.on("plotly_click", ({ points }) => (location.hash = points[0].data.meta));
})();
