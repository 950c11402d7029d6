// Draws Plotly's figures, and keeps the reader's zoom through updates.

const PLOT_CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "autoScale2d"]],
  doubleClick: false, // see toggleZoom
  showTips: false,
};
const AXES = ["xaxis", "yaxis"];

// By name: the latest figure, whether it has been drawn, and the reader's zoom on each axis.
const plots = new Map();

// A place for a figure. It is drawn by drawFigures, once the place is in the page.
function figureBox(name, figure) {
  plots.set(name, { zoom: {}, ...plots.get(name), figure, isDrawn: false });
  return element("div", {
    class: "figure",
    role: "figure",
    "aria-label": name,
    "data-key": name,
    "data-name": name,
  });
}

// A figure is drawn only while it is near the screen, so that the top of the page comes at once.
const nearScreen = new IntersectionObserver(
  (entries) =>
    entries.forEach(({ target, isIntersecting }) => {
      target.isNear = isIntersecting;
      if (target.isConnected) drawFigure(target);
    }),
  { rootMargin: "600px" },
);
// A figure's width also changes when its neighbours come and go.
const resized = new ResizeObserver((entries) =>
  entries.forEach(({ target }) => {
    if (target.data && target.clientWidth) Plotly.Plots.resize(target);
  }),
);

function drawFigures() {
  const boxes = new Map(
    [...document.querySelectorAll(".figure")].map((box) => [box.dataset.name, box]),
  );
  for (const [name, plot] of plots) {
    const box = boxes.get(name);
    if (plot.box && plot.box !== box) {
      nearScreen.unobserve(plot.box);
      resized.unobserve(plot.box);
      Plotly.purge(plot.box);
    }
    if (!box) {
      plots.delete(name);
      continue;
    }
    plot.box = box;
    box.style.minHeight = `${plot.figure.layout.height}px`;
    nearScreen.observe(box);
    resized.observe(box);
    drawFigure(box);
  }
}

function drawFigure(box) {
  const plot = plots.get(box.dataset.name);
  if (!box.isNear || plot.isDrawn || plot.isHeld) return;
  const isFirst = !box.data;
  Plotly.react(box, plot.figure.data, zoomedLayout(plot), PLOT_CONFIG);
  plot.isDrawn = true;
  if (isFirst) listenTo(box);
}

// The timeline goes from seconds to minutes and hours as a study grows, and says so in `meta`.
const unitOf = (layout, axis) => layout.meta?.units?.[axis] ?? 1;

// Plotly would forget a zoom when the figure's own range changes, as with each new best.
// So its own memory of the axes is turned off, and the zoom is put into the layout here.
function zoomedLayout({ figure, zoom }) {
  const layout = structuredClone(figure.layout); // Plotly writes into it
  delete layout.height; // it fills its box
  for (const axis of AXES) layout[axis].uirevision = false;
  for (const [axis, { range, type }] of Object.entries(zoom)) {
    const ends = range?.map((end) => end / unitOf(layout, axis));
    Object.assign(layout[axis], { type, range: ends, autorange: !range });
  }
  return layout;
}

function listenTo(box) {
  const plot = () => plots.get(box.dataset.name);
  box.on("plotly_click", ({ points }) => {
    if (Number.isInteger(points[0].customdata)) openTrial(points[0].customdata);
  });
  box.on("plotly_relayout", (change) => {
    for (const axis of AXES) {
      if (!Object.keys(change).some((key) => key.startsWith(`${axis}.`))) continue;
      const { range, autorange, type } = box.layout[axis];
      const ends = autorange ? null : range.map((end) => end * unitOf(box.layout, axis));
      plot().zoom[axis] = { range: ends, type };
    }
  });
  box.on("plotly_doubleclick", () => toggleZoom(plot()));
  // An update in the middle of a drag would cut it short.
  box.addEventListener("pointerdown", () => {
    const held = plot();
    held.isHeld = true;
    const release = () =>
      setTimeout(() => {
        held.isHeld = false;
        drawFigures();
      });
    addEventListener("pointerup", release, { once: true });
  });
}

// Back to the figure's own ranges; or, from those, out to every point.
function toggleZoom(plot) {
  const everything = AXES.map((axis) => [
    axis,
    { range: null, type: plot.figure.layout[axis].type },
  ]);
  plot.zoom = Object.keys(plot.zoom).length ? {} : Object.fromEntries(everything);
  plot.isDrawn = false;
  drawFigures();
}
