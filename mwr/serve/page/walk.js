// The walk as one figure on one scale, with a lane for each step. The style sheet lays the scale
// across for numbers, and downward for the names of classes, which can be long.

import { element, withShares } from "./dom.js";

function axisFor({ scale, named }, row) {
  const values = [
    ...row.trace.flatMap((line) => [line.lower, line.upper, line.start, line.estimate]),
    ...row.nearest.map((each) => each.rank),
    ...(row.interval ?? []),
    row.value,
  ];
  const places = values.map((value) => scale.place(value));
  const [least, most] = [Math.floor(Math.min(...places) + 1e-6), Math.ceil(Math.max(...places) - 1e-6)];
  // Room for half a name, or for the number at a window's end.
  const margin = named ? 0.5 : (most - least) * (0.04 + 0.035 * String(scale.round(Math.max(...values))).length);
  const share = (value) => (scale.place(value) - least + margin) / (most - least + 2 * margin);
  const mark = (className, from, to = from, ...children) => {
    const [low, high] = [share(from), share(to)].sort((a, b) => a - b);
    return withShares(element("span", { className }, ...children), { from: low, size: high - low });
  };
  const ticks = named ? scale.ranks.slice(Math.max(0, least), most + 1) : scale.ticks(least - margin / 2, most + margin / 2);
  return { mark, ticks };
}

export function walkFigure(model, row, steps) {
  const { mark, ticks } = axisFor(model, row);
  const span = (className, from, to) => mark(className, from, to, ...[from, to].map((end) => element("small", {}, end)));
  const lane = (className, title, said, ...marks) => {
    const track = element("div", { className: "track" }, ...ticks.map((rank) => mark("rule", rank)), ...marks);
    return element("div", { className: `lane ${className}` }, element("b", {}, title), track, element("i", {}, model.named ? "" : said));
  };
  const moved = (from, value, to) => [mark("enters", from), mark("moves", from, value), mark("leaves", to), mark("estimate", value)];

  const near = row.nearest.map((each) => mark("reference", each.rank));
  const lanes = [lane("guess", "Guess", row.initial_rank, ...near, mark("leaves", row.initial_rank), mark("estimate", row.initial_rank))];
  for (const { number, local, start, windows, value, landing, circle } of steps) {
    const own = windows.flatMap((line, at) => {
      const half = windows.length > 1 ? ` half${at}` : "";
      return [span(`window${half}`, line.lower, line.upper), half && mark(`part${half}`, line.estimate)];
    });
    const className = `step${local ? " local" : ""}${windows.length > 1 ? " double" : ""}`;
    lanes.push(lane(className, `Step ${number}`, model.estimate(value), ...own, ...moved(start, value, landing)));
    if (circle) {
      const parts = circle.steps.map((each) => mark("part", each.value));
      const title = `Mean ${circle.steps[0].number}–${number}`;
      lanes.push(lane("circle", title, model.estimate(circle.value), ...parts, ...moved(landing, circle.value, circle.rank)));
    }
  }
  if ("walk_rank" in row) {
    lanes.push(lane("adapted", "Adjusted", model.estimate(row.value), ...moved(row.walk_rank, row.value, row.rank)));
  }
  const interval = row.interval && row.interval[0] < row.interval[1] && span("range", ...row.interval);
  lanes.push(lane("result", "Answer", row.rank, interval, mark("enters", row.rank), mark("estimate", row.rank)));

  const names = element("div", { className: "ticks" }, ...ticks.map((rank) => mark("", rank, rank, model.name(rank))));
  const axis = element("div", { className: "lane axis" }, element("b", {}, model.named ? "" : model.unit), names, element("i"));
  const ariaLabel = `From ${model.quoted(row.initial_rank)} to ${model.quoted(row.rank)}. The details below have each step.`;
  const figure = element("div", { className: `walk ${model.named ? "down" : "across"}`, role: "img", ariaLabel }, axis, ...lanes);
  return [figure, legend(model, steps)];
}

function legend(model, steps) {
  const entry = (className, text) => element("span", {}, element("span", { className: `key ${className}` }), text);
  return element(
    "p",
    { className: "note legend" },
    entry("reference", `a similar ${model.thing}`),
    entry("window", `a window: the range between two ${model.thing}s of known ${model.label}`),
    steps.some((step) => step.local) && entry("window local", "the same, judged by a specialist in that range"),
    entry("estimate", "the estimate, to which the next window moves"),
    steps.some((step) => step.circle || step.windows.length > 1) && entry("part", "one of several estimates, whose mean counts"),
  );
}
