import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { button, card, confirm, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { addCrowd } from "../support/crowd.mjs";
import { scratch } from "../support/environment.ts";
import { SHELL, wasmJob } from "../support/guests.ts";

function boardAt(degrees) {
  const systemRoot = scratch();
  const zone = join(systemRoot, "sys/class/thermal/thermal_zone0");
  mkdirSync(zone, { recursive: true });
  writeFileSync(join(zone, "temp"), String(degrees * 1000));
  return { systemRoot, temperatureMaxC: 80 };
}

describe.runIf(hasChromium())("the fleet in a browser", () => {
  const open = useBrowser();

  test("a node that has left shows how and in what state, and on its return that it had rebooted", async () => {
    const board = boardAt(71);
    const bootAs = (id) => {
      mkdirSync(join(board.systemRoot, "proc/sys/kernel/random"), { recursive: true });
      writeFileSync(join(board.systemRoot, "proc/sys/kernel/random/boot_id"), id);
      return board;
    };
    const cluster = await clusterOf({ pi: bootAs("first") });
    await expect.poll(async () => (await cluster.api.get("nodes/pi")).Node.Vitals).toBeDefined();
    const page = await open(cluster, "/nodes/pi");
    await cluster.nodes.pi.close();
    await textOf(card(page, "How it left")).toMatch(/Its agent was stopped.*71 °C/);
    await cluster.restart(cluster.nodes.pi, bootAs("second"));
    await textOf(card(page, "Last disconnection")).toContain("The device had rebooted");
  });

  test("nodes come, get busy and go without a reload, and can be searched by label", async () => {
    const cluster = await clusterOf({ oslo: { labels: { site: "oslo" } } });
    const page = await open(cluster);
    const nodes = page.locator(".node-card .row");
    await textOf(nodes).toBe("oslo Idle");
    await cluster.api.submit(wasmJob(SHELL, ["sleep 999999"]));
    await textOf(nodes).toBe("oslo Busy");
    const hot = await cluster.addAgent({ name: "rome", labels: { site: "rome" }, ...boardAt(91) });
    await textOf(nodes).toBe("oslo Busy rome Unhealthy");
    await hot.close();
    await textOf(nodes).toBe("oslo Busy rome Offline");

    await page.keyboard.press("/");
    await page.keyboard.type("site=rome");
    await textOf(nodes).toBe("rome Offline");
    await page.reload();
    await textOf(nodes).toBe("rome Offline");
    await page.getByRole("searchbox").fill("site in (");
    await textOf(page.getByRole("alert")).toContain("site in (");
  });

  test("a node's page shows its hardware, plots and executions, and approves, cordons and drains it", async () => {
    const cluster = await clusterOf({});
    const joinToken = () => cluster.joinToken({ approves: false });
    await cluster.startAgent({ name: "pi", joinToken, ...boardAt(47.5) });
    const page = await open(cluster, "/nodes/pi");
    const states = page.locator(".heading .badge");
    await textOf(states).toBe("Pending");
    await button(page, "Approve").click();
    await textOf(states).toBe("Healthy");
    await textOf(card(page, "Hardware")).toMatch(/Processor .*\d+ cores? Memory/);
    await page.getByRole("img", { name: "Temperature, from 47.5 °C" }).waitFor();
    await page.getByRole("img", { name: "Load, from" }).waitFor();
    await cluster.api.submit(wasmJob(SHELL, ["sleep 999999"], { Name: "camera", Type: "service" }));
    await textOf(card(page, "Executions")).toContain("camera Running");
    const unnamed = await cluster.api.submit(wasmJob(SHELL));
    await textOf(card(page, "Executions")).toContain(`${unnamed.slice(0, 10)} Completed`);

    await button(page, "Cordon").click();
    await textOf(states).toBe("Healthy Cordoned");
    await confirm(page, "Drain", (dialog) => dialog.getByLabel("Deadline").fill("soon"));
    await textOf(page.getByRole("dialog").getByRole("alert")).toContain("soon");
    await page.getByLabel("Deadline").fill("1ms");
    await page.keyboard.press("Enter");
    await textOf(states).toBe("Healthy Drained");
    await button(page, "Uncordon").click();
    await textOf(states).toBe("Healthy");
  });

  test("each of 10,000 nodes has a cell, which the keyboard reaches", async () => {
    const seed = await Cluster.start({ name: "pi-00000" });
    await seed.close();
    await addCrowd(seed.directory, 9999);
    const page = await open(await clusterOf({}, { directory: seed.directory }));
    const cells = page.locator(".cells a");
    await expect.poll(() => cells.count()).toBe(10_000);
    await page.getByRole("button", { name: /^Pending/ }).click();
    await expect.poll(() => cells.count()).toBe(199);
    await page.locator(".tile").last().focus();
    for (const key of ["Tab", "ArrowRight"]) await page.keyboard.press(key);
    await textOf(page.locator(".readout")).toContain("pi-00100 Pending");
    await page.keyboard.press("Enter");
    await textOf(page.locator("h1")).toBe("pi-00100");
  });

  test("a job's page reads one log of a large fleet, even if it was opened before any had started", async () => {
    const seed = await Cluster.start({ name: "pi-00000" });
    await seed.close();
    await addCrowd(seed.directory, 120);
    const cluster = await clusterOf({}, { directory: seed.directory });
    const id = await cluster.api.submit(
      wasmJob(SHELL, ["echo up", "sleep 999999"], { Type: "daemon" }),
    );
    const page = await open(cluster, `/jobs/${id}`);
    await textOf(page.locator(".log")).toContain("Nothing");
    await cluster.addAgent({ name: "late" });
    await textOf(page.locator(".log")).toBe("up ");
    await page.getByLabel("Execution").selectOption("");
    await textOf(page.locator(".log")).toBe("late: up ");
  });
});
