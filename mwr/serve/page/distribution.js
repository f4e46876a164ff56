// How likely each rank is, and the chance of a threshold or more.

import { $, element, withShares } from "./dom.js";
import { percentage } from "./model.js";

// It lasts from one result to the next, so that a threshold stays as it was typed.
let question;

export function showChances(model, row) {
  if (question?.id !== model.info.model) question = ask(model, row);
  const { input, unit, output } = question;
  const { ranks } = model.scale;
  // The server withholds the chances of an unfamiliar result. The question stays, since it may have the focus.
  const withheld = Boolean(row.unfamiliar);
  $("chances-title").textContent = `How likely each ${model.label} is`;
  $("chart").hidden = withheld;
  $("difference").textContent = withheld ? "" : difference(model, row);
  input.oninput = () => {
    const threshold = input.value === "" ? NaN : Number(input.value);
    const known = ranks[0] <= threshold && threshold <= ranks.at(-1);
    const first = known ? ranks.findIndex((rank) => rank >= threshold) : Infinity;
    const note = withheld ? "not known from this picture" : known ? "" : `enter a number ${model.span}`;
    unit.textContent = model.unit && !model.named ? ` ${model.unitOf(threshold)}:` : "";
    output.textContent = note || percentage(row.probabilities.slice(first).reduce((sum, each) => sum + each, 0));
    output.className = note ? "note" : "";
    $("distribution").replaceChildren(withheld ? "" : (model.named ? rowsChart : columnsChart)(model, row, first));
  };
  input.oninput();
}

// Among many thin bars, the longest is nearly as long as its neighbours, and nobody takes it for the answer.
const hasFewBars = (model) => model.named || model.scale.ranks.length <= 30;

function difference(model, row) {
  if (row.most_likely === row.rank || !hasFewBars(model)) return "";
  return (
    `The answer is ${model.quoted(row.rank)}, though ${model.quoted(row.most_likely)} has the longest bar. A bar is the chance ` +
    `of exactly that ${model.label}. The answer is a place on the scale, chosen to be close even when it is not exact.`
  );
}

function ask(model, row) {
  const [min, max] = model.info.bundle.ranks;
  const options = () => model.scale.ranks.map((rank) => element("option", { value: rank }, model.name(rank)));
  const input = model.named ? element("select", {}, ...options()) : element("input", { type: "number", step: "any", min, max });
  input.value = model.ofFaces && model.unit === "years" && min < 18 && 18 < max ? 18 : Math.max(row.rank, model.scale.ranks[1]);
  const [unit, output] = [element("span"), element("output")];
  $("question").replaceChildren(element("label", {}, "Chance of at least ", input, unit), " ", output);
  return { id: model.info.model, input, unit, output };
}

const isPlausible = ({ interval }, rank) => interval[0] <= rank && rank <= interval[1];

// `first` is the place of the least rank that reaches the threshold.
function columnsChart(model, row, first) {
  const { ranks } = model.scale;
  const most = Math.max(...row.probabilities);
  const middle = (rank) => ({ from: (model.scale.place(rank) + 0.5) / ranks.length });
  const bars = row.probabilities.map((chance, place) => {
    const title = `${model.amount(ranks[place])}: ${percentage(chance)}`;
    const className = isPlausible(row, ranks[place]) ? "bar plausible" : "bar";
    return withShares(element("span", { className, title }), { size: chance / most });
  });
  const ticks = model.scale.ticks(0, ranks.length).map((rank) => withShares(element("span", {}, rank), middle(rank)));
  return element(
    "div",
    { className: "columns", role: "img", ariaLabel: `The most likely ${model.label} is ${model.amount(row.most_likely)}` },
    element(
      "div",
      { className: hasFewBars(model) ? "plot sparse" : "plot" },
      first < Infinity && withShares(element("span", { className: "reached" }), { from: first / ranks.length }),
      ...bars,
      withShares(element("span", { className: "estimate" }), middle(row.rank)),
    ),
    element("div", { className: "ticks" }, ...ticks),
  );
}

// Names can be long, so each has a line.
function rowsChart(model, row, first) {
  const lines = model.scale.ranks.map((rank, place) => {
    const chance = row.probabilities[place];
    const bar = element("span", { className: isPlausible(row, rank) ? "bar plausible" : "bar" });
    const mark = rank === row.rank && element("b", { className: "mark" }, element("span", { className: "estimate" }), "the answer");
    const texts = [element("span", {}, model.name(rank), mark), element("span", {}, percentage(chance))];
    return element("li", { className: place >= first ? "reached" : "" }, ...texts, withShares(bar, { size: chance }));
  });
  return element("ul", { className: "rows" }, ...lines);
}
