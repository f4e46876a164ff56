// The visitor's files, ranked one after another.

import { begin } from "./activity.js";
import { $ } from "./dom.js";
import { warningOfAll } from "./doubts.js";
import { rankFile } from "./ranking.js";
import { addProblem, addShot, hasShots } from "./results.js";
import { stage } from "./stage.js";
import { explained, fail, isFilesFault, say } from "./status.js";

let given = [];

// With a model of faces, "Find faces" can be turned off only for the files at hand.
export function take(files) {
  const find = $("find");
  given = [...files];
  find.checked ||= find.defaultChecked;
  find.disabled = find.defaultChecked && !given.length;
}

export function rank(files) {
  if (!files.length) return;
  take(files);
  rankAfresh();
}

export function rankAfresh(restarts = 0) {
  if (given.length) rankAll(given.map((file) => ({ file })), restarts);
}

// An entry keeps its `shots`, or the `error` that is its file's fault. Trying again ranks only the rest.
async function rankAll(entries, restarts) {
  const signal = begin("waiting");
  for (const [at, entry] of entries.entries()) {
    const { name } = entry.file;
    say(`Looking at ${name}${entries.length > 1 ? `, ${at + 1} of ${entries.length}` : ""}…`);
    try {
      if (!entry.error) entry.shots ??= await rankFile(entry.file, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (error.cause === "changed") return restart(error, restarts);
      if (!isFilesFault(error)) {
        if (!hasShots()) stage("empty");
        return fail(error, `No answer for ${name}`, () => rankAll(entries, 0));
      }
      entry.error = error;
    }
    if (signal.aborted) return;
    for (const shot of entry.shots ?? []) addShot(shot, entries.length === 1 && entry.shots.length === 1);
    if (entry.error && entries.length > 1) addProblem(name, `No answer: ${explained(entry.error)}`);
  }
  if (!hasShots()) stage("empty");
  summarise(entries);
}

// One list never has the answers of two models.
function restart(error, restarts) {
  if (restarts < 2) return rankAfresh(restarts + 1);
  begin("empty");
  fail(error, "No answer", () => rankAfresh());
}

function summarise(entries) {
  const shots = entries.flatMap((entry) => entry.shots ?? []);
  const warning = warningOfAll(shots.flatMap((shot) => shot.rows));
  say(`${warning} ${outcome(entries, shots)}`.trim(), Boolean(warning) || !shots.length);
}

function outcome(entries, shots) {
  const failed = entries.filter((entry) => entry.error);
  if (failed.length && entries.length === 1) return `No answer for ${failed[0].file.name}: ${explained(failed[0].error)}`;
  if (failed.length) return `${failed.length} of the ${entries.length} files got no answer. The list below says why.`;
  if (shots.length > 1) return `${shots.length} pictures. Choose one from the list below.`;
  const [{ name, rows, model }] = shots;
  if (!rows.length) return `No face was found in ${name}. Choose another picture, or turn off “Find faces” to use all of this one.`;
  if (rows.length > 1) return `${rows.length} faces. Choose one to see more.`;
  return `${model.sentence(rows[0])}.${model.ofFaces && !rows[0].box ? " The whole picture was taken for a face." : ""}`;
}
