// What the report and the dashboard both do: open a task in the panel, find tasks, and show times in the local zone.

const ROWS_AT_A_TIME = 200;
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const byId = (id) => document.getElementById(id);
const panel = byId("panel");
let rowsShown = ROWS_AT_A_TIME;

export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = WHEN.format(new Date(time.dateTime));
}

// The address names the open task. `update` is how the dashboard keeps a panel that is already open up to date.
export function showPanel(update) {
  const path = new URLSearchParams(location.hash.split("?")[1]).get("task");
  const template = path !== null && document.querySelector(`template[data-task="${CSS.escape(path)}"]`);
  if (!template) return panel.close();
  const fresh = template.content.cloneNode(true);
  if (update && panel.open && panel.dataset.task === path) return update(byId("panel-body"), fresh);
  panel.dataset.task = path;
  byId("panel-body").replaceChildren(fresh);
  panel.showModal();
  panel.scrollTop = 0;
}

function closePanel() {
  history.pushState(null, "", location.hash.split("?")[0] || "#");
  panel.close();
}

// Every task has a row in a template, which costs the browser no layout; those that are looked for are copied out.
export function showFound(update = (old, fresh) => old.replaceChildren(fresh)) {
  if (!byId("find")) return;
  const text = byId("find").value.toLowerCase();
  const state = byId("find-state").value;
  byId("rows").hidden = Boolean(text || state);
  byId("found").hidden = !byId("rows").hidden;
  if (byId("found").hidden) return;
  if (!byId("every-row")) return dispatchEvent(new Event("searching")); // the dashboard has yet to fetch them

  const fits = (row) => row.dataset.state.startsWith(state) && row.firstChild.textContent.toLowerCase().includes(text.trim());
  const found = [...byId("every-row").content.children].filter(fits);
  const fresh = new DocumentFragment();
  fresh.append(...found.slice(0, rowsShown).map((row) => row.cloneNode(true)));
  const add = (tag, properties) => fresh.append(Object.assign(document.createElement(tag), properties));
  const left = found.length - rowsShown;
  if (left > 0) add("button", { id: "more-rows", className: "plain fold", textContent: `${left.toLocaleString()} more` });
  if (!found.length) add("p", { className: "quiet", textContent: "No task fits." });
  update(byId("found"), fresh);
}

function find(rows) {
  rowsShown = rows;
  showFound();
}

document.addEventListener("input", ({ target }) => target.closest(".finder") && find(ROWS_AT_A_TIME));
document.addEventListener("click", ({ target }) => {
  if (target === panel || target.matches("#panel .close")) closePanel();
  if (target.id === "more-rows") {
    find(rowsShown + ROWS_AT_A_TIME);
    byId("found").children[rowsShown - ROWS_AT_A_TIME].focus();
  }
  if (target.matches("[data-find]")) {
    byId("find").value = target.dataset.find;
    byId("find-state").value = target.dataset.state;
    find(ROWS_AT_A_TIME);
    byId("timeline").scrollIntoView();
    (byId("found").querySelector("a") ?? byId("find")).focus();
  }
});
panel.addEventListener("cancel", closePanel);

if (document.querySelector("main > .view")) {
  // The report, which has all its data from the start.
  addEventListener("hashchange", () => showPanel());
  localiseTimes(document);
  showPanel();
}
