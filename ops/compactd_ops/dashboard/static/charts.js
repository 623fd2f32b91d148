// Draws each element that has a data-chart attribute, and redraws it when its data, size or colours change.

const drawn = new Map();
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const UNITS = {
  count: compact,
  ms: (value) => `${compact(value)} ms`,
  usd: (value) => `${value < 0 ? "−" : ""}$${compact(Math.abs(value))}`,
};
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { timeStyle: "short", hourCycle: "h23" });

function options(element, spec) {
  const style = getComputedStyle(element);
  const colour = (name) => style.getPropertyValue(`--${name}`).trim();
  const shown = UNITS[spec.unit];
  const overTime = spec.x_label === "Time";
  const shownX = overTime ? clock : String;
  const axis = { stroke: colour("muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const series = spec.series.map(({ label, style: kind, colour: name }) => {
    const stroke = colour(name);
    const common = { label, stroke, value: (_, value) => (value == null ? "" : shown(value)) };
    if (kind === "marks") {
      const points = { show: true, size: 10, fill: stroke, stroke: colour("card") };
      return { ...common, class: "marks", paths: () => null, points };
    }
    // A value with no neighbour makes no line, so it gets a dot.
    const alone = (plot, at) =>
      plot.data[at].flatMap((value, i, all) => (value != null && all[i - 1] == null && all[i + 1] == null ? [i] : []));
    return {
      ...common,
      width: kind === "dashed" ? 1 : 1.75,
      dash: kind === "dashed" ? [5, 5] : undefined,
      fill: kind === "area" ? `${stroke}22` : undefined,
      points: { show: false, filter: alone, size: 6, fill: stroke },
    };
  });
  return {
    ...size(element),
    padding: [10, 16, 0, 0],
    legend: { markers: { fill: (_, at) => series[at - 1]?.stroke } },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: { time: overTime },
      y: { range: (_, least, most) => [Math.min(least ?? 0, 0) * 1.1, most > 0 ? most * 1.1 : 1] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 70,
        incrs: overTime ? [60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200] : undefined,
        grid: { show: false },
        values: (_, ticks) => ticks.map((tick) => (Number.isInteger(tick) ? shownX(tick) : "")),
      },
      { ...axis, size: 56, grid: { stroke: colour("line"), width: 1 }, values: (_, ticks) => ticks.map(shown) },
    ],
    series: [{ label: spec.x_label, value: (_, value) => (value == null ? "" : shownX(value)) }, ...series],
  };
}

const size = (element) => ({ width: element.clientWidth, height: element.matches(".tall") ? 280 : 160 });
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) drawn.get(target)?.plot.setSize(size(target));
});

function erase(element) {
  drawn.get(element)?.plot.destroy();
  drawn.delete(element);
  resizing.unobserve(element);
}

export function drawCharts() {
  for (const element of drawn.keys()) if (!element.isConnected) erase(element);
  for (const element of document.querySelectorAll("[data-chart]")) {
    const spec = JSON.parse(element.dataset.chart);
    const data = [spec.x, ...spec.series.map((series) => series.values)];
    const labels = spec.series.map((series) => series.label).join();
    if (drawn.get(element)?.labels === labels) {
      drawn.get(element).plot.setData(data);
    } else {
      erase(element);
      drawn.set(element, { labels, plot: new uPlot(options(element, spec), data, element) });
      resizing.observe(element);
    }
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const element of drawn.keys()) erase(element);
  drawCharts();
});
