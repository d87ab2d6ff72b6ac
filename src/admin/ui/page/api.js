// The REST API. The token is kept in this module's memory and nowhere else.

/**
 * @typedef {{messages: string[]}} Done
 * @typedef {{halted: boolean, running: number, waiting: number, proposals: number, unapplied_edits: boolean}} Status
 * @typedef {{id: string, time: string, expires_in: number, profile: string, task: string | null, host: string,
 *   class: string, line: string, argv: string[][], template: string[], details: string[]}} Pending
 * @typedef {{id: string, host: string, template: string, only: string | null, profile: string | null,
 *   expires_in: number}} Grant
 * @typedef {{name: string, label: string | null, address: string, port: number, user: string, role: string,
 *   safety: string, tags: string[], plain: boolean, last_reached: string | null, host_key: string, jump: string | null,
 *   agents: string[], disabled: boolean, credential: string, public_key: string | null, connected: boolean,
 *   latency_ms: number | null, landlock_abi: number | null, role_drift: boolean | null}} Host
 * @typedef {{seq: number, time: string, event: string, id?: string, profile: string, task?: string, host?: string,
 *   line: string, template?: string[], class?: string, decision?: string, approved_by?: string, outcome?: string,
 *   exit?: number, reason?: string, confinement?: string, stdout_bytes: number, duration_ms: number}} Row
 * @typedef {{records: Row[], more: boolean, newest: number}} Rows
 * @typedef {{id: string, time: string, profile: string, host: string, reason: string, needs_pin: boolean, diff: string,
 *   digest: string, warnings: string[], errors: string[], servers: string[]}} Proposal
 * @typedef {{element: HTMLElement, refresh: () => Promise<void>}} Page
 */

let token = "";

/** Takes the token out of the address bar. True if there is one by now. */
export function takeToken() {
  token = new URLSearchParams(location.hash.slice(1)).get("token") ?? token;
  history.replaceState(null, "", location.pathname);
  return token !== "";
}

/**
 * @param {string} route A method and a path, such as "GET /hosts".
 * @param {object} [body]
 */
export async function request(route, body) {
  const [method, path] = route.split(" ");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`/v1${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("corvid-admin ui does not answer: start it again, and open its new link");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/**
 * @template T
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export const api = async (route, body) => (await request(route, body)).json();
