// What agents ask to have allowed, as the difference that accepting would make.

import { api } from "./api.js";
import { ago, button, dialog, diff, empty, field, fill, h, heading, input, lines, visible } from "./dom.js";
import { change, pinField } from "./hosts.js";

/** @import {Proposal} from "./api.js" */

export function proposalsPage() {
  const list = h("div", "calls");
  let shown = "";

  async function refresh() {
    /** @type {Proposal[]} */
    const proposals = await api("GET /proposals");
    if (shown === JSON.stringify(proposals)) return;
    shown = JSON.stringify(proposals);
    const none = empty(
      "No open proposals",
      "An agent that was refused can ask here for a command, a folder or a setting.",
    );
    fill(list, proposals.length ? proposals.map((proposal) => card(proposal, refresh)) : none);
  }
  return { element: h("div", "", heading("Proposals", "Nothing changes until you accept it."), list), refresh };
}

/**
 * @param {Proposal} proposal
 * @param {() => Promise<void>} refresh
 */
function card(proposal, refresh) {
  const { id, digest, servers } = proposal;
  const reach = () =>
    servers.length > 0 && h("p", "faint", `These servers will need the new role: ${servers.join(", ")}`);
  const accept = () =>
    dialog(
      "Accept this change?",
      [diff(proposal.diff.split("\n")), reach(), proposal.needs_pin && pinField()],
      "Accept",
      (value) => change(`POST /proposals/${id}/accept`, { digest, host_key: value("host_key") || null }, refresh),
    );
  const reject = () =>
    dialog(
      "Reject this proposal",
      [field("Reason", input("reason"), "Optional. The agent is told.")],
      "Reject",
      (value) => change(`POST /proposals/${id}/reject`, { reason: value("reason") || null }, refresh),
      "danger",
    );
  const who = h("div", "who", h("strong", "", proposal.profile), " for ", h("strong", "", proposal.host));
  const isClean = proposal.errors.length + proposal.warnings.length === 0;
  return h(
    "article",
    "card call",
    h("div", "top", who, h("span", "faint", ago(proposal.time))),
    h("blockquote", "", visible(proposal.reason)),
    proposal.diff && diff(proposal.diff.split("\n")),
    proposal.errors.map((error) => h("div", "note bad", lines(error))),
    proposal.warnings.map((warning) => h("div", "note warn", lines(warning))),
    isClean && h("p", "faint", "The policy check finds nothing. It cannot tell whether the agent should have this."),
    reach(),
    h(
      "footer",
      "",
      proposal.errors.length === 0 && button("Accept…", accept, "primary"),
      button("Reject…", reject),
      h("code", "faint", id),
    ),
  );
}
