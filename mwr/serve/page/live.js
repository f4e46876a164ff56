// The camera's frames, each ranked as soon as the last reply has come.

import { showAnswer } from "./answer.js";
import { nextFrame, snapshot } from "./camera.js";
import { rankFrame } from "./ranking.js";
import { drawBoxes } from "./stage.js";
import { say } from "./status.js";

export async function rankLive(signal) {
  let chosen = 0;
  while (!signal.aborted) {
    await nextFrame();
    signal.throwIfAborted();
    const shot = await rankFrame(await snapshot("the camera's view"), signal);
    signal.throwIfAborted();
    const at = Math.min(chosen, shot.rows.length - 1);
    drawBoxes(shot, at, (other) => (chosen = other));
    showAnswer(shot.rows.length ? shot : null, at);
    // Each fits one line on a phone, so the picture under it stays where it is.
    say(shot.rows.length ? "Live: answers follow the camera." : "Live: no face is in view.");
  }
}
