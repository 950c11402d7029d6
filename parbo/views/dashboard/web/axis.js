// The scale and the ticks of one axis of the parallel coordinates.

const MOST_LABELS = 9; // of listed values
const MOST_STEPS = 6; // between the ticks of numbers

function thinned(items, most) {
  const stride = Math.ceil(items.length / most);
  return items.filter((_, index) => index % stride === 0);
}

const rounded = (number, digits) => Number(number.toPrecision(digits));
const tickText = (number) =>
  number && Math.abs(Math.log10(Math.abs(number))) >= 4 ? number.toExponential() : String(number);

// An axis turns places into heights from 0 to 1, and back. An empty column has none.
function makeAxis(column, index, rows) {
  const places = rows.map((row) => placeOf(column, row[index])).filter((place) => place !== null);
  if (!places.length) return null;
  const low = column.values ? -0.5 : places.reduce((a, b) => Math.min(a, b));
  const high = column.values ? column.values.length - 0.5 : places.reduce((a, b) => Math.max(a, b));
  const isLog = low > 0 && (column.is_log || (column.role === "goal" && high > 10 * low));
  const [warp, unwarp] = isLog ? [Math.log10, (x) => 10 ** x] : [(x) => x, (x) => x];
  const span = warp(high) - warp(low);
  // Enough digits to tell a hundredth of the axis, also where it runs from 0.991 to 0.992.
  const sharedDigits = Math.floor(Math.log10(Math.max(-low, high) / (high - low)));
  const digits = 3 + Math.min(Math.max(sharedDigits || 0, 0), 14);
  const labelled = column.values
    ? column.values.map((value, place) => [place, shown(value)])
    : numberTicks(low, high, isLog, places.every(Number.isInteger)).map((n) => [n, tickText(n)]);
  return {
    column,
    index,
    ticks: thinned(labelled, MOST_LABELS),
    hasGaps: places.length < rows.length,
    heightOf: (place) => (span ? (warp(place) - warp(low)) / span : 0.5),
    placeAt: (height) => rounded(unwarp(warp(low) + height * span), digits),
  };
}

// Round numbers from low to high: powers of ten, 1, 2 and 5 times those, or equal steps.
function numberTicks(low, high, isLog, isWhole) {
  if (low === high) return [rounded(low, 5)];
  if (isLog && high >= 5 * low) {
    const [bottom, top] = [Math.log10(low), Math.log10(high)];
    const powers = multiples(bottom - 1, top, Math.ceil((top - bottom) / MOST_STEPS));
    const factors = high >= 100 * low ? [1] : [1, 2, 5];
    const ticks = powers.flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)));
    return ticks.filter((tick) => low <= tick && tick <= high);
  }
  const least = Math.max(high / MOST_STEPS - low / MOST_STEPS, isWhole ? 1 : 0);
  const steps = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least)));
  const step = steps.find((step) => step >= least);
  return multiples(low, high, step);
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => rounded((first + index) * step, 12));
}
