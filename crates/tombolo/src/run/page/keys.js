// The keyboard's short cuts. Tab and Enter need none, as every card is a button.

import { byId } from "./dom.js";

const cardsOf = (column) => [...column.querySelectorAll(".card")];

// The card that an arrow leads to from this one.
function neighbour(card, key) {
  const columns = [...byId("columns").children].map(cardsOf).filter((cards) => cards.length > 0);
  const column = columns.findIndex((cards) => cards.includes(card));
  const row = columns[column].indexOf(card);
  const beside = (cards) => cards?.[Math.min(row, cards.length - 1)];
  return {
    ArrowUp: columns[column][row - 1],
    ArrowDown: columns[column][row + 1],
    ArrowLeft: beside(columns[column - 1]),
    ArrowRight: beside(columns[column + 1]),
  }[key];
}

export function listenToKeys(showAll) {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape") return showAll();
    let next;
    if (key === "/" && !target.matches("input, textarea")) next = byId("search");
    else if (key === "ArrowDown" && target.id === "search") next = cardsOf(document)[0];
    else if (target.matches(".card")) next = neighbour(target, key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}
