import { describe, expect, test } from "vitest";
import { button, card, confirm, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { useCluster } from "../support/cluster.ts";
import { SHELL, wasmJob } from "../support/guests.ts";

describe.runIf(hasChromium())("queues in a browser", () => {
  const open = useBrowser();
  const cluster = useCluster({ name: "pi" });
  const sleeper = (CPU, job) =>
    wasmJob(SHELL, ["sleep 9999999"], { task: { Resources: { CPU } }, ...job });

  test("the tab appears with the first queue, and leads to shares and to a line that can be changed", async () => {
    const { api } = cluster;
    const page = await open(cluster, "/", { viewport: { width: 360, height: 700 } });
    await textOf(page.locator("main")).toContain("pi");
    await textOf(page.locator("nav")).toBe("Fleet Jobs Query Submit");
    await api.ok("PUT", "queues/team", { Weight: 3, Quota: { CPU: 8 } });
    await page.reload();
    await page.getByRole("link", { name: "Queues" }).click();
    await textOf(card(page, "All queues")).toContain("team 3 0 At most 8 CPU");
    for (const Name of ["runs", "x", "y"])
      await api.submit(sleeper(1.5, { Name, Queue: "team", JobSet: "all" }));
    await textOf(card(page, "Pool default")).toMatch(
      /team 75% used · fair share 100% .* 2 waiting .*Outside use .*Wants 2 more nodes/,
    );
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);

    await card(page, "All queues").getByRole("link", { name: "team" }).click();
    const line = () => textOf(card(page, "Waiting jobs").locator("tbody"));
    await line().toBe("1 x 0 Move 2 y 0 Move");
    const dialog = page.getByRole("dialog");
    await button(page, "Move").last().click();
    await button(dialog, "Move").click();
    await line().toBe("1 y 0 Move 2 x 0 Move");
    await button(page, "Move").last().click();
    await dialog.getByLabel("Where").selectOption("Priority");
    await dialog.getByRole("spinbutton").fill("7");
    await button(dialog, "Move").click();
    await line().toBe("1 x 7 Move 2 y 0 Move");

    await page.getByRole("link", { name: "y", exact: true }).click();
    await textOf(card(page, "Details")).toMatch(/Queue team Position 2 /);
    await api.ok("DELETE", "jobs/x");
    await textOf(card(page, "Details")).toMatch(/Position 1 /);
    await api.ok("DELETE", "job-sets/all");
  });

  test("a gang's page shows its members, and preempts it", async () => {
    const [task] = sleeper(0.1).Tasks;
    const Tasks = [
      { ...task, Name: "lead" },
      { ...task, Name: "worker", Count: 2 },
    ];
    const gang = { Type: "batch", Gang: {}, Preemptible: true, GracePeriod: "0s", Tasks };
    const page = await open(cluster, `/jobs/${await cluster.api.submit(gang)}`);
    await textOf(card(page, "Members")).toContain(
      "lead-0 pi Running worker-0 pi Running worker-1 pi Running",
    );
    await confirm(page, "Preempt", (dialog) => dialog.getByRole("textbox").fill("a demo"));
    await textOf(card(page, "Timeline")).toContain("a demo");
  });
});
