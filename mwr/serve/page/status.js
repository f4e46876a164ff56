// The line that says what is going on, and what to do about a failure.

import { $ } from "./dom.js";
import { hide } from "./focus.js";
import { hasKey } from "./server.js";

const SMALLER = "Choose a smaller picture.";
// The first that fits a failure's cause and its message is given. These are the file's fault.
const ADVICE = [
  ["unreadable", /./, "Choose a file, and not a folder."],
  [413, /faces/, "Choose a part of the picture, with fewer people in it."],
  [413, /./, SMALLER],
  [422, /past the limit/, SMALLER],
  [422, /save (it|the range)/, ""],
  [422, /empty|cut|damaged/, "Save or download the picture again."],
  [422, /./, "Choose a picture, such as a JPEG or a PNG."],
];
const OTHERS = {
  down: "Check that it is running, and that you are online.",
  late: "It may be busy.",
  408: "Your connection may be too slow for this picture.",
};

const adviceOn = (error) => ADVICE.find(([cause, words]) => cause === error.cause && words.test(error.message));
export const isFilesFault = (error) => Boolean(adviceOn(error));
export const explained = (error) => `${error.message}. ${adviceOn(error)?.[2] ?? OTHERS[error.cause] ?? ""}`.trim();

export function say(text, bad = false) {
  // A screen reader would read the same words again.
  if ($("status").textContent !== text) $("status").textContent = text;
  $("status").className = bad ? "error" : "";
  hide($("retry"));
}

// `again` is called when the visitor has entered a key, or asks to try again.
export function fail(error, what, again) {
  $("retry").onclick = again;
  if (error.cause === 401) {
    $("key-form").hidden = false;
    $("key").focus();
    const wrong = "The server did not accept that key. Check it, and try again.";
    return say(hasKey() ? wrong : "This server needs its API key. Enter it above.", true);
  }
  say(`${what}: ${explained(error)}`, true);
  $("retry").hidden = false;
}
