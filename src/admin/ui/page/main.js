// The frame around every page: the tabs, the broker's state and the kill switch.

import { activityPage } from "./activity.js";
import { api, takeToken } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { attempt, button, byId, dialog, empty, fill, h, reason } from "./dom.js";
import { hostsPage } from "./hosts.js";
import { proposalsPage } from "./proposals.js";

/** @import {Page, Pending, Status} from "./api.js" */

const REFRESH_MS = 2000;

const approvals = approvalsPage(() => show("Approvals"));
/** @type {Record<string, Page>} */
const pages = { Approvals: approvals, Hosts: hostsPage(), Activity: activityPage(), Proposals: proposalsPage() };
const tabs = Object.keys(pages).map((name) => {
  const count = h("span", "count");
  return { name, count, element: button([name, count], () => show(name)) };
});
let current = "";
let halted = false;

/** @param {string} name */
function show(name) {
  current = name;
  for (const tab of tabs) tab.element.ariaCurrent = tab.name === name ? "page" : null;
  fill(byId("page"), pages[name]?.element);
  refresh();
}

async function refresh() {
  try {
    /** @type {Status} */
    const status = await api("GET /status");
    showStatus(status);
    await pages[current]?.refresh();
  } catch (error) {
    fill(byId("state"), "offline").className = "state bad";
    fill(byId("banner"), h("div", "bad", reason(error)));
  }
}

/** @param {Status} status */
function showStatus(status) {
  halted = status.halted;
  /** @type {Record<string, number>} */
  const counts = { Approvals: status.waiting, Proposals: status.proposals };
  for (const tab of tabs) fill(tab.count, counts[tab.name] || "");
  document.title = `${status.waiting ? `(${status.waiting}) ` : ""}corvid-ssh`;
  fill(byId("state"), halted ? "halted" : `${status.running} running`).className = `state ${halted ? "bad" : "good"}`;
  Object.assign(fill(byId("halt"), halted ? "Resume" : "Halt all"), {
    hidden: false,
    className: halted ? "" : "danger",
  });
  fill(
    byId("banner"),
    halted && h("div", "bad", "Halted. Every call is refused until you resume."),
    status.unapplied_edits &&
      h("div", "warn", "The policy's files have edits that are not applied: corvid-admin apply"),
  );
}

/** The broker answers as soon as anything that waits has changed. A hidden tab's timers are slowed, and this is not. */
async function watch() {
  for (let since = ""; ; ) {
    try {
      /** @type {{revision: number, calls: Pending[]}} */
      const { revision, calls } = await api(`GET /approvals${since}`);
      since = `?revision=${revision}`;
      approvals.update(calls);
      refresh();
    } catch {
      since = "";
      approvals.update([]);
      await new Promise((resume) => setTimeout(resume, REFRESH_MS));
    }
  }
}

/** Stopping takes one click, and starting again is confirmed. */
byId("halt").onclick = () => {
  if (!halted) return attempt(() => api("POST /halt").then(refresh));
  const about = h("p", "", "Agents can make calls again. What was stopped or waiting does not come back.");
  return dialog("Resume?", [about], "Resume", () => api("DELETE /halt").then(refresh));
};

function start() {
  if (!takeToken()) {
    const about = "Its token is kept only in this tab's memory, so a reload forgets it.";
    return fill(byId("page"), empty("Open the link that corvid-admin ui printed", about));
  }
  if (current) return refresh();
  fill(
    byId("tabs"),
    tabs.map((tab) => tab.element),
  );
  show("Approvals");
  watch();
  return setInterval(() => document.hidden || refresh(), REFRESH_MS);
}

addEventListener("hashchange", start);
start();
