"use strict";
const table = document.getElementById("feature-table");
const features = table ? [...table.tBodies] : [];
const filter = document.getElementById("filter");

function setOpen(feature, open) {
  feature.querySelector(".name").setAttribute("aria-expanded", open);
  feature.querySelector(".detail").hidden = !open;
}

function sortBy(header) {
  const key = header.dataset.sort, before = header.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : key === "name";
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const compare = key === "name" ? (a, b) => a.localeCompare(b, "en", { numeric: true }) : (a, b) => a - b;
  table.append(...[...features].sort((a, b) => (ascending ? 1 : -1) * compare(a.dataset[key], b.dataset[key])));
}

// A name may be typed in any case, and without its schema or its table.
const isCalled = (name, typed) => `.${name.toLowerCase()}`.endsWith(`.${typed}`);

function matches(feature, term) {
  const { tables, equalities, joins } = JSON.parse(feature.dataset.reads);
  if (/^join:\d+$/.test(term)) return joins.includes(Number(term.slice(5)));
  const label = table.dataset.label.toLowerCase();
  const ends = term.replaceAll("'", "").split("=").map((end) => end.replace(/^label\./, () => `${label}.`));
  const isJoined = (equal) => ends.every((end) => equal.some((column) => isCalled(column, end)));
  if (ends.length > 1 && equalities.some(isJoined)) return true;
  const isTable = (name) => isCalled(name, term);
  if (JSON.parse(table.dataset.tables).some(isTable) && !isTable(label)) return tables.some(isTable);
  const parts = [...feature.querySelectorAll(".name, .sentence, .tag, .sql")];
  return tidied(parts.map((part) => part.textContent).join(" ")).includes(term);
}

const tidied = (text) => text.toLowerCase().replace(/\s*=\s*/g, "=");

function filterBy(text) {
  filter.value = text;
  const terms = tidied(text).split(/,?\s+/).filter(Boolean);
  for (const feature of features) feature.hidden = !terms.every((term) => matches(feature, term));
  const shown = features.filter((feature) => !feature.hidden).length;
  document.getElementById("shown").textContent = terms.length ? `${shown} of ${features.length} match “${text.trim()}”` : "";
}

function followLink() {
  const feature = features.find(({ id }) => `#${id}` === location.hash);
  if (!feature) return;
  if (feature.hidden) filterBy("");
  setOpen(feature, true);
  feature.scrollIntoView();
}

async function copy(button, source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages that are served over plain HTTP.
    getSelection().selectAllChildren(source);
    button.textContent = "Press Ctrl-C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

for (const feature of features) {
  feature.querySelector(".summary").addEventListener("click", ({ target, detail }) => {
    const isSelecting = detail > 0 && getSelection().containsNode(target, true) && !getSelection().isCollapsed;
    if (!isSelecting && !target.closest("a, input, .verdict")) setOpen(feature, feature.querySelector(".detail").hidden);
  });
}

for (const button of document.querySelectorAll(".copy")) {
  button.addEventListener("click", () => copy(button, button.parentElement.nextElementSibling));
}

for (const link of document.querySelectorAll("[data-join]")) {
  link.addEventListener("click", () => filterBy(`join:${link.dataset.join}`));
}

for (const header of document.querySelectorAll("[data-sort]")) {
  header.addEventListener("click", () => sortBy(header));
  header.addEventListener("keydown", ({ key }) => key === "Enter" && sortBy(header));
}

if (table) {
  filter.addEventListener("input", () => filterBy(filter.value));
  document.getElementById("open-all").addEventListener("click", ({ target }) => {
    const open = target.textContent === "Open all";
    for (const feature of features) setOpen(feature, open);
    target.textContent = open ? "Close all" : "Open all";
  });
  addEventListener("hashchange", followLink);
  followLink();
}
