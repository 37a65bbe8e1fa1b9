// The text beside the picture: the example, the ranked nodes, what two tasks share, and the terms.

const MOST_LISTED = 12;
const METRICS = {
  logit_diff: "The correct answer's logit less the incorrect one's.",
  prob_diff: "The correct answers' probability less the incorrect ones'.",
  kl: "How near the model's prediction stays to that for the clean prompt, as a negative KL divergence.",
  sequence: "The whole correct answer's mean log-probability less the incorrect one's.",
};
const METHODS = {
  "eap-ig": "edge attribution patching with integrated gradients (EAP-IG)",
  eap: "edge attribution patching (EAP)",
  midpoint: "attribution by midpoint rules",
};

function showExample() {
  const { tokens, example } = view.task, twin = example?.corrupted ?? tokens;
  // Prompts of unequal length differ between their common start and their common end.
  const strip = (own, other) => {
    const start = own.findIndex((text, i) => text !== other[i]);
    const end = own.findLastIndex((text, i) => text !== other[other.length - own.length + i]);
    const differs = (i) => (own.length === other.length ? own[i] !== other[i] : start >= 0 && i >= start && i <= end);
    return tokenStrip(own, (i) => ({ class: differs(i) && "differs" }));
  };
  const label = (text) => html("div", { class: "note" }, text);
  show("example", html("h2", {}, `An example of ${view.task.name}`), label("Clean prompt"), strip(tokens, twin),
    example === null ? note("These data lack the corrupted prompt and the answers. Explore the task again to get them.") : [
      label("Corrupted prompt"), strip(twin, tokens),
      html("p", {}, "Correct: ", token(example.correct), ". Incorrect: ", token(example.incorrect), ". The model says ",
        token(example.top), `, and gives the correct answer ${Number((100 * example.probability).toPrecision(2))}%.`),
    ]);
}

// The nodes and neurons that match the search, as {node, neuron}. "9.6" and "L9H6" also mean a9.h6.
function search() {
  const typed = view.query.trim().toLowerCase(), name = typed.replace(/^l?(\d+)[.h ]+(\d+)$/, "a$1.h$2");
  const every = ranked(names.keys(), view.tasks);
  const nodes = every.filter((node) => names[node].includes(name)).sort((a, b) => (names[b] === name) - (names[a] === name));
  const neurons = every.flatMap((node) => (neuronsOf(view.task, node)?.top ?? []).flatMap((neuron) => {
    const written = [...neuron.promotes, ...neuron.suppresses].find(([text]) => text.trim().toLowerCase() === typed);
    return written || (typed.includes(".n") && neuron.name.includes(typed)) ? [{ node, neuron, written }] : [];
  }));
  return [...nodes.map((node) => ({ node })), ...neurons.sort((a, b) => Math.abs(b.neuron.score) - Math.abs(a.neuron.score))];
}

// Open a node from a list or a link, and take the keyboard to what opens.
function openNode(node, neuron = null) {
  const origin = document.activeElement;
  if (!byId("details").contains(origin)) cameFrom = origin.dataset.key ?? null;
  chooseNode(node, neuron);
  // Beside sticky columns, the picture can scroll to the node without taking them out of sight.
  if (getComputedStyle(byId("left")).position === "sticky") withKey(`graph ${node}`).scrollIntoView({ block: "nearest" });
  byId("node").focus({ preventScroll: true });
}

const nodeLink = (node) => html("button", { class: "link name", onclick: () => openNode(node) }, names[node]);

function nodeRow({ node, neuron, written }) {
  const { task, other, stop } = view, joins = joinsAt(node), score = neuron?.score ?? task.node_scores[node];
  let middle = "";
  if (written) middle = [written[1] > 0 ? "promotes " : "suppresses ", token(written[0])];
  else if (joins > stop) middle = joins < data.sizes.length ? `from ${count(data.sizes[joins])} edges` : "no edges kept";
  else if (other) {
    const group = holder(holdsNode, node), text = { first: task.name, second: other.name, both: "both" }[group];
    middle = [html("span", { class: "swatch", style: `background: ${COLORS[group]}` }), text];
  } else if (!isEnd(node)) {
    const width = 100 * Math.min(1, Math.abs(score) / task.strongest);
    middle = html("span", { class: "bar", style: `width: ${width}%; background: ${COLORS[signOf(score)]}` });
  }
  return html("li", {}, html("button", {
    "data-key": `list ${neuron?.name ?? node}`, disabled: joins >= data.sizes.length,
    "aria-current": `${neuron ? neuron.name === view.neuron : node === view.node}`,
    onclick: () => openNode(node, neuron?.name),
  },
  !neuron && !other && html("span", { class: "rank" }, isEnd(node) ? "" : `${task.nodeRanks[node] + 1}`),
  html("span", { class: "name" }, neuron?.name ?? names[node]),
  html("span", { class: "middle note" }, middle),
  (neuron ? [score] : view.tasks.map((own) => own.node_scores[node])).map((value) =>
    html("span", { class: "number" }, value === undefined ? "" : signed(value)))));
}

function showNodes() {
  const searching = view.query.trim() !== "", whole = view.opened.includes("nodes");
  const rows = searching ? search() : view.nodes.map((node) => ({ node }));
  const shown = whole ? rows : rows.slice(0, MOST_LISTED);
  show("nodes", shown.map(nodeRow));
  const what = searching ? "found among all nodes and the top neurons" : view.other ? `in either circuit, with their scores in ${view.task.name} and ${view.other.name}` : "in this circuit";
  const kept = view.task.edges.length;
  show("listed", rows.length ? `${count(shown.length)} of ${count(rows.length)} ${what}.` : "No node has this name, and no top neuron writes this token.",
    !data.every_node && view.size > kept && ` These data know only the nodes of the ${count(kept)} strongest edges.`);
  show("all", whole ? "Show fewer" : "Show all").hidden = rows.length <= MOST_LISTED;
}

// A table of the first `most` items, and a button for the rest. Columns whose title ends in "#" hold numbers.
function shortTable(id, titles, items, cells, most) {
  const whole = view.opened.includes(id), looks = (i) => ({ class: titles[i].endsWith("#") && "number" });
  return [
    html("table", { id },
      html("thead", {}, html("tr", {}, titles.map((title, i) => html("th", looks(i), title.replace(/#$/, ""))))),
      html("tbody", {}, (whole ? items : items.slice(0, most)).map((item) =>
        html("tr", {}, cells(item).map((cell, i) => html("td", looks(i), cell)))))),
    items.length > most && html("button", {
      class: "link note", "data-key": `more ${id}`, onclick: () => change({ all: toggled(view.opened, id) }),
    }, whole ? "Show fewer" : `Show all ${count(items.length)}`),
  ];
}

function showShared() {
  const { task, other, tasks, size, stop } = view;
  byId("shared").hidden = !other;
  if (!other) return show("shared");
  // What is strong in both comes first.
  const worse = (node) => Math.max(task.nodeRanks[node], other.nodeRanks[node]);
  const nodes = view.nodes.filter((node) => !isEnd(node) && holder(holdsNode, node) === "both").sort((a, b) => worse(a) - worse(b));
  const edges = new Map();
  tasks.forEach((own, i) => own.edges.filter((edge) => holder(holdsEdge, edge) === "both").forEach((edge) => {
    const name = edgeName(edge), row = edges.get(name) ?? { edge, scores: ["–", "–"], ranks: [size, size] };
    [row.scores[i], row.ranks[i]] = [signed(edge.score), edge.rank];
    edges.set(name, row);
  }));
  const listed = [...edges.values()].sort((a, b) => sum(a.ranks) - sum(b.ranks));
  const titles = tasks.map((own) => `${own.name}#`);
  show("shared", html("h2", {}, `What ${task.name} and ${other.name} share`),
    html("p", {}, `${describeOverlap()}. IoU is the number of edges in both circuits over the number in either. `,
      `Two circuits that are drawn evenly from all edges would have about ${fixed(size / (2 * data.edges - size))}. `,
      "Real ones crowd into a few layers and kinds of edge, so compare with the report's chance level, which allows for that."),
    html("h3", {}, `Shared nodes (${count(nodes.length)})`),
    nodes.length > 0 && shortTable("shared-nodes", ["Node", ...titles], nodes,
      (node) => [nodeLink(node), ...tasks.map((own) => signed(own.node_scores[node]))], 8),
    html("h3", {}, `Shared edges (${count(sharedEdges())})`),
    listed.length > 0 && shortTable("shared-edges", ["Edge", ...titles], listed, ({ edge, scores }) =>
      [[nodeLink(edge.source), " → ", nodeLink(edge.destination), edge.input && ` ${edge.input}`], ...scores], 8),
    listed.length < sharedEdges() && note(`The page keeps ${count(listed.length)} of them.`),
    listed.some(({ scores }) => scores.includes("–")) && note("A dash is a score too weak to be kept in the page."));
}

function showTerms() {
  const { method, metric, pairs, pairs_scored } = view.task;
  const estimate = "An estimate of how far the metric would fall if this edge alone carried its value from the corrupted prompt.";
  show("of-score", Object.hasOwn(METHODS, method) ? `${estimate} It comes from ${METHODS[method]}` : `How much an edge matters to the task, by ${method ?? "another tool"}`,
    pairs_scored ? `, on ${counted(pairs_scored, "pair")}. ` : ". ", "A node's score is the sum over all the edges that leave it.");
  show("of-metric", Object.hasOwn(METRICS, metric) ? METRICS[metric] : metric ? `Your own, ${metric}.` : "The scores do not record theirs.");
  show("of-faithfulness", "How well the circuit does the task when all other edges are corrupted: 0 is no better than the corrupted prompt, and 1 is the whole model. ",
    `It compares the metric's means${pairs ? ` over ${counted(pairs, "pair")}` : ""}. `,
    `A task opens at the smallest size from which it stays at ${GOOD_ENOUGH} or more, or else at its best.`);
}
