// The walk in words, with the references' pictures where the server has them.

import { element } from "./dom.js";
import { listed } from "./model.js";
import { send } from "./server.js";

const SPECIALISTS = ["a specialist's", "another's"];
const pictures = new Map();

// By fetch, since an <img> cannot send the API key.
function pictureOf(model, file, rank) {
  const path = `reference?${new URLSearchParams({ file, rank })}`;
  const key = `${model.info.model} ${path}`;
  if (!pictures.has(key)) {
    const address = (reply) => (reply.ok && reply.model === model.info.model ? URL.createObjectURL(reply.blob) : null);
    pictures.set(key, send(path).then(address, () => void pictures.delete(key)));
  }
  return pictures.get(key);
}

function references(model, wanted) {
  const figures = wanted.filter(({ file }) => file && model.info.reference_pictures).map(({ file, rank }) => {
    const figure = element("figure", { hidden: true }, element("figcaption", {}, model.amount(rank)));
    pictureOf(model, file, rank).then((src) => {
      if (src) figure.prepend(element("img", { src, alt: "A reference" }));
      figure.hidden = !src;
    });
    return figure;
  });
  return element("div", { className: model.named ? "references named" : "references" }, ...figures);
}

// Ranks that are not evenly spaced, such as prices, have their mean where the figure shows it.
const meanOf = (model) => (model.scale.even ? "mean" : "mean on this scale");

export function firstGuess(model, row) {
  const nearest = row.nearest.toSorted((a, b) => a.rank - b.rank);
  const ranks = nearest.map((each) => each.rank);
  const counted = (rank) => `${ranks.filter((each) => each === rank).length} × ${model.quoted(rank)}`;
  const all = listed(model.named ? [...new Set(ranks)].map(counted) : ranks.map(String));
  const text = `The first guess is the ${meanOf(model)} of the most similar ${model.thing}s that the model knows: ${all}.`;
  return [element("p", { className: "note" }, text), references(model, nearest)];
}

function ending(model, { start, landing, isLast, circle }) {
  if (circle) {
    const values = listed(circle.steps.map((each) => model.estimate(each.value)));
    const round = `That leads back to where step ${circle.steps[0].number} began, so the walk would go in a circle.`;
    return `${round} It takes the ${meanOf(model)} of ${values}, which is ${model.estimate(circle.value)}.`;
  }
  if (!isLast) return `The window moves to ${model.quoted(landing)}.`;
  return landing === start ? `It has settled at ${model.quoted(start)}.` : "It has not settled, but takes no more such steps.";
}

function comparison(model, line, whose) {
  const ends = [line.lower, line.upper].map((rank) => model.quoted(rank));
  const text = `Between ${ends.join(" and ")}, ${whose} estimate is ${model.estimate(line.estimate)}.`;
  const pair = [{ file: line.lower_file, rank: line.lower }, { file: line.upper_file, rank: line.upper }];
  return [element("p", {}, text), references(model, pair)];
}

export function stepsInWords(model, row, steps) {
  const item = (title, ...content) => element("li", {}, element("strong", {}, title), ...content);
  const items = steps.map((step) => {
    const both = step.windows.length > 1 ? `Their ${meanOf(model)} is ${model.estimate(step.value)}. ` : "";
    const comparisons = step.windows.flatMap((line, at) => comparison(model, line, step.local ? SPECIALISTS[Math.min(at, 1)] : "the"));
    return item(`Step ${step.number}, from ${model.quoted(step.start)}`, ...comparisons, element("p", {}, both + ending(model, step)));
  });
  if ("walk_rank" in row) {
    const [before, after] = [row.walk_value, row.value].map((value) => model.estimate(value));
    items.push(item("Adjusted", element("p", {}, `The model was adapted to new pictures, which turns ${before} into ${after}.`)));
  }
  return [...items, item("Answer", element("p", {}, `${model.sentence(row)}.`))];
}
