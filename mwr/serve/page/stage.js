// The picture, with a box and a tag for each face.

import { $, element, withShares } from "./dom.js";
import { doubtOf } from "./doubts.js";

const REACH = 40; // How far from a box, in pixels, a tap still chooses it.

// One of "empty", "waiting", "photo" and "preview".
export function stage(shown) {
  for (const id of ["empty", "waiting", "photo", "preview"]) $(id).hidden = id !== shown;
  $("view").hidden = $("photo").hidden && $("preview").hidden;
  $("boxes").replaceChildren();
}

export const badge = (number) => element("b", { className: "number" }, number);

// `chosen` is a row, and `choose` is given one. With no shot there are no boxes.
export function drawBoxes(shot, chosen, choose) {
  const faces = shot?.rows.filter((row) => row.box) ?? [];
  const boxes = faces.map((row) => {
    const [x, y, width, height] = row.box;
    const tag = element(
      "span",
      { className: "tag" },
      row.number && badge(row.number),
      element("span", { className: "rank" }, shot.model.name(row.rank)),
      element("span", { className: "amount" }, shot.model.amount(row.rank)),
      doubtOf(row) && element("b", { className: "doubt" }, "?"),
    );
    const box = element("div", { className: "box" }, tag);
    box.classList.toggle("chosen", row === chosen);
    box.classList.toggle("unfamiliar", Boolean(row.unfamiliar));
    const [across, down] = [shot.width, shot.height];
    return withShares(box, { x: x / across, y: y / down, width: width / across, height: height / down });
  });
  $("boxes").replaceChildren(...boxes);
  $("boxes").onclick = (event) => {
    const at = tapped(boxes, event);
    if (at >= 0) choose(faces[at]);
  };
  fitTags();
}

// A finger is larger than a face in a crowd, so the nearest one is meant.
function tapped(boxes, { clientX, clientY }) {
  const point = new DOMRect(clientX, clientY);
  const tagged = boxes.findIndex((box) => overlap(box.firstChild.getBoundingClientRect(), point));
  if (tagged >= 0) return tagged;
  const distances = boxes.map((box) => {
    const { x, y, width, height } = box.getBoundingClientRect();
    const [across, down] = [Math.abs(x + width / 2 - clientX), Math.abs(y + height / 2 - clientY)];
    return across > width / 2 + REACH || down > height / 2 + REACH ? Infinity : Math.hypot(across, down);
  });
  const least = Math.min(...distances);
  return least < Infinity ? distances.indexOf(least) : -1;
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// Each tag moves inside the picture. Returns those that would cover an earlier one.
function covering(tags) {
  for (const tag of tags) tag.style.transform = "";
  const frame = $("boxes").getBoundingClientRect();
  const taken = [];
  const places = tags.map((tag) => tag.getBoundingClientRect());
  return tags.filter((tag, at) => {
    const { left, right, bottom, top, width, height } = places[at];
    const x = Math.max(0, frame.left - left) + Math.min(0, frame.right - right);
    const y = Math.min(0, frame.bottom - bottom);
    tag.style.transform = `translate(${x}px, ${y}px)`;
    const own = new DOMRect(left + x, top + y, width, height);
    if (width > frame.width || taken.some((other) => overlap(own, other))) return true;
    taken.push(own);
    return false;
  });
}

// Tags say as much as there is room for. The cards under the picture always say it all.
function fitTags() {
  const tags = [...$("boxes").querySelectorAll(".tag")];
  tags.sort((a, b) => b.parentNode.matches(".chosen") - a.parentNode.matches(".chosen"));
  for (const tag of tags) tag.hidden = false;
  let covered;
  for (const form of ["amounts", "ranks", "stacked", "numbers"]) {
    $("boxes").className = form;
    if (!(covered = covering(tags)).length) break;
  }
  for (const tag of covered) tag.hidden = true;
}

new ResizeObserver(fitTags).observe($("boxes"));

// A small square copy of a face, or of the whole picture.
export function likeness(shot, row) {
  const side = 128;
  const canvas = element("canvas", { className: "likeness", width: side, height: side });
  const [x, y, width, height] = row?.box ?? [0, 0, shot.width, shot.height];
  const zoom = side / (row?.box ? 1.2 * Math.max(width, height) : Math.min(width, height));
  const corner = [side / 2 - zoom * (x + width / 2), side / 2 - zoom * (y + height / 2)];
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(shot.image, ...corner, zoom * shot.width, zoom * shot.height);
  return canvas;
}
