// The command that refreshes the ticked rows, and the Copy buttons.
const ticked = new Set();
let lastTickBox = null;

function showCommand(matching) {
  const chosen = rows.filter((row) => ticked.has(row));
  const inView = matching.filter((row) => ticked.has(row)).length;
  const hidden = chosen.length > inView ? `, of which the filters hide ${chosen.length - inView}` : "";
  byId("ticked").textContent = `${counted(chosen.length, "row")} ticked${hidden}.`;
  byId("why").hidden = !chosen.some((row) => row.check.cause === "regression");
  const reason = byId("why").hidden ? [] : reasonOption(byId("reason").value.trim());
  byId("command").textContent = [command, ...chosen.map((row) => row.pick), ...reason].join(" ");
  byId("caution").textContent = disagreement(chosen) || adviceFor(chosen);
  byId("copy").textContent = "Copy";
  byId("refresh").hidden = !chosen.length;
  const tickable = matching.filter((row) => row.pick).length;
  byId("all").disabled = !tickable;
  byId("all").checked = inView > 0 && inView === tickable;
  byId("all").indeterminate = inView > 0 && inView < tickable;
}

// The bot straightens curly quotes before it splits a command, so that is done here first.
function reasonOption(text) {
  return text ? [`--reason='${text.replace(/['\u2018\u2019]/g, `'"'"'`)}'`] : [];
}

// It says, for one, which role and reason a regression takes.
function adviceFor(chosen) {
  const advised = chosen.map((row) => row.check).filter((check) => advice[check.finding - 1]);
  return [...new Set(advised.map((check) => `${check.cause}: ${advice[check.finding - 1]}`))].join(" ");
}

// Jobs that share a golden cannot both write their numbers to it.
function disagreement(chosen) {
  const taken = new Set(chosen.map((row) => row.check));
  const place = (row) => JSON.stringify([row.check.golden, row.metric]);
  const numbers = (row) => JSON.stringify([row.actual, row.chart?.actual]);
  const writers = new Map(chosen.map((row) => [place(row), row]));
  for (const row of rows.filter((each) => taken.has(each.check))) {
    const rival = writers.get(place(row));
    if (rival && rival !== row && numbers(rival) !== numbers(row)) {
      return `${rival.job} and ${row.job} share ${row.check.golden} and disagree. Tick the rows of only one.`;
    }
  }
  return "";
}

async function copy(button) {
  const code = button.parentNode.querySelector("code");
  let copied = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(code);
    copied = document.execCommand("copy");
  }
  for (const other of document.querySelectorAll("[data-copy]")) other.textContent = "Copy";
  button.textContent = copied ? "Copied" : "Press Ctrl+C";
}

for (const button of document.querySelectorAll("[data-copy]")) button.onclick = () => copy(button);

// Hundreds of rows may lie between a tick box and the command.
document.querySelector("table").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target.type !== "checkbox") return;
  event.preventDefault();
  lastTickBox = event.target;
  byId("copy").focus();
});
byId("refresh").onkeydown = (event) => {
  if (event.key === "Escape") lastTickBox?.focus();
};

// The command must not cover the row that has the focus.
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingBottom = `${byId("refresh").offsetHeight + 16}px`;
}).observe(byId("refresh"));
