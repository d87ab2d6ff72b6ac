// The audit log: newest first, live, and read a page at a time.

import { api, request } from "./api.js";
import { attempt, badge, button, empty, fill, h, heading, input, lines, select, visible } from "./dom.js";

/** @import {Row, Rows} from "./api.js" */

const DECISIONS = /** @type {const} */ ({ allow: "allowed", approve: "approved", deny: "denied", refuse: "refused" });
const OUTCOMES = [
  "done",
  "refused",
  "waiting",
  "denied",
  "timed-out",
  "truncated",
  "not-started",
  "unknown",
  "cancelled",
];
/** Past this many, rows leave at the other end, so that the page stays light. */
const MAX_ROWS = 1000;
const numbers = new Intl.NumberFormat();

export function activityPage() {
  const [chart, chain, list, end] = [h("section", "card chart"), h("span", ""), h("div", "rows"), h("div", "end")];
  const any = (/** @type {string} */ name, /** @type {string[]} */ values) =>
    select(name, [["", `Any ${name}`], ...values]);
  const text = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    input(name, { type: "search", placeholder, ariaLabel: placeholder });
  const since = select("since", [
    ["", "Any time"],
    ["1h", "Last hour"],
    ["24h", "Last day"],
    ["7d", "Last week"],
  ]);
  const filters = h(
    "form",
    "filters",
    text("search", "Search"),
    text("host", "Host"),
    text("profile", "Profile"),
    any("decision", Object.keys(DECISIONS)),
    any("outcome", OUTCOMES),
    since,
  );
  const query = () =>
    new URLSearchParams(
      [...new FormData(filters)].map(([key, value]) => [key, String(value)]).filter(([, value]) => value),
    );
  const save = (/** @type {string} */ format) => button(format.toUpperCase(), () => download(query(), format));
  const element = h(
    "div",
    "",
    heading("Activity", "Every call and every operator action.", chain, save("csv"), save("jsonl")),
    chart,
    filters,
    list,
    end,
  );
  /** @type {WeakMap<Element, Row>} */
  const records = new WeakMap();
  // An answer that comes after the filters have changed is for another turn, and is dropped.
  let [turn, newest, typing, drawn, isLive] = [0, -1, 0, "", true];

  const rowsOf = (/** @type {Rows} */ page) =>
    page.records.map((record) => {
      const row = rowOf(record);
      records.set(row, record);
      return row;
    });

  /** @param {boolean} more */
  function showEnd(more) {
    const none = list.childElementCount === 0 && empty("No records", "Nothing in the log matches.");
    fill(
      end,
      none,
      more && button("Older", () => load(list.lastElementChild)),
      !isLive && button("Back to the newest", () => load(null)),
    );
  }

  /** @param {Element | null} below The row to go on from, or none to start again. */
  async function load(below) {
    const mine = ++turn;
    /** @type {Rows} */
    const page = await api(`GET /audit?${query()}${below ? `&before=${records.get(below)?.seq}` : ""}`);
    if (mine !== turn) return;
    if (!below) [newest, isLive] = [page.newest, true];
    fill(list, below ? [...list.children] : [], rowsOf(page));
    for (; list.childElementCount > MAX_ROWS; isLive = false) list.firstElementChild?.remove();
    showEnd(page.more);
  }

  async function follow() {
    const [mine, after] = [turn, newest];
    /** @type {Rows} */
    const page = await api(`GET /audit?${query()}&after=${after}`);
    if (mine !== turn || after !== newest) return;
    newest = page.newest;
    if (page.records.length === 0) return;
    if (page.more || list.childElementCount > MAX_ROWS) return load(null);
    const ids = new Set(page.records.map((record) => record.id).filter(Boolean));
    for (const row of [...list.children].filter((row) => ids.has(records.get(row)?.id))) row.remove();
    list.prepend(...rowsOf(page));
    end.querySelector(".empty")?.remove();
  }

  async function verify() {
    fill(chain, badge("checking the chain…"));
    /** @type {{verified: boolean, message: string}} */
    const { verified, message } = await api("GET /audit/verify");
    const label = verified ? `Chain verified at ${new Date().toLocaleTimeString([], { timeStyle: "short" })}` : message;
    fill(chain, Object.assign(button(label, verify, `chain ${verified ? "good" : "bad"}`), { title: message }));
  }

  async function refresh() {
    if (!chain.firstChild) attempt(verify);
    /** @type {[Record<string, Record<string, number>>, unknown]} */
    const [hours] = await Promise.all([api("GET /audit/summary"), newest < 0 ? load(null) : isLive && follow()]);
    if (drawn !== JSON.stringify(hours)) fill(chart, chartOf(hours));
    drawn = JSON.stringify(hours);
  }

  filters.onsubmit = (event) => event.preventDefault();
  filters.oninput = () => {
    clearTimeout(typing);
    turn++;
    typing = setTimeout(() => attempt(() => load(null)), 250);
  };
  return { element, refresh };
}

/** @param {Record<string, Record<string, number>>} hours */
function chartOf(hours) {
  const sum = (/** @type {number[]} */ counts) => counts.reduce((all, count) => all + count, 0);
  const most = Math.max(1, ...Object.values(hours).map((counts) => sum(Object.values(counts))));
  const kinds = Object.entries(DECISIONS);
  const bars = Object.entries(hours).map(([hour, counts]) => {
    const time = new Date(`${hour}:00Z`).toLocaleTimeString([], { timeStyle: "short" });
    const parts = kinds
      .filter(([key]) => counts[key])
      .map(([key]) => {
        const part = h("i", key);
        part.style.height = `${(100 * (counts[key] ?? 0)) / most}%`;
        return part;
      });
    return h("div", { title: `${time}: ${kinds.map(([key, name]) => `${counts[key]} ${name}`).join(", ")}` }, parts);
  });
  const total = (/** @type {string} */ key) =>
    numbers.format(sum(Object.values(hours).map((counts) => counts[key] ?? 0)));
  return [
    h(
      "div",
      "totals",
      kinds.map(([key, name]) => h("div", "", h("strong", "", total(key)), h("span", "", h("i", key), name))),
    ),
    h(
      "div",
      "plot",
      h("div", "bars", bars),
      h("div", "axis faint", h("span", "", "24 hours ago"), h("span", "", "now")),
    ),
  ];
}

/** @param {Row} record */
export function rowOf(record) {
  const { outcome, exit } = record;
  /** @type {Record<string, string>} */
  const tones = { done: exit ? "" : "good", refused: "bad", denied: "bad", waiting: "write" };
  const name = outcome === "done" && exit ? `exit ${exit}` : record.event === "start" ? "no end yet" : outcome;
  const time = new Date(record.time);
  const isToday = time.toDateString() === new Date().toDateString();
  const summary = h(
    "summary",
    "",
    h("time", "faint", isToday ? time.toLocaleTimeString([], { hour12: false }) : time.toLocaleDateString()),
    name ? badge(name, tones[outcome ?? ""] ?? "warn") : badge(record.event, record.event === "alarm" ? "bad" : ""),
    h("span", "who", visible(record.host ? `${record.profile} on ${record.host}` : record.profile)),
    h("code", "", visible(record.line.slice(0, 300))),
  );
  const row = h("details", "row", summary);
  row.ontoggle = () => {
    const facts = Object.entries(record).filter(
      ([key, value]) => !["v", "prev", "event"].includes(key) && (value || key === "exit"),
    );
    fill(
      row,
      summary,
      row.open &&
        h(
          "dl",
          "",
          facts.flatMap(([key, value]) => [
            h("dt", "", key.replace("_", " ")),
            h("dd", "", key === "reason" ? lines(String(value)) : visible(String(value))),
          ]),
        ),
    );
  };
  return row;
}

/**
 * @param {URLSearchParams} query
 * @param {string} format
 */
async function download(query, format) {
  const href = URL.createObjectURL(await (await request(`GET /audit/export?${query}&format=${format}`)).blob());
  h("a", { href, download: `corvid-audit.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
