// One result: in words, as chances, and with the walk that led to it.

import { firstGuess, stepsInWords } from "./details.js";
import { showChances } from "./distribution.js";
import { $ } from "./dom.js";
import { capital } from "./model.js";
import { likeness } from "./stage.js";
import { stepsOf } from "./steps.js";
import { walkFigure } from "./walk.js";

export function showAnswer(shot, at) {
  $("answer").hidden = !shot;
  $("introduction").hidden = Boolean(shot);
  if (!shot) return;
  const { model, rows } = shot;
  const row = rows[at];
  const who = rows.length > 1 ? `face ${at + 1}` : row.box ? "the face" : "";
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
  $("way-title").textContent = `How the model got there${rows.length > 1 ? ` for ${who}` : ""}`;
  $("walk").replaceChildren(...walkFigure(model, row, steps));
  $("guess").replaceChildren(...firstGuess(model, row));
  // The references' pictures are fetched only for someone who looks.
  $("details").ontoggle = () => $("steps").replaceChildren(...($("details").open ? stepsInWords(model, row, steps) : []));
  $("details").ontoggle();
}

function warn(model, row) {
  const hint = row.box || model.ofPictures ? "" : " If it is a photo of people, turn on “Find faces”.";
  const text = `This ${row.box ? "face" : "picture"} is unfamiliar to the model. It is unlike those that it learnt from`;
  const warning = row.unfamiliar ? `${text}, so do not trust the answer.${hint}` : "";
  if ($("warning").textContent !== warning) $("warning").textContent = warning;
  $("warning").hidden = !warning;
}

export function bringIntoView() {
  const { top } = $("answer").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 3) $("answer").scrollIntoView();
}
