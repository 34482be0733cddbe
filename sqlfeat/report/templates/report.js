"use strict";
const table = document.getElementById("feature-table");
const features = table ? [...table.tBodies] : [];

function setOpen(feature, open) {
  feature.querySelector(".name").setAttribute("aria-expanded", open);
  feature.querySelector(".detail").hidden = !open;
}

function sortBy(button) {
  const key = button.dataset.sort, header = button.parentElement;
  const before = header.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : key === "name";
  for (const other of table.tHead.querySelectorAll("th")) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const compare = key === "name" ? (a, b) => a.localeCompare(b, "en", { numeric: true }) : (a, b) => a - b;
  table.append(...[...features].sort((a, b) => (ascending ? 1 : -1) * compare(a.dataset[key], b.dataset[key])));
}

function filterBy(text) {
  const words = text.toLowerCase().split(/\s+/);
  for (const feature of features) {
    const parts = [...feature.querySelectorAll(".name, .sentence, .sql")];
    const content = parts.map((part) => part.textContent).join(" ").toLowerCase();
    feature.hidden = !words.every((word) => content.includes(word));
  }
  const shown = features.filter((feature) => !feature.hidden).length;
  document.getElementById("shown").textContent = text ? `${shown} of ${features.length}` : "";
}

async function copy(button, sql) {
  try {
    await navigator.clipboard.writeText(sql.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages that are served over plain HTTP.
    getSelection().selectAllChildren(sql);
    button.textContent = "Press Ctrl-C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

for (const feature of features) {
  feature.querySelector(".summary").addEventListener("click", (event) => {
    const isSelecting = event.detail > 0 && getSelection().containsNode(event.target, true) && !getSelection().isCollapsed;
    if (!isSelecting) setOpen(feature, feature.querySelector(".detail").hidden);
  });
  const button = feature.querySelector(".copy");
  button.addEventListener("click", () => copy(button, feature.querySelector(".sql")));
}

if (table) {
  for (const button of table.querySelectorAll("[data-sort]")) button.addEventListener("click", () => sortBy(button));
  document.getElementById("filter").addEventListener("input", (event) => filterBy(event.target.value));
  document.getElementById("open-all").addEventListener("click", ({ target }) => {
    const open = target.textContent === "Open all";
    for (const feature of features) setOpen(feature, open);
    target.textContent = open ? "Close all" : "Open all";
  });
}
