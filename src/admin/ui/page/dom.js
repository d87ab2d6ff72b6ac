// Building the page. Whatever comes from an agent or a server only ever becomes a text node.

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Partial<HTMLElementTagNameMap[K]>} properties A string is the class.
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  return fill(element, ...children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  const given = children.flat().filter((child) => child || child === 0);
  element.replaceChildren(...given.map((child) => (child instanceof Node ? child : String(child))));
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const DECEPTIVE = /([\p{C}\p{Default_Ignorable_Code_Point}\u2800]|[^\S ])/u;
/** @type {Record<string, string>} */
const NAMED = { "\n": "\\n", "\t": "\\t", "\r": "\\r" };

/**
 * Text with each character that could hide or reorder something shown as a marked escape.
 * @param {string} text
 */
export function visible(text) {
  const shown = (/** @type {string} */ part) => NAMED[part] ?? `\\u{${part.codePointAt(0)?.toString(16)}}`;
  return h(
    "bdi",
    { dir: "ltr" },
    text.split(DECEPTIVE).map((part, at) => (at % 2 ? h("mark", "", shown(part)) : part)),
  );
}

/**
 * @param {string} text
 * @param {string} [tone]
 */
export const badge = (text, tone = "") => h("span", `badge ${tone}`, visible(text));

/** @param {string[]} lines */
export function diff(lines) {
  /** @type {Record<string, string>} */
  const kinds = { "+": "added", "-": "removed", "@": "faint" };
  const kind = (/** @type {string} */ line, /** @type {number} */ at) =>
    [at, at - 1].some((start) => /^--- .*\n\+\+\+ .*\n@@ -/.test(lines.slice(start, start + 3).join("\n")))
      ? "faint"
      : kinds[line[0] ?? ""];
  return h(
    "pre",
    "diff",
    lines.map((line, at) => h("div", kind(line, at) ?? "", visible(line || " "))),
  );
}

/**
 * A button that is off while its action runs, and shows a failure.
 * @param {Child | Child[]} label
 * @param {() => unknown} action
 * @param {string} [className]
 */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", className }, label);
  element.onclick = async () => {
    element.disabled = true;
    await attempt(action);
    element.disabled = false;
  };
  return element;
}

/** @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(reason(error), "bad");
  }
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} text */
export const lines = (text) => text.split("\n").map((line) => h("div", "", visible(line)));

/**
 * @param {string} text
 * @param {string} [tone]
 */
export function toast(text, tone = "") {
  const element = h("div", `toast ${tone}`, lines(text));
  const toasts = byId("toasts");
  toasts.append(element);
  // Shown anew, it lies above any dialog.
  toasts.togglePopover(false);
  toasts.showPopover();
  setTimeout(() => element.remove(), tone ? 9000 : 4000);
}

/**
 * A modal form. It stays open, with the reason, if `submit` fails.
 * @param {string} title
 * @param {(Child | Child[])[]} body
 * @param {string} verb
 * @param {(value: (name: string) => string, all: FormData) => unknown} [submit] Without it, there is only a way out.
 * @param {string} [tone]
 */
export function dialog(title, body, verb, submit, tone = "primary") {
  const [failure, go] = [h("div", "note bad"), h("button", tone, verb)];
  const box = h("dialog", "");
  const cancel = submit && button("Cancel", () => box.close());
  const form = h(
    "form",
    { autocomplete: "off" },
    h("h2", "", visible(title)),
    ...body,
    failure,
    h("footer", "", cancel, go),
  );
  box.onclose = () => box.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const all = new FormData(form);
    go.disabled = true;
    try {
      await submit?.((name) => String(all.get(name) ?? ""), all);
      box.close();
    } catch (error) {
      fill(failure, lines(reason(error)));
    }
    go.disabled = false;
  };
  document.body.append(fill(box, form));
  box.showModal();
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) =>
  h("label", "field", h("span", "", label), control, hint && h("small", "", hint));

/**
 * @param {string} name
 * @param {Partial<HTMLInputElement>} [properties]
 */
export const input = (name, properties) =>
  h("input", { name, spellcheck: false, autocapitalize: "off", ...properties });

/**
 * @param {string} name
 * @param {(string | [string, string])[]} choices A value, or a value and its label.
 * @param {string} [chosen]
 */
export function select(name, choices, chosen) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  return h(
    "select",
    { name, ariaLabel: name },
    pairs.map(([value = "", label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/**
 * @param {string} title
 * @param {string} about
 * @param {...Child} actions
 */
export const heading = (title, about, ...actions) =>
  h("div", "heading", h("div", "", h("h1", "", title), h("p", "", about)), h("div", "actions", actions));

/**
 * @param {string} title
 * @param {string} about
 */
export const empty = (title, about) => h("div", "empty", h("strong", "", title), h("p", "", about));

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 60) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {string} time */
export const ago = (time) => `${span((Date.now() - Date.parse(time)) / 1000)} ago`;
