// A card for each face of each file, and which of them is shown.

import { bringIntoView, showAnswer } from "./answer.js";
import { fillCard, newCard } from "./cards.js";
import { $, element } from "./dom.js";
import { passFocus } from "./focus.js";
import { drawBoxes, stage } from "./stage.js";

let cards = [];

export function clearResults() {
  cards = [];
  passFocus($("results"));
  $("results").replaceChildren();
  showAnswer(null);
}

// A picture with no face has no row.
function show(shot, row) {
  for (const card of cards) card.button.ariaPressed = String(card.shot === shot && card.row === row);
  stage("photo");
  $("photo").src = shot.image.src;
  // The size is known before the pixels are, so nothing jumps.
  $("view").style.setProperty("--aspect", shot.width / shot.height);
  drawBoxes(shot, row, (other) => choose(shot, other));
  showAnswer(shot, row);
}

function choose(shot, row) {
  show(shot, row);
  bringIntoView();
}

function card(shot, row) {
  const button = newCard(() => choose(shot, row));
  fillCard(button, shot, row);
  cards.push({ shot, row, button });
  return button;
}

const group = (name, content) => element("div", { className: "group" }, name && element("h3", {}, name), content);

// `alone` says that the visitor gave no other picture.
export function addShot(shot, alone) {
  const isFirst = !cards.length;
  const buttons = shot.rows.length ? shot.rows.map((row) => card(shot, row)) : [card(shot)];
  if (!alone || buttons.length > 1) {
    const own = group(!alone && shot.name, element("div", { className: "cards" }, ...buttons));
    own.classList.toggle("single", buttons.length === 1);
    own.classList.toggle("named", shot.model.named);
    $("results").append(own);
  }
  if (isFirst) show(shot, shot.rows[0]);
}

export function addProblem(name, text) {
  $("results").append(group(name, element("p", { className: "error" }, text)));
}

export const hasShots = () => cards.length > 0;
