// Parallel coordinates: a line per trial, across an axis for each parameter and goal.
// Plotly's own need WebGL and eval, which remote desktops and this page's policy do not give.

const MOST_PARAMETERS = 30;
const MOST_LINES = 2000; // of those that the filter keeps, and again of the others
const MOST_TICKS = 9;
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

const thinned = (items, most) => {
  const stride = Math.ceil(items.length / most);
  return items.filter((_, index) => index % stride === 0);
};
const rounded = (number, digits = 3) => Number(number.toPrecision(digits));
const tickText = (number) =>
  number && Math.abs(Math.log10(Math.abs(number))) >= 4 ? number.toExponential() : String(number);

// An axis turns places into heights from 0 to 1 and back, and has labelled ticks.
function makeAxis(column, index, rows) {
  const places = rows.map((row) => placeOf(column, row[index])).filter((place) => place !== null);
  if (!places.length) return [];
  const [low, high] = column.values
    ? [-0.5, column.values.length - 0.5]
    : places.reduce(
        ([a, b], place) => [Math.min(a, place), Math.max(b, place)],
        [Infinity, -Infinity],
      );
  const isLog = low > 0 && (column.is_log || (column.role === "goal" && high > 100 * low));
  const [warp, unwarp] = isLog ? [Math.log10, (x) => 10 ** x] : [(x) => x, (x) => x];
  const span = warp(high) - warp(low);
  const ticks = column.values
    ? thinned(
        column.values.map((value, place) => [place, shown(value)]),
        MOST_TICKS,
      )
    : numberTicks(low, high, isLog, places.every(Number.isInteger)).map((tick) => [
        tick,
        tickText(tick),
      ]);
  // Enough digits to tell a hundredth of the axis, also where it runs from 0.991 to 0.992.
  const size = Math.max(Math.abs(low), Math.abs(high));
  const digits = high > low ? Math.min(3 + Math.floor(Math.log10(size / (high - low))), 17) : 6;
  return {
    column,
    index,
    ticks,
    hasGaps: places.length < rows.length,
    heightOf: (place) => (span ? (warp(place) - warp(low)) / span : 0.5),
    placeAt: (height) => rounded(unwarp(warp(low) + height * span), Math.max(digits, 3)),
  };
}

// Round numbers from low to high: powers of ten, 1, 2 and 5 times those, or equal steps.
function numberTicks(low, high, isLog, isWhole) {
  if (low === high) return [rounded(low, 5)];
  const multiples = (from, to, step) =>
    Array.from({ length: Math.floor(to / step) - Math.ceil(from / step) + 1 }, (_, index) =>
      rounded((Math.ceil(from / step) + index) * step, 12),
    );
  const [bottom, top] = [Math.log10(low), Math.log10(high)];
  if (isLog && top - bottom >= 2) {
    return multiples(bottom, top, Math.ceil((top - bottom) / 6)).map((power) =>
      Number(`1e${power}`),
    );
  }
  if (isLog && top - bottom >= 0.7) {
    const ticks = multiples(bottom - 1, top, 1).flatMap((power) =>
      [1, 2, 5].map((n) => Number(`${n}e${power}`)),
    );
    return ticks.filter((tick) => low <= tick && tick <= high);
  }
  const least = Math.max(high / 6 - low / 6, isWhole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(least));
  return multiples(low, high, power * [1, 2, 5, 10].find((factor) => power * factor >= least));
}

function drawParallel(kept) {
  const { columns, rows } = study.table;
  const axesOf = (role) =>
    columns.flatMap((column, index) => (column.role === role ? makeAxis(column, index, rows) : []));
  if (parallel.rows !== rows) {
    // not at each move of a brush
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
  const ends = brushes
    .get(columnKey(column))
    ?.map((end, isHigh) => (Number.isFinite(end) ? heightOf(end) : isHigh));
  const label = (bottom, words) => element("span", { style: `bottom: ${bottom}` }, words);
  return element(
    "div",
    { class: "axis", "data-key": columnKey(column) },
    element("b", { title: column.name }, column.name),
    element(
      "div",
      { class: "track", "data-axis": columnKey(column) },
      ends && element("i", { style: `bottom: ${percent(ends[0])}; top: ${percent(1 - ends[1])}` }),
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

function drawLines() {
  const { axes, kept, rows } = parallel;
  const canvas = $("lines");
  const [frame, track] = [canvas, $("axes").querySelector(".track")].map((part) =>
    part?.getBoundingClientRect(),
  );
  if (!frame.width) return;
  Object.assign(canvas, {
    width: frame.width * devicePixelRatio,
    height: frame.height * devicePixelRatio,
  });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const theme = getComputedStyle(canvas);
  const stroke = (row, colour, globalAlpha, lineWidth = 1.2) => {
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

  const isKept = new Set(kept);
  const drawn = thinned(
    rows.filter((row) => isKept.has(row)),
    MOST_LINES,
  ); // whatever the order
  const inState = (from, ...states) => from.filter((row) => states.includes(row[1].split(" ")[0]));
  const faintness = Math.min(Math.sqrt(100 / drawn.length), 1); // or a crowd is a blot
  for (const row of thinned(
    rows.filter((row) => !isKept.has(row)),
    MOST_LINES,
  ))
    stroke(row, "line", 0.5);
  const others = inState(
    drawn,
    "pruned",
    "infeasible",
    "excluded",
    "running",
    "unfinished",
    "waiting",
  );
  for (const row of others) stroke(row, "muted", 0.3 * faintness);
  for (const row of inState(drawn, "failed")) stroke(row, "red", 0.4 * faintness);
  const goal = study.table.columns.findIndex(({ role }) => role === "goal");
  const { sign } = study.table.columns[goal];
  const worstFirst = inState(drawn, "done", "imported").sort((a, b) => sign * (b[goal] - a[goal]));
  worstFirst.forEach((row, rank) =>
    stroke(row, "blue", (0.15 + 0.7 * ((rank + 1) / worstFirst.length) ** 3) * faintness),
  );
  for (const row of thinned(inState(kept, "best", "front"), MOST_LINES))
    stroke(row, "best", 0.9, 2);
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
$("brushes").onclick = ({ target }) => brushes.delete(target.dataset.key) && turnTo(0);
new ResizeObserver(drawLines).observe($("lines"));
matchMedia("(prefers-color-scheme: dark)").onchange = drawLines;
