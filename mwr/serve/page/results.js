// A card for each face of each file, and which of them is shown.

import { bringIntoView, showAnswer } from "./answer.js";
import { $, element } from "./dom.js";
import { badge, drawBoxes, likeness, stage } from "./stage.js";

let cards = [];

export function clearResults() {
  cards = [];
  $("results").replaceChildren();
  showAnswer(null);
}

function show(shot, at) {
  for (const card of cards) card.button.ariaPressed = String(card.shot === shot && card.at === at);
  stage("photo");
  $("photo").src = shot.image.src;
  // The size is known before the pixels are, so nothing jumps.
  $("view").style.setProperty("--aspect", shot.width / shot.height);
  drawBoxes(shot, at, (other) => choose(shot, other));
  showAnswer(shot.rows.length ? shot : null, at);
}

function choose(shot, at) {
  show(shot, at);
  bringIntoView();
}

function card(shot, row, at) {
  const { model } = shot;
  const [low, high] = row?.interval ?? [];
  const said = row ? `${model.sentence(row)}${row.unfamiliar ? "; unfamiliar" : ""}` : "No face found";
  const button = element(
    "button",
    { className: "card", ariaLabel: `${row?.box ? `Face ${at + 1}` : shot.name}: ${said}`, ariaPressed: "false" },
    likeness(shot, row),
    shot.rows.length > 1 && badge(at),
    element("strong", {}, row ? model.amount(row.rank) : said),
    !model.named && low !== high && element("small", {}, `${low} to ${high}`),
    row?.unfamiliar ? element("small", { className: "doubt" }, "unfamiliar") : null,
  );
  button.onclick = () => choose(shot, at);
  cards.push({ shot, at, button });
  return button;
}

const group = (name, content) => element("div", { className: "group" }, name && element("h3", {}, name), content);

// `alone` says that the visitor gave no other picture.
export function addShot(shot, alone) {
  const isFirst = !cards.length;
  const buttons = (shot.rows.length ? shot.rows : [null]).map((row, at) => card(shot, row, at));
  if (!alone || buttons.length > 1) {
    const own = group(!alone && shot.name, element("div", { className: "cards" }, ...buttons));
    own.classList.toggle("single", buttons.length === 1);
    own.classList.toggle("named", shot.model.named);
    $("results").append(own);
  }
  if (isFirst) show(shot, 0);
}

export function addProblem(name, text) {
  $("results").append(group(name, element("p", { className: "error" }, text)));
}

export const hasShots = () => cards.length > 0;
