// The resize that the weights were trained on, which is Pillow's. With sharp's own, pixels differ
// by a grey level or so, and that can move the rank of a walk that does not settle.
const cubic = (x) => (x < 1 ? 1.5 * x ** 3 - 2.5 * x ** 2 + 1 : -0.5 * (x - 1) * (x - 2) ** 2);
const FILTERS = {
  bilinear: { radius: 1, weight: (x) => 1 - x },
  bicubic: { radius: 2, weight: cubic },
};
const ONE = 2 ** 22; // Pillow rounds its weights to this many steps.

// The middle `span` pixels of each RGB row become `size` pixels, and the rows become columns.
export function resizeAndTurn(pixels, width, span, size, filter) {
  if (!FILTERS[filter]) throw new Error(`this example cannot resize with the model's ${filter} filter`);
  const { radius, weight } = FILTERS[filter];
  const height = pixels.length / 3 / width;
  const [start, end] = [(width - span) / 2, (width + span) / 2].map(Math.fround);
  const step = Math.fround(end - start) / size;
  const stretch = Math.max(1, step);
  const turned = new Uint8ClampedArray(size * height * 3);
  for (let column = 0; column < size; column++) {
    const centre = start + (column + 0.5) * step;
    const first = Math.max(0, Math.round(centre - radius * stretch));
    const length = Math.min(width, Math.round(centre + radius * stretch)) - first;
    const raw = Array.from({ length }, (_, n) => weight(Math.abs(first + n + 0.5 - centre) / stretch));
    const total = raw.reduce((sum, each) => sum + each);
    const weights = raw.map((each) => Math.round((each / total) * ONE));
    for (let row = 0; row < height; row++) {
      for (let channel = 0; channel < 3; channel++) {
        const at = (row * width + first) * 3 + channel;
        const sum = weights.reduce((sum, each, n) => sum + each * pixels[at + 3 * n], 0);
        turned[(column * height + row) * 3 + channel] = Math.round(sum / ONE);
      }
    }
  }
  return new Uint8Array(turned.buffer);
}
