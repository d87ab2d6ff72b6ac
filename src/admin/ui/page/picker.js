// Which waiting call a key or a click is about. Only one that the operator picked, and can see, is ever decided.

import { toast } from "./dom.js";

/** A click or a key this soon after a call has moved was meant for something else. */
const SETTLE_MS = 500;
/** A key that approves must stand alone for this long, or it is the start of a word. */
const ALONE_MS = 300;
/** After a key that means nothing here, all keys are typing until there is a pause this long. */
const TYPING_MS = 1500;

/** @typedef {{article: HTMLElement, actions: Record<string, HTMLButtonElement>}} Card */

/**
 * @param {HTMLElement} page
 * @param {Map<string, Card>} cards In the order shown.
 */
export function picker(page, cards) {
  /** @type {WeakMap<Card, {top: number, since: number}>} */
  const places = new WeakMap();
  let picked = "";
  let typingUntil = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let approving;

  /** @param {string} id Empty for none. */
  function pick(id) {
    picked = id;
    for (const [key, { article }] of cards) article.classList.toggle("selected", key === id);
  }

  /** Notes each call that has moved on the page. Scrolling is the operator's own doing, and does not count. */
  function track() {
    for (const card of cards.values()) {
      const top = card.article.isConnected ? Math.round(card.article.getBoundingClientRect().top + scrollY) : -1;
      if (places.get(card)?.top !== top) places.set(card, { top, since: performance.now() });
    }
  }

  /** @param {string} id */
  function mayClick(id) {
    track();
    const card = cards.get(id);
    // The keyboard can press a button that has been scrolled away.
    const buttons = card?.article.querySelector("footer")?.getBoundingClientRect();
    if (!card || !(isInView(card.article) || (buttons && buttons.top < innerHeight && buttons.bottom > 0)))
      return false;

    const since = places.get(card)?.since ?? performance.now();
    if (performance.now() - since > SETTLE_MS) return true;
    toast("That call has only just moved here, so nothing was decided.");
    return false;
  }

  function takeAsTyping() {
    if (performance.now() > typingUntil) toast("Nothing was decided. Pick a call with j or k, then press one key.");
    typingUntil = performance.now() + TYPING_MS;
    pick("");
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  }

  /** @param {number} step */
  function move(step) {
    const ids = [...cards.keys()];
    const at = ids.indexOf(picked);
    pick(ids[at < 0 ? 0 : at + step] ?? picked);
    cards.get(picked)?.article.scrollIntoView({ block: "nearest" });
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const isElsewhere = !page.isConnected || document.querySelector("dialog");
    if (isElsewhere || event.ctrlKey || event.metaKey || event.altKey || cards.size === 0) return;

    const interrupts = approving !== undefined;
    clearTimeout(approving);
    approving = undefined;

    if (event.key === "Tab") return pick("");
    const presses = [" ", "Enter"].includes(event.key);
    if (event.key.length > 1 && !presses) return;

    if (interrupts || performance.now() < typingUntil) {
      event.preventDefault();
      return takeAsTyping();
    }
    if (presses) return;

    event.preventDefault();
    if (event.key === "j" || event.key === "k") return move(event.key === "j" ? 1 : -1);

    const card = cards.get(picked);
    const action = card?.actions[event.key];
    if (!card || !action || event.repeat || !isInView(card.article)) return takeAsTyping();
    if (event.key === "n") return action.click();

    approving = setTimeout(() => {
      approving = undefined;
      if (cards.get(picked) === card) action.click();
    }, ALONE_MS);
  }

  addEventListener("keydown", onKey);
  return { pick, track, mayClick };
}

/**
 * Whether its command can be read, or it is so long that it fills most of the window.
 * @param {HTMLElement} article
 */
function isInView(article) {
  const line = article.querySelector(".line")?.getBoundingClientRect();
  const { top, bottom } = article.getBoundingClientRect();
  const fillsWindow = Math.min(bottom, innerHeight) - Math.max(top, 0) > innerHeight / 2;
  return fillsWindow || (line !== undefined && line.top >= 0 && line.bottom <= innerHeight);
}
