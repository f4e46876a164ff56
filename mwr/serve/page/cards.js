// A card is a button with one result in brief.

import { element } from "./dom.js";
import { doubtOf } from "./doubts.js";
import { badge, likeness } from "./stage.js";

export const newCard = (onclick) => element("button", { className: "card", ariaPressed: "false", onclick });

// With no row, it says that the picture has no face.
export function fillCard(card, shot, row) {
  const { model } = shot;
  const [low, high] = row?.interval ?? [];
  const cause = doubtOf(row)?.cause;
  const said = row ? model.sentence(row) : "No face found";
  card.ariaLabel = `${row?.number ? `Face ${row.number}` : shot.name}: ${said}${cause ? `; ${cause}` : ""}`;
  const parts = [
    likeness(shot, row),
    row?.number && badge(row.number),
    element("strong", {}, row ? model.amount(row.rank) : said),
    !model.named && low !== high && element("small", {}, `${low} to ${high}`),
    cause && element("small", { className: "doubt" }, cause),
  ];
  card.replaceChildren(...parts.filter(Boolean));
}

export function emptyCard(card, number) {
  card.ariaLabel = `Face ${number}: no answer`;
  card.replaceChildren(element("span", { className: "likeness" }), badge(number), element("small", {}, "no answer"));
}
