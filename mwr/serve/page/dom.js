// Strings become text nodes here, never markup, so a file's or a class's name stays text.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const percent = (share) => `${100 * share}%`;
