// A browser drops the keyboard's focus when its element is hidden or removed.

import { $ } from "./dom.js";

const nearestButton = () => $($("camera-controls").hidden ? "choose" : "live");

// If the focus is within `part`, it moves on.
export function passFocus(part, to = nearestButton()) {
  if (part.contains(document.activeElement)) to.focus();
}

export function hide(part, to) {
  passFocus(part, to);
  part.hidden = true;
}

let interrupted;

// For a part that comes back, such as the answer to a face that was missed in one frame.
export function showOrPause(part, shown) {
  if (part.contains(document.activeElement)) interrupted = document.activeElement;
  part.hidden = !shown;
  if (!shown) return;
  if (document.activeElement === document.body) interrupted?.focus({ preventScroll: true });
  interrupted = null;
}
