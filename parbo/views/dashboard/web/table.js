// The table of trials: filtered, sorted, and shown a page at a time.

const PAGE_ROWS = 20;
const table = { sortKey: "id trial", isDescending: true, first: 0, sorted: [] };

// A parameter and a metric may share a name, and new metrics move the columns after them.
const columnKey = ({ role, name }) => `${role} ${name}`;

function sortBy(key) {
  table.isDescending = table.sortKey === key && !table.isDescending;
  table.sortKey = key;
  sortRows();
  turnTo(0);
}

function turnTo(first) {
  table.first = Math.max(first, 0);
  drawTrials();
}

function sortRows() {
  const { columns, rows } = study.table;
  const index = Math.max(
    columns.findIndex((column) => columnKey(column) === table.sortKey),
    0,
  );
  table.sorted = rows.toSorted(({ [index]: a }, { [index]: b }) => {
    if (a === null || b === null) return (a === null) - (b === null); // empty cells come last
    return compareCells(columns[index], a, b) * (table.isDescending ? -1 : 1);
  });
}

// New trials would push the row that the reader is using off the page, so the page follows it.
function followRowInUse(rows) {
  const used = [...$("rows").children].find(isInUse);
  const index = used ? rows.findIndex(([id]) => id === Number(used.dataset.trial)) : -1;
  const isOffPage = index < table.first || index >= table.first + PAGE_ROWS;
  if (index >= 0 && isOffPage) table.first = Math.max(index - used.sectionRowIndex, 0);
}

function drawTrials({ isUpdate = false } = {}) {
  const { columns } = study.table;
  if (isUpdate) sortRows();
  const { tests, unknown } = parseFilter($("filter").value, columns);
  tests.push(...brushTests(columns));
  const rows = table.sorted.filter((row) => tests.every((passes) => passes(row)));
  if (isUpdate) followRowInUse(rows);
  if (table.first >= rows.length) table.first = Math.max(rows.length - PAGE_ROWS, 0);
  const page = rows.slice(table.first, table.first + PAGE_ROWS);
  drawTable(page);
  drawParallel(rows);

  const count = (number) => number.toLocaleString("en");
  const none = unknown.length ? `no trials, and no column "${unknown[0]}"` : "no trials";
  const last = table.first + page.length;
  patch(
    $("shown"),
    page.length ? `${count(table.first + 1)}–${count(last)} of ${count(rows.length)}` : none,
  );
  $("previous").disabled = table.first === 0;
  $("next").disabled = last === rows.length;
}

function drawTable(page) {
  const { columns } = study.table;
  const looks = columns.map((column) => ({
    "data-key": columnKey(column),
    class: column.has_numbers ? null : "words",
    hidden: column.is_empty,
  }));
  const direction = table.isDescending ? "descending" : "ascending";
  patch(
    $("columns"),
    ...columns.map((column, index) =>
      element(
        "th",
        { ...looks[index], "aria-sort": columnKey(column) === table.sortKey && direction },
        element("button", { "data-sort": columnKey(column) }, column.name),
      ),
    ),
  );
  const content = (cell, { role }) => {
    if (role === "id") return [trialLink(cell)];
    return role === "state" ? badges(cell) : [shown(cell)];
  };
  patch(
    $("rows"),
    ...page.map((row) =>
      element(
        "tr",
        { "data-key": row[0], "data-trial": row[0] },
        ...row.map((cell, index) => element("td", looks[index], ...content(cell, columns[index]))),
      ),
    ),
  );
}

$("filter").oninput = () => turnTo(0);
$("previous").onclick = () => turnTo(table.first - PAGE_ROWS);
$("next").onclick = () => turnTo(table.first + PAGE_ROWS);
$("columns").onclick = ({ target }) => target.dataset.sort && sortBy(target.dataset.sort);
