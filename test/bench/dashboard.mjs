// Times the fleet's page in Chromium, over stored nodes that are not connected.
import { join } from "node:path";
import { chromium } from "playwright-core";
import { addCrowd } from "../support/crowd.mjs";
import { Bench, percentile, show, timeOf } from "./harness.mjs";

const NODES = 10_000;
const ROUNDS = 9;

const bench = new Bench("node");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM_BIN ?? "/usr/bin/chromium",
});
try {
  bench.showMachine();
  await bench.startFleet();
  await bench.stopAll();
  await addCrowd(join(bench.directory, "data", "orchestrator"), NODES - 1);
  const { apiUrl } = await bench.startOrchestrator();
  const page = await browser.newPage();
  const painted = async (selector, count) => {
    await page.waitForFunction(
      ([selector, count]) => document.querySelectorAll(selector).length === count,
      [selector, count],
    );
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  };
  const cells = (count) => painted(".cells a", count);
  const change = (method, path) =>
    fetch(`${apiUrl}/api/v1/orchestrator/${path}`, { method, body: '{"Action":"approve"}' });

  const steps = {
    "Open the page": () => page.goto(apiUrl).then(() => cells(NODES)),
    "Point at a node": async () => {
      await page.mouse.move(600, 400);
      await painted(".readout strong", 1);
    },
    "Show a node's change": (round) =>
      change("PUT", `nodes/pi-${String(50 * (round + 1)).padStart(5, "0")}`).then(() =>
        painted(".cells .Pending", 198 - round),
      ),
    "Search for a label": () =>
      page
        .getByRole("searchbox")
        .fill("site=site-7")
        .then(() => cells(100)),
  };
  const times = Object.fromEntries(Object.keys(steps).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, step] of Object.entries(steps)) {
      await page.waitForTimeout(2000);
      times[name].push(await timeOf(() => step(round)));
    }
  }
  for (const [name, each] of Object.entries(times))
    show(name, `median ${percentile(each, 0.5).toFixed(0)} ms`);
} finally {
  await browser.close();
  await bench.close();
}
