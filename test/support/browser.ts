import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { available, outputOf } from "./environment.ts";

const executablePath = process.env.CHROMIUM_BIN ?? outputOf("which", "chromium");

export const hasChromium = () => available("Chromium", executablePath);

/**
 * One Chromium for a file's tests, and a function that opens a page in a fresh profile. A test fails if
 * its page throws, breaks its security policy or calls another origin. With `skipsPauses`, a page hardly
 * pauses after typing, before it reconnects, or before a button accepts presses.
 */
export function useBrowser({ skipsPauses = false } = {}) {
  const started = {};
  beforeAll(async () => {
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
    started.browser = await chromium.launch({ executablePath, args });
  });
  afterAll(() => started.browser?.close());

  return async function open({ api }, path = "/", options = {}) {
    const context = await started.browser.newContext({
      baseURL: api.url,
      locale: "en-GB",
      ...options,
    });
    context.setDefaultTimeout(60_000);
    if (skipsPauses) await context.addInitScript(shortenTimers);
    const page = await context.newPage();
    const faults = [];
    context.on("weberror", (fault) => faults.push(fault.error().message));
    context.on(
      "console",
      (line) => /Security Policy/.test(line.text()) && faults.push(line.text()),
    );
    context.on(
      "request",
      (sent) => sent.url().startsWith(`${api.url}/`) || faults.push(sent.url()),
    );
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(path);
    return page;
  };
}

/** Runs in the page. */
function shortenTimers() {
  const original = setTimeout;
  globalThis.setTimeout = (run, ms, ...rest) => original(run, ms <= 2000 ? ms / 20 : ms, ...rest);
}

export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (within, name) => within.getByRole("button", { name, exact: true });

/** What a user reads there, on one line, again and again until the matcher passes. */
export const textOf = (locator) =>
  expect.poll(async () => (await locator.allInnerTexts()).join(" ").replace(/\s+/g, " "));

/** Presses a button, and the one of the same name in the dialog that it opens. */
export async function confirm(page, name, fill = () => {}) {
  await button(page, name).click();
  const dialog = page.getByRole("dialog");
  await fill(dialog);
  await button(dialog, name).click();
}

export async function signIn(page, token) {
  await page.getByLabel("API token").fill(token);
  await page.keyboard.press("Enter");
}
