// The camera's frames, each ranked as soon as the last reply has come.

import { nextFrame, snapshot } from "./camera.js";
import { LiveView } from "./live-view.js";
import { rankFrame } from "./ranking.js";

const SHOWN_MS = 1500; // An answer that no other follows is cleared after this.
const LATE_MS = 3000; // An answer that took longer may be of someone who has gone.

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// It ends only by throwing. What it shows lasts until `signal` is aborted.
export async function rankLive(signal) {
  const view = new LiveView();
  let expiry;
  signal.addEventListener("abort", () => {
    clearTimeout(expiry);
    view.close();
  });
  view.wait();
  while (true) {
    await nextFrame();
    signal.throwIfAborted();
    const taken = performance.now();
    try {
      const shot = await rankFrame(await snapshot("the camera's view"), signal);
      signal.throwIfAborted();
      clearTimeout(expiry);
      if (performance.now() - taken > LATE_MS) {
        view.wait("Live: the server is too slow.");
      } else {
        view.show(shot);
        expiry = setTimeout(() => view.wait(), SHOWN_MS);
      }
    } catch (error) {
      if (signal.aborted || !error.retryAfter) throw error;
      view.wait();
      await sleep(error.retryAfter);
    }
  }
}
