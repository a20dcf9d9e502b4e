import { describe, expect, test } from "vitest";
import { button, card, hasChromium, signIn, textOf, useBrowser } from "../support/browser.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { SHELL, wasmJob } from "../support/guests.ts";

test("its files need no token, forbid other origins, and are sent once", async () => {
  const { api } = await clusterOf({}, { apiAuth: "all" });
  const first = await fetch(`${api.url}/assets/main.js`);
  expect(first.status).toBe(200);
  expect(first.headers.get("Content-Security-Policy")).toContain("default-src 'self'");
  const headers = { "If-None-Match": first.headers.get("ETag") };
  expect((await fetch(first.url, { headers })).status).toBe(304);
});

describe.runIf(hasChromium())("in a browser", () => {
  const open = useBrowser();
  const fromAfar = { extraHTTPHeaders: { "X-Forwarded-For": "192.0.2.1" } };

  test("a deep link asks for a token, shows what the role allows, and asks again once that is revoked", async () => {
    const cluster = await clusterOf({ pi: {} });
    const { Token, ID } = await cluster.api.ok("POST", "tokens", { Name: "ro", Role: "read" });
    const page = await open(cluster, "/nodes/pi", fromAfar);
    await signIn(page, "dunlin_wrong");
    await textOf(page.getByRole("alert")).toContain("token");
    await signIn(page, ` ${Token} `);
    await textOf(page.locator("h1")).toBe("pi");
    expect(await button(page, "Cordon").isDisabled()).toBe(true);

    await page.reload();
    await textOf(page.locator("h1")).toBe("pi");
    await cluster.api.ok("DELETE", `tokens/${ID}`);
    await textOf(page.locator("h1")).toBe("Sign in to Dunlin");
    await textOf(page.getByRole("alert")).toContain("token");
  });

  test("a token for one namespace finds its jobs by name, and starts from a job that it may submit", async () => {
    const cluster = await clusterOf({});
    const grant = { Name: "team", Role: "submit", Namespaces: ["vision"] };
    const { Token } = await cluster.api.ok("POST", "tokens", grant);
    await cluster.api.submit(wasmJob(SHELL, [], { Name: "count", Namespace: "vision" }));
    const page = await open(cluster, "/jobs/count", fromAfar);
    await signIn(page, Token);
    await textOf(page.locator("h1")).toBe("count");
    await page.getByRole("link", { name: "Submit" }).click();
    await textOf(page.locator(".notice")).toMatch(/is valid.*vision/);
  });

  test("signing out forgets a token that was to be remembered", async () => {
    const cluster = await clusterOf({});
    const { Token } = await cluster.api.ok("POST", "tokens", { Name: "me", Role: "admin" });
    const page = await open(cluster, "/", fromAfar);
    await page.getByLabel("Stay signed in").check();
    await signIn(page, Token);
    await button(page, "Sign out").click();
    await page.reload();
    await textOf(page.locator("h1")).toBe("Sign in to Dunlin");
  });

  test("empty pages say what to do, and a wrong address says what is wrong", async () => {
    const page = await open(await clusterOf({}));
    const main = page.locator("main");
    await textOf(main).toContain("dunlin join-token");
    await page.getByRole("link", { name: "Jobs" }).click();
    await textOf(main).toContain("No jobs yet");
    await page.goBack();
    await textOf(main).toContain("No device has joined yet");
    for (const path of ["/jobs/nothing", "/nodes/nothing"]) {
      await page.goto(path);
      await textOf(page.getByRole("alert")).toContain("nothing");
    }
  });

  test("it says when the orchestrator is away, and catches up when it is back", async () => {
    const first = await Cluster.start();
    const page = await open(first, "/jobs");
    await textOf(page.locator("header .link")).toBe("Live");
    await first.close();
    await textOf(page.locator("header .link")).toBe("Reconnecting");
    await textOf(page.locator(".notice")).toContain("may be out of date");
    await page.getByRole("link", { name: "Submit", exact: true }).click();
    await textOf(page.getByRole("alert")).toContain("can't be reached");
    const apiPort = Number(new URL(first.api.url).port);
    const { api } = await clusterOf({}, { directory: first.directory, apiPort });
    await textOf(page.locator(".notice")).toMatch(/^The job is valid/);
    await page.goBack();
    await api.submit(wasmJob(SHELL, [], { Name: "afterwards" }));
    await textOf(page.locator("tbody")).toContain("afterwards");
    await textOf(page.locator("header .link")).toBe("Live");
  });

  test("it follows the system's light or dark, and remembers a choice", async () => {
    const page = await open(await clusterOf({}), "/", { colorScheme: "dark" });
    const isDark = () =>
      page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
    expect(await isDark()).toBe(true);
    await button(page, "Switch between light and dark").click();
    await page.reload();
    expect(await isDark()).toBe(false);
  });

  test("markup in names, labels and logs stays text, and no page or table is wider than a phone", async () => {
    const markup = `<img src=x onerror=alert(1)>${"W".repeat(60)}`;
    const node = "warehouse-north-loading-dock-camera-gateway-0042";
    const cluster = await clusterOf({ [node]: { labels: { note: markup } } });
    const { JobID } = await cluster.api.run(
      wasmJob(SHELL, [`echo ${markup}`, "exit 3"], { Name: markup, Labels: { note: markup } }),
    );
    const page = await open(cluster, "/", { viewport: { width: 360, height: 700 } });
    for (const [path, place, text] of [
      ["/", page.locator("main"), node],
      [`/nodes/${node}`, card(page, "Labels"), markup],
      ["/jobs", page.locator("tbody"), markup],
      [`/jobs/${JobID}`, card(page, "Logs"), markup],
      [`/jobs/${JobID}`, card(page, "Nodes"), "Failed The task exited with code 3"],
      ["/submit", page.locator("main"), "The job is valid"],
    ]) {
      await page.goto(path);
      await textOf(place).toContain(text);
      expect(await page.locator("main img").count()).toBe(0);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(360);
      const overflowing = await page
        .locator(".table, .node-card strong")
        .evaluateAll((all) => all.filter((each) => each.scrollWidth > each.clientWidth).length);
      expect(overflowing, path).toBe(0);
    }
  });
});
