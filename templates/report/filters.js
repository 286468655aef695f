// Which rows show, and in what order. The address holds both, after its `#`.
const FIELDS = ["status", "finding", "job", "metric", "least"];
const SORT_KEYS = [...document.querySelectorAll("[data-sort]")].map((button) => button.dataset.sort);
const collator = new Intl.Collator(undefined, { numeric: true });

function tagsOf(row) {
  const tags = new Set(["all"]);
  if (row.group !== "other") tags.add("needs a look");
  if (row.trend) tags.add(row.trend);
  if (row.leak) tags.add("leak");
  if (row.group === "golden changed" || row.group === "target rules") return tags.add(row.group);
  if (row.group === "failed") tags.add("metric: failed");
  if (row.metric !== undefined) tags.add(`metric: ${row.status}`);
  if (row.signal) tags.add(`signal: ${row.signal}`);
  if (row.check.cause) tags.add(`cause: ${row.check.cause}`);
  return tags.add(`check: ${row.check.status}`);
}

for (const row of rows) row.tags = tagsOf(row);
const tags = new Set(rows.flatMap((row) => [...row.tags]));
const OPENS_ON = tags.has("needs a look") ? "needs a look" : "all";
for (const tag of new Set([OPENS_ON, "all", ...["worse", "better"].filter((each) => tags.has(each)), ...[...tags].sort()])) byId("status").add(new Option(tag, tag));

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries([...FIELDS, "sort"].map((name) => [name, address.get(name) ?? ""]));
  // An address may come from another report, whose choices this one lacks.
  if (!tags.has(view.status)) view.status = OPENS_ON;
  if (![...byId("finding").options].some(({ value }) => value === view.finding)) view.finding = "";
  if (!SORT_KEYS.includes(view.sort.replace(/^-/, ""))) view.sort = "";
  return view;
}

function addressOf(view) {
  const chosen = Object.entries(view).filter(([name, value]) => value && !(name === "status" && value === OPENS_ON));
  return `#${new URLSearchParams(chosen)}`;
}

// The text may stand anywhere in a name. `*` stands for any characters, and `?` for one.
function matcher(text) {
  const pieces = text.split("*").filter(Boolean).map((piece) => piece.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replaceAll("?", "."));
  const pattern = new RegExp(pieces.join(".*"), "isu");
  return (name) => pattern.test(name ?? "");
}

function changedBy(row, percent) {
  if (!(percent > 0)) return true;
  // What broke, or rose from zero, has no percentage, and is not a small change.
  if (row.broken || row.ratio == null) return row.group !== "other";
  return 100 * Math.abs(row.ratio) >= percent * (1 - 1e-9);
}

function rowsOf(view) {
  const [job, metric] = [matcher(view.job), matcher(view.metric)];
  const chosen = rows.filter((row) => row.tags.has(view.status)
    && (!view.finding || row.check.finding === Number(view.finding))
    && job(row.job) && metric(row.metric) && changedBy(row, Number(view.least)));
  if (!view.sort) return chosen;
  const [key, sign] = view.sort.startsWith("-") ? [view.sort.slice(1), -1] : [view.sort, 1];
  return chosen.sort((a, b) => {
    const [x, y] = [a[key], b[key]];
    if (x == null || y == null) return (x == null) - (y == null);
    return sign * (typeof x === "number" ? x - y : collator.compare(x, y));
  });
}
