// The people before the camera, followed from frame to frame by their boxes.

const REMEMBERED_MS = 1500; // A face that is missed for no longer is still the same person.

// In widths of the face. A whole picture has no box, and is always where it was.
function distance(from, to) {
  if (!from || !to) return 0;
  const [x, y, width, height] = to.map((value, at) => value - from[at]);
  return Math.hypot(x + width / 2, y + height / 2, width) / from[2];
}

export class People {
  // In the order of their coming. Each has a `number`, its last `box`, and its `row` while it is in view.
  all = [];
  chosen;

  follow(rows) {
    const unclaimed = new Set(rows);
    const pairs = this.all.flatMap((person) => rows.map((row) => ({ person, row, apart: distance(person.box, row.box) })));
    this.dropRows();
    for (const { person, row, apart } of pairs.sort((a, b) => a.apart - b.apart)) {
      if (apart < 1 && !person.row && unclaimed.delete(row)) Object.assign(person, { row, box: row.box });
    }
    const now = performance.now();
    for (const person of this.all) person.missedAt = person.row ? undefined : (person.missedAt ?? now);
    this.all = this.all.filter((person) => person.row || now - person.missedAt < REMEMBERED_MS);
    for (const row of unclaimed) this.all.push({ number: this.#freeNumber(), row, box: row.box });
    for (const { row, number } of this.all) if (row) row.number = this.all.length > 1 ? number : undefined;
    if (!this.all.includes(this.chosen)) this.chosen = this.all[0];
  }

  dropRows() {
    for (const person of this.all) person.row = undefined;
  }

  #freeNumber() {
    let number = 1;
    while (this.all.some((person) => person.number === number)) number++;
    return number;
  }
}
