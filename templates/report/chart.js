// A curve beside its golden, and their difference below.
const AXIS_FONT = "12px system-ui, sans-serif";
const darkTheme = matchMedia("(prefers-color-scheme: dark)");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// Every digit, where a rounded number would hide a small difference between large ones.
function whole(number, digits = 17) {
  const size = Math.abs(number);
  if (size && (size < 1e-6 || size >= 1e21)) return String(+number.toPrecision(digits));
  const maximumSignificantDigits = Math.max(digits, Math.ceil(Math.log10(size + 1)));
  return (number + 0).toLocaleString("en", { maximumSignificantDigits });
}

const ruler = Object.assign(element("canvas").getContext("2d"), { font: AXIS_FONT });
const widest = (labels) => Math.max(0, ...labels.map((label) => ruler.measureText(label).width));

class Chart {
  constructor(row, parent) {
    const data = row.chart;
    [this.old, this.new] = row.group === "golden changed" ? ["before", "after"] : ["golden", "run"];
    this.data = { actual: data.golden, below: [], above: [], missed: [], ...data };
    this.differs = Boolean(data.actual);
    this.missed = new Set(this.data.missed);
    this.plots = [];
    this.index = Math.max(0, data.steps.findIndex((step) => step >= (data.marks[0]?.[0] ?? Infinity)));
    this.area = Object.assign(element("div", "", "plots"), { tabIndex: 0, role: "group" });
    this.area.ariaLabel = `Chart of ${row.metric} of ${row.job}. The arrow keys, Home and End choose a step.`;
    this.area.onkeydown = (event) => this.onKey(event);
    this.readout = element("output", "", "readout");
    parent.append(this.legend(), this.readout, this.area, element("p", this.caption(), "caption"));
    this.draw();
    // A canvas keeps its size and its colours until it is drawn again.
    this.redraw = () => this.draw();
    darkTheme.addEventListener("change", this.redraw);
    this.observer = new ResizeObserver(() => {
      if (this.area.clientWidth !== this.width) requestAnimationFrame(this.redraw);
    });
    this.observer.observe(this.area);
  }

  close() {
    this.observer.disconnect();
    darkTheme.removeEventListener("change", this.redraw);
    for (const plot of this.plots) plot.destroy();
  }

  legend() {
    const { actual, below, above, reduce, gap, bound } = this.data;
    const legend = element("p", "", "legend");
    const add = (kind, text) => legend.append(element("span", text, kind));
    add("golden", this.old);
    add("run", this.new);
    if ([...below, ...above].some((limit) => limit != null)) {
      add("limit", reduce ? `tolerance of the ${reduce}` : "tolerance");
    }
    if (this.data.onTarget) add("target", "target branch, lowest and highest");
    if (bound != null) add("bound", `bound, ${this.amount(bound)}`);
    if (this.missed.size) add("missed", "past the tolerance");
    if (actual.includes(null)) add("gap", gap);
    return legend;
  }

  caption() {
    const { steps, total, warm, marks } = this.data;
    const sentences = marks.map(([step, what]) => `Step ${whole(step)}: ${what}.`);
    if (warm > steps[0]) sentences.push(`The warm-up, before step ${whole(warm)}, may be off the scale.`);
    if (total > steps.length) sentences.push(`${whole(steps.length)} of ${whole(total)} steps are drawn.`);
    return sentences.join(" ");
  }

  draw() {
    if (!this.area.isConnected) return;
    for (const plot of this.plots) plot.destroy();
    this.plots = [];
    this.width = this.area.clientWidth;
    this.plots.push(this.plot(230, "", (value) => value));
    if (this.differs) {
      this.plots.push(this.plot(150, `${this.new} − ${this.old}`, (value, i) => value - this.data.golden[i]));
    }
    this.readout.textContent = this.describe(this.index);
  }

  // `shown` turns a value at an index into what this plot draws.
  plot(height, title, shown) {
    const { steps, golden, actual, below, above, bound, divisor, unit, marks, warm } = this.data;
    const scaled = (values) => steps.map((_, i) => values[i] == null ? null : shown(values[i], i) / divisor);
    const line = (name, width, dash) => ({ stroke: colour(name), width, dash, points: { show: false } });
    const dots = (name, size) => ({ paths: () => null, points: { show: true, size, stroke: colour(name), fill: colour(name) } });
    // A number between two gaps has no line to lie on.
    const alone = actual.map((value, i) => actual[i - 1] == null && actual[i + 1] == null ? value : null);
    const layers = [
      ...(this.data.onTarget ?? []).map((edge) => [line("target", 5), edge]),
      [line("limit", 1, [2, 3]), below],
      [line("limit", 1, [2, 3]), above],
      [line("bad", 1, [10, 4]), title ? [] : steps.map(() => bound)],
      [line("run", 2), actual],
      [line("golden", 2, [6, 5]), golden],
      [dots("run", 5), alone],
      [dots("bad", 5), actual.map((value, i) => this.missed.has(i) ? value : null)],
    ];
    const columns = layers.map(([, values]) => scaled(values));
    const sizes = columns.flatMap((column) => column.filter((value, i) => value != null && steps[i] >= warm));
    const ends = [steps[0], steps.at(-1), ...marks.map(([step]) => step)];
    const axis = { stroke: colour("text"), font: AXIS_FONT, labelFont: AXIS_FONT, grid: { stroke: colour("grid"), width: 1 } };
    const values = (_, ticks) => ticks.map((tick) => whole(tick, 13));
    const stepWidth = widest(ends.map((step) => whole(step)));
    return new uPlot({
      width: this.width,
      height,
      padding: [10, stepWidth / 2 + 6, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: {
        x: { time: false, range: [Math.min(...ends), Math.max(...ends)] },
        y: { range: padded(Math.min(...sizes), Math.max(...sizes)) },
      },
      axes: [
        { ...axis, size: 30, space: stepWidth + 30, values: (_, ticks) => ticks.map((tick) => Number.isInteger(tick) ? whole(tick) : "") },
        { ...axis, values, label: [title, unit].filter(Boolean).join(", "), labelSize: 16, size: (_, labels) => Math.max(50, widest(labels ?? []) + 20) },
      ],
      series: [{}, ...layers.map(([series]) => series)],
      hooks: {
        drawAxes: [(plot) => this.drawMarks(plot)],
        setCursor: [({ cursor }) => { if (cursor.idx != null && !this.moving) this.choose(cursor.idx); }],
      },
    }, [steps, ...columns], this.area);
  }

  drawMarks(plot) {
    const { steps, actual, marks } = this.data;
    const { ctx, bbox } = plot;
    const x = (step) => plot.valToPos(step, "x", true);
    const halfway = (i, other) => Math.round(x((steps[i] + (steps[other] ?? steps[i])) / 2));
    ctx.save();
    ctx.fillStyle = colour("gap");
    for (const [i, value] of actual.entries()) {
      if (value != null) continue;
      const left = halfway(i, i - 1);
      ctx.fillRect(left, bbox.top, Math.max(1, halfway(i, i + 1) - left), bbox.height);
    }
    for (const [step, what] of marks) {
      ctx.fillStyle = colour(what === "first differs" ? "limit" : "bad");
      ctx.fillRect(x(step) - uPlot.pxRatio / 2, bbox.top, uPlot.pxRatio, bbox.height);
    }
    ctx.restore();
  }

  onKey(event) {
    const last = this.data.steps.length - 1;
    const leap = Math.ceil(last / 10);
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageUp: -leap, PageDown: leap, Home: -last, End: last };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.choose(Math.min(last, Math.max(0, this.index + moves[event.key])));
  }

  choose(index) {
    this.index = index;
    this.readout.textContent = this.describe(index);
    this.moving = true; // setCursor calls the hook, which would call this again
    for (const plot of this.plots) plot.setCursor({ left: plot.valToPos(this.data.steps[index], "x"), top: 1 });
    this.moving = false;
  }

  amount(value, digits) {
    return `${whole(value, digits)} ${this.data.rawUnit}`.trim();
  }

  describe(i) {
    const { steps, golden, actual, gap } = this.data;
    const parts = [`step ${whole(steps[i])}`, `${this.old} ${this.amount(golden[i])}`];
    parts.push(actual[i] == null ? `${this.new}: ${gap}` : `${this.new} ${this.amount(actual[i])}`);
    if (actual[i] != null && actual[i] !== golden[i]) {
      const difference = actual[i] - golden[i];
      const sign = difference > 0 ? "+" : "";
      const share = golden[i] ? ` (${sign}${whole(100 * difference / Math.abs(golden[i]), 3)}%)` : "";
      parts.push(`${sign}${this.amount(difference, 6)}${share}`);
    }
    if (this.missed.has(i)) parts.push("past the tolerance");
    return parts.join(" · ");
  }
}

function padded(low, high) {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const margin = high > low ? Math.max((high - low) / 12, size * 1e-11) : size / 100 || 1;
  return [low - margin, high + margin];
}
