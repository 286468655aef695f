// The table, and what its controls do.
const PAGE = 200;
const charts = new Map(); // of the rows whose chart is open
let view = null;
let matching = [];
let drawn = 0;
let typingIn = null;

function tickBox(row) {
  const box = Object.assign(element("input"), { type: "checkbox", checked: ticked.has(row) });
  box.ariaLabel = `Refresh ${row.metric} of ${row.job}`;
  box.onchange = () => {
    ticked[box.checked ? "add" : "delete"](row);
    showCommand(matching);
  };
  return box;
}

function badge(row) {
  const status = row.badge;
  if (row.group === "golden changed") return element("span", `golden: ${status}`, "badge accepted");
  if (row.group === "target rules") return element("span", `target's rules: ${status}`, "badge warning");
  if (row.group === "failed") return element("span", status, `badge fail ${status}`);
  return element("span", status, row.group === "problem" || row.signal === "worse" ? "badge warning" : "badge");
}

function chartButton(row, tr) {
  const button = Object.assign(element("button", "Chart"), { ariaExpanded: false });
  button.ariaLabel = `Chart of ${row.metric} of ${row.job}`;
  button.onclick = () => {
    if (charts.has(row)) {
      charts.get(row).close();
      charts.delete(row);
      tr.nextSibling.remove();
    } else {
      const below = element("tr", "", "chart");
      tr.after(below);
      const cell = Object.assign(below.insertCell(), { colSpan: tr.cells.length });
      charts.set(row, new Chart(row, cell));
      requestAnimationFrame(() => below.scrollIntoView({ block: "nearest" }));
    }
    button.ariaExpanded = charts.has(row);
  };
  return button;
}

function rowElement(row, above) {
  const tr = element("tr");
  const cell = (className, text) => tr.appendChild(element("td", text, className));
  cell("tick").append(row.pick ? tickBox(row) : "");
  const job = cell("name job").appendChild(element(row.check.url ? "a" : "span", row.job.slice(row.check.start.length)));
  if (row.check.start) job.title = row.job;
  if (row.check.url) job.href = row.check.url;
  cell("name metric", row.metric);
  cell("status").append(badge(row));
  for (const key of ["values", "change", "limit"]) cell(`number ${key}`, row[key]);
  tr.querySelector(".change").dataset.basis = row.basis ?? "";
  const detail = cell("detail", row.detail);
  if (row.refusal) {
    const reason = row.refusal === above?.refusal ? ", as above" : `: ${row.refusal}`;
    detail.append(element("small", `Cannot be refreshed${reason}.`, "refusal"));
  }
  cell("open").append(row.chart ? chartButton(row, tr) : "");
  return tr;
}

function drawMore() {
  const added = matching.slice(drawn, drawn + PAGE).map((row, i) => rowElement(row, matching[drawn + i - 1]));
  drawn += added.length;
  byId("rows").append(...added);
  byId("more").hidden = drawn >= matching.length;
  return added;
}

function redraw() {
  matching = rowsOf(view);
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${counted(rows.length, "row")}`;
  byId("everything").hidden = matching.length === rows.length;
  for (const button of document.querySelectorAll("[data-sort]")) {
    const key = button.dataset.sort;
    button.parentNode.ariaSort = { [key]: "ascending", [`-${key}`]: "descending" }[view.sort] ?? null;
  }
  for (const chart of charts.values()) chart.close();
  charts.clear();
  byId("rows").replaceChildren();
  drawn = 0;
  drawMore();
  showCommand(matching);
}

function followAddress() {
  view = readAddress();
  typingIn = null;
  for (const name of FIELDS) byId(name).value = view[name];
  redraw();
}

// Back undoes a typed word whole, not letter by letter.
function choose(name, value) {
  if (view[name] === value) return;
  view[name] = value;
  history[typingIn === name ? "replaceState" : "pushState"](null, "", addressOf(view));
  typingIn = byId(name)?.tagName === "INPUT" ? name : null;
  redraw();
}

function tickAll(chosen, wanted) {
  for (const row of chosen.filter((each) => each.pick)) ticked[wanted ? "add" : "delete"](row);
  for (const box of byId("rows").querySelectorAll("input")) box.checked = wanted;
  showCommand(matching);
}

for (const button of document.querySelectorAll("[data-sort]")) {
  const key = button.dataset.sort;
  button.onclick = () => choose("sort", { [key]: `-${key}`, [`-${key}`]: "" }[view.sort] ?? key);
}
for (const link of document.querySelectorAll("[data-view]")) {
  link.onclick = () => {
    byId("status").focus({ preventScroll: true });
    requestAnimationFrame(() => byId("filters").scrollIntoView());
  };
}
byId("filters").oninput = byId("filters").onchange = ({ target }) => choose(target.id, target.value);
byId("filters").onsubmit = (event) => event.preventDefault();
byId("all").onchange = ({ target }) => tickAll(matching, target.checked);
byId("reason").oninput = () => showCommand(matching);
byId("clear").onclick = () => {
  tickAll(rows, false);
  (lastTickBox ?? byId("all")).focus({ preventScroll: true });
};
byId("more").onclick = () => drawMore()[0].querySelector("input, a, button")?.focus();
addEventListener("hashchange", followAddress);
followAddress();
