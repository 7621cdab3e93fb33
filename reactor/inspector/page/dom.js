// Describing elements, and patching the document to match, so that focus, scroll and typing survive a redraw.
// A string only ever becomes a text node: nothing here parses markup.

const SVG = new Set(["svg", "path", "rect", "circle", "g", "title"]);

/** `h("a.chip", {href}, ...children)`. `key` tells elements apart, and `placed` is given a new element. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object && !rest[0].tag ? rest.shift() : {};
  const props = { ...given, class: [...classes, given.class].filter(Boolean).join(" ") || null };
  return { tag: tag || "div", props, children: flat(rest) };
}

export function patch(parent, children) {
  const wanted = flat([children]);
  const keyed = new Map([...parent.childNodes].filter((node) => node.props?.key).map((node) => [node.props.key, node]));
  const plain = [...parent.childNodes].filter((node) => !node.props?.key);
  const kept = wanted.map((child) => {
    const old = child.props?.key ? keyed.get(child.props.key) : plain.shift();
    keyed.delete(child.props?.key);
    return old && fits(old, child) ? old : create(child);
  });
  const staying = new Set(kept);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  let next = parent.firstChild;
  kept.forEach((node, index) => {
    const fresh = !node.parentNode;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, wanted[index]);
    if (fresh) node.props?.placed?.(node);
  });
}

function flat(children) {
  const shown = children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
  return shown.map((child) => (child.tag ? child : String(child)));
}

function fits(node, child) {
  return child.tag ? node.localName === child.tag : node.nodeType === Node.TEXT_NODE;
}

function create(child) {
  if (!child.tag) return document.createTextNode(child);
  const { tag } = child;
  return SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(node, child) {
  if (!child.tag) {
    if (node.data !== child) node.data = child;
    return;
  }
  const [old, props] = [node.props ?? {}, child.props];
  node.props = props;
  for (const name of new Set([...Object.keys(old), ...Object.keys(props)])) {
    if (name !== "value" && name !== "checked" && old[name] !== props[name]) set(node, name, props[name]);
  }
  if (child.tag !== "textarea") patch(node, child.children);
  if ("value" in props && node.value !== String(props.value)) node.value = props.value;
  if ("checked" in props) node.checked = props.checked;
}

function set(node, name, value) {
  if (name === "key" || name === "placed") return;
  // A button that is really disabled loses the focus, as Next page would on the last one.
  if (name === "disabled" && node.localName === "button") set(node, "aria-disabled", Boolean(value));
  else if (name.startsWith("on")) node[name] = value ?? null;
  else if (name === "style")
    node.style.cssText = value ?? ""; // the policy refuses it as an attribute
  else if (value === null || value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}

addEventListener(
  "click",
  (event) => {
    if (!event.target.closest?.("[aria-disabled]")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
