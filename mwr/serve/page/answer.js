// One result: in words, as chances, and with the walk that led to it.

import { firstGuess, stepsInWords } from "./details.js";
import { showChances } from "./distribution.js";
import { $ } from "./dom.js";
import { warningOf } from "./doubts.js";
import { showOrPause } from "./focus.js";
import { capital } from "./model.js";
import { likeness } from "./stage.js";
import { stepsOf } from "./steps.js";
import { walkFigure } from "./walk.js";

// With no row there is no answer.
export function showAnswer(shot, row) {
  showOrPause($("answer"), Boolean(row));
  $("introduction").hidden = Boolean(row);
  if (!row) return;
  const { model } = shot;
  const who = row.number ? `face ${row.number}` : row.box ? "the face" : "";
  $("likeness").replaceChildren(likeness(shot, row));
  $("whose").textContent = `${capital(model.label)} of ${who && `${who} in `}${shot.name}`;
  $("headline").textContent = model.headline(row);
  $("interval").textContent = model.interval(row);
  warn(model, row);
  $("chances").hidden = !row.probabilities;
  if (row.probabilities) showChances(model, row);
  $("way").hidden = !row.trace;
  if (!row.trace) return;
  const steps = stepsOf(model, row);
  $("way-title").textContent = `How the model got there${row.number ? ` for ${who}` : ""}`;
  $("walk").replaceChildren(...walkFigure(model, row, steps));
  $("guess").replaceChildren(...firstGuess(model, row));
  // The references' pictures are fetched only for someone who looks.
  $("details").ontoggle = () => $("steps").replaceChildren(...($("details").open ? stepsInWords(model, row, steps) : []));
  $("details").ontoggle();
}

function warn(model, row) {
  const hint = row.box || model.ofPictures ? "" : " If it is a photo of people, turn on “Find faces”.";
  $("warning").textContent = row.unfamiliar ? warningOf(row) + hint : "";
  $("warning").hidden = !row.unfamiliar;
}

export function bringIntoView() {
  const { top } = $("answer").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 3) $("answer").scrollIntoView();
}
