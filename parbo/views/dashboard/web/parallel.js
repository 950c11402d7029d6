// Parallel coordinates: a line per trial, across an axis for each parameter and goal.
// Plotly's own need WebGL, which a remote desktop may lack.

const MOST_PARAMETERS = 30;
const MOST_LINES = 2000; // of those that the filter keeps, and again of the others
const NO_VALUE = -0.12; // where a line passes an axis that it has no value for; 0 is the bottom
const LEAST_DRAG = 0.015; // of an axis; less is a click

// By column: the lowest and the highest place that the reader has kept.
const brushes = new Map();
const parallel = { axes: [], kept: [] };

function brushTests(columns) {
  return columns.flatMap((column, index) => {
    if (!brushes.has(columnKey(column))) return [];
    const [low, high] = brushes.get(columnKey(column));
    return (row) => {
      const place = placeOf(column, row[index]);
      return place !== null && low <= place && place <= high;
    };
  });
}

function drawParallel(kept) {
  const { columns, rows } = study.table;
  const axesOf = (role) =>
    columns.flatMap(
      (column, index) => (column.role === role && makeAxis(column, index, rows)) || [],
    );
  // The axes change with the study, and not at each move of a brush.
  if (parallel.rows !== rows) {
    parallel.axes = [...axesOf("param").slice(0, MOST_PARAMETERS), ...axesOf("goal")];
  }
  Object.assign(parallel, { rows, kept });
  $("parallel").hidden = parallel.axes.length < 2;
  const params = columns.filter(({ role, is_empty }) => role === "param" && !is_empty).length;
  patch(
    $("left-out"),
    kept.length > MOST_LINES && " It draws a sample of the trials.",
    params > MOST_PARAMETERS && ` It has the first ${MOST_PARAMETERS} of ${params} parameters.`,
  );
  patch($("axes"), ...parallel.axes.map(axisElement));
  patch(
    $("brushes"),
    ...columns.filter((column) => brushes.has(columnKey(column))).map(brushButton),
  );
  drawLines();
}

function axisElement({ column, ticks, hasGaps, heightOf }) {
  const percent = (height) => `${100 * Math.min(Math.max(height, 0), 1)}%`;
  const [low, high] = brushes.get(columnKey(column)) ?? [];
  const bottom = percent(low > -Infinity ? heightOf(low) : 0);
  const top = percent(high < Infinity ? 1 - heightOf(high) : 0);
  const label = (at, words) => element("span", { style: `bottom: ${at}` }, words);
  return element(
    "div",
    { class: "axis", "data-key": columnKey(column) },
    element("b", { title: column.name }, column.name),
    element(
      "div",
      { class: "track", "data-axis": columnKey(column) },
      low !== undefined && element("i", { style: `bottom: ${bottom}; top: ${top}` }),
      ...ticks.map(([place, words]) => label(percent(heightOf(place)), words)),
      hasGaps && label(`${100 * NO_VALUE}%`, "no value"),
    ),
  );
}

function brushButton(column) {
  const [low, high] = brushes.get(columnKey(column));
  const listed = column.values?.filter((_, place) => low <= place && place <= high).map(shown);
  const limits = [
    low > -Infinity && `≥ ${tickText(low)}`,
    high < Infinity && `≤ ${tickText(high)}`,
  ];
  const words = listed ? listed.join(", ") : limits.filter(Boolean).join(" and ");
  const key = columnKey(column);
  return element("button", { "data-key": key, title: "Remove" }, `× ${column.name}: ${words}`);
}

// Clears the canvas, and returns a function that draws a trial's line on it.
function freshPen() {
  const { axes } = parallel;
  const canvas = $("lines");
  const frame = canvas.getBoundingClientRect();
  const track = $("axes").querySelector(".track").getBoundingClientRect();
  Object.assign(canvas, {
    width: frame.width * devicePixelRatio,
    height: frame.height * devicePixelRatio,
  });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const theme = getComputedStyle(canvas);
  return (row, colour, globalAlpha, lineWidth = 1.2) => {
    Object.assign(pen, {
      strokeStyle: theme.getPropertyValue(`--${colour}`),
      globalAlpha,
      lineWidth,
    });
    pen.beginPath();
    axes.forEach(({ column, index, heightOf }, position) => {
      const place = placeOf(column, row[index]);
      const height = place === null ? NO_VALUE : heightOf(place);
      pen.lineTo(
        ((position + 0.5) * frame.width) / axes.length,
        track.bottom - frame.top - height * track.height,
      );
    });
    pen.stroke();
  };
}

// From the back to the front: the trials that are filtered out, then the worst to the best.
function drawLines() {
  if ($("parallel").hidden) return;
  const { kept, rows } = parallel;
  const stroke = freshPen();
  const isKept = new Set(kept);
  const sample = (test) => thinned(rows.filter(test), MOST_LINES);
  const isIn = (row, ...states) => states.includes(row[1].split(" ")[0]);
  for (const row of sample((row) => !isKept.has(row))) stroke(row, "line", 0.5);

  const drawn = sample((row) => isKept.has(row));
  const strength = Math.min(Math.sqrt(100 / drawn.length), 1); // or a crowd is a blot
  const results = [];
  for (const row of drawn) {
    if (isIn(row, "done", "imported")) results.push(row);
    else stroke(row, isIn(row, "failed") ? "red" : "muted", 0.35 * strength);
  }
  const goal = study.table.columns.findIndex(({ role }) => role === "goal");
  results.sort((a, b) => study.table.columns[goal].sign * (b[goal] - a[goal]));
  results.forEach((row, rank) => {
    const merit = ((rank + 1) / results.length) ** 3; // cubed, so that the best few stand out
    stroke(row, "blue", (0.15 + 0.7 * merit) * strength);
  });
  const leaders = sample((row) => isKept.has(row) && isIn(row, "best", "front"));
  for (const row of leaders) stroke(row, "best", 0.9, 2);
}

// Dragging along an axis keeps a range of it, and a click on the axis lets it go.
$("axes").onpointerdown = (down) => {
  const track = down.target.closest(".track");
  if (!track || down.button) return;
  const key = track.dataset.axis;
  const heightAt = ({ clientY }) => {
    const { bottom, height } = track.getBoundingClientRect();
    return (bottom - clientY) / height;
  };
  const start = heightAt(down);
  const brushTo = (event) => {
    const { placeAt } = parallel.axes.find(({ column }) => columnKey(column) === key);
    const [low, high] = [start, heightAt(event)].sort((a, b) => a - b);
    // A brush that reaches an end stays open there, for the results that are yet to come.
    const ends = [
      low < LEAST_DRAG ? -Infinity : placeAt(low),
      high > 1 - LEAST_DRAG ? Infinity : placeAt(high),
    ];
    if (high - low < LEAST_DRAG || !ends.some(Number.isFinite)) brushes.delete(key);
    else brushes.set(key, ends);
    turnTo(0);
  };
  track.setPointerCapture(down.pointerId);
  track.onpointermove = brushTo;
  track.onlostpointercapture = () => (track.onpointermove = null);
  brushTo(down);
};
$("brushes").onclick = ({ target }) => {
  if (brushes.delete(target.dataset.key)) turnTo(0);
};
new ResizeObserver(drawLines).observe($("lines"));
matchMedia("(prefers-color-scheme: dark)").onchange = drawLines;
