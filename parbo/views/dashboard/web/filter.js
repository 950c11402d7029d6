// The order of the table's cells, and the language of its filter.

const collator = new Intl.Collator("en", { numeric: true }); // "b" before "C", "n2" before "n10"
const ranks = new WeakMap();

// Where a cell lies along its column: a listed value's place in the list, or the number itself.
function placeOf(column, cell) {
  if (!column.values) return typeof cell === "number" ? cell : null;
  if (!ranks.has(column)) ranks.set(column, new Map(column.values.map((value, i) => [value, i])));
  return ranks.get(column).get(cell) ?? null;
}

// An ordinal goes as it is listed. Otherwise numbers come before text.
function compareCells(column, a, b) {
  if (a === b) return 0;
  const scale = column.is_ordinal ? column : {};
  const first = placeOf(scale, a);
  const second = placeOf(scale, b);
  if (first !== null && second !== null) return first - second;
  return (first === null) - (second === null) || collator.compare(a, b);
}

// A term is a word, or a name, a sign and a word. Quotes keep spaces and signs in a word.
const WORD = String.raw`"[^"]*"?|[^\s"<>=!]+`;
const TERM = new RegExp(
  String.raw`(${WORD})\s*(<=|>=|!=|==?|<|>)\s*("[^"]*"?|\S*)|"[^"]*"?|\S+`,
  "g",
);
const SIGNS = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
  "!=": (order) => order !== 0,
  "=": (order) => order === 0,
  "==": (order) => order === 0,
};
const unquoted = (word) => word.replace(/^"|"$/g, "").toLowerCase();

// The tests that a row must pass, and the names in the filter that no column has.
function parseFilter(text, columns) {
  const unknown = [];
  const tests = [...text.matchAll(TERM)].map(([term, name, sign, word]) => {
    const named = name ? columnsNamed(unquoted(name), columns) : [];
    if (name && !named.length) unknown.push(unquoted(name));
    if (!named.length) return hasWord(unquoted(term)); // an error may hold "x=3"
    if (!word) return () => true; // it is still being typed
    const checks = named.map((index) => [index, cellTest(columns[index], sign, unquoted(word))]);
    return (row) => checks.some(([index, passes]) => row[index] !== null && passes(row[index]));
  });
  return { tests, unknown };
}

// "layers" also names "model.layers", unless a column has that very name.
function columnsNamed(name, columns) {
  const where = (test) =>
    columns.flatMap((column, i) => (test(column.name.toLowerCase()) ? [i] : []));
  const exact = where((own) => own === name);
  return exact.length ? exact : where((own) => own.endsWith(`.${name}`));
}

// As it is stored, as the table shows it, or with the six digits of the best trial's card.
function isNumber(cell, number) {
  if (cell === number) return true;
  const isClose = !Number.isSafeInteger(cell) && Math.abs(cell - number) < Math.abs(cell) / 1000;
  return isClose && [shown(cell), cell.toPrecision(6)].map(Number).includes(number);
}

function hasWord(word) {
  const number = Number(word);
  const has = (cell) =>
    typeof cell === "string"
      ? cell.toLowerCase().includes(word)
      : cell !== null && isNumber(cell, number);
  return (row) => row.some(has);
}

function cellTest(column, sign, word) {
  const passes = SIGNS[sign];
  const number = Number(word);
  const listed = column.values?.find((value) => String(value).toLowerCase() === word);
  if (column.role === "state" && sign.endsWith("=")) {
    // it holds several words
    return (cell) => passes(cell.split(" ").includes(word) ? 0 : NaN);
  }
  // NaN is the order of things that cannot be compared. It passes only "!=".
  return (cell) => {
    if (typeof cell === "number" && !Number.isNaN(number)) {
      return passes(isNumber(cell, number) ? 0 : cell - number);
    }
    if (String(cell).toLowerCase() === word) return passes(0);
    return passes(
      column.is_ordinal && listed !== undefined ? compareCells(column, cell, listed) : NaN,
    );
  };
}
