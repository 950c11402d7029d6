// Lays out what Python sends. Text only ever enters the page as text nodes.
"use strict";

const PAGE_ROWS = 20;
const MOST_LINKS = 30;
const POLL_MS = 2000;
const PLOT_CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "autoScale2d"]],
  doubleClick: "reset+autosize",
};

const $ = (id) => document.getElementById(id);
const table = { column: 0, descending: true, page: 0 };
let study = JSON.parse($("data").textContent);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const badge = (state, words = state) => element("span", { className: `badge ${state}` }, words);
const link = (id, words = id) =>
  element("button", { className: "link", onclick: () => showTrial(id) }, words);
const definitions = (rows) =>
  rows.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);

function brief(value) {
  if (typeof value !== "number" || Number.isSafeInteger(value)) return value ?? "";
  const size = Math.abs(value);
  return size < 1e-3 || size >= 1e6 ? value.toExponential(3) : Number(value.toPrecision(5));
}

function showTrial(id) {
  const row = study.table.rows.find((row) => row[0] === id);
  const cells = study.table.columns.map((name, index) => [name, row[index]]);
  $("detail-title").textContent = `Trial ${id}`;
  $("detail-rows").replaceChildren(...definitions(cells.slice(1).filter(([, v]) => v !== null)));
  $("detail").showModal();
}

function drawLead() {
  const { name, state, status, aim, facts, share, lead } = study;
  document.title = `${name} · parbo`;
  $("name").textContent = name;
  $("state").replaceChildren(badge(state));
  $("facts").textContent = [aim, ...facts, status].filter(Boolean).join("  ·  ");
  Object.assign($("share"), { hidden: share === null, value: share ?? 0 });
  for (const part of ["title", "value", "warning"]) $(`lead-${part}`).textContent = lead[part];
  $("lead-trial").replaceChildren(lead.trial === null ? "" : link(lead.trial, `trial ${lead.trial}`));
  $("lead-rows").replaceChildren(...definitions(lead.rows));
}

// A figure is drawn only while it is near the screen, so that the top of the page comes at once.
const nearScreen = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => {
    target.isNear = isIntersecting;
    drawFigure(target);
  }),
  { rootMargin: "600px" },
);

function drawFigure(box) {
  if (!box.isNear || !box.figure) return;
  const isFirst = !box.data;
  Plotly.react(box, box.figure.data, box.figure.layout, PLOT_CONFIG);
  box.figure = null;
  if (!isFirst) return;
  box.on("plotly_click", ({ points }) => {
    if (Number.isInteger(points[0].customdata)) showTrial(points[0].customdata);
  });
}

function drawSection({ name, title, text, warning, figures }) {
  const parts = [["h2", ""], ["p", "muted"], ["p", "warning"], ["div", "figures"]];
  const section = $(name) ?? element(
    "section", { id: name }, ...parts.map(([tag, className]) => element(tag, { className })),
  );
  [title, text, warning].forEach((words, index) => (section.children[index].textContent = words));
  const grid = section.lastChild;
  const old = new Map([...grid.children].map((box) => [box.dataset.name, box]));
  const boxes = Object.entries(figures).map(([name, figure]) => {
    const box = old.get(name) ?? element("div", { role: "figure", ariaLabel: name });
    box.dataset.name = name;
    box.style.height = `${figure.layout.height}px`;
    box.figure = figure;
    nearScreen.observe(box);
    return box;
  });
  for (const box of old.values()) if (!boxes.includes(box)) Plotly.purge(box);
  place(grid, boxes);
  if (boxes.length !== old.size) dispatchEvent(new Event("resize"));
  return section;
}

// Moving a node loses its focus and its scroll, so the children stay if they are the same.
function place(parent, children) {
  const isSame = (child, index) => parent.children[index] === child;
  if (parent.children.length !== children.length || !children.every(isSame)) {
    parent.replaceChildren(...children);
  }
}

function drawFailures() {
  const { text, groups } = study.failures;
  const opened = [...$("causes").querySelectorAll("[open]")].map((group) => group.cause);
  $("failures").hidden = !groups.length;
  $("failures-text").textContent = text;
  $("causes").replaceChildren(...groups.map(({ cause, trials, error }) => element(
    "details", { cause, open: opened.includes(cause) },
    element("summary", {}, badge("failed", `${trials.length} ×`), " ", cause),
    element("p", {}, "Trials ", ...trials.slice(0, MOST_LINKS).map((id) => link(id)),
      trials.length > MOST_LINKS ? "…" : ""),
    element("pre", {}, error),
  )));
}

function compare(first, second) {
  const [a, b] = [first[table.column], second[table.column]];
  if (a === null || b === null) return (a === null) - (b === null); // empty cells come last
  const order = typeof a === typeof b ? (a > b) - (a < b) : typeof a === "number" ? -1 : 1;
  return table.descending ? -order : order;
}

function sortBy(column) {
  const descending = table.column === column && !table.descending;
  Object.assign(table, { column, descending, page: 0 });
  drawTable();
  $("columns").children[column].firstChild.focus();
}

function drawTable() {
  const { columns, rows: all } = study.table;
  const words = $("filter").value.toLowerCase().split(" ").filter(Boolean);
  const has = (row, word) => row.some((cell) => typeof cell === "string"
    ? cell.toLowerCase().includes(word) : cell === Number(word));
  const rows = all.filter((row) => words.every((word) => has(row, word))).sort(compare);
  const pages = Math.max(Math.ceil(rows.length / PAGE_ROWS), 1);
  table.page = Math.min(table.page, pages - 1);
  const first = table.page * PAGE_ROWS;
  const shown = rows.slice(first, first + PAGE_ROWS);
  const styles = columns.map((_, column) => ({
    hidden: column > 1 && all.length > 0 && all.every((row) => row[column] === null),
    className: all.some((row) => typeof row[column] === "number") ? "" : "words",
  }));
  const ariaSort = table.descending ? "descending" : "ascending";
  $("columns").replaceChildren(...columns.map((name, column) => element(
    "th", { ...styles[column], ariaSort: column === table.column ? ariaSort : null },
    element("button", { onclick: () => sortBy(column) }, name),
  )));
  const content = (cell, column) => [link, badge][column]?.(cell) ?? brief(cell);
  $("rows").replaceChildren(...shown.map((row) => element(
    "tr", { onclick: () => showTrial(row[0]) },
    ...row.map((cell, column) => element("td", styles[column], content(cell, column))),
  )));
  $("shown").textContent = rows.length
    ? `${first + 1}–${first + shown.length} of ${rows.length.toLocaleString("en")}` : "no trials";
  $("previous").disabled = table.page === 0;
  $("next").disabled = table.page === pages - 1;
}

function draw() {
  drawLead();
  drawFailures();
  drawTable();
  const sections = study.sections.map(drawSection);
  const late = sections.filter(({ id }) => ["curves", "front"].includes(id));
  const early = sections.filter((section) => !late.includes(section));
  const cards = [...early, $("failures"), ...late, $("trials")];
  place(document.querySelector("main"), [$("offline"), $("facts"), $("lead"), ...cards]);
  $("links").replaceChildren(...cards.filter((card) => !card.hidden).map((card) =>
    element("a", { href: `#${encodeURIComponent(card.id)}` }, card.firstElementChild.textContent)));
  document.querySelectorAll(".figures > div").forEach(drawFigure);
}

async function poll(tag = "") {
  const began = performance.now();
  try {
    if (!document.hidden) {
      const response = await fetch("data.json", { headers: { "If-None-Match": tag } });
      if (response.status >= 400) throw new Error(await response.text());
      if (response.ok) {
        [study, tag] = [await response.json(), response.headers.get("ETag")];
        draw();
      }
      $("offline").hidden = true;
    }
  } catch (error) {
    $("offline").textContent = `This page has stopped following the study: ${error.message}`;
    $("offline").hidden = false;
  }
  // A large study is asked less often, so that watching it takes little from running it.
  setTimeout(poll, Math.max(POLL_MS, 5 * (performance.now() - began)), tag);
}

function turnTo(page) {
  table.page = page;
  drawTable();
}

$("filter").oninput = () => turnTo(0);
$("previous").onclick = () => turnTo(table.page - 1);
$("next").onclick = () => turnTo(table.page + 1);
draw();
if ("live" in document.body.dataset) setTimeout(poll, POLL_MS);
