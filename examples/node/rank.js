// Print a line of JSON for each face in some photos. The model is a file from
// `mwr pack BUNDLE --faces`. With one from `--resize`, each picture gives one line.
//
//   npm install
//   node rank.js MODEL.onnx PHOTO...
import sharp from "sharp";

process.env.ORT_DISABLE_TELEMETRY ??= "1"; // Or ONNX Runtime reports to Microsoft.
const ort = await import("onnxruntime-node");

const [model, ...photos] = process.argv.slice(2);
if (!photos.length) fail("usage: node rank.js MODEL.onnx PHOTO...");
const session = await ort.InferenceSession.create(model);
if (session.inputNames[0] !== "photo") fail(`pack ${model} again, with --faces or --resize`);

function fail(message) {
  console.error(message);
  process.exit(2);
}

async function rank(path) {
  const upright = sharp(path, { autoOrient: true }).flatten({ background: "white" });
  const { data, info } = await upright.toColourspace("srgb").raw().toBuffer({ resolveWithObject: true });
  const photo = new ort.Tensor("uint8", data, [info.height, info.width, 3]);
  const { box, rank, value, interval, unfamiliar } = await session.run({ photo });
  // Each output has a row for each face, and its rows lie one after the other in `data`.
  const row = (tensor, n) => tensor && [...tensor.data.subarray(n * tensor.dims[1], (n + 1) * tensor.dims[1])];
  return Array.from(rank.data, (_, n) => ({
    box: row(box, n),
    rank: rank.data[n],
    value: value.data[n],
    interval: row(interval, n),
    unfamiliar: Boolean(unfamiliar.data[n]),
  }));
}

for (const source of photos) {
  try {
    const faces = await rank(source);
    if (!faces.length) console.error(`${source}: no face`);
    for (const face of faces) console.log(JSON.stringify({ source, ...face }));
  } catch (error) {
    console.error(`${source}: ${error.message}`);
    process.exitCode = 1;
  }
}
await session.release();
