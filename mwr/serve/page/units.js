// A bundle names its unit in the plural, as free text.

// The first that fits is applied. Symbols such as "ms", and words such as "Celsius", fit none.
const SINGULARS = [
  [/\bfeet\b/, "foot"],
  [/\bteeth\b/, "tooth"],
  [/\bpeople\b/, "person"],
  [/leaves\b/, "leaf"],
  [/calories\b/, "calorie"],
  [/(?<=[a-z]{2})ies\b/, "y"],
  [/(?<=ch|sh|ss|x)es\b/, ""],
  [/(?<=[a-z]{2}[^\Wisu])s\b/i, ""],
];

export function singular(unit) {
  const rule = SINGULARS.find(([plural]) => plural.test(unit));
  return rule ? unit.replace(...rule) : unit;
}
