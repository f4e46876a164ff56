// What live mode shows: the boxes, a card for each person, and the answer for the chosen one.
// Each status fits one line on a phone, so the picture under it stays where it is.

import { showAnswer } from "./answer.js";
import { emptyCard, fillCard, newCard } from "./cards.js";
import { $ } from "./dom.js";
import { doubtOf } from "./doubts.js";
import { hide, passFocus } from "./focus.js";
import { People } from "./people.js";
import { drawBoxes } from "./stage.js";
import { say } from "./status.js";

export class LiveView {
  #people = new People();
  #shot = null;

  show(shot) {
    this.#shot = shot;
    this.#people.follow(shot.rows);
    this.#draw();
  }

  // The people are kept, so that the answer comes back to the same one.
  wait(why = "Live: waiting for the server…") {
    this.#shot = null;
    this.#people.dropRows();
    this.#draw();
    say(why);
  }

  close() {
    hide($("people"));
    $("people").replaceChildren();
  }

  #choose(person) {
    this.#people.chosen = person;
    this.#draw();
  }

  #draw() {
    const { all, chosen } = this.#people;
    drawBoxes(this.#shot, chosen?.row, (row) => this.#choose(all.find((person) => person.row === row)));
    this.#drawCards(all, chosen);
    showAnswer(this.#shot, chosen?.row);
    if (!this.#shot) return;
    const doubt = doubtOf(chosen?.row);
    if (doubt) say(`Unsure: ${doubt.cause}. ${doubt.advice}`, true);
    else if (chosen?.row) say("Live: answers follow the camera.");
    else say(this.#shot.rows.length ? `Live: face ${chosen.number} is out of view.` : "Live: no face is in view.");
  }

  // A person keeps their card, and with it the keyboard's focus.
  #drawCards(all, chosen) {
    for (const card of [...$("people").children]) {
      if (all.some((person) => person.card === card)) continue;
      passFocus(card);
      card.remove();
    }
    for (const person of all) {
      person.card ??= $("people").appendChild(newCard(() => this.#choose(person)));
      person.card.ariaPressed = String(person === chosen);
      if (person.row) fillCard(person.card, this.#shot, person.row);
      else emptyCard(person.card, person.number);
    }
    if (all.length > 1) $("people").hidden = false;
    else hide($("people"));
  }
}
