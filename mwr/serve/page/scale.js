// A model's ranks on an axis. A place counts them from 0, and the walk takes its means in places.

export const mean = (numbers) => numbers.reduce((sum, each) => sum + each, 0) / numbers.length;

export class Scale {
  constructor(ranks) {
    this.ranks = ranks;
    this.last = ranks.length - 1;
    const step = (ranks[this.last] - ranks[0]) / this.last;
    this.even = ranks.every((rank, place) => Math.abs(rank - ranks[0] - place * step) < step / 1000);
  }

  place(value) {
    const low = Math.min(this.last - 1, Math.max(0, this.ranks.findLastIndex((rank) => rank <= value)));
    return low + (value - this.ranks[low]) / (this.ranks[low + 1] - this.ranks[low]);
  }

  value(place) {
    const low = Math.min(this.last - 1, Math.max(0, Math.floor(place)));
    return this.ranks[low] + (place - low) * (this.ranks[low + 1] - this.ranks[low]);
  }

  mean(values) {
    return this.value(mean(values.map((value) => this.place(value))));
  }

  // The nearest rank, halves upward.
  round(value) {
    return this.ranks[Math.min(this.last, Math.max(0, Math.floor(this.place(value) + 0.5 + 1e-9)))];
  }

  // A few round ranks between two places, to label an axis with.
  ticks(from, to) {
    const inside = this.ranks.filter((_, place) => from <= place && place <= to);
    const most = inside.some((rank) => String(rank).length > 3) ? 5 : 7;
    if (inside.length <= most) return inside;
    const least = (inside.at(-1) - inside[0]) / (most - 1);
    const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
    const round = inside.filter((rank) => Math.abs(rank / step - Math.round(rank / step)) < 1e-6);
    if (this.even && round.length > 1) return round;
    return inside.filter((_, at) => at % Math.ceil((inside.length - 1) / (most - 1)) === 0);
  }
}
