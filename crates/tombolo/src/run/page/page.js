import { charts } from "./charts.js";
import { MARKS, byId, element, fill } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { map } from "./map.js";

const REFRESH_MS = 2000;
const view = new URLSearchParams(location.search);
let latest = 0;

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

// Makes a button show only what has this value, and everything again when it is pressed once more.
function narrows(button, key, value) {
  const isOn = view.get(key) === value;
  button.setAttribute("aria-pressed", isOn);
  button.onclick = () => show({ [key]: isOn ? "" : value });
}

function drawCard(node, row) {
  const guards = (row.guards ?? []).map((guard) => element("span", "guard", guard));
  node.className = `card ${row.health}`;
  node.replaceChildren(
    element("span", "health", row.health),
    element("span", "kind", row.namespace ? `${row.kind} in ${row.namespace}` : row.kind),
    element("strong", "", row.name),
    element("span", "detail", row.detail),
    element("span", "guards", ...guards),
    ...row.problems.map((problem) => element("span", "problem", problem)),
    ...(row.chart ? [charts(row.chart)] : []),
  );
  narrows(node, "focus", row.id);
}

function drawColumn(node, { name, total, found, rows }) {
  if (!node.firstChild) node.append(element("h2", ""), element("div", ""), element("p", "more"));
  const [heading, cards, more] = node.children;
  heading.textContent = `${name} (${found === total ? total : `${found} of ${total}`})`;
  fill(cards, rows, "button", (row) => row.id, drawCard);
  more.textContent = found > rows.length ? `${found - rows.length} more; search to find them` : "";
}

function drawCause(node, { name, health, count }) {
  node.className = `cause ${health}`;
  node.replaceChildren(element("b", "problem", `${MARKS[health]} ${count}`), ` ${name}`);
  narrows(node, "cause", name);
}

function drawTraffic({ chart, proxies, answered }) {
  const none = proxies ? "No requests since this page was opened." : "This process knows of no proxy.";
  byId("traffic").replaceChildren(chart ? charts(chart) : element("p", "detail", none));
  byId("proxies").textContent = proxies > 1 || answered < proxies ? `From ${answered} of ${proxies} proxies` : "";
}

function draw({ columns, causes, traffic, clusters, links }) {
  drawTraffic(traffic);
  const problems = causes.reduce((sum, cause) => sum + cause.count, 0);
  byId("problems").textContent = problems ? `Problems (${problems})` : "Problems";
  byId("fine").hidden = problems > 0;
  fill(byId("causes"), causes, "button", (cause) => cause.name, drawCause);
  byId("clusters").hidden = clusters.length === 0;
  if (clusters.length > 0) byId("map").replaceChildren(map(clusters, links));

  const narrowed = [view.get("focus"), view.get("cause")].filter(Boolean);
  byId("unfocus").hidden = narrowed.length === 0;
  byId("unfocus").textContent = `Only ${narrowed.join(" and ")} ✕`;
  const used = columns.filter(({ total }) => total > 0);
  byId("empty").hidden = used.length > 0;
  fill(byId("columns"), used, "section", (column) => column.name, drawColumn);
}

// A screen reader would announce the same state anew.
function setState(text) {
  if (byId("state").textContent !== text) byId("state").textContent = text;
  document.body.classList.toggle("stale", text !== "live");
}

async function show(values = {}) {
  remember(values);
  const turn = ++latest;
  try {
    const picture = await get("api/picture");
    if (turn !== latest) return;
    draw(picture);
    setState("live");
  } catch (error) {
    setState(`not live: ${error.message}`);
  }
}

function showAll() {
  byId("search").value = "";
  show({ q: "", focus: "", cause: "" });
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
byId("unfocus").onclick = () => show({ focus: "", cause: "" });
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  explain();
};
listenToKeys(showAll);
if (view.has("url")) explain();
poll();
