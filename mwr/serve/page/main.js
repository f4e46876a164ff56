// What the visitor does. One activity runs at a time, and the next one ends it.

import { openCamera, snapshot } from "./camera.js";
import { $ } from "./dom.js";
import { rankLive } from "./live.js";
import { connect, connected, rankFile } from "./ranking.js";
import { addProblem, addShot, clearResults, hasShots } from "./results.js";
import { useKey } from "./server.js";
import { stage } from "./stage.js";
import { explained, fail, isFilesFault, say } from "./status.js";

let activity = new AbortController();
let given = [];

function begin(shown) {
  activity.abort();
  activity = new AbortController();
  $("camera-controls").hidden = true;
  $("camera").disabled = false;
  clearResults();
  stage(shown);
  return activity.signal;
}

async function start() {
  const signal = begin("empty");
  given = [];
  try {
    await connect(signal);
    say("Choose, drop or paste a picture to begin.");
  } catch (error) {
    if (!signal.aborted) fail(error, "The model's description did not load", start);
  }
}

function rank(files) {
  if (!files.length) return;
  given = [...files];
  rankAll(given.map((file) => ({ file })));
}

// An entry keeps its `shots`, or the `error` that is its file's fault. Trying again ranks only the rest.
async function rankAll(entries) {
  const signal = begin("waiting");
  for (const [at, entry] of entries.entries()) {
    const { name } = entry.file;
    say(`Looking at ${name}${entries.length > 1 ? `, ${at + 1} of ${entries.length}` : ""}…`);
    try {
      if (!entry.error) entry.shots ??= await rankFile(entry.file, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!isFilesFault(error)) {
        if (!hasShots()) stage("empty");
        return fail(error, `No answer for ${name}`, () => rankAll(entries));
      }
      entry.error = error;
    }
    if (signal.aborted) return;
    for (const shot of entry.shots ?? []) addShot(shot, entries.length === 1 && entry.shots.length === 1);
    if (entry.error && entries.length > 1) addProblem(name, `No answer: ${explained(entry.error)}`);
  }
  if (!hasShots()) stage("empty");
  say(summary(entries), !hasShots());
}

function summary(entries) {
  const shots = entries.flatMap((entry) => entry.shots ?? []);
  const failed = entries.filter((entry) => entry.error);
  if (failed.length && entries.length === 1) return `No answer for ${failed[0].file.name}: ${explained(failed[0].error)}`;
  if (failed.length) return `${failed.length} of the ${entries.length} files got no answer. The list below says why.`;
  if (shots.length > 1) return `${shots.length} pictures. Choose one from the list below.`;
  const [{ name, rows, model }] = shots;
  if (!rows.length) return `No face was found in ${name}. Choose another picture, or turn off “Find faces” to use all of it.`;
  return rows.length > 1 ? `${rows.length} faces. Choose one to see more.` : `${model.sentence(rows[0])}.`;
}

async function useCamera(facing) {
  const signal = begin("waiting");
  $("camera").disabled = true;
  given = [];
  say("Opening the camera…");
  let camera;
  try {
    facing ??= (await connected(signal)).ofFaces ? "user" : "environment";
    camera = await openCamera(facing, signal);
  } catch (error) {
    if (signal.aborted) return;
    begin("empty");
    if (error.name === "NotAllowedError") return say("The camera is not allowed. Allow it in your browser, or choose a picture.", true);
    return fail(error, "The camera did not open", () => useCamera(facing));
  }
  camera.track.onended = () => {
    begin("empty");
    fail(new Error("it was unplugged, or another app took it"), "The camera has stopped", () => useCamera(facing));
  };
  $("camera-controls").hidden = false;
  $("switch").hidden = !camera.several;
  $("switch").onclick = () => useCamera(facing === "user" ? "environment" : "user");
  offerLive(signal);
}

function offerLive(cameraSignal) {
  stage("preview");
  clearResults();
  say("Take a photo, or try “Live”.");
  $("live").ariaPressed = "false";
  $("live").onclick = () => goLive(cameraSignal);
}

async function goLive(cameraSignal) {
  const live = new AbortController();
  const signal = AbortSignal.any([cameraSignal, live.signal]);
  $("live").ariaPressed = "true";
  $("live").onclick = () => {
    live.abort();
    offerLive(cameraSignal);
  };
  say("Live: answers follow the camera.");
  try {
    await rankLive(signal);
  } catch (error) {
    if (signal.aborted) return;
    offerLive(cameraSignal);
    fail(error, "The live answers have stopped", () => goLive(cameraSignal));
  }
}

async function takePhoto() {
  const taken = snapshot("the camera's photo");
  const signal = begin("waiting");
  const { file } = await taken;
  if (!signal.aborted) rank([file]);
}

// The second click of a double click would undo the first, or land on a button that has moved there.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation(), true);
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  rank($("file").files);
  $("file").value = "";
};
$("find").onchange = () => rank(given);
$("camera").onclick = () => useCamera();
$("shutter").onclick = takePhoto;
$("close").onclick = start;
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  useKey($("key").value.trim());
  $("key-form").hidden = true;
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
