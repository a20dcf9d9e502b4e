import { describe, expect, test } from "vitest";
import { button, hasChromium, signIn, textOf, useBrowser } from "../support/browser.ts";
import { Cluster, clusterOf, useCluster } from "../support/cluster.ts";

describe.runIf(hasChromium())("sessions in a browser", () => {
  const open = useBrowser({ skipsPauses: true });
  const cluster = useCluster();
  const fromAfar = { extraHTTPHeaders: { "X-Forwarded-For": "192.0.2.1" } };
  const tokenFor = (Name, { api } = cluster) => api.ok("POST", "tokens", { Name, Role: "submit" });
  const asksForToken = (page) => textOf(page.locator("h1")).toBe("Sign in to Dunlin");
  const isSignedInAs = (page, name) =>
    textOf(page.locator("footer")).toMatch(new RegExp(`^Signed in as ${name} .*role submit$`));

  async function newTab(page, path) {
    const tab = await page.context().newPage();
    await tab.goto(path);
    return tab;
  }

  test("Sign out ends every tab's session and drops its draft, even if the tab was elsewhere", async () => {
    const [ann, bob] = [await tokenFor("ann"), await tokenFor("bob")];
    const away = await open(cluster, "/jobs", fromAfar);
    await signIn(away, bob.Token);
    await isSignedInAs(away, "bob");
    await away.goto("/assets/icon.svg");

    const [first, second] = [await newTab(away, "/"), await newTab(away, "/submit")];
    await asksForToken(second);
    await first.getByLabel("Stay signed in").check();
    await signIn(first, ann.Token);
    await isSignedInAs(second, "ann");
    await second.getByRole("textbox").fill("Name: private");

    await button(first, "Sign out").click();
    await asksForToken(first);
    await asksForToken(second);
    await away.goBack();
    await asksForToken(away);
    await signIn(second, bob.Token);
    await isSignedInAs(second, "bob");
    expect(await second.getByRole("textbox").inputValue()).not.toContain("private");
  });

  test("a revoked token costs its tab neither the draft nor another tab its session", async () => {
    const [old, other] = [await tokenFor("old"), await tokenFor("other")];
    const page = await open(cluster, "/submit", fromAfar);
    await signIn(page, old.Token);
    await page.getByLabel("The job").fill("Name: unfinished");
    const tab = await newTab(page, "/");
    await tab.getByLabel("Stay signed in").check();
    await signIn(tab, other.Token);
    await isSignedInAs(tab, "other");
    await isSignedInAs(page, "old");

    await cluster.api.ok("DELETE", `tokens/${old.ID}`);
    await textOf(page.getByRole("alert")).toContain("revoked");
    await asksForToken(page);
    await tab.reload();
    await isSignedInAs(tab, "other");
    await signIn(page, other.Token);
    expect(await page.getByLabel("The job").inputValue()).toBe("Name: unfinished");
  });

  test("an idle tab asks for a token once the orchestrator needs one", async () => {
    const first = await Cluster.start();
    const { Token } = await tokenFor("me", first);
    const page = await open(first, "/submit");
    await page.getByLabel("The job").fill("Name: unfinished");
    await textOf(page.getByRole("alert")).toContain("Type");
    await first.close();
    const apiPort = Number(new URL(first.api.url).port);
    await clusterOf({}, { directory: first.directory, apiPort, apiAuth: "all" });
    await asksForToken(page);
    await textOf(page.getByRole("alert")).toBe("This needs an API token");
    await signIn(page, Token);
    await textOf(page.locator("header .link")).toBe("Live");
    expect(await page.getByLabel("The job").inputValue()).toBe("Name: unfinished");
  });
});
