
// Decisions stay in the browser, under the plan's digest, until a command applies them.
const shelf = `sqlfeat ${document.body.dataset.digest}`;
const [run, database] = ["run", "database"].map((id) => document.getElementById(id));
const noteOf = (feature) => feature.querySelector(".note");

function decisions() {
  const notes = (verdict) => features
    .filter((feature) => feature.dataset.verdict === verdict)
    .map((feature) => [feature.dataset.name, noteOf(feature).value.trim()]);
  return { keep: Object.fromEntries(notes("keep")), reject: Object.fromEntries(notes("reject")) };
}

// As a POSIX shell reads it.
const quoted = (word) => (/^[\w./:@-][\w./:@=-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function command(flags) {
  const folder = run.value.replace(/(?<=.)\/+$/, "") || ".";
  const out = folder === "." ? "decided" : `${folder}-decided`;
  return [`sqlfeat decide ${quoted(folder)} ${quoted(database.value || "DB")} --out ${quoted(out)}`, ...flags].join(" \\\n  ");
}

function showDecisions() {
  for (const feature of features) {
    const { verdict } = feature.dataset;
    for (const button of feature.querySelectorAll(".verdict button")) button.setAttribute("aria-pressed", button.value === verdict);
    feature.querySelector(".printed-note").textContent = verdict && noteOf(feature).value;
  }
  const decided = decisions();
  const flags = Object.entries(decided).flatMap(([verdict, notes]) =>
    Object.entries(notes).map(([name, note]) => `--${verdict} ${quoted(note ? `${name}=${note}` : name)}`));
  const [kept, rejected] = [decided.keep, decided.reject].map((notes) => Object.keys(notes).length);
  for (const tally of document.querySelectorAll(".tally")) tally.textContent = `${kept} kept, ${rejected} rejected.`;
  for (const id of ["decided", "to-decisions"]) document.getElementById(id).hidden = !flags.length;
  document.getElementById("undecided").hidden = flags.length > 0;
  document.getElementById("command").textContent = command(flags);
  document.getElementById("file-command").textContent = command(["--decisions decisions.json"]);
}

function remember() {
  showDecisions();
  try {
    localStorage.setItem(shelf, JSON.stringify(decisions()));
  } catch {
    // A browser may keep storage from local files. Decisions then last until the page is closed.
  }
}

function recall() {
  try {
    const stored = JSON.parse(localStorage.getItem(shelf));
    for (const feature of stored ? features : []) {
      const { name } = feature.dataset;
      const verdict = Object.keys(stored).find((verdict) => Object.hasOwn(stored[verdict], name));
      feature.dataset.verdict = verdict ?? "";
      noteOf(feature).value = verdict ? stored[verdict][name] : "";
    }
  } catch {
    // As in `remember`.
  }
  showDecisions();
}

function download() {
  const file = new Blob([`${JSON.stringify(decisions(), null, 2)}\n`], { type: "application/json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "decisions.json" }).click();
}

for (const feature of features) {
  for (const button of feature.querySelectorAll(".verdict button")) {
    button.addEventListener("click", () => {
      feature.dataset.verdict = feature.dataset.verdict === button.value ? "" : button.value;
      remember();
    });
  }
  noteOf(feature).addEventListener("input", remember);
}

if (table) {
  const folder = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "").replace(/^\/(?=[A-Z]:)/, "");
  run.value = location.protocol === "file:" ? folder : "RUN";
  for (const input of [run, database]) input.addEventListener("input", showDecisions);
  document.getElementById("download").addEventListener("click", download);
  recall();
}
