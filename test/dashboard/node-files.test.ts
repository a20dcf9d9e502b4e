import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { button, card, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { useCluster } from "../support/cluster.ts";
import { spoolOf } from "../support/spool.ts";

describe.runIf(hasChromium())("a node's files in a browser", () => {
  const open = useBrowser();
  const data = spoolOf({ "logs/<img src=x>&.log": "a line" });
  const cluster = useCluster({ name: "pi", allowedPaths: [`${data}:rw`] });

  test("are browsed, downloaded and uploaded", async () => {
    const page = await open(cluster, "/nodes/pi");
    const files = card(page, "Files");
    for (const name of ["Browse", `${data}/`, "logs/"]) await button(files, name).click();
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      button(files, "<img src=x>&.log").click(),
    ]);
    expect(readFileSync(await download.path(), "utf8")).toBe("a line");

    await button(files, "Upload").click();
    const file = { name: "new.conf", mimeType: "text/plain", buffer: Buffer.from("new") };
    await page.getByRole("dialog").getByLabel("File").setInputFiles(file);
    await button(page.getByRole("dialog"), "Upload").click();
    await textOf(files.locator("table")).toContain("new.conf");
    expect(readFileSync(join(data, "logs/new.conf"), "utf8")).toBe("new");
    await button(files, "Up").click();
    await textOf(files.locator("table")).toContain("logs/");
  });
});
