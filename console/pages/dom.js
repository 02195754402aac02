// Builds elements. Text is only ever added as text, so no name can become markup.

export function el(tag, attributes = {}, ...children) {
  const isDrawn = tag === "svg" || tag === "rect";
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);
export const card = (title, ...children) => el("section", { class: "card" }, title && el("h2", {}, title), children);
export const empty = (...text) => el("p", { class: "empty" }, text);
export const faint = (...text) => el("span", { class: "faint" }, text);
export const toned = (tone, ...text) => el("span", { class: tone }, text);

// Each is [label, value, tone].
export const figures = (...each) =>
  el("div", { class: "figures" }, each.map(([label, value, tone]) => el("div", {}, el("b", { class: tone }, value), el("span", {}, label))));

// `columns` maps each heading to what makes its cell. One that starts with > is over numbers.
export function table(columns, rows, ifNone) {
  if (!rows.length) return empty(ifNone);
  const entries = Object.entries(columns);
  const kind = (heading) => (heading.startsWith(">") ? "number" : null);
  return el(
    "table",
    {},
    el("thead", {}, el("tr", {}, entries.map(([heading]) => el("th", { class: kind(heading), scope: "col" }, heading.replace(/^>/, ""))))),
    el("tbody", {}, rows.map((row, n) => el("tr", {}, entries.map(([heading, cell]) => el("td", { class: kind(heading) }, cell(row, n)))))),
  );
}

// `options` are [value, text].
export function select(label, options, chosen, onChoice) {
  const listed = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const onchange = (event) => onChoice(event.target.value);
  const choices = listed.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  return el("label", {}, label, el("select", { id: label.replaceAll(" ", "-"), "aria-label": label, onchange }, choices));
}
