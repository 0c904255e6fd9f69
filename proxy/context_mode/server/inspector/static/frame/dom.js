// The one builder of elements. A string given to it is always text, never markup.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.button", { href, onclick }, "Open")`. The attributes are optional; null and false are passed over. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS(SVG, tag), selector, rest);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  return fill(element, rest);
}
