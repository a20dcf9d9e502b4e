import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { card, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { scratch } from "../support/environment.ts";
import { handlerJob, streamSite } from "../support/handlers.ts";
import { hasMosquitto } from "../support/mosquitto.ts";

describe.runIf(hasChromium() && hasMosquitto())("a stream", () => {
  const open = useBrowser();

  test("shows its rate, queue and failures in the API, the metrics and plots", async () => {
    const { cluster, api, start, send } = await streamSite();
    const code = `export async function onMessage({ text }) {
      if (text === "throw") throw new Error("too hot");
      if (text === "wait") await new Promise((resolve) => setTimeout(resolve, 1e6));
    }`;
    await start(handlerJob(code, { task: { Timeouts: { ExecutionTimeout: 1000 } } }));
    const row = async () => (await api.get("jobs/stream/trigger")).Items[0];
    await expect
      .poll(async () => (await api.get("jobs/stream/trigger/history")).Items)
      .not.toEqual([]);
    await send("1", "throw");
    await expect
      .poll(async () => (await api.get("jobs/stream/trigger/failed?node=pi")).Items)
      .toHaveLength(1);
    await send("wait", "2", "3");
    await expect.poll(row).toMatchObject({ Failed: 1, Queue: { Waiting: 3 } });
    await expect.poll(async () => (await row()).Queue.OldestAgeSeconds).toBeGreaterThan(0);
    await expect.poll(row).toHaveProperty("RunsPerSecond");
    const metrics = await (await api.fetch("/metrics")).text();
    expect(metrics).toMatch(/^dunlin_trigger_runs_per_second{.*node="pi"} \d/m);
    expect(metrics).toMatch(/^dunlin_trigger_oldest_message_age_seconds{.*node="pi"} [1-9]/m);

    const page = await open(cluster, "/jobs/stream?plot=pi");
    await textOf(card(page, "Trigger").locator("tbody")).toMatch(/^pi 2 [\d.]+\/s 1 0 3 \d+ s/);
    await page.getByLabel("Plots for").selectOption("");
    await textOf(card(page, "Queued").locator("header b")).toBe("3");
    const failures = card(page, "Failed each minute").getByRole("img");
    await expect.poll(() => failures.getAttribute("aria-label")).toMatch(/to 1$/);
  });

  test("names its files and its ticks", async () => {
    const Path = join(scratch(), "*.log");
    const { cluster, api } = await streamSite({}, { allowedPaths: [dirname(Path)] });
    const code = "export function onMessage() {} export function onTick() {}";
    await api.submit(handlerJob(code, { Trigger: { File: { Path }, Every: "1m" } }));
    const page = await open(cluster, "/jobs/stream");
    await textOf(card(page, "Trigger")).toContain(`On lines of ${Path}, and a tick every 1m.`);
  });
});
