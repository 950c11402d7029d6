// Builds the page's elements, and updates them without disturbing the reader.
// Users' text only ever enters the page as text nodes and as attribute values.

const $ = (id) => document.getElementById(id);

// An attribute that is null, undefined or false is left out, and so is a child.
function element(tag, attributes, ...children) {
  const isGiven = (value) => value !== null && value !== undefined && value !== false;
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isGiven(value)) made.setAttribute(name, value);
  }
  made.append(...children.filter(isGiven));
  return made;
}

const paragraph = (kind, ...words) => element("p", { class: kind }, ...words);
const badge = (kind, words = kind) => element("span", { class: `badge ${kind}` }, words);
const badges = (words) =>
  words
    .split(" ")
    .flatMap((word) => [" ", badge(word)])
    .slice(1);

// A click on anything with data-trial opens that trial.
const trialLink = (id, words = id) =>
  element("button", { class: "link", "data-trial": id, "data-key": id }, words);

// Rows of a label, a text and, if the row leads to a trial, its id.
const definitions = (rows) =>
  rows.map(([label, words, id]) =>
    element(
      "div",
      { "data-key": label, "data-trial": id },
      element("dt", {}, id === undefined ? label : trialLink(id, label)),
      element("dd", {}, words),
    ),
  );

// Whether the keyboard's focus, or a part of the selection, is in a node.
function isInUse(node) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(node, true);
  return isSelected || node.contains(document.activeElement);
}

// Gives `parent` the wanted children by changing those that it has. A node that was replaced
// would lose its scroll, its selection and its focus. Nodes are matched by data-key, or in order.
function patch(parent, ...wanted) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const children = [...element("div", {}, ...wanted).childNodes].map((fresh) => {
    const old = spare.get(keyOf(fresh))?.shift();
    if (old) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  arrange(parent, children);
}

function patchNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data === fresh.data) return;
    let same = 0; // a selection in the part that is the same stays
    while (same < old.length && old.data[same] === fresh.data[same]) same++;
    old.replaceData(same, old.length, fresh.data.slice(same));
  } else if (!old.matches(".figure")) {
    // what is in a figure is Plotly's
    for (const { name } of [...old.attributes]) {
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    patch(old, ...fresh.childNodes);
  }
}

// Moving a node also loses those three, so the others move around the one that is in use.
function arrange(parent, children) {
  let next = parent.firstChild;
  for (const child of children) {
    const isAhead =
      child.parentNode === parent &&
      next?.compareDocumentPosition(child) === Node.DOCUMENT_POSITION_FOLLOWING;
    if (child === next || (isAhead && isInUse(child))) {
      next = child.nextSibling;
      continue;
    }
    const texts = [...(child.querySelectorAll?.("pre") ?? [])];
    const scrolls = texts.map((text) => [text.scrollLeft, text.scrollTop]);
    parent.insertBefore(child, next);
    if (scrolls.flat().some(Boolean)) texts.forEach((text, i) => text.scrollTo(...scrolls[i]));
  }
}

// A cell as the table shows it.
function shown(cell) {
  if (typeof cell !== "number" || Number.isSafeInteger(cell)) return String(cell ?? "");
  const size = Math.abs(cell);
  return size < 1e-3 || size >= 1e6 ? cell.toExponential(3) : String(Number(cell.toPrecision(5)));
}
