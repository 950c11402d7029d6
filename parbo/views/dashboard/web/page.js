// Lays out what Python sends, and asks for news while the page is live.

const MOST_LINKS = 30;
const POLL_MS = 2000;
const PATIENCE_MS = 5000; // before the page says that the server does not answer
const GIVE_UP_MS = 120_000; // on one request, whose tunnel may have closed without a word

const isLive = "live" in document.body.dataset;
let study = JSON.parse($("data").textContent);
// The version of the data, when the server last answered, and why it is not answering now.
const contact = { tag: "", heardAt: new Date(), trouble: "" };

function drawHeader() {
  const { name, state, status, aim, facts, share } = study;
  const { trouble, heardAt } = contact;
  const written = !isLive && `as of ${new Date(1000 * study.written_at).toLocaleString()}`;
  document.title = `${name} · parbo`;
  document.body.classList.toggle("stale", Boolean(trouble) || !isLive);
  patch($("name"), name);
  patch($("state"), trouble ? badge("offline", "no answer") : badge(state));
  patch($("facts"), [aim, ...facts, !trouble && status, written].filter(Boolean).join("  ·  "));
  const warning = `This page shows the study as it was at ${heardAt.toLocaleTimeString()}: ${trouble}`;
  patch($("offline"), trouble ? warning : null);
  Object.assign($("share"), { hidden: share === null || Boolean(trouble), value: share ?? 0 });
}

function drawLead() {
  const { title, value, trial, rows, notes, hints, warnings } = study.lead;
  patch($("lead-title"), title);
  patch($("lead-value"), value);
  patch($("lead-trial"), trial !== null && trialLink(trial, `trial ${trial}`));
  patch($("lead-rows"), ...definitions(rows));
  patch($("lead-notes"), ...notes.map((note) => paragraph("muted", note)));
  patch($("lead-warning"), ...warnings.map((warning) => paragraph("warning", warning)));
  $("hints").hidden = !hints.length;
  patch($("hint-rows"), ...definitions(hints));
}

const sectionElement = ({ name, title, text, warning, figures }) =>
  element(
    "section",
    { id: name, "data-key": name },
    element("h2", {}, title),
    paragraph("muted", text),
    paragraph("warning", warning || null),
    element(
      "div",
      { class: "figures" },
      ...Object.entries(figures).map((entry) => figureBox(...entry)),
    ),
  );

function drawFailures() {
  const { text, groups } = study.failures;
  const links = (ids) => [
    ...ids.slice(0, MOST_LINKS).map((id) => trialLink(id)),
    ids.length > MOST_LINKS && "…",
  ];
  $("failures").hidden = !groups.length;
  patch($("failures-text"), text);
  patch(
    $("causes"),
    ...groups.map(({ key, cause, place, trials, messages, error }) =>
      element(
        "details",
        { "data-key": key },
        element(
          "summary",
          {},
          badge("failed", `${trials.length} ×`),
          ` ${cause} `,
          element("span", { class: "muted" }, place),
        ),
        element("p", {}, "Trials ", ...links(trials)),
        element("dl", {}, ...definitions(messages)),
        element("pre", {}, error),
      ),
    ),
  );
}

function drawEvents() {
  const { text, warning, rows } = study.events;
  $("events").hidden = !rows.length;
  patch($("events-text"), text);
  patch($("events-warning"), warning || null);
  patch(
    $("event-rows"),
    ...rows.map(([number, at, topic, words]) =>
      element(
        "li",
        { "data-key": number },
        element("time", { class: "muted" }, new Date(1000 * at).toLocaleString()),
        badge(topic),
        element("span", {}, words),
      ),
    ),
  );
}

function draw() {
  drawHeader();
  drawLead();
  const isLate = ({ name }) => ["curves", "front"].includes(name);
  patch($("early"), ...study.sections.filter((part) => !isLate(part)).map(sectionElement));
  patch($("late"), ...study.sections.filter(isLate).map(sectionElement));
  drawEvents();
  drawFailures();
  drawTrials({ isUpdate: true });
  drawTrial();
  drawFigures();
  const cards = [...document.querySelectorAll("main section:not([hidden], #lead)")];
  patch(
    $("links"),
    ...cards.map(({ id, firstElementChild: heading }) =>
      element("a", { "data-key": id, href: `#${encodeURIComponent(id)}` }, heading.textContent),
    ),
  );
}

async function ask(path, headers = {}) {
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(GIVE_UP_MS) }).catch(
    () => {
      throw new Error("its server is out of reach. Is parbo dashboard still running?");
    },
  );
  if (response.status >= 400) throw new Error(await response.text());
  return response;
}

function setTrouble(trouble) {
  contact.trouble = trouble;
  drawHeader();
}

async function refresh() {
  // A large study takes its server a while to read, which is no sign of trouble.
  const patience = Math.max(PATIENCE_MS, 2000 * study.seconds_to_read);
  const alarm = setTimeout(setTrouble, patience, "its server does not answer.");
  try {
    const response = await ask("data.json", { "If-None-Match": contact.tag });
    if (response.ok) {
      [study, contact.tag] = [await response.json(), response.headers.get("ETag")];
      draw();
      refreshTrial();
    }
    contact.heardAt = new Date();
    setTrouble("");
  } catch (error) {
    setTrouble(error.message);
  }
  clearTimeout(alarm);
}

async function poll() {
  const began = performance.now();
  if (!document.hidden) await refresh();
  // A study that is slow to read is asked less often, so that watching leaves time for running.
  const cost = Math.min(performance.now() - began, 1000 * study.seconds_to_read);
  setTimeout(poll, Math.max(POLL_MS, 2 * cost));
}

draw();
if (isLive) {
  setTimeout(poll, POLL_MS);
  // A log also grows while the study has no news.
  setInterval(() => document.hidden || refreshTrial(), POLL_MS);
}
