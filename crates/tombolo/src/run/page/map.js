// This cluster on the left and its peers on the right, with an arrow for each way that requests go.

import { perSecond } from "./charts.js";
import { MARKS, shape } from "./dom.js";

const WIDTH = 420;
const BOX = { width: 140, height: 42 };
const ROW = 54;
const MAX_NAME = 15;

export function map([own, ...peers], links) {
  const height = ROW * Math.max(peers.length, 1);
  const from = { x: BOX.width + 1, y: height / 2 };
  const drawn = peers.flatMap((peer, at) => {
    const to = { x: WIDTH - BOX.width - 1, y: ROW * (at + 0.5) };
    return [...link(from, to, own, peer, links[peer.name] ?? {}), box(peer, to.x, to.y)];
  });
  const head = { id: "head", viewBox: "0 0 10 10", refX: 9, refY: 5, markerUnits: "userSpaceOnUse", markerWidth: 9, markerHeight: 9, orient: "auto" };
  return shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": "Traffic between clusters" },
    shape("marker", head, shape("path", { d: "M0 0 L10 5 L0 10 z" })),
    box(own, 1, from.y),
    ...drawn,
  );
}

function box({ name, health, state, problems }, x, y) {
  const short = name.length > MAX_NAME ? `${name.slice(0, MAX_NAME - 1)}…` : name;
  return shape(
    "g",
    { class: `cluster ${health}` },
    shape("title", {}, [name, ...problems].join("\n")),
    shape("rect", { x, y: y - BOX.height / 2, rx: 6, ...BOX }),
    shape("text", { x: x + 10, y: y - 3, class: "name" }, short),
    shape("text", { x: x + 10, y: y + 13, class: "state" }, `${MARKS[health]} ${state}`),
  );
}

function link(from, to, own, peer, { sent, received }) {
  if (!sent && !received) {
    return [shape("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y, class: `idle ${peer.health}` })];
  }
  const apart = sent && received ? 4 : 0;
  const arrow = (start, end, rate, side, words) =>
    shape(
      "g",
      { class: "flow" },
      shape("title", {}, `${words}: ${perSecond(rate)}`),
      shape("line", { x1: start.x, y1: start.y + side * apart, x2: end.x, y2: end.y + side * apart, "marker-end": "url(#head)" }),
      shape("text", { x: (from.x + 2 * to.x) / 3, y: (from.y + 2 * to.y) / 3 + 4 + side * (13 + apart) }, perSecond(rate)),
    );
  return [
    ...(sent ? [arrow(from, to, sent, -1, `${own.name} to ${peer.name}`)] : []),
    ...(received ? [arrow(to, from, received, 1, `${peer.name} to ${own.name}`)] : []),
  ];
}
