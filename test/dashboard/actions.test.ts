import { describe, expect, test } from "vitest";
import { button, card, confirm, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { useCluster } from "../support/cluster.ts";
import { SHELL, wasmJob } from "../support/guests.ts";

const PHONE = { viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true };

const sleeper = (job) => wasmJob(SHELL, ["sleep 9999999"], job);
const badges = (page) => page.locator(".heading .badge");

/** The changes that a page asks for from now on. */
function changesFrom(page) {
  const changes = [];
  page.on("request", (sent) => {
    const path = new URL(sent.url()).pathname.split("/").at(-1);
    if (sent.method() !== "GET") changes.push(sent.postDataJSON()?.Action ?? path);
  });
  return changes;
}

/**
 * Taps a button, and then taps whatever `next` is as soon as it shows. The page's clock stands still
 * meanwhile, so the gap between the taps does not depend on this machine's load. Each is sent as a
 * single click, since not every browser counts taps.
 */
async function tapTwice(page, first, next) {
  const now = new Date();
  await page.clock.setFixedTime(now);
  await page.clock.pauseAt(now);
  // News may move the button just then, so the check and the first tap are one step in the page.
  const tapIfReady = () =>
    first.evaluate((it) => it.ariaDisabled !== "true" && (it.click() ?? true));
  await expect.poll(() => page.clock.runFor(600).then(tapIfReady)).toBe(true);
  await expect.poll(() => page.clock.runFor(150).then(() => next.count())).toBe(1);
  await next.evaluate((it) => it.click());
  await page.clock.setSystemTime(Date.now());
  await page.clock.resume();
}

describe.runIf(hasChromium())("actions in a browser", () => {
  const open = useBrowser();
  const cluster = useCluster({ name: "base", labels: { name: "base" } });
  const nodeNamed = async (name) => (await cluster.api.get(`nodes/${name}`)).Node;
  const openOnPhone = async (path) => {
    const page = await open(cluster, "/assets/icon.svg", PHONE);
    await page.clock.install();
    await page.goto(path);
    return page;
  };

  test("a double tap does not press the button that takes the first one's place, nor a dialog's", async () => {
    const joinToken = () => cluster.joinToken({ approves: false });
    await cluster.startAgent({ name: "stranger", joinToken });
    const page = await openOnPhone("/nodes/stranger");
    const changes = changesFrom(page);
    const approve = page.locator(".heading:has(.badge:text('Rejected'))").getByText("Approve");
    await tapTwice(page, button(page, "Reject"), approve);
    expect((await nodeNamed("stranger")).Membership).toBe("REJECTED");

    await page.goto("/nodes/base");
    await tapTwice(page, button(page, "Cordon"), button(page, "Uncordon"));
    const dialog = page.getByRole("dialog");
    await tapTwice(page, button(page, "Drain"), button(dialog, "Drain"));
    await button(dialog, "Cancel").click();
    expect(changes).toEqual(["reject", "cordon"]);
    await textOf(badges(page)).toBe("Healthy Cordoned");
    await cluster.api.ok("PUT", "nodes/base/uncordon");
  });

  test("a slow double click or a held key does not undo a cordon, and an approved node can be rejected", async () => {
    await cluster.addAgent({ name: "doubtful" });
    const page = await open(cluster, "/nodes/doubtful");
    const changes = changesFrom(page);
    await button(page, "Cordon").click();
    await button(page, "Uncordon").click({ trial: true });
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await page.locator("h1").click();
    await page.keyboard.down("Enter");
    await button(page, "Uncordon").focus();
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");

    await confirm(page, "Reject");
    await textOf(badges(page)).toBe("Rejected");
    expect(changes).toEqual(["cordon", "reject"]);
    await textOf(card(page, "How it left")).toContain("An admin rejected it");
  });

  test("a double tap decides one bid, and not the one that moves up into its place", async () => {
    for (const name of ["held-a", "held-b"])
      await cluster.addAgent({ name, labels: { holds: "yes" }, holdBids: "all" });
    const Constraints = [{ Key: "holds", Operator: "exists" }];
    const id = await cluster.api.submit(sleeper({ Type: "daemon", Constraints }));
    const page = await openOnPhone(`/jobs/${id}`);
    const bids = card(page, "Bids that wait for approval");
    await expect.poll(() => button(bids, "Reject").count()).toBe(2);
    const changes = changesFrom(page);
    const last = bids.filter({ hasNotText: /Approve all/ });
    await tapTwice(page, button(bids, "Reject").first(), button(last, "Reject"));
    expect((await cluster.api.get(`bids?job_id=${id}`)).Items).toHaveLength(1);
    expect((await cluster.api.get("bids?job_id=j-other")).Items).toEqual([]);
    expect(changes).toEqual(["reject"]);
    await cluster.api.ok("DELETE", `jobs/${id}`);
    for (const name of ["held-a", "held-b"]) await cluster.api.changeNode(name, "revoke");
  });

  test("a node's page and dialog pass neither to a longer name nor to another device of that name", async () => {
    const { api } = cluster;
    for (const name of ["pi-1", "pi-10", "spare"]) await cluster.addAgent({ name });
    const page = await open(cluster, "/nodes/pi-1");
    await button(page, "Drain").click();
    await api.changeNode("pi-1", "revoke");
    await textOf(page.locator("main")).toMatch(/^No node is named "pi-1"/);
    expect(await page.getByRole("dialog").count()).toBe(0);
    await page.reload();
    await textOf(page.locator("main")).toMatch(/^No node is named "pi-1"/);
    expect((await api.call("PUT", "nodes/pi-1/drain")).status).toBe(404);
    expect((await api.call("GET", "nodes/pi-1")).status).toBe(404);
    expect((await nodeNamed("pi-")).Info.NodeID).toBe("pi-10");

    // This page hears no news, as on a bad link, so only the orchestrator can refuse.
    await page.route("**/events?*", (route) => route.abort());
    await page.goto("/nodes/pi-10");
    await confirm(page, "Drain", () => api.changeNode("pi-10", "replace", "spare"));
    await textOf(page.locator("main")).toContain('"pi-10" is now the name of another device');
    expect((await nodeNamed("pi-10")).Scheduling).toBe("Open");
    await button(page, "Show the new device").click();
    await textOf(page.locator("h1")).toBe("pi-10");
    await api.changeNode("pi-10", "revoke");
  });

  test("the Move dialog keeps its target when the queue changes", async () => {
    const { api } = cluster;
    await api.ok("PUT", "queues/held", { Quota: { CPU: 0 } });
    for (const Name of ["first", "second", "mover"])
      await api.submit(sleeper({ Name, Queue: "held", JobSet: "held" }));
    const page = await open(cluster, "/queues/held");
    const names = () => textOf(card(page, "Waiting jobs").locator("tbody a"));
    await names().toBe("first second mover");
    await button(page, "Move").last().click();
    const dialog = page.getByRole("dialog");
    await api.ok("DELETE", "jobs/first");
    await names().toBe("second mover");
    await textOf(dialog.locator("select[name] option:checked")).toBe("1. first");
    await button(dialog, "Move").click();
    await dialog.getByRole("alert").waitFor();
    expect((await api.get("jobs/mover")).Job.Position).toBe(2);
    await api.ok("DELETE", "job-sets/held");
  });

  test("a job's dialog does not act on a version that came after it was opened", async () => {
    const { api } = cluster;
    const app = (team) => sleeper({ Name: "app", Type: "service", Count: 0, Labels: { team } });
    const id = await api.submit(app("red"));
    const page = await open(cluster, "/jobs/app");
    const dialog = page.getByRole("dialog");
    await confirm(page, "Stop", async () => {
      await api.submit(app("blue"));
      await textOf(page.locator(".heading p")).toContain("version 2");
    });
    await textOf(dialog.getByRole("alert")).toContain("now at version 2, not 1");
    for (const [part, fields] of [
      ["rerun", {}],
      ["revert", {}],
      ["preempt", {}],
      ["move", { Priority: 1 }],
      ["rollout", { Action: "abort" }],
      ["bids", { Action: "approve" }],
    ]) {
      const { body } = await api.call("PUT", `jobs/${id}/${part}?expected_version=1`, fields);
      expect(body.Message, part).toContain("now at version 2");
    }
    expect((await api.state(id)).StateType).not.toBe("Stopped");
  });

  test("a job's page stays with its job when its address comes to name another", async () => {
    const { api } = cluster;
    const idle = (Name) => sleeper({ Name, Type: "service", Count: 0 });
    const id = await api.submit(idle("original"));
    const start = id.slice(0, 10);
    const page = await open(cluster, `/jobs/${start}`);
    await textOf(page.locator("h1")).toBe("original");
    await api.submit(idle(start));
    expect((await api.get(`jobs/${start}`)).Job.ID).not.toBe(id);
    await api.ok("DELETE", `jobs/${id}`);
    await textOf(page.locator(".heading .row").first()).toBe("original Stopped");
  });
});
