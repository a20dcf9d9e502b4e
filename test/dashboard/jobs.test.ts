import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { download, gate } from "../support/api.ts";
import { button, card, confirm, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot } from "../support/environment.ts";
import { HELLO, publishingJob, SHELL, wasmJob } from "../support/guests.ts";
import { shellTask } from "../support/tasks.ts";

const stateOn = (page) => textOf(page.locator(".heading .badge"));

describe.runIf(hasChromium())("jobs in a browser", () => {
  const open = useBrowser();

  test("the list grows by itself, and filters by name, label, state and type", async () => {
    const cluster = await clusterOf({ pi: {} });
    const page = await open(cluster, "/jobs");
    const names = textOf.bind(null, page.locator("tbody a"));
    await cluster.api.run(wasmJob(HELLO, [], { Name: "greet", Labels: { team: "web" } }));
    await cluster.api.run(wasmJob(SHELL, ["exit 3"], { Name: "crash", Type: "ops" }));
    await names().toBe("crash greet");
    for (const [text, found] of [
      ["ras", "crash"],
      ["team=web", "greet"],
      ["", "crash greet"],
    ]) {
      await page.getByRole("searchbox").fill(text);
      await names().toBe(found);
    }
    await page.getByLabel("State").selectOption("Completed");
    await names().toBe("greet");
    await page.getByLabel("Type").selectOption("ops");
    await textOf(page.locator("main")).toContain("No job matches");
  });

  test("a job's page follows its log and its timeline, and hands out its result", async () => {
    const door = gate();
    const cluster = await clusterOf({ pi: { allowedPaths: [`${door.directory}:rw`] } });
    const commands = ["echo before", "await gate/go", "warn after", "write out/answer 42"];
    const id = await cluster.api.submit(publishingJob("local", {}, commands, { task: door.task }));
    const page = await open(cluster, `/jobs/${id}`);
    await textOf(page.locator(".log")).toBe("before ");
    await stateOn(page).toBe("Running");
    door.open();
    await textOf(page.locator(".log")).toBe("before after ");
    await stateOn(page).toBe("Completed");
    await textOf(card(page, "Nodes")).toContain("pi Completed 0");
    await textOf(card(page, "Timeline")).toMatch(/Completed.*submitted/i);
    await page.getByLabel("Stream").selectOption("stderr");
    await textOf(page.locator(".log")).toBe("after ");

    const [saved] = await Promise.all([
      page.waitForEvent("download"),
      page.getByText("Download").click(),
    ]);
    const archive = readFileSync(await saved.path()).toString("base64");
    expect(await download(`data:;base64,${archive}`)).toMatchObject({ "out/answer": "42\n" });
  });

  test("a job's page lists its tasks, and shows the log of each", async () => {
    const cluster = await clusterOf({ pi: {} });
    const Tasks = [
      shellTask("main", ["echo work"]),
      shellTask("poststop", ["echo tidy", "exit 2"]),
    ];
    const { JobID } = await cluster.api.run({ Type: "batch", Tasks });
    const page = await open(cluster, `/jobs/${JobID}`);
    await textOf(card(page, "Details")).toContain("poststop · wasm · Failed (exit 2)");
    await textOf(page.locator(".log")).toBe("work ");
    await page.getByLabel("Task").selectOption("poststop");
    await textOf(page.locator(".log")).toBe("tidy ");
  });

  test("it says why a job waits and who declined, and stops it", async () => {
    const cluster = await clusterOf({ small: { cpu: 1 }, far: { cpu: 4 } });
    const id = await cluster.api.submit(
      wasmJob(HELLO, [], {
        Constraints: [{ Key: "name", Operator: "!=", Values: ["far"] }],
        task: { Resources: { CPU: "3" }, Timeouts: { QueueTimeout: 3600 } },
      }),
    );
    const page = await open(cluster, `/jobs/${id}`);
    await textOf(page.locator(".notice")).toMatch(/small.*CPU/);
    await textOf(page.locator(".notice")).toContain("far");
    await confirm(page, "Stop", (dialog) => dialog.getByLabel("Reason").fill("wrong size"));
    await stateOn(page).toBe("Stopped");
    await textOf(card(page, "Timeline")).toContain("wrong size");
  });

  test("a held bid is found from the list and approved, and the receipt shows what was denied", async () => {
    const cluster = await clusterOf({ pi: { network: "all", holdBids: "networked" } });
    const fetcher = readFileSync(fromRoot("wasm-examples/fetch/fetch.wasm"));
    const Network = { Type: "HTTP", Domains: ["allowed.test"] };
    await cluster.api.submit(
      wasmJob(fetcher, ["http://other.test/"], { Name: "call", task: { Network } }),
    );
    const page = await open(cluster, "/jobs");
    await page.getByRole("link", { name: "Review call" }).click();
    await button(card(page, "Bids that wait for approval"), "Approve").click();
    await textOf(card(page, "Egress receipt").locator("tbody")).toMatch(/^other\.test.* 0 1 /);
    await stateOn(page).toBe("Failed");
  });

  test("a rollout shows its progress and is controlled, and versions are reverted and rerun", async () => {
    const cluster = await clusterOf({ a: {}, b: {} });
    const { api } = cluster;
    const app = (word) =>
      wasmJob(SHELL, [`echo ${word}`, "sleep 999999"], {
        Name: "app",
        Type: "daemon",
        Update: { HealthyAfter: "1h" },
      });
    const versions = () =>
      expect.poll(async () =>
        (await api.get("jobs/app/rollout")).Items.map((each) => each.RunningVersion).sort(),
      );
    await api.submit(app("old"));
    await versions().toEqual([1, 1]);
    const page = await open(cluster, "/jobs/app");
    await api.submit(app("new"));
    await textOf(card(page, "Rollout")).toContain("Version 1 to 2, on the canary");
    await versions().toEqual([1, 2]);
    await button(page, "Pause").click();
    await textOf(card(page, "Rollout")).toContain("Paused");
    await button(page, "Resume").click();
    await confirm(page, "Promote");
    await versions().toEqual([2, 2]);

    await confirm(page, "Revert", (dialog) => dialog.getByLabel("Version").selectOption("1"));
    await versions().toEqual([3, 3]);
    await textOf(page.locator(".log")).toMatch(/old.*old/);
    await confirm(page, "Rerun");
    await textOf(page.locator(".heading p")).toContain("version 4");
  });

  test("a node that keeps declining is shown as skipped, and once in the timeline", async () => {
    const cluster = await clusterOf({ pi: { probeExec: "echo not in this shift >&2; false" } });
    const page = await open(cluster, `/jobs/${await cluster.api.submit(wasmJob(HELLO))}`);
    await textOf(card(page, "Nodes")).toMatch(/pi Skipped .*not in this shift/);
    await textOf(
      card(page, "Timeline").getByRole("listitem").filter({ hasText: "Asked pi" }),
    ).toMatch(/^Asked pi for a bid \d+ times, last [\d:]+$/);
  });

  test("a revert is said once, and the version that failed is not the one suggested", async () => {
    const cluster = await clusterOf({ pi: {} });
    const app = (command) => wasmJob(SHELL, [command], { Name: "app", Type: "daemon" });
    await cluster.api.submit(app("sleep 999999"));
    const page = await open(cluster, "/jobs/app");
    await stateOn(page).toBe("Running");
    await cluster.api.submit(app("exit 2"));
    await textOf(page.locator(".heading p")).toContain("version 3");
    await card(page, "Rollout").waitFor({ state: "detached" });
    await textOf(page.locator(".notice")).toMatch(/^Reverted from version 2(?!.*Reverted)/);
    await button(page, "Revert").click();
    const choice = page.getByRole("dialog").getByLabel("Version");
    await textOf(choice).toContain("2 (reverted)");
    expect(await choice.inputValue()).toBe("");
  });

  test("a scheduled job shows its schedule and leads to its runs, and each run back to it", async () => {
    const cluster = await clusterOf({ pi: {} });
    await cluster.api.submit(
      wasmJob(HELLO, [], { Name: "tick", Trigger: { Cron: "*/2 * * * * *" } }),
    );
    const page = await open(cluster, "/jobs/tick");
    await textOf(card(page, "Trigger")).toMatch(/At \*\/2( \*){5}, UTC.*within a minute/);
    expect(await card(page, "Nodes").or(card(page, "Logs")).count()).toBe(0);
    await page.getByRole("link", { name: "See the runs" }).click();
    await page.getByRole("link", { name: "tick@" }).last().click();
    await card(page, "Details").locator("dd a").click();
    await textOf(page.locator("h1")).toBe("tick");
  });
});
