// What the server's /info says of its model, and results in that model's own words.

import { Scale } from "./scale.js";
import { singular } from "./units.js";

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const listed = (texts) => new Intl.ListFormat("en-GB").format(texts);

export function percentage(chance) {
  if (chance < 0.01) return "under 1%";
  return chance > 0.99 ? "over 99%" : `${Math.round(100 * chance)}%`;
}

export class Model {
  constructor(info) {
    const { subject, label, unit, classes, provenance } = info.bundle;
    this.info = info;
    this.scale = new Scale(info.ranks);
    this.named = classes.length > 0;
    this.label = label?.replaceAll("_", " ") ?? (this.named ? "class" : "rank");
    this.unit = unit;
    this.hasChances = Boolean(info.bundle.probabilities_of);
    this.ofPictures = subject === "pictures";
    // An older bundle does not say what it ranks, but ages have geometric windows and no class names.
    const likeAges = provenance.task?.scale.geometric && !this.named;
    this.ofFaces = subject ? subject === "faces" : Boolean(provenance.settings?.faces || likeAges);
    this.thing = this.ofFaces ? "face" : "picture";
  }

  // "25", or "Mild".
  name(rank) {
    return this.info.bundle.classes[rank] ?? String(rank);
  }

  // As it stands in a sentence.
  quoted(rank) {
    return this.named ? `“${this.name(rank)}”` : this.name(rank);
  }

  unitOf(number) {
    return Math.abs(number) === 1 ? singular(this.unit) : this.unit;
  }

  // "25 years", or "Mild".
  amount(rank) {
    if (this.named || !this.unit) return this.name(rank);
    return `${rank} ${this.unitOf(rank)}`;
  }

  // A value that need not be a rank: "25.4", or "“Mild”, leaning to “Severe”".
  estimate(value) {
    const [rank, place] = [this.scale.round(value), this.scale.place(value)];
    if (this.named) {
      const off = place - this.scale.place(rank);
      const next = Math.abs(off) > 0.15 ? this.scale.ranks[this.scale.place(rank) + Math.sign(off)] : undefined;
      return this.quoted(rank) + (next === undefined ? "" : ` (leaning to ${this.quoted(next)})`);
    }
    const step = this.scale.value(place + 0.5) - this.scale.value(place - 0.5);
    const digits = Math.max(0, 1 - Math.floor(Math.log10(step) + 1e-6));
    const shown = Number(value.toFixed(digits));
    // 25.47 has the rank 25, and "25.5" would have 26. So it is shown as "25.4".
    return (shown + Math.sign(rank - this.scale.round(shown)) / 10 ** digits).toFixed(digits);
  }

  headline(row) {
    if (this.named) return this.name(row.rank);
    return this.unit ? `About ${this.amount(row.rank)}` : `${capital(this.label)}: about ${row.rank}`;
  }

  // "9 times in 10 between 14 and 36", or nothing for a model without intervals.
  interval(row) {
    if (!row.interval) return "";
    const [low, high] = row.interval.map((end) => this.quoted(end));
    const range = this.named ? `from ${low} to ${high}` : `between ${low} and ${high}`;
    const isOne = row.interval[0] === row.interval[1];
    // How often an interval holds was measured on familiar pictures.
    if (row.unfamiliar) return isOne ? "" : `perhaps ${range}`;
    const coverage = this.info.bundle.interval_coverage;
    const whole = [10, 20].find((each) => Math.abs(coverage * each - Math.round(coverage * each)) < 1e-6) ?? 100;
    return `${Math.floor(coverage * whole + 1e-6)} times in ${whole} ${isOne ? "exactly that" : range}`;
  }

  sentence(row) {
    return [this.headline(row), this.interval(row)].filter(Boolean).join("; ");
  }

  get span() {
    const [low, high] = this.info.bundle.ranks;
    return `from ${this.quoted(low)} to ${this.named ? this.quoted(high) : this.amount(high)}`;
  }
}
