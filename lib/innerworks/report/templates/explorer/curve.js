// The curve of faithfulness over size, which is also the control for the size.

const CURVE = { width: 304, height: 132, left: 36, right: 292, top: 16, bottom: 100 };
const curveX = (size) => CURVE.left + ((CURVE.right - CURVE.left) * Math.log(size)) / Math.log(data.edges);

function describeSize() {
  if (view.size === data.edges) return `All ${count(data.edges)} edges`;
  return `${counted(view.size, "edge")} (${Number(((100 * view.size) / data.edges).toPrecision(2))}% of all)`;
}

function describeOverlap() {
  const shared = sharedEdges();
  return `${counted(shared, "shared edge")}, IoU ${fixed(shared / (2 * view.size - shared))}`;
}

function showSummary() {
  const { task, other, stop } = view, interval = task.intervals?.[stop] ?? [null];
  const rest = other ? `(${other.name} has ${fixed(other.faithfulness[stop])}). ${describeOverlap()}.`
    : interval.includes(null) ? "" : `95% interval ${fixed(interval[0])} to ${fixed(interval[1])}.`;
  const own = `${describeSize()}: faithfulness ${fixed(task.faithfulness[stop])}`;
  show("summary", html("strong", {}, own), " ", html("span", { class: "note" }, rest,
    view.size === data.run_size && " This is the run's size."));
  return own;
}

function drawCurve() {
  const { left, right, top, bottom } = CURVE;
  const values = view.tasks.flatMap((task) => task.faithfulness).filter((value) => value !== null);
  const low = Math.min(0, ...values), high = Math.max(1, ...values);
  const y = (value) => bottom - ((bottom - top) * (clamp(value, low, high) - low)) / (high - low);
  const points = (series) => series.flatMap((value, stop) => (value === null ? [] : [[curveX(data.sizes[stop]), y(value)]]));
  const label = (x, at, text, anchor = "middle") => svg("text", { x, y: at, "text-anchor": anchor, fill: "#555" }, text);
  const upright = (size, looks) => svg("line", { x1: curveX(size), x2: curveX(size), y1: top - 2, y2: bottom, ...looks });

  // A tick is left out where it would touch one before it.
  const levels = [1, 0, low, high].filter((value, i, all) => all.slice(0, i).every((own) => Math.abs(y(own) - y(value)) > 11));
  const powers = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].filter((size) => curveX(size) < right - 22);
  const short = new Intl.NumberFormat("en", { notation: "compact" });
  const series = view.tasks.map((task, i) => {
    const color = view.other ? COLORS[i ? "second" : "first"] : COLORS.positive, own = points(task.faithfulness);
    const [lows, highs] = [0, 1].map((end) => points((task.intervals ?? []).map((interval) => interval[end])));
    const chosen = task.faithfulness[view.stop];
    return svg("g", { fill: color },
      svg("polygon", { points: [...lows, ...highs.reverse()].join(" "), "fill-opacity": 0.15 }),
      svg("polyline", { points: own.join(" "), fill: "none", stroke: color, "stroke-width": 1.5 }),
      own.map(([cx, cy]) => svg("circle", { class: "stop", cx, cy, r: 2 })),
      chosen !== null && svg("circle", { cx: curveX(view.size), cy: y(chosen), r: 5, stroke: "#fff" }));
  });
  fill(byId("curve"), {
    viewBox: `0 0 ${CURVE.width} ${CURVE.height}`, "font-size": 11, "aria-valuemin": data.sizes[0],
    "aria-valuemax": data.sizes.at(-1), "aria-valuenow": view.size, "aria-valuetext": showSummary(),
  }, [
    levels.map((value) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value), stroke: "#ddd" }),
      label(left - 4, y(value) + 4, `${Number(value.toPrecision(2))}`, "end"),
    ]),
    powers.map((size) => label(curveX(size), bottom + 13, short.format(size))),
    label(right, bottom + 13, "all"),
    label((left + right) / 2, bottom + 26, "Edges in the circuit. Click to choose."),
    data.run_size !== null && [
      upright(data.run_size, { stroke: "#555", "stroke-dasharray": "3 3" }),
      label(clamp(curveX(data.run_size), 60, right - 50), top - 6, `the run: ${count(data.run_size)}`),
    ],
    upright(view.size, { stroke: "#FFC933", "stroke-width": 3 }),
    series,
  ]);
  byId("smaller").disabled = view.stop === 0;
  byId("larger").disabled = view.stop === data.sizes.length - 1;
  byId("run-size").hidden = data.run_size === null;
}

function pointAtCurve(event) {
  const box = byId("curve").getBoundingClientRect(), x = ((event.clientX - box.left) * CURVE.width) / box.width;
  chooseStop(placeOfMost(data.sizes.map((size) => -Math.abs(curveX(size) - x))));
}

function stepAlongCurve(event) {
  const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity }[event.key];
  if (step === undefined || event.altKey || event.metaKey) return; // With those, the arrows are Back and Forward.
  event.preventDefault();
  chooseStop(view.stop + step);
}
