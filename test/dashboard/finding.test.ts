import { beforeAll, describe, expect, test } from "vitest";
import { button, card, hasChromium, signIn, textOf, useBrowser } from "../support/browser.ts";
import { useCluster } from "../support/cluster.ts";
import { HELLO, wasmJob } from "../support/guests.ts";

describe.runIf(hasChromium())("finding things in a browser", () => {
  const open = useBrowser({ skipsPauses: true });
  const cluster = useCluster(
    { name: "pi-1", labels: { GPU: "mali", Cores: "4", room: "hall, north" } },
    { name: "pi-2", labels: { Cores: "1", room: "hall" } },
  );
  const submit = (Name, Labels) =>
    cluster.api.submit(
      wasmJob(HELLO, [], { Name, Labels, Type: "daemon", Constraints: ["absent"] }),
    );
  beforeAll(async () => {
    await Promise.all(Array.from({ length: 100 }, (_, index) => submit(`filler-${index}`, {})));
    await submit("report-1", { team: "red" });
    await submit("report-2", { team: "red", gpu: "yes" });
    await submit("hello (1)", { team: "blue" });
  });

  async function expectSearches(page, rows, searches) {
    for (const [text, found] of searches) {
      await page.getByRole("searchbox").fill(text);
      await textOf(rows).toBe(found);
    }
    await page.getByRole("searchbox").fill("cores>many");
    await textOf(page.getByRole("alert")).toContain("is not a label selector");
    expect(await rows.count()).toBe(0);
  }

  test("jobs are found by words and labels together, and an error leaves no rows", async () => {
    const page = await open(cluster, "/jobs");
    await expectSearches(page, page.locator("tbody a"), [
      ["report-1 team=red", "report-1"],
      ["hello (1)", "hello (1)"],
      ["gpu", "report-2"],
    ]);
  });

  test("so are nodes, and a label leads to the nodes that have exactly its value", async () => {
    const page = await open(cluster, "/nodes/pi-1");
    const names = page.locator(".node-card strong");
    await card(page, "Labels").getByRole("link", { name: "hall, north" }).click();
    await textOf(names).toBe("pi-1");
    await expectSearches(page, names, [
      ["pi room=hall", "pi-2"],
      ["gpu", "pi-1"],
      ["!gpu", "pi-2"],
      ["cores>1", "pi-1"],
    ]);
    expect(await page.locator(".tile").count()).toBe(0);
  });

  test("Back, Forward and a reload return to the same page of jobs, scrolled as it was", async () => {
    const page = await open(cluster, "/jobs");
    const links = page.locator("tbody a");
    const offset = () => page.evaluate(() => scrollY);
    const view = async () => [await links.allInnerTexts(), await offset()];
    await button(page, "Older").scrollIntoViewIfNeeded();
    const first = await view();
    expect(first[1]).toBeGreaterThan(0);
    await button(page, "Older").click();
    await textOf(links).not.toContain("report-1");
    await links.nth(30).waitFor();
    expect(await offset()).toBe(0);
    await links.nth(30).scrollIntoViewIfNeeded();
    const second = await view();
    await links.nth(30).click();
    await textOf(page.locator("h1")).toBe(second[0][30]);

    for (const [step, expected] of [
      ["goBack", second],
      ["goBack", first],
      ["goForward", second],
      ["reload", second],
    ]) {
      await page[step]();
      await expect.poll(view).toEqual(expected);
    }
  });

  test("on a phone, a tap shows what a tooltip says", async () => {
    const { Token } = await cluster.api.ok("POST", "tokens", { Name: "ro", Role: "read" });
    const { Job } = await cluster.api.get("jobs/report-1");
    const page = await open(cluster, "/jobs/report-1", {
      viewport: { width: 360, height: 700 },
      hasTouch: true,
      timezoneId: "UTC",
      extraHTTPHeaders: { "X-Forwarded-For": "192.0.2.1" },
    });
    await signIn(page, Token);
    const tooltip = page.getByRole("tooltip");
    const created = new Date(Job.CreateTime / 1e6).toLocaleString("en-GB", { timeZone: "UTC" });
    for (const [target, fact] of [
      [button(page, "Stop"), "This needs the role submit"],
      [card(page, "Details").locator("time"), created],
      [card(page, "Details").locator("code"), Job.ID],
    ]) {
      await target.tap({ force: true });
      await textOf(tooltip).toBe(fact);
      const { x, y, width, height } = await tooltip.boundingBox();
      expect([x >= 0, y >= 0, x + width <= 360, y + height <= 700]).not.toContain(false);
    }
    await page.locator("h1").tap();
    expect(await tooltip.count()).toBe(0);
  });

  test("an unknown address is a page for a browser, and JSON for a program", async () => {
    const page = await open(cluster, "/");
    for (const path of ["/job/report-1", "/jobs/report-1/logs", "/submit/x"]) {
      expect((await page.goto(path)).status()).toBe(404);
      await textOf(page.getByRole("alert")).toContain(`There is no page at ${path}`);
    }
    for (const [path, Accept, status] of [
      ["/job/report-1", "*/*", 404],
      ["/api/v1/nothing", "text/html", 404],
      ["/readyz", "text/html", 200],
    ]) {
      const response = await fetch(cluster.api.url + path, { headers: { Accept } });
      expect(response.status).toBe(status);
      expect(response.headers.get("Content-Type")).not.toContain("html");
    }
  });
});
