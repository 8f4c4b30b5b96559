// A line plot, on Chart.js.

import { createElement, getThemeValue } from "../dom.js";
import { formatNumber } from "../values.js";

const COLOURS = ["#4b6fe0", "#d9730d", "#1f9e89", "#d6538a", "#8f63d2"];
const UNIT_SCALE = { min: 0, max: 1 };

/** `series` has a `name` and `points` for each line. A point is `[x, y]`, or `[x, y, binSize]`. */
export function renderPlot(
  { title, xLabel, yLabel, xScale = UNIT_SCALE, yScale = UNIT_SCALE, diagonal = false, dots = false },
  series,
) {
  const buildDataset = ({ name, points, isBaseline }, index) => {
    const colour = isBaseline ? getThemeValue("muted") : COLOURS[index % COLOURS.length];
    const data = (points ?? []).map(([x, y, binSize]) => ({ x, y, binSize }));
    return {
      label: name,
      data,
      borderColor: colour,
      backgroundColor: colour,
      borderWidth: 2,
      pointRadius: dots ? 3 : 0,
    };
  };
  const datasets = series.map(buildDataset).filter(({ data }) => data.length > 0);
  if (diagonal) {
    const data = [0, 1].map((value) => ({ x: value, y: value }));
    datasets.push({
      label: "",
      data,
      borderColor: getThemeValue("edge"),
      borderWidth: 1,
      borderDash: [4, 4],
      pointRadius: 0,
    });
  }
  const buildAxis = (text, scale) => ({
    ...scale,
    title: { display: true, text },
    grid: { color: getThemeValue("border") },
  });
  const formatTooltip = ({ dataset, raw }) =>
    `${dataset.label}: ${formatNumber(raw.x)}, ${formatNumber(raw.y)}${raw.binSize ? ` (n = ${raw.binSize})` : ""}`;

  Chart.defaults.color = getThemeValue("muted");
  Chart.defaults.font.family = getThemeValue("font");
  const canvas = createElement("canvas", { role: "img", ariaLabel: title });
  new Chart(canvas, {
    type: "scatter",
    data: { datasets },
    options: {
      showLine: true,
      animation: false,
      clip: false,
      maintainAspectRatio: false,
      interaction: { mode: "nearest", intersect: false },
      scales: { x: buildAxis(xLabel, xScale), y: buildAxis(yLabel, yScale) },
      plugins: {
        legend: { position: "bottom", labels: { boxWidth: 14, boxHeight: 2, filter: (item) => item.text } },
        tooltip: { callbacks: { label: formatTooltip }, filter: (item) => item.dataset.label },
      },
    },
  });
  return createElement("figure", {}, createElement("figcaption", {}, title), createElement("div", {}, canvas));
}

/** Destroys the charts whose canvas is detached, because Chart.js retains every instance until then. */
export function destroyDetachedPlots() {
  Object.values(Chart.instances)
    .filter((chart) => !chart.canvas.isConnected)
    .forEach((chart) => chart.destroy());
}
