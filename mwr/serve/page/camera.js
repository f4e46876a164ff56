// The camera's stream. At most one is open, and none outlives the signal that it was opened with.

import { $, element } from "./dom.js";

const video = $("preview");

// Also when a phone is turned.
video.onresize = () => video.videoWidth && $("view").style.setProperty("--aspect", video.videoWidth / video.videoHeight);

export async function openCamera(facingMode, signal) {
  if (!navigator.mediaDevices) throw new Error("a browser allows it only over HTTPS or on localhost");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode, width: { ideal: 1280 } } });
  const stop = () => stream.getTracks().forEach((track) => track.stop());
  // The browser may have asked for permission long after the visitor moved on.
  if (signal.aborted) stop();
  signal.throwIfAborted();
  signal.addEventListener("abort", () => {
    stop();
    video.srcObject = null;
  });
  video.srcObject = stream;
  await video.play();
  const devices = await navigator.mediaDevices.enumerateDevices();
  signal.throwIfAborted();
  return { track: stream.getVideoTracks()[0], several: devices.filter((each) => each.kind === "videoinput").length > 1 };
}

// It waits while the tab is hidden.
export const nextFrame = () => new Promise((resolve) => video.requestVideoFrameCallback(resolve));

// The pixels are taken at once, so the camera can be closed before the promise is kept.
export async function snapshot(name) {
  const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  return { canvas, file: new File([blob], name) };
}
