// A card for each host, and the forms that change one.

import { api } from "./api.js";
import {
  ago,
  badge,
  button,
  dialog,
  empty,
  field,
  fill,
  h,
  heading,
  input,
  lines,
  select,
  toast,
  visible,
} from "./dom.js";

/** @import {Done, Host} from "./api.js" */

const SHOWN = 60;

export function hostsPage() {
  /** @type {Host[]} */
  let hosts = [];
  let shown = "";
  const grid = h("div", "");
  const search = input("filter", {
    type: "search",
    placeholder: "Filter hosts",
    ariaLabel: "Filter hosts",
    oninput: draw,
  });
  const add = button("Add host", () => edit(undefined, refresh), "primary");

  function draw() {
    const text = (/** @type {Host} */ host) => [host.name, host.label, host.address, host.role, ...host.tags].join(" ");
    const found = hosts.filter((host) => text(host).toLowerCase().includes(search.value.toLowerCase()));
    const next = JSON.stringify([found.length, found.slice(0, SHOWN), Math.floor(Date.now() / 60000)]);
    if (next === shown) return;
    shown = next;
    fill(
      grid,
      h(
        "div",
        "grid",
        found.slice(0, SHOWN).map((host) => card(host, refresh)),
      ),
      found.length > SHOWN && h("p", "faint", `${SHOWN} of ${found.length} are shown. Filter to find the others.`),
      found.length === 0 &&
        empty("No hosts", hosts.length ? "None matches the filter." : "Add one, and then enrol it."),
    );
  }

  async function refresh() {
    hosts = await api("GET /hosts");
    draw();
  }
  return { element: h("div", "", heading("Hosts", "The servers that agents may reach.", search, add), grid), refresh };
}

/**
 * @param {Host} host
 * @returns {[string, string]} What to say, and in what tone.
 */
function state(host) {
  if (host.disabled) return ["disabled", ""];
  if (host.credential === "detached") return ["no secret", "bad"];
  if (host.role_drift) return ["role differs", "warn"];
  return host.connected ? ["linked", "good"] : ["idle", ""];
}

/**
 * @param {Host} host
 * @param {() => Promise<void>} refresh
 */
function card(host, refresh) {
  const path = `/hosts/${host.name}`;
  const abi = host.landlock_abi === null ? "" : `, Landlock ABI ${host.landlock_abi}`;
  const facts = {
    Guard: host.plain ? badge("plain: no gate", "warn") : `gate${abi}`,
    Role: `${host.role}, ${host.safety}`,
    Profiles: host.agents.join(", ") || "none",
    Secret: host.credential === "detached" ? "not set" : `set (${host.credential})`,
    Latency: host.latency_ms === null ? "not measured" : `${host.latency_ms.toFixed(1)} ms`,
    "Last use": host.last_reached ? ago(host.last_reached) : "not since the broker started",
    Pin: h("code", "pin", host.host_key),
  };
  const remove = () => {
    const about = h("p", "", "Its calls are stopped, and its secret is deleted from the vault for good.");
    dialog(`Delete ${host.name}?`, [about], "Delete", () => change(`DELETE ${path}`, undefined, refresh), "danger");
  };
  const repin = async () => {
    const keep = h("label", "check", input("keep", { type: "checkbox" }), "Go on using its secret with the new key");
    const body = [h("p", "", "Pinned now: ", h("code", "", host.host_key)), pinField(() => host), keep];
    dialog(`Repin ${host.name}`, body, "Repin", (value) =>
      change(
        `PATCH ${path}`,
        { host_key: value("host_key"), credential: value("keep") ? { kind: "keep" } : null },
        refresh,
      ),
    );
  };
  const replace = async () => {
    const about = h(
      "p",
      "",
      "The present secret is replaced at once. To change a key with no gap: ",
      h("code", "", `corvid-admin host rotate ${host.name}`),
    );
    dialog(
      `Replace the secret of ${host.name}`,
      [about, await secretFields(host.credential === "detached")],
      "Replace",
      async (value) => {
        await change(`PATCH ${path}`, { credential: secretOf(value) }, refresh);
      },
    );
  };
  const actions = {
    Test: () => change(`POST ${path}/test`, undefined, refresh),
    Edit: () => edit(host, refresh),
    Repin: repin,
    Secret: replace,
    Delete: remove,
  };
  return h(
    "article",
    "card host",
    h(
      "div",
      "top",
      h("h2", "", host.name),
      host.label && h("span", "faint", visible(host.label)),
      badge(...state(host)),
    ),
    h("code", "faint", visible(`${host.user}@${host.address}:${host.port}${host.jump ? ` via ${host.jump}` : ""}`)),
    h(
      "dl",
      "",
      Object.entries(facts).flatMap(([name, value]) => [h("dt", "", name), h("dd", "", value)]),
    ),
    h(
      "div",
      "tags",
      host.tags.map((tag) => badge(tag)),
    ),
    h(
      "footer",
      "",
      Object.entries(actions).map(([label, action]) => button(label, action, "small")),
    ),
  );
}

/**
 * Sends a change. An answer that has next steps stays up until it is closed.
 * @param {string} route
 * @param {object | undefined} body
 * @param {() => Promise<void>} refresh
 */
export async function change(route, body, refresh) {
  /** @type {Done} */
  const { messages } = await api(route, body);
  if (messages.length > 1) dialog("Done", [h("pre", "steps", messages.flatMap(lines))], "Close");
  else toast(messages.join());
  await refresh();
}

/**
 * @param {Host | undefined} host
 * @param {() => Promise<void>} refresh
 */
async function edit(host, refresh) {
  /** @type {[object, {name: string}[]]} */
  const [roles, profiles] = await Promise.all([api("GET /roles"), api("GET /profiles")]);
  const address = input("address", { value: host?.address ?? "", required: true });
  const port = input("port", {
    type: "number",
    min: "1",
    max: "65535",
    value: String(host?.port ?? 22),
    required: true,
  });
  const jump = input("jump", { value: host?.jump ?? "" });
  const check = (/** @type {string} */ name, /** @type {string} */ label, checked = false, value = "on") =>
    h("label", "check", input(name, { type: "checkbox", value, checked }), label);
  const body = [
    h(
      "div",
      "pairs",
      !host && field("Name", input("name", { required: true })),
      field("User", input("user", { value: host?.user ?? "", required: true })),
      field("Address", address),
      field("Port", port),
      field("Role", select("role", Object.keys(roles), host?.role ?? "inspect")),
      field("Safety", select("safety", ["strict", "approve-writes", "free"], host?.safety ?? "approve-writes")),
      field("Label", input("label", { value: host?.label ?? "" })),
      field("Tags", input("tags", { value: host?.tags.join(", ") ?? "" })),
      field("Jump host", jump),
    ),
    !host && [
      pinField(() => ({ address: address.value, port: Number(port.value), jump: jump.value })),
      await secretFields(false),
    ],
    h(
      "fieldset",
      "",
      h("legend", "", "Profiles that see it"),
      profiles.map(({ name }) => check("agent", name, host?.agents.includes(name), name)),
    ),
    h("div", "", check("plain", "It has no gate", host?.plain), check("disabled", "Disabled", host?.disabled)),
    host && h("small", "", "A new address, port or user detaches the secret."),
  ];
  dialog(host ? `Edit ${host.name}` : "Add a host", body, host ? "Save" : "Add", (value, all) => {
    const [before, after] = [host?.agents ?? [], all.getAll("agent").map(String)];
    const settings = {
      ...Object.fromEntries(
        ["user", "address", "role", "safety", "label", "jump"].map((name) => [name, value(name).trim()]),
      ),
      port: Number(value("port")),
      tags: value("tags")
        .split(/[\s,]+/)
        .filter(Boolean),
      plain: value("plain") !== "",
      disabled: value("disabled") !== "",
      grant_to: after.filter((name) => !before.includes(name)),
      withdraw_from: before.filter((name) => !after.includes(name)),
    };
    if (host) return change(`PATCH /hosts/${host.name}`, changedFrom(host, settings), refresh);
    return change(
      "POST /hosts",
      { ...settings, name: value("name").trim(), host_key: value("host_key"), credential: secretOf(value) },
      refresh,
    );
  });
}

/**
 * Only what the operator changed in the form, since the host may have been changed elsewhere while it was open.
 * @param {Record<string, unknown>} host As the form showed it.
 * @param {Record<string, unknown>} settings
 */
function changedFrom(host, settings) {
  const differs = (/** @type {[string, unknown]} */ [name, value]) =>
    JSON.stringify(value) !== JSON.stringify(host[name] ?? "");
  return Object.fromEntries(Object.entries(settings).filter(differs));
}

/** @param {() => {address: string, port: number, jump: string | null}} [place] Where to ask, if that is known. */
export function pinField(place) {
  const key = input("host_key", { required: true, placeholder: "SHA256:…" });
  const ask = async () => {
    const { address, port, jump } = place?.() ?? {};
    /** @type {{host_key: string}} */
    const presented = await api("POST /probe", { address, port, jump });
    key.value = presented.host_key;
  };
  const hint = "Compare it with ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub on the server.";
  return field("Host key", h("div", "joined", key, place && button("Ask the server", ask)), hint);
}

/** @param {boolean} mayKeep */
async function secretFields(mayKeep) {
  /** @type {[string, string][]} */
  const kinds = [
    ["generate", "A new key, made in the vault"],
    ["key", "A private key"],
    ["password", "A password"],
  ];
  for (const name of Object.keys(await api("GET /credentials"))) kinds.push([`shared ${name}`, `Shared: ${name}`]);
  if (mayKeep) kinds.unshift(["keep", "The detached one, again"]);
  const [kind, more] = [select("kind", kinds), h("div", "stack")];
  const secret = (/** @type {string} */ name, required = false) =>
    input(name, { type: "password", autocomplete: "new-password", required });
  kind.onchange = () =>
    fill(
      more,
      kind.value === "password" && field("Password", secret("password", true)),
      kind.value === "key" && [
        field("Private key", h("textarea", { name: "private_key", rows: 4, required: true, spellcheck: false })),
        field("Its passphrase", secret("passphrase")),
      ],
    );
  return h("div", "stack", field("Secret", kind, "It is never shown again."), more);
}

/** @param {(name: string) => string} value */
function secretOf(value) {
  const [kind, name] = value("kind").split(" ");
  const given = ["password", "private_key", "passphrase"].filter(value).map((key) => [key, value(key)]);
  return { kind, name, ...Object.fromEntries(given) };
}
