// One trial, in a dialog: its values, its error, its curve and the end of each log.

// The trial that is open, and its view once that has come.
const opened = { id: null, view: null };

function openTrial(id) {
  Object.assign(opened, { id, view: study.views?.[id] ?? null });
  patch($("detail-body")); // so that no scroll carries over from another trial
  $("detail").showModal();
  drawTrial();
  if (isLive) refreshTrial();
}

async function refreshTrial() {
  const { id } = opened;
  if (id === null || opened.awaited === id) return;
  opened.awaited = id;
  // The header already says when the server is in trouble, and the next poll asks again.
  const view = await ask(`trials/${id}.json`)
    .then((response) => response.json())
    .catch(() => null);
  if (opened.awaited === id) opened.awaited = null;
  if (opened.id !== id || !view) return;
  opened.view = view;
  drawTrial();
}

// What the table knows of a trial, for when there is no view of it.
function viewFromRow(id) {
  const { columns, rows } = study.table;
  const row = rows.find((row) => row[0] === id) ?? [id, "dropped"];
  const cells = row.map((cell, index) => [columns[index].name, cell]).slice(2);
  return {
    state: row[1],
    notes: [
      isLive
        ? "Waiting for the server."
        : "This page has no room for more; the live page has all of it.",
    ],
    lists: { Values: cells.filter(([, cell]) => cell !== null) },
    logs: [],
  };
}

function drawTrial() {
  if (opened.id === null) return;
  const { state, notes, lists, error, figure, logs } = opened.view ?? viewFromRow(opened.id);
  const part = (title, content, key = title) =>
    element("div", { "data-key": key }, element("h3", {}, title), content);
  patch($("detail-title"), `Trial ${opened.id}`);
  patch($("detail-state"), ...badges(state));

  const before = new Map(
    [...$("detail").querySelectorAll(".log")].map((log) => [log.dataset.key, log]),
  );
  const beingRead = new Set([...before.values()].filter(isBeingRead));
  const logPart = ({ name, title, text }) => {
    const old = before.get(name);
    // A long log loses its first lines as it grows, which would move what is being read.
    const wouldShift =
      beingRead.has(old) && !text.startsWith(old.textContent.replace(/.*\n?$/, ""));
    const lines = element(
      "pre",
      { class: "log", "data-key": name },
      wouldShift ? old.textContent : text,
    );
    return part(title, lines, name);
  };
  const listPart = ([title, rows]) => part(title, element("dl", {}, ...definitions(rows)));
  patch(
    $("detail-body"),
    ...notes.map((note) => paragraph("muted", note)),
    error && part("Error", element("pre", { class: "error" }, error)),
    element("div", { class: "lists" }, ...Object.entries(lists).map(listPart)),
    figure && part("Curve", figureBox(`trial ${opened.id}`, figure)),
    ...logs.map(logPart),
  );
  for (const log of $("detail").querySelectorAll(".log")) {
    if (!beingRead.has(log)) log.scrollTop = log.scrollHeight;
  }
  drawFigures();
}

// A log follows its end until the reader scrolls up or selects in it.
function isBeingRead(log) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 4;
  return !isAtEnd || (!getSelection().isCollapsed && isInUse(log));
}

$("detail").onclose = () => {
  if (!$("detail").open) opened.id = null; // the event comes late, maybe after the next one opens
};
document.addEventListener("click", ({ target }) => {
  const id = target.closest("[data-trial]")?.dataset.trial;
  const endsSelection = !getSelection().isCollapsed && !target.closest("button") && isInUse(target);
  if (id !== undefined && !endsSelection) openTrial(Number(id));
});
