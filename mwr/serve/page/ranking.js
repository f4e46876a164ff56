// From a file to its shots. A shot is one picture with its results, and the model that gave them.

import { $ } from "./dom.js";
import { hide } from "./focus.js";
import { introduce } from "./heading.js";
import { Model } from "./model.js";
import { contentOf, failure, send } from "./server.js";

const SECONDS_TO_RANK = 30;
let model;

export async function connect(signal) {
  const known = model?.info.model;
  const info = await contentOf(await send("info", { signal }));
  signal.throwIfAborted();
  model = new Model(info);
  if (model.info.model !== known) introduce(model);
  hide($("key-form"));
  return model;
}

export const connected = async (signal) => model ?? connect(signal);

// The server may have come back with another bundle. What the old one said is then void.
const changed = () => failure("changed", "the server keeps changing its model", 1);

async function bytesOf(file, signal) {
  const known = (await connected(signal)).info.model;
  const fits = () => file.size <= model.info.limits.max_body;
  if (!fits() && (await connect(signal)).info.model !== known) throw changed();
  if (!fits()) {
    throw failure(413, `it has more than the ${model.info.limits.max_body / 1e6} MB that this server takes`);
  }
  return file.arrayBuffer().catch(() => {
    throw failure("unreadable", "it is a folder, or cannot be read");
  });
}

async function predict(body, wanted, signal) {
  const asked = model;
  const mode = $("find").checked ? "faces" : "aligned";
  const query = new URLSearchParams({ [mode]: true, probabilities: asked.hasChances, ...wanted });
  const seconds = asked.info.limits.timeout + SECONDS_TO_RANK;
  const reply = await send(`predict?${query}`, { body, signal, seconds });
  if (!reply.model || reply.model === asked.info.model) return { model: asked, ...(await contentOf(reply)) };
  await connect(signal);
  throw changed();
}

const centre = ({ box }) => (box ? box[0] + box[2] / 2 : 0);

// Where there are several, each gets a `number`.
function fromLeft(rows) {
  const ranked = rows.filter((row) => "rank" in row).sort((a, b) => centre(a) - centre(b));
  return ranked.length > 1 ? ranked.map((row, at) => ({ ...row, number: at + 1 })) : ranked;
}

// A browser can turn a picture another way than the server does, or not read it. So the server's is shown.
export async function rankFile(file, signal) {
  const reply = await predict(await bytesOf(file, signal), { trace: true, picture: true }, signal);
  const shots = reply.pictures.map(async ({ width, height, uri }, frame, all) => {
    const image = await new Promise((resolve, reject) => {
      const own = Object.assign(new Image(), { onload: () => resolve(own), onerror: reject, src: uri });
    });
    const rows = fromLeft(reply.predictions.filter((row) => (row.frame ?? 0) === frame));
    const name = all.length > 1 ? `${file.name} (${frame + 1} of ${all.length})` : file.name;
    return { model: reply.model, name, image, width, height, rows };
  });
  return Promise.all(shots);
}

export async function rankFrame({ canvas, file }, signal) {
  const reply = await predict(await bytesOf(file, signal), {}, signal);
  const { width, height } = canvas;
  return { model: reply.model, name: file.name, image: canvas, width, height, rows: fromLeft(reply.predictions) };
}
