import { describe, expect, test } from "vitest";
import { gate } from "../support/api.ts";
import { card, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { clusterOf } from "../support/cluster.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { reader, script, workflow } from "../support/workflows.ts";

describe.runIf(hasChromium())("workflows in a browser", () => {
  const open = useBrowser();

  test("the graph follows the steps, and each leads to its job", async () => {
    const door = gate();
    const cluster = await clusterOf({ pi: { allowedPaths: [`${door.directory}:rw`] } });
    const id = await cluster.api.submit(
      workflow([
        script("split", "console.log(process.env.N)", { Matrix: { N: [1, 2] } }),
        wasmJob(SHELL, ["await gate/go"], { Name: "wait", DependsOn: "split", task: door.task }),
        script("check", "process.exit(1)", { DependsOn: "split" }),
        reader("merge", { Job: "split" }, { DependsOn: "wait" }),
      ]),
    );
    const page = await open(cluster, `/jobs/${id}`);
    const boxes = () => page.locator(".steps text.toned").allTextContents();
    await expect.poll(boxes).toEqual(["Completed, 2 of 2", "Running", "Failed", "Waiting"]);
    expect(await page.locator(".steps path").count()).toBe(4);
    door.open();
    await expect.poll(boxes).toEqual(["Completed, 2 of 2", "Completed", "Failed", "Completed"]);
    await textOf(card(page, "Logs")).toContain("/in/N=2/0/stdout: 2");

    await page.locator(".steps a").last().click();
    await textOf(page.locator("h1")).toContain("report@merge.1");
    await textOf((await open(cluster, "/jobs")).locator("tbody")).toContain("workflow · 4 steps");
  });
});
