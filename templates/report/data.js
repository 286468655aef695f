// The report's data, and what every other part of the script uses.
const byId = (id) => document.getElementById(id);
const { checks, rows, command, advice } = JSON.parse(byId("data").textContent);
for (const row of rows) {
  row.check = checks[row.check];
  row.job = row.check.label;
}

// Names reach the page only through textContent, so they stay text.
function element(tag, text, className) {
  const node = document.createElement(tag);
  node.textContent = text ?? "";
  if (className) node.className = className;
  return node;
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
