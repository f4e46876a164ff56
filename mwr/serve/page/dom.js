// Strings become text nodes here, never markup, so a file's or a class's name stays text.

export const $ = (id) => document.getElementById(id);

// A child that is false, null or undefined is left out.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== false && child != null));
  return node;
}

// The style sheets read these as shares of a length, from 0 to 1.
export function withShares(node, shares) {
  for (const [name, share] of Object.entries(shares)) node.style.setProperty(`--${name}`, `${100 * share}%`);
  return node;
}
