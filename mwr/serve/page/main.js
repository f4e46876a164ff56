// The page's start, and what each thing that the visitor does leads to.

import { begin } from "./activity.js";
import { takePhoto, useCamera } from "./camera-controls.js";
import { $ } from "./dom.js";
import { rank, rankAfresh, take } from "./files.js";
import { hide } from "./focus.js";
import { connect } from "./ranking.js";
import { useKey } from "./server.js";
import { fail, say } from "./status.js";

async function start() {
  const signal = begin("empty");
  take([]);
  try {
    await connect(signal);
    take([]);
    say("Choose, drop or paste a picture to begin.");
  } catch (error) {
    if (!signal.aborted) fail(error, "The model's description did not load", start);
  }
}

// The second click of a double click would undo the first, or land on a button that has moved there.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation(), true);
// A key that is held would press each button to which the focus moves.
document.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  rank($("file").files);
  $("file").value = "";
};
$("find").onchange = () => rankAfresh();
$("camera").onclick = () => useCamera();
$("shutter").onclick = takePhoto;
$("close").onclick = start;
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  useKey($("key").value.trim());
  hide($("key-form"));
  $("retry").onclick();
};
document.addEventListener("paste", (event) => rank(event.clipboardData.files));
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  $("stage").className = "over";
});
document.addEventListener("dragleave", () => ($("stage").className = ""));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  $("stage").className = "";
  if (event.dataTransfer.files.length) rank(event.dataTransfer.files);
  else say("That was no file. Save the picture first, and drop the file.", true);
});
start();
