// A report may hold a hundred charts, so each is drawn as it nears the screen.
const charts = [...document.querySelectorAll(".chart")];
const PRINTED_WIDTH = 640;

function draw(chart, printing = false) {
  const { data, layout } = JSON.parse(chart.dataset.figure);
  const page = getComputedStyle(document.body);
  layout.font = { family: page.fontFamily, size: 12, color: printing ? "#1d2129" : page.color };
  layout.width = printing ? PRINTED_WIDTH : undefined;
  // The mode bar is off because one of its buttons uploads the chart.
  Plotly.newPlot(chart, data, layout, { displayModeBar: false, showSendToCloud: false, responsive: !printing });
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "600px" },
);
const watch = () => charts.forEach((chart) => watcher.observe(chart));

watch();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", watch);
addEventListener("afterprint", watch);
addEventListener("beforeprint", () => {
  watcher.disconnect();
  document.querySelectorAll("details").forEach((details) => (details.open = true));
  charts.forEach((chart) => draw(chart, true));
});
