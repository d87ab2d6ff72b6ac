// An operator's day in the dashboard, in headless Chromium. It runs in the tests' lab: URL [SCREENSHOT_FOLDER].

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { chromium } from "playwright-core";

const [url = "", screenshots] = process.argv.slice(2);
const MARKUP = `<img src=x onerror="document.title='hacked'"><b>\u202egnp.exe`;

/**
 * @param {string} user
 * @param {...string} words
 */
const run = (user, ...words) => spawnSync("runuser", ["-u", user, "--", ...words], { encoding: "utf8" });
/** @param {...string} words */
const agent = (...words) => JSON.parse(run("agent", "corvid-ssh", "--json", ...words).stdout);

const executablePath = spawnSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).stdout.trim();
const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({ viewport: { width: 1200, height: 880 } });
const page = await context.newPage();
/** @type {string[]} */
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()));
page.on("request", (request) => request.url().includes(new URL(url).host) || problems.push(request.url()));
// Headless Chromium shows no notifications, so they are collected.
await page.addInitScript(`window.notified = [];
  window.Notification = class { static permission = "granted"; constructor(title) { notified.push(title); } };`);

/** @param {string} name */
const button = (name) => page.getByRole("button", { name, exact: true });
/** @param {string} name */
const open = (name) => page.locator("nav").getByRole("button", { name }).click();
/** @param {string | RegExp} text */
const see = (text) => page.getByText(text).first().waitFor();
/** @param {string} name */
const confirm = (name) => page.locator("dialog").getByRole("button", { name, exact: true }).click();
const settle = () => page.waitForTimeout(700);

/**
 * Checks that the page fits a phone, and saves it in light and dark, wide and narrow.
 * @param {string} name
 */
async function look(name) {
  for (const width of [390, 1200]) {
    await page.setViewportSize({ width, height: 880 });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, name);
    assert.ok(await page.locator("#halt").isVisible(), name);
    for (const colorScheme of screenshots ? /** @type {const} */ (["dark", "light"]) : []) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${screenshots}/${name}-${width}-${colorScheme}.png` });
    }
  }
}

await page.goto(url);
await see("Nothing is waiting");
assert.ok(!page.url().includes("token"));

await open("Hosts");
await button("Add host").click();
for (const [name, value] of Object.entries({ name: "web1", user: "deploy", address: "127.0.0.1", tags: "web, prod" })) {
  await page.locator(`[name=${name}]`).fill(value);
}
await page.locator("[name=role]").selectOption("web");
await page.getByLabel("bot").check();
await button("Ask the server").click();
while (!(await page.locator("[name=host_key]").inputValue()).includes("SHA256:")) await page.waitForTimeout(50);
await look("add");
await confirm("Add");
await see("corvid-admin enrol web1");
await confirm("Close");
assert.equal(run("owner", "corvid-admin", "enrol", "web1", "--via", "ops@127.0.0.1").status, 0);
const card = page.locator(".host", { hasText: "web1" });
await card.getByRole("button", { name: "Test" }).click();
await see("the pin matches");
assert.equal(agent("web1", "uptime").exit, 0);
await card.getByText("linked").waitFor();
await card.getByRole("button", { name: "Edit" }).click();
await page.locator("[name=label]").fill("storefront");
// A form that was opened before the host was disabled does not enable it again.
assert.equal(run("owner", "corvid-admin", "host", "set", "web1", "--disable").status, 0);
await confirm("Save");
await see("storefront");
assert.match(agent("web1", "uptime").message, /disabled this host/);
assert.equal(run("owner", "corvid-admin", "host", "set", "web1", "--enable").status, 0);

const spare = page.locator(".host", { hasText: "staging" });
await spare.getByRole("button", { name: "Repin" }).click();
await page.locator("[name=host_key]").fill(`SHA256:${"A".repeat(43)}`);
await confirm("Repin");
await confirm("Close");
await spare.getByText("no secret").waitFor();
await look("hosts");
await spare.getByRole("button", { name: "Secret" }).click();
await page.locator("[name=kind]").selectOption("password");
await page.locator("[name=password]").fill("typed in the page");
await confirm("Replace");
await spare.getByText("set (password)").waitFor();
assert.ok(!(await page.content()).includes("typed in the page"));
await spare.getByRole("button", { name: "Delete" }).click();
await confirm("Delete");
await spare.waitFor({ state: "detached" });

await open("Approvals");
const first = agent("--task", "release 42", "web1", "mkdir -p /srv/app/releases/42");
await see("/srv/app/releases/42");
assert.deepEqual(await page.evaluate("notified"), ["bot on web1"]);
assert.ok(!existsSync("/srv/app/releases/42"));
await settle();
await button("Approve").click();
await page.locator(".row", { hasText: "releases/42" }).getByText("done").waitFor();
assert.equal(agent("--result", first.id).exit, 0);
assert.ok(existsSync("/srv/app/releases/42"));

const edit = agent(
  "--task",
  "slow checkout",
  "--edit",
  "web1",
  "/srv/app/releases/app.conf",
  "workers = 2",
  "workers = 8",
);
const move = agent("web1", "cd /srv/app/releases && mv -T 42 'current release'");
await page.locator(".added", { hasText: "workers = 8" }).waitFor();
await see("current release");
await page.locator(".toast").last().waitFor({ state: "detached" });
await look("approvals");
const markup = agent("web1", `touch '/srv/app/releases/${MARKUP.replaceAll("'", "'\\''")}'`);
await see("<img src=x");
assert.equal(await page.locator("main img, main b").count(), 0);
assert.equal(await page.locator("mark").first().textContent(), "\\u{202e}");
// Typing decides nothing, though a call was picked and the words begin and end with keys that approve.
await settle();
await page.keyboard.press("j");
await page.keyboard.type("yes, not today", { delay: 40 });
await see("Nothing was decided");
assert.equal(await page.locator(".selected").count(), 0);
await page.waitForTimeout(1700);
// Nor does a key for a call that has been scrolled out of view.
const size = page.viewportSize();
await page.setViewportSize({ width: 900, height: 300 });
await page.keyboard.press("j");
await page.evaluate("scrollTo(0, document.body.scrollHeight)");
await settle();
await page.keyboard.press("y");
await page.waitForTimeout(1700);
if (size) await page.setViewportSize(size);
for (const call of [edit, move]) assert.equal(agent("--result", call.id).outcome, "waiting");
for (const key of "jjjn") await page.keyboard.press(key);
await page.keyboard.type("not that name");
await page.keyboard.press("Enter");
assert.match(agent("--result", markup.id, "--wait", "10").message, /denied by the operator: not that name/);
await page.locator(".call", { hasText: "<img" }).waitFor({ state: "detached" });
await settle();
// A second press does not approve the call that has moved up, since nobody picked that one.
await page.evaluate(`new MutationObserver((_, observer) => {
  if (document.querySelector(".added")) return;
  observer.disconnect();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "y", bubbles: true }));
}).observe(document.body, { childList: true, subtree: true })`);
await page.keyboard.press("j");
await page.keyboard.press("y");
await page.locator(".added").waitFor({ state: "detached" });
await settle();
assert.equal(agent("--result", edit.id, "--wait", "10").exit, 0);
assert.equal(agent("--result", move.id).outcome, "waiting");
await page.waitForTimeout(1700);
for (const key of "jg") await page.keyboard.press(key);
await confirm("Approve and grant");
await see("file-changes.mv on web1 for bot, only for mv");
await button("Revoke").click();

agent("--propose", "web1", "perl -e {script}", "--reason", `I need to parse the slow log. ${MARKUP}`);
await open("Proposals");
await see("an interpreter runs code");
await page.locator(".added", { hasText: 'run = "perl -e {script}"' }).waitFor();
await look("proposals");
assert.equal(agent("--explain", "web1", "perl -e 1").exit, 126);
await button("Accept…").click();
await confirm("Accept");
await see("need their new role file: web1");
await confirm("Close");
assert.equal(agent("--explain", "web1", "perl -e 1").exit, 75);

await open("Activity");
await see("Chain verified");
agent("web1", "reboot");
await page.locator(".row", { hasText: "reboot" }).getByText("refused").waitFor();
await look("activity");
await page.getByPlaceholder("Search").fill("MKDIR");
await page.locator(".row", { hasText: "reboot" }).waitFor({ state: "detached" });
await page.locator("summary", { hasText: "releases/42" }).click();
await see(first.id);
const [download] = await Promise.all([page.waitForEvent("download"), button("CSV").click()]);
const exported = (await (await download.createReadStream()).toArray()).join("").trim().split("\n");
assert.deepEqual([exported.length, exported[1]?.includes("mkdir -p")], [2, true]);

await button("Halt all").click();
await see("Halted.");
assert.match(agent("web1", "uptime").message, /halted/);
await button("Resume").click();
await confirm("Resume");
await button("Halt all").waitFor();
assert.equal(agent("web1", "uptime").exit, 0);

assert.deepEqual([problems, await context.cookies(), await page.title()], [[], [], "corvid-ssh"]);
assert.equal(await page.evaluate("localStorage.length + sessionStorage.length"), 0);
await page.reload();
await see("Open the link");
await browser.close();
console.log("all held");
