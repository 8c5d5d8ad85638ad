// Everything from the server is put into the page as text, never as markup.

export const MARKS = { ok: "✓", degraded: "!", broken: "✗" };
export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Gives `parent` a child for each item. One whose key stays is the same node, and so keeps the keyboard's focus.
export function fill(parent, items, tag, keyOf, draw) {
  const known = new Map([...parent.children].map((node) => [node.dataset.key, node]));
  const nodes = items.map((item) => {
    const key = keyOf(item);
    const node = known.get(key) ?? document.createElement(tag);
    known.delete(key);
    node.dataset.key = key;
    draw(node, item);
    return node;
  });
  if (nodes.length === parent.children.length && nodes.every((node, at) => node === parent.children[at])) return;
  const focused = document.activeElement;
  parent.replaceChildren(...nodes);
  if (parent.contains(focused)) focused.focus({ preventScroll: true });
}
