// Rate, errors and latency, each as its latest figure above a small chart.

import { element, shape } from "./dom.js";

const HEIGHT = 20;
const WIDTH = 100;

const digits = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });
export const perSecond = (rate) => `${digits.format(rate)}/s`;

function time(seconds) {
  // The first bucket ends there.
  if (seconds <= 0.001) return "< 1 ms";
  return seconds < 1 ? `${digits.format(seconds * 1000)} ms` : `${digits.format(seconds)} s`;
}

// `floor` is the least that the top of a chart stands for, so that noise stays flat.
const MEASURES = [
  { key: "rate", label: "requests", floor: 1, text: perSecond },
  { key: "errors", label: "5xx", floor: 0.1, text: (share) => `${digits.format(share * 100)}%` },
  { key: "latency", label: "p95", floor: 0.005, text: time },
];

export function charts(points) {
  return element("span", "charts", ...MEASURES.map((measure) => chart(points, measure)));
}

function chart(points, { key, label, floor, text }) {
  // One point alone would make no line.
  const values = (points.length > 1 ? points : [...points, ...points]).map((point) => point[key]);
  const top = Math.max(floor, ...values) * 1.1;
  const step = WIDTH / (values.length - 1);
  const line = values.map((value, at) => `${at * step},${HEIGHT - (HEIGHT * value) / top}`).join(" ");
  const picture = shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
    shape("polygon", { points: `0,${HEIGHT} ${line} ${WIDTH},${HEIGHT}` }),
    shape("polyline", { points: line }),
  );
  const latest = points.at(-1);
  const figure = key === "rate" || latest.rate > 0 ? text(latest[key]) : "–";
  const tone = values.some((value) => value > 0) ? key : "flat";
  return element("span", `chart ${tone}`, element("b", "", figure), " ", element("span", "kind", label), picture);
}
