// Why an answer is not to be trusted, and what a person can do about it.

// By a result's `doubt`. Each is short, so that it fits one line on a phone.
const DOUBTS = {
  small: { cause: "too small", advice: "Step closer." },
  cut: { cause: "cut off", advice: "Show the whole face." },
  dark: { cause: "too dark", advice: "Add some light." },
  bright: { cause: "too bright", advice: "Avoid direct light." },
  turned: { cause: "turned away", advice: "Face the camera." },
  blurred: { cause: "blurred", advice: "Hold still." },
  faded: { cause: "washed out", advice: "Wipe the lens." },
  unusual: { cause: "unfamiliar", advice: "Try another view." },
};

// Nothing for a result that can be trusted.
export const doubtOf = (row) => (row?.unfamiliar ? (DOUBTS[row.doubt] ?? DOUBTS.unusual) : undefined);

export function warningOf(row) {
  const doubt = doubtOf(row);
  return doubt ? `Do not trust the answer: this ${row.box ? "face" : "picture"} is ${doubt.cause}. ${doubt.advice}` : "";
}

export function warningOfAll(rows) {
  if (rows.length === 1) return warningOf(rows[0]);
  const doubts = rows.map(doubtOf).filter(Boolean);
  const causes = [...new Set(doubts)].map(({ cause, advice }) => `${cause} (${advice.slice(0, -1).toLowerCase()})`);
  return doubts.length ? `Do not trust ${doubts.length} of the answers: ${causes.join(", ")}.` : "";
}
