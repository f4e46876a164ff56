// One result's walk: a line for each step, all on one scale.

import { element, percent } from "./dom.js";
import { request } from "./server.js";

const pictures = new Map();

export const rankName = (info, rank) => info.bundle.classes[rank] ?? String(rank);

export function intervalText(info, row) {
  return row.interval.map((end) => rankName(info, end)).join(" to ");
}

const rounded = (value) => String(Number(value.toPrecision(Math.abs(value) < 100 ? 3 : 5)));

function reference(info, file, rank) {
  const figure = element("figure", { title: file });
  if (!info.reference_pictures) return figure;
  const path = `reference?${new URLSearchParams({ file, rank })}`;
  // By fetch, since an <img> cannot send the API key.
  if (!pictures.has(path)) {
    pictures.set(path, request(path).then((reply) => reply.blob()).then(URL.createObjectURL));
  }
  const name = rankName(info, rank);
  pictures.get(path).then(
    (src) => figure.append(element("img", { src, alt: `The reference of rank ${name}` }), name),
    () => pictures.delete(path),
  );
  return figure;
}

function scaleFor(info, row) {
  const ends = row.trace.flatMap((step) => [step.lower, step.upper, step.start]);
  ends.push(row.value, ...(row.interval ?? []));
  const low = Math.min(...ends);
  const length = Math.max(...ends) - low || 1;
  const share = (value) => 0.04 + (0.92 * (value - low)) / length;
  const mark = (className, value, ...text) => {
    const node = element("span", { className }, ...text);
    node.style.left = percent(share(value));
    return node;
  };
  const bar = (className, from, to) => {
    const node = mark(className, from);
    node.style.width = percent(share(to) - share(from));
    const name = (rank) => rankName(info, rank);
    return [node, mark("tick low", from, name(from)), mark("tick high", to, name(to))];
  };
  return { mark, bar };
}

function line(title, text, marks, [left, right] = [element("figure"), ""], note = "") {
  const scale = element("div", { className: "scale", ariaHidden: "true" }, ...marks);
  const words = element("p", {}, element("strong", {}, title), ` ${text}`);
  return element("li", {}, words, left, scale, right, note);
}

function stepLine(info, step, { mark, bar }) {
  const stage = step.regressor === "global" ? "Global" : "Local";
  const [lower, upper] = [step.lower, step.upper].map((rank) => rankName(info, rank));
  const item = line(
    `${stage} step ${step.step}.`,
    `Between ${lower} and ${upper}, the estimate is ${rounded(step.estimate)}.`,
    [...bar("window", step.lower, step.upper), mark("start", step.start), mark("estimate", step.estimate)],
    [reference(info, step.lower_file, step.lower), reference(info, step.upper_file, step.upper)],
    element("small", {}, `${step.regressor}: ${step.lower_file} and ${step.upper_file}`),
  );
  item.className = "step";
  return item;
}

export function walk(info, row) {
  const scale = scaleFor(info, row);
  const near = row.nearest.map((each) => rankName(info, each.rank)).join(", ");
  const notes = [
    row.interval ? `Its interval is ${intervalText(info, row)}.` : "",
    row.converged ? "" : "The estimate did not settle on one rank.",
    "walk_rank" in row ? `The model is adapted: the walk gave ${rankName(info, row.walk_rank)}.` : "",
  ];
  const lines = [
    line(
      `First guess: ${rankName(info, row.initial_rank)}.`,
      `The most similar references have the ranks ${near}.`,
      [scale.mark("start", row.initial_rank)],
    ),
    ...row.trace.map((step) => stepLine(info, step, scale)),
    line(`Result: ${rankName(info, row.rank)}.`, notes.join(" "), [
      ...(row.interval ? scale.bar("interval", ...row.interval) : []),
      scale.mark("estimate", row.value),
    ]),
  ];
  const key =
    "The circle is where a step starts, the bar its window, and the diamond its estimate. " +
    "The global network knows every rank, and each local one a part of them. " +
    "Where two parts overlap, the step takes their mean.";
  return [element("p", { className: "note" }, key), element("ol", {}, ...lines)];
}
