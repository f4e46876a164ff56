// What the page says of a model before there is any result.

import { $ } from "./dom.js";

export function introduce(model) {
  const { label, thing, info } = model;
  document.title = $("title").textContent = `Estimate the ${label} of a ${thing}`;
  $("model").textContent = `The model “${info.name}” answers ${model.span}.`;
  $("explanation").textContent =
    `The model makes a first guess from the most similar ${thing}s that it knows. It then compares yours with two ` +
    `references: examples whose ${label} is known, one below the guess and one above. That gives a better estimate. ` +
    "It goes on with two references around the new estimate, until the estimate settles.";
  $("footer").textContent = `Moving Window Regression, on ${info.setup.backend} (${info.setup.device})`;
  $("finding").hidden = model.ofPictures;
  $("finding").lastChild.textContent = model.ofPictures ? "" : "Find faces";
  $("find").checked = $("find").defaultChecked = model.ofFaces;
  $("terms").hidden = !info.bundle.terms;
  $("terms").textContent = info.bundle.terms ? `The model's terms: ${info.bundle.terms}` : "";
  // A phone turns its HEIC into JPEG for a page that does not ask for it.
  $("file").accept = `image/*,.tif,.tiff,.dcm${info.heic ? ",.heic,.heif" : ""}`;
}
