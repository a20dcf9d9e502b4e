import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { button, card, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { useCluster } from "../support/cluster.ts";
import { spoolOf } from "../support/spool.ts";

describe.runIf(hasChromium())("queries in a browser", () => {
  const open = useBrowser();
  const data = spoolOf({ "r.csv": "sensor,value\n<b>x</b>,-3\n=1+1,2\ntorn,1,1\n=1+1,4\n" });
  const cluster = useCluster(
    { name: "a", allowedPaths: [data] },
    { name: "b", allowedPaths: [data] },
    { name: "strict" },
  );
  const COUNTING = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c)";

  test("a query gives a table, a chart and a CSV file, and says what it lacks", async () => {
    const page = await open(cluster, "/");
    await page.getByRole("link", { name: "Query" }).click();
    await page.getByLabel("Query, on each node").fill("SELECT sensor, value FROM readings");
    await page.getByLabel("Tables").fill(`readings=${data}/*.csv\n\nreadings.Delimiter=,`);
    await page.getByLabel("Merge").fill("SELECT sensor, sum(valeu) FROM results");
    await button(page, "Run").click();
    await textOf(page.getByRole("alert")).toMatch(/^Merge: .*no such column: valeu/i);

    await page.reload();
    await page
      .getByLabel("Merge")
      .fill("SELECT sensor, sum(value) AS total, count(*) AS n FROM results GROUP BY 1");
    await page.keyboard.press("Control+Enter");
    await textOf(card(page, "Answer").locator("table")).toBe(
      "sensor total n <b>x</b> -6 2 =1+1 12 4",
    );
    await textOf(page.getByRole("alert")).toMatch(
      /lacks 1 of 3 nodes strict: .*--allow-path.* lacks 2 rows that could not be read a: .*r\.csv:4/,
    );
    const bars = card(page, "Chart").getByRole("list");
    await textOf(bars).toBe("<b>x</b> -6 =1+1 12");
    const [negative, positive] = await Promise.all(
      (await bars.locator("i").all()).map((bar) => bar.boundingBox()),
    );
    expect(positive.x).toBeCloseTo(negative.x + negative.width, 0);
    expect(positive.width / negative.width).toBeCloseTo(2, 1);
    await page.screenshot({ path: "/tmp/tmp.3TiGDLCGTl/1.png", fullPage: true }); // SHOT
    await page.getByLabel("Values").selectOption("n");
    await textOf(bars).toBe("<b>x</b> 2 =1+1 4");

    const [download] = await Promise.all([
      page.waitForEvent("download"),
      button(page, "Download CSV").click(),
    ]);
    expect(readFileSync(await download.path(), "utf8")).toBe(
      "\uFEFFsensor,total,n\n<b>x</b>,-6,2\n'=1+1,12,4\n",
    );
  });

  test("on a phone, many rows have pages and a line, and a query can be stopped", async () => {
    const page = await open(cluster, "/query", { viewport: { width: 360, height: 700 } });
    const editor = page.getByLabel("Query, on each node");
    await editor.fill(`${COUNTING} SELECT n FROM c LIMIT 50`);
    await button(page, "Run").click();
    await button(page, "Next").click();
    await textOf(card(page, "Answer")).toMatch(
      /150 rows from 3 nodes.* strict 1 .*Rows 101 to 150/,
    );
    await card(page, "Chart").getByRole("img", { name: "n by node" }).waitFor();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    await page.screenshot({ path: "/tmp/tmp.3TiGDLCGTl/2.png", fullPage: true }); // SHOT

    await editor.fill(`${COUNTING} SELECT count(*) FROM c`);
    await button(page, "Run").click();
    const latest = async () => (await cluster.api.get("jobs?limit=1&reverse=true")).Items[0];
    await expect.poll(latest).toMatchObject({ State: { StateType: "Running" } });
    await button(page, "Stop").click();
    await expect.poll(latest).toMatchObject({ State: { StateType: "Stopped" } });
  });
});
