// Calls that wait for the operator, the grants in force, and how the last decisions turned out.

import { rowOf } from "./activity.js";
import { api } from "./api.js";
import { badge, button, dialog, diff, empty, field, fill, h, heading, input, select, span, visible } from "./dom.js";
import { picker } from "./picker.js";

/** @import {Grant, Pending, Rows} from "./api.js" */

/** @type {[string, string][]} */
const GRANTS = [
  ["900", "15 minutes"],
  ["3600", "1 hour"],
  ["28800", "8 hours"],
];

/** @param {() => void} reveal Brings this page to the front. */
export function approvalsPage(reveal) {
  /** @type {Map<string, ReturnType<typeof card>>} */
  const cards = new Map();
  const [list, grants, recent] = [h("div", "calls"), h("section", ""), h("section", "")];
  const none = empty("Nothing is waiting", "A call that needs you appears here the moment that an agent makes it.");
  const notify = button("Notify me", () => Notification.requestPermission().then(refresh));
  const keys = h(
    "p",
    "keys",
    ["j k", "pick", "y", "approve", "g", "grant", "n", "deny"].map((text, at) => h(at % 2 ? "span" : "kbd", "", text)),
  );
  const element = h(
    "div",
    "",
    heading("Approvals", "What you approve runs once, exactly as it is shown.", notify),
    none,
    list,
    keys,
    grants,
    recent,
  );
  const picked = picker(element, cards);
  let shown = "";

  /** @param {Pending[]} calls */
  function update(calls) {
    for (const [id, { article }] of cards) {
      if (calls.some((call) => call.id === id)) continue;
      article.remove();
      cards.delete(id);
    }

    for (const call of calls.filter((call) => !cards.has(call.id))) {
      const made = card(call, () => picked.mayClick(call.id));
      made.article.onpointerdown = () => picked.pick(call.id);
      cards.set(call.id, made);
      list.append(made.article);
      announce(call, reveal);
    }

    none.hidden = cards.size > 0;
    keys.hidden = cards.size === 0;
    picked.track();
  }

  async function refresh() {
    notify.hidden = !("Notification" in window) || Notification.permission !== "default";
    picked.track();
    for (const { tick } of cards.values()) tick();
    /** @type {[Grant[], Rows, Rows]} */
    const [granted, ...decided] = await Promise.all([
      api("GET /grants"),
      api("GET /audit?since=1h&limit=5&decision=approve"),
      api("GET /audit?since=1h&limit=5&decision=deny"),
    ]);
    const rows = decided.flatMap((page) => page.records).sort((a, b) => b.seq - a.seq);
    fill(grants, granted.length > 0 && [h("h2", "", "Grants in force"), h("div", "rows", granted.map(grantRow))]);
    if (shown === rows.map((row) => row.seq).join()) return;
    shown = rows.map((row) => row.seq).join();
    fill(
      recent,
      rows.length > 0 && [h("h2", "", "Decided in the last hour"), h("div", "rows", rows.slice(0, 5).map(rowOf))],
    );
  }

  return { element, refresh, update };
}

/**
 * @param {Pending} call
 * @param {() => boolean} isSettled
 */
function card(call, isSettled) {
  const [path, expiry, ends] = [`POST /approvals/${call.id}`, h("span", "faint"), Date.now() + call.expires_in * 1000];
  const tick = () => fill(expiry, `expires in ${span((ends - Date.now()) / 1000)}`);
  const grant = () => {
    const about = h(
      "p",
      "",
      visible(`${call.profile} may then repeat this on ${call.host} without asking, with the same words and paths.`),
    );
    dialog("Approve and grant", [about, field("For", select("time", GRANTS))], "Approve and grant", (value) =>
      api(`${path}/approve`, { grant_seconds: Number(value("time")) }),
    );
  };
  const deny = () =>
    dialog(
      "Deny this call",
      [field("Reason", input("reason"), "Optional. The agent is told.")],
      "Deny",
      (value) => api(`${path}/deny`, { reason: value("reason") || null }),
      "danger",
    );
  /** @type {Record<string, HTMLButtonElement>} */
  const actions = {
    y: button("Approve", () => isSettled() && api(`${path}/approve`), "primary"),
    g: button("Grant…", () => isSettled() && grant()),
    n: button("Deny…", deny),
  };
  const isFile = call.template[0]?.startsWith("file.");
  const commands = call.argv.map((words, at) =>
    h(
      "div",
      "argv",
      words.map((word) => h("code", "", visible(word))),
      h("span", "faint", visible(call.template[at] ?? "")),
    ),
  );
  const who = h("div", "who", h("strong", "", visible(call.profile)), " on ", h("strong", "", visible(call.host)));
  const article = h(
    "article",
    "card call",
    h("div", "top", who, badge(call.class, call.class), call.task && badge(call.task), expiry),
    h("pre", "line", visible(isFile ? `${call.argv[0]?.[1]} ${call.argv[0]?.at(-1)}` : call.line)),
    commands,
    call.details.length > 0 && diff(call.details),
    h("footer", "", Object.values(actions), h("code", "faint", call.id)),
  );
  tick();
  return { article, actions, tick };
}

/** @param {Grant} grant */
function grantRow(grant) {
  const only = grant.only === null ? "" : `, only for ${grant.only}`;
  const covers = `${grant.template} on ${grant.host} for ${grant.profile ?? "every profile"}${only}`;
  const what = h("span", "", visible(covers));
  const revoke = button("Revoke", () => api(`DELETE /grants/${grant.id}`).then(() => row.remove()), "small");
  const row = h("div", "grant", what, h("span", "faint", `${span(grant.expires_in)} left`), revoke);
  return row;
}

/**
 * The line is left out, since a notification can show on a locked screen.
 * @param {Pending} call
 * @param {() => void} reveal
 */
function announce(call, reveal) {
  if (!("Notification" in window) || Notification.permission !== "granted") return;
  try {
    const body = `A ${call.class} call waits for you.`;
    new Notification(`${call.profile} on ${call.host}`, { body, tag: call.id, icon: "/icon.svg" }).onclick = () => {
      focus();
      reveal();
    };
  } catch {
    // Some phones show notifications only for a service worker.
  }
}
