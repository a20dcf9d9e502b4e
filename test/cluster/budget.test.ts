import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { expect, test } from "vitest";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { Gate } from "../../agent/egress/gate.ts";
import { Meter } from "../../agent/link/meter.ts";
import { LogShipper } from "../../agent/runs/log-shipper.ts";
import { deferred } from "../../core/platform/promises.ts";
import { Life, VirtualTime } from "../simulation/world.ts";
import { download, gate, runOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { movableClock } from "../support/environment.ts";
import { onNode, publishingJob, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { webServer } from "../support/servers.ts";

const MiB = 2 ** 20;

test("at its budget a node declines transfers and holds uploads, takes other work, and starts over next month", async () => {
  const [clock, door] = [movableClock(60_000), gate()];
  const server = await webServer((_, response) => response.end(randomBytes(2 * MiB)));
  const reach = { allowedAddresses: ["127.0.0.0/8"], allowedPaths: [`${door.directory}:rw`] };
  const metered = { ...reach, clock, monthlyBudgetBytes: 2 * MiB };
  // The orchestrator's clock moves too, or the node would take its own for wrong.
  const cluster = await clusterOf(
    { metered, free: reach },
    { clock: { ...movableClock(), wallMs: clock.wallMs } },
  );
  const { api } = cluster;
  const fetching = (path, job) => readingJob("urlDownload", { URL: server.url + path }, [], job);
  const vitals = async () => (await api.get("nodes/metered")).Node.Vitals;

  const held = await api.submit(
    publishingJob("local", {}, ["await gate/go", "write out/a kept"], {
      ...onNode("metered"),
      task: door.task,
    }),
  );
  await api.reaches(held, "Running");
  await api.run(fetching("/first", onNode("metered")));
  await expect.poll(vitals).toMatchObject({
    BudgetBytes: 2 * MiB,
    TrafficBytes: expect.toSatisfy((bytes) => bytes > 2 * MiB),
  });
  door.open();
  await expect
    .poll(async () => (await api.get(`jobs/${held}`)).Job.Warnings)
    .toEqual([expect.stringContaining("monthly budget of 2 MiB")]);

  await cluster.restart(cluster.nodes.metered, { ...metered, labels: { name: "metered" } });
  expect(runOf(await api.run(fetching("/second"))).NodeID).toBe("free");
  expect(JSON.stringify(await api.ok("POST", "jobs/plan", fetching("/third")))).toContain(
    "the job needs transfers",
  );
  expect(
    (await api.run(wasmJob(SHELL, ["echo small"], onNode("metered")))).Job.State.StateType,
  ).toBe("Completed");
  expect(await api.state(held)).toMatchObject({ StateType: "Running" });

  clock.skip(32 * 86_400_000);
  const { PublishedResult } = runOf(await api.wait(held));
  expect(await download(PublishedResult.Params.URL)).toMatchObject({ "out/a": "kept\n" });
  await expect.poll(async () => (await vitals()).TrafficBytes).toBeLessThan(MiB);
});

/** A meter that has counted 7 bytes on 10 February. With `fleetDay`, it has met its orchestrator. */
async function meterInFebruary() {
  let now = { wallMs: Date.parse("2027-02-10") };
  const store = { get: async () => undefined, commit: async () => {} };
  const clock = { wallMs: () => now.wallMs, monotonicMs: () => 0 };
  const meter = await new Meter(store, clock, () => now.skewMs, {}).load();
  meter.add(7 - meter.reading.bytes);
  const bytesOn = (day, fleetDay) => {
    const wallMs = Date.parse(day);
    now = { wallMs, skewMs: fleetDay && wallMs - Date.parse(fleetDay) };
    return meter.reading.bytes;
  };
  return { meter, bytesOn };
}

test.for([
  ["goes back a month and returns", [["2027-01-30"], ["2027-02-11"]]],
  ["jumps years ahead with no link", [["2036-01-01"], ["2027-02-11"]]],
  ["is a month ahead of the fleet's", [["2027-03-10", "2027-02-10"]]],
  ["shows 1970", [["1970-01-01"], ["2027-02-11"]]],
])("a clock that %s neither refills the budget nor costs the next month's", async ([, days]) => {
  const { bytesOn } = await meterInFebruary();
  for (const day of days) expect(bytesOn(...day)).toBe(7);
  expect(bytesOn("2027-03-01")).toBe(0);
});

test("the count starts over by the fleet's time on a node whose clock is never set", async () => {
  const { bytesOn } = await meterInFebruary();
  expect(bytesOn("1970-01-01", "2027-06-01")).toBe(0);
});

test("a task's connection counts while it is open, and once", async () => {
  const server = await webServer((_, response) => response.write("endless"));
  const { meter } = await meterInFebruary();
  const door = new Gate({ Type: "Full" }, new AddressPolicy(["127.0.0.1"]), () => {}, meter.add);
  meter.follow(() => door.countOpenSockets());
  const { hostname, port } = new URL(server.url);
  const socket = await door.connect(hostname, Number(port), new AbortController().signal);
  socket.write("GET / HTTP/1.1\r\nHost: x\r\n\r\n");
  await once(socket, "data");
  const bytes = 7 + socket.bytesRead + socket.bytesWritten;
  expect(meter.reading.bytes).toBe(bytes);
  await once(socket.destroy(), "close");
  expect(meter.reading.bytes).toBe(bytes);
});

test("on a metered link, a day of a line each second takes a few hundred requests", async () => {
  const time = new VirtualTime();
  const { clock } = new Life(time);
  const log = { size: 0, read: (offset) => ({ offset, bytes: new Uint8Array(log.size - offset) }) };
  const sent = [];
  const blobs = {
    async append(_upload, offset, { length }) {
      sent.push(length);
      return offset + length;
    },
  };
  const shipper = new LogShipper(log, {}, blobs, clock, true);
  const print = () => {
    log.size++;
    shipper.notice();
    clock.after(1000, print);
  };
  print();
  await time.advance(86_400_000);
  expect(sent.length).toBeLessThan(400);
  expect(sent.reduce((sum, bytes) => sum + bytes)).toBeGreaterThan(86_000);
});

test("a trigger's results leave one at a time, so that a spool stops at the budget", async () => {
  const door = deferred();
  const server = await webServer((request, response) => {
    request.resume().on("end", () => door.promise.then(() => response.end()));
  });
  const { api } = await clusterOf({
    pi: { allowedAddresses: ["127.0.0.0/8"] },
  });
  await api.ok("PUT", "secrets/key", "value");
  const Credentials = { AccessKeyID: "id", SecretAccessKey: "secret:key" };
  const id = await api.submit(
    publishingJob("s3", { Bucket: "logs", Key: "runs/", Endpoint: server.url, Credentials }, [], {
      Type: "daemon",
      Trigger: { Cron: "* * * * * *" },
    }),
  );
  await expect.poll(async () => (await api.executions(id)).length).toBeGreaterThan(4);
  expect(server.seen).toHaveLength(1);
  door.resolve();
  await expect.poll(() => server.seen.length).toBeGreaterThan(3);
});
