// What the camera's buttons do.

import { begin } from "./activity.js";
import { openCamera, snapshot } from "./camera.js";
import { $ } from "./dom.js";
import { rank, take } from "./files.js";
import { passFocus } from "./focus.js";
import { rankLive } from "./live.js";
import { connected } from "./ranking.js";
import { clearResults } from "./results.js";
import { stage } from "./stage.js";
import { fail, say } from "./status.js";

// `next` is the button that takes the focus.
export async function useCamera(facing, next = $("shutter")) {
  const signal = begin("waiting");
  take([]);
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
  $("switch").onclick = () => useCamera(facing === "user" ? "environment" : "user", $("switch"));
  offerLive(signal);
  passFocus($("sources"), next);
}

function setLiveButton(isOn, onclick) {
  Object.assign($("live"), { textContent: isOn ? "Stop live" : "Go live", className: isOn ? "on" : "", onclick });
}

function offerLive(cameraSignal) {
  stage("preview");
  clearResults();
  say("Take a photo, or go live.");
  setLiveButton(false, () => goLive(cameraSignal));
}

async function goLive(cameraSignal) {
  const live = new AbortController();
  const signal = AbortSignal.any([cameraSignal, live.signal]);
  const stop = () => {
    live.abort();
    offerLive(cameraSignal);
  };
  setLiveButton(true, stop);
  try {
    await rankLive(signal);
  } catch (error) {
    if (signal.aborted) return;
    stop();
    fail(error, "The live answers have stopped", () => goLive(cameraSignal));
  }
}

export async function takePhoto() {
  const taken = snapshot("the camera's photo");
  const signal = begin("waiting");
  const { file } = await taken;
  if (!signal.aborted) rank([file]);
}
