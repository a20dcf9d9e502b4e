import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { Gate } from "../../agent/egress/gate.ts";
import { failureOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { HELLO, readingJob, wasmJob } from "../support/guests.ts";
import { ANY_PORTS, serve } from "../support/processes.ts";

const FETCH = readFileSync(fromRoot("wasm-examples/fetch/fetch.wasm"));
const CALLER = "/api/v1/orchestrator/caller";
const LOOPBACK = ["127.0.0.0/8", "::1", "0.0.0.0"];

/** Dials as a component's sockets and a container's proxy do. */
async function dial(host, port) {
  const gate = new Gate({ Type: "Full", Domains: [] }, new AddressPolicy(LOOPBACK), () => {});
  (await gate.connect(host, Number(port), new AbortController().signal)).destroy();
}

test("a job's own requests and its downloads need a token on loopback", async () => {
  const { api } = await clusterOf({ pi: { network: "all", allowedAddresses: LOOPBACK } });
  const { Token } = await api.ok("POST", "tokens", { Name: "job", Role: "read" });
  const url = api.url + CALLER;
  const requests = [url, `GET ${url}  Via:`, `GET ${url}  Authorization:${Token}`];
  const reply = await api.run(wasmJob(FETCH, requests, { task: { Network: { Type: "Full" } } }));
  expect(stdoutOf(reply).match(/^\d+|"Role":"\w+"/gm)).toEqual([
    "401",
    "401",
    "200",
    '"Role":"read"',
  ]);
  const download = await api.run(readingJob("urlDownload", { URL: url }, ["cat in/caller"]));
  expect(failureOf(download).Message).toContain("401");
  expect(await api.get("caller")).toMatchObject({ Role: "admin" });
});

test("a job's webhook needs a token on loopback", async () => {
  const webhooks = { allowed: [] };
  const { api } = await clusterOf({ pi: {} }, { webhooks });
  webhooks.allowed.push(`${api.url}/`);
  const Notifications = [{ URL: `${api.url}/api/v1/orchestrator/backup`, On: "Done" }];
  await api.run(wasmJob(HELLO, [], { Notifications }));
  await expect
    .poll(async () => JSON.stringify(await api.get("notifications")))
    .toContain("answered 401");
});

test.for(runtimes().filter(({ executable }) => executable))(
  "a job gets no socket to the API of another process on $name",
  async (runtime) => {
    const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS], { runtime });
    const { port } = new URL(hub.api.url);
    for (const host of ["127.0.0.1", "localhost", "::ffff:127.0.0.1", "2130706433", "0.0.0.0"])
      await expect(dial(host, port), host).rejects.toThrow("it is Dunlin's API");
  },
);

test("a job gets a socket to an API that asks everyone for a token", async () => {
  const { api } = await clusterOf({}, { apiAuth: "all" });
  await expect(dial("127.0.0.1", new URL(api.url).port)).resolves.toBeUndefined();
});
