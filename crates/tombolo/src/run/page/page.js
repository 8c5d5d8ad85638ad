// Everything from the server is put into the page as text, never as markup.
"use strict";

const REFRESH_MS = 2000;
const MARKS = { ok: "✓", degraded: "!", broken: "✗" };
const byId = (id) => document.getElementById(id);
const view = new URLSearchParams(location.search);
let drawn = "";
let latest = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// The address bar holds the whole view, so a link to it can be shared.
function remember(values) {
  for (const [key, value] of Object.entries(values)) {
    if (value) view.set(key, value);
    else view.delete(key);
  }
  history.replaceState(null, "", `?${view}`);
}

async function get(path) {
  const response = await fetch(`${path}?${view}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function card(row) {
  const isFocus = view.get("focus") === row.id;
  const node = element(
    "button",
    `card ${row.health}`,
    element("span", "health", row.health),
    element("span", "kind", row.namespace ? `${row.kind} in ${row.namespace}` : row.kind),
    element("strong", "", row.name),
    element("span", "detail", row.detail),
    ...row.problems.map((problem) => element("span", "problem", problem)),
  );
  node.setAttribute("aria-pressed", isFocus);
  node.onclick = () => show({ focus: isFocus ? "" : row.id });
  return node;
}

function column({ name, total, found, rows }) {
  const count = found === total ? total : `${found} of ${total}`;
  const more = found > rows.length ? `${found - rows.length} more; search to find them` : "";
  return element("section", "", element("h2", "", `${name} (${count})`), ...rows.map(card), element("p", "more", more));
}

async function show(values = {}) {
  remember(values);
  const turn = ++latest;
  try {
    const columns = await get("api/overview");
    if (turn !== latest) return;
    byId("state").textContent = "live";
    const state = JSON.stringify([columns, view.get("focus")]);
    if (state === drawn) return;
    drawn = state;
    byId("unfocus").hidden = !view.has("focus");
    byId("unfocus").textContent = `Only what touches ${view.get("focus")} ✕`;
    const used = columns.filter(({ total }) => total > 0).map(column);
    byId("columns").replaceChildren(...(used.length ? used : ["Nothing is served yet."]));
  } catch (error) {
    byId("state").textContent = `not live: ${error.message}`;
  }
}

async function explain() {
  remember({ url: byId("url").value, method: byId("method").value, headers: byId("headers").value });
  const answer = await get("api/explain").catch((error) => ({ error: error.message }));
  const steps = answer.steps ?? [{ stage: "request", health: "broken", text: answer.error, notes: [] }];
  const item = ({ stage, health, text, notes }) =>
    element(
      "li",
      health,
      element("span", "stage", `${MARKS[health]} ${stage}`),
      element("span", "", text),
      ...notes.map((note) => element("span", "detail", note)),
    );
  byId("steps").replaceChildren(...steps.map(item));
}

async function poll() {
  if (!document.hidden) await show();
  setTimeout(poll, REFRESH_MS);
}

for (const [id, key] of Object.entries({ search: "q", url: "url", method: "method", headers: "headers" })) {
  if (view.has(key)) byId(id).value = view.get(key);
}
byId("search").oninput = (event) => show({ q: event.target.value });
byId("unfocus").onclick = () => show({ focus: "" });
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  explain();
};
if (view.has("url")) explain();
poll();
