// Line charts of what this tab has sampled since the view was opened.
import { h } from "./dom.js";

const [WIDTH, HEIGHT] = [600, 140];
const FEWEST_STEPS = 10;
export const MOST_SAMPLES = 150;

/** @param {string} tag
 * @param {Record<string, string>} attributes */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @param {string} title
 * @param {Record<string, number[]>} series Oldest first. */
export function chart(title, series) {
  const lines = Object.entries(series);
  const peak = Math.ceil(Math.max(1, ...lines.flatMap(([, values]) => values)));
  const plot = svg("svg", {
    viewBox: `0 -4 ${WIDTH} ${HEIGHT + 8}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  for (const y of [0, HEIGHT / 2, HEIGHT]) plot.append(svg("path", { class: "grid", d: `M0 ${y}H${WIDTH}` }));
  lines.forEach(([, values], n) => {
    const step = WIDTH / Math.max(FEWEST_STEPS, values.length - 1);
    const points = values.map((value, i) => `${WIDTH - step * (values.length - 1 - i)},${HEIGHT * (1 - value / peak)}`);
    plot.append(svg("polyline", { class: `series-${n}`, points: [...points, ...points.slice(-1)].join(" ") }));
  });
  const legend = lines.map(([name, values], n) =>
    h("span", { class: `key series-${n}` }, `${name} `, h("b", {}, Number((values.at(-1) ?? 0).toFixed(1)))),
  );
  return h("figure", {}, h("figcaption", {}, h("strong", {}, title), legend), h("small", {}, peak), plot);
}
