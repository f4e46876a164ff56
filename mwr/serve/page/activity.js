// One activity runs at a time, and the next one ends it.

import { $ } from "./dom.js";
import { hide } from "./focus.js";
import { clearResults } from "./results.js";
import { stage } from "./stage.js";

let activity = new AbortController();

export function begin(shown) {
  activity.abort();
  activity = new AbortController();
  hide($("camera-controls"), $("camera"));
  clearResults();
  stage(shown);
  return activity.signal;
}
