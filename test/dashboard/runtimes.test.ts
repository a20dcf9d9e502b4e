import { describe, test } from "vitest";
import { button, card, confirm, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { NODE, runtimes } from "../support/environment.ts";
import { SHELL } from "../support/guests.ts";
import { up } from "../support/processes.ts";

const OTHERS = runtimes().filter((runtime) => runtime !== NODE && runtime.executable);

describe.runIf(hasChromium() && OTHERS.length > 0)("the built command", () => {
  const open = useBrowser();

  test.each(OTHERS)(
    "on $name serves the page, takes its upload and streams to it",
    async (runtime) => {
      const page = await open(await up(["--name", "pi"], { runtime }));
      await textOf(page.locator(".node-card .row")).toBe("pi Idle");
      await page.getByRole("link", { name: "Submit" }).click();
      await textOf(page.locator("header .link")).toBe("Live");
      await page.locator("input[type=file]").setInputFiles({
        name: "say.wasm",
        mimeType: "application/wasm",
        buffer: Buffer.from(SHELL),
      });
      await textOf(card(page, "Dry run")).toContain("It would run");
      const editor = page.getByRole("textbox");
      await editor.fill((await editor.inputValue()).replace("[]", "[echo up, sleep 999999]"));
      await button(page, "Submit").click();
      await textOf(page.locator(".log")).toBe("up ");
      await confirm(page, "Stop");
      await textOf(page.locator(".heading .badge")).toBe("Stopped");
    },
  );
});
