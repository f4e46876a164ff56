// The page's states: empty, waiting, a result or an error.

import { element, percent } from "./dom.js";
import { request, useKey } from "./server.js";
import { intervalText, rankName, walk } from "./walk.js";

const $ = (id) => document.getElementById(id);
const ADVICE = { 413: "Choose a smaller picture.", 422: "Choose another picture, such as a JPEG or a PNG." };
let info;
let current;
let latest = 0;

function say(text, error = false) {
  $("status").textContent = text;
  $("status").className = error ? "error" : "";
}

function fail(error, what) {
  if (error.status === 401) {
    $("key-form").hidden = false;
    $("key").focus();
    return say("This server needs its API key. Enter it above.", true);
  }
  say(`${what}: ${error.message}. ${ADVICE[error.status] ?? ""}`, true);
}

function stage(shown) {
  for (const id of ["empty", "preview", "picture"]) $(id).hidden = id !== shown;
}

function clear() {
  for (const id of ["boxes", "results", "walk"]) $(id).replaceChildren();
  $("warning").hidden = true;
}

async function connect() {
  try {
    info = await (await request("info")).json();
  } catch (error) {
    return fail(error, "The model's description did not load");
  }
  const { ranks, provenance } = info.bundle;
  const range = ranks.map((rank) => rankName(info, rank)).join(" to ");
  $("model").textContent = `The model ${info.name} ranks from ${range}, on ${info.setup.backend} (${info.setup.device}).`;
  // An older bundle does not say what it ranks, but ages have geometric windows and no class names.
  const likeAges = provenance.task?.scale.geometric && !info.bundle.classes.length;
  $("faces").checked = info.bundle.subject ? info.bundle.subject === "faces" : Boolean(provenance.settings?.faces || likeAges);
  $("key-form").hidden = true;
  say("Choose, drop or paste a picture to begin.");
}

async function rank(file) {
  if (!file) return;
  const turn = ++latest;
  current = file;
  closeCamera();
  clear();
  if (!info) await connect();
  if (!info) return;
  URL.revokeObjectURL($("photo").src);
  $("photo").src = URL.createObjectURL(file);
  // The server reads more formats than a browser does.
  const visible = await $("photo").decode().then(() => true, () => false);
  if (turn !== latest) return;
  stage(visible ? "picture" : "empty");
  say(`Ranking ${file.name}…`);
  $("stage").ariaBusy = "true";
  try {
    if (file.size > info.limits.max_body) {
      const most = `it has more than the ${info.limits.max_body / 1e6} MB that this server takes`;
      throw Object.assign(new Error(most), { status: 413 });
    }
    const path = `predict?trace=true&${$("faces").checked ? "faces" : "aligned"}=true`;
    const { predictions } = await (await request(path, { method: "POST", body: file })).json();
    if (turn === latest) show(predictions, file.name, visible);
  } catch (error) {
    if (turn === latest) fail(error, `${file.name} was not ranked`);
  }
  if (turn === latest) $("stage").ariaBusy = "false";
}

function show(rows, name, visible) {
  if (rows[0].faces === 0) {
    return say(`No face was found in ${name}. Choose another picture, or turn off "Find faces" to rank all of it.`);
  }
  const count = rows[0].faces;
  const advice = count > 1 ? `${count} faces. Choose one to see its walk.` : "ranked.";
  say(`${name}: ${advice}${visible ? "" : " This browser cannot show that kind of file."}`);
  const buttons = rows.map((row, at) => {
    const text = rankName(info, row.rank) + (row.interval ? ` (${intervalText(info, row)})` : "");
    const onclick = () => choose(at);
    const title = `${row.box ? `Face ${at + 1}` : "Rank"}: ${text}${row.unfamiliar ? ", unfamiliar" : ""}`;
    const own = [element("button", { onclick }, title)];
    $("results").append(own[0]);
    if (row.box && visible) {
      own.push(place(element("button", { onclick, tabIndex: -1, ariaHidden: "true" }, element("span", {}, text)), row.box));
      $("boxes").append(own[1]);
    }
    return own;
  });

  function choose(chosen) {
    buttons.forEach((own, at) => own.forEach((each) => (each.ariaPressed = String(at === chosen))));
    const row = rows[chosen];
    $("walk").replaceChildren(...walk(info, row));
    $("warning").hidden = !row.unfamiliar;
    $("warning").textContent =
      "This is unfamiliar to the model: it is unlike the images that it learnt from, so do not trust its rank." +
      (row.box ? "" : ' If it is a photo of people, turn on "Find faces".');
  }
  choose(0);
}

function place(node, [x, y, width, height]) {
  const { naturalWidth: across, naturalHeight: down } = $("photo");
  Object.assign(node.style, {
    left: percent(x / across),
    top: percent(y / down),
    width: percent(width / across),
    height: percent(height / down),
  });
  return node;
}

async function useCamera() {
  const preview = $("preview");
  if (preview.srcObject) {
    const canvas = element("canvas", { width: preview.videoWidth, height: preview.videoHeight });
    canvas.getContext("2d").drawImage(preview, 0, 0);
    return canvas.toBlob((blob) => blob && rank(new File([blob], "The camera's photo")), "image/jpeg", 0.95);
  }
  if (!navigator.mediaDevices) {
    return say("A browser opens its camera only over HTTPS or on localhost. Choose a picture instead.", true);
  }
  try {
    preview.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
    await preview.play();
  } catch (error) {
    closeCamera();
    return say(`The camera did not open (${error.message}). Allow it in your browser, or choose a picture.`, true);
  }
  latest++;
  clear();
  stage("preview");
  $("camera").textContent = "Take the photo";
  $("cancel").hidden = false;
  say("Look at the camera, and take the photo.");
}

function closeCamera() {
  if (!$("preview").srcObject) return;
  $("preview").srcObject.getTracks().forEach((track) => track.stop());
  $("preview").srcObject = null;
  $("camera").textContent = "Use the camera";
  $("cancel").hidden = true;
  stage("empty");
  say("Choose, drop or paste a picture.");
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  rank($("file").files[0]);
  $("file").value = "";
};
$("camera").onclick = useCamera;
$("cancel").onclick = closeCamera;
$("faces").onchange = () => $("preview").srcObject || rank(current);
$("key-form").onsubmit = async (event) => {
  event.preventDefault();
  useKey($("key").value.trim());
  info = undefined;
  await connect();
  if (info) rank(current);
  else if (!$("key-form").hidden) say("The server did not accept that key. Check it, and try again.", true);
};
document.addEventListener("paste", (event) => rank(event.clipboardData.files[0]));
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  $("stage").className = "over";
});
document.addEventListener("dragleave", () => ($("stage").className = ""));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  $("stage").className = "";
  if (event.dataTransfer.files.length) rank(event.dataTransfer.files[0]);
  else say("That was no file. Save the picture first, and drop the file.", true);
});
connect();
