import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  bytesOf,
  encodeFrame,
  FrameDecoder,
  framesIn,
  frameTypeOf,
  joinStream,
  STDERR,
  STDOUT,
} from "../../core/base/frames.ts";
import { LogPlaces, SOURCE } from "../../core/model/log-places.ts";
import { shortenedOutput } from "../../orchestrator/state/ended-logs.ts";
import { download, gate } from "../support/api.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { canMount, smallDisk } from "../support/disks.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { GAP, mebibytesIn, outline, upTo, whenReceived, writeLines } from "../support/logs.ts";
import { fixedPort } from "../support/processes.ts";
import { collect } from "../support/properties.ts";
import { dialLogs } from "../support/websocket.ts";

const FOREVER = "sleep 9999999";

async function fleet(agent = {}) {
  const door = gate();
  const ports = { mqttPort: await fixedPort(), httpsPort: await fixedPort() };
  const pi = { allowedPaths: [`${door.directory}:rw`], ...agent };
  const cluster = await clusterOf({ pi }, ports);
  const uploads = join(cluster.directory, "uploads");
  return {
    cluster,
    door,
    uploads,
    work: join(cluster.nodes.pi.directory, "agent/work"),
    print: (name, first, last) => writeLines(door.directory, name, first, last),
    submit: (commands, { task, ...job } = {}) =>
      cluster.api.submit(
        wasmJob(SHELL, commands, { Type: "service", task: { ...door.task, ...task }, ...job }),
      ),
    hasReceived: (text) => whenReceived(cluster, text),
    outlineOf: async (id, query) => outline(await cluster.api.logs(id, query)),
    async stop(id) {
      await cluster.api.ok("DELETE", `jobs/${id}`);
      await expect
        .poll(() => cluster.api.executions(id))
        .toMatchObject([{ RunOutput: expect.anything() }]);
    },
    async ended(id, count) {
      const list = async () =>
        (await cluster.api.executions(id)).filter(({ RunOutput }) => RunOutput);
      await expect.poll(list).toHaveLength(count);
      return list();
    },
    async withoutOrchestrator(meanwhile) {
      await cluster.server.close();
      await meanwhile();
      const { server, api } = await Cluster.startWith({ ...ports, directory: cluster.directory });
      Object.assign(cluster, { server, api });
    },
  };
}

async function resultOf({ PublishedResult }) {
  const { stdout, stderr } = await download(PublishedResult.Params.URL);
  return [outline(stdout), outline(stderr)];
}

test("a service outlives 64 MiB of output, and each kind of reader gets the newest behind a gap", async () => {
  const { cluster, door, uploads, work, ...site } = await fleet();
  const { api } = cluster;
  site.print("a", 1, 70_000);
  const id = await site.submit(["cat gate/a", "warn done", "await gate/go", "echo new", FOREVER]);
  await site.hasReceived("done");
  const kept = await site.outlineOf(id);
  // If the task outran the link, there is a gap further on too.
  expect(kept.slice(-3)).toEqual(["gap", upTo(70_000), "done"]);
  expect(70_000 - Number.parseInt(kept.at(-2), 10)).toBeGreaterThan(58 * 1024);
  for (const directory of [uploads, work]) expect(mebibytesIn(directory)).toBeLessThan(62);
  expect(await api.executions(id)).toMatchObject([{ Run: 1, ComputeState: { Name: "Running" } }]);

  const socket = dialLogs(api, id, "?follow=true");
  const tail = await api.fetch(`jobs/${id}/logs?follow&tail`);
  await expect.poll(() => socket.text(2)).toContain("done");
  door.open();
  await site.hasReceived("new");
  await site.stop(id);
  await socket.done;
  expect(await tail.text()).toBe("pi: new\n");
  expect(outline(socket.text())).toEqual([...kept, "new"]);
  expect(await site.outlineOf(id)).toEqual([...kept, "new"]);
  await expect.poll(() => mebibytesIn(uploads) + mebibytesIn(work)).toBe(0);
});

test("a long outage costs only what does not fit on the node, and the result marks the gap", async () => {
  const { cluster, door, work, ...site } = await fleet();
  site.print("a", 1, 1500);
  site.print("b", 1501, 66_000);
  const script = [
    "cat gate/a",
    "await gate/go",
    "rm gate/go",
    "cat gate/b",
    "write gate/printed x",
  ];
  const task = { ResultPaths: [{ Name: "out", Path: "/out" }] };
  const id = await site.submit([...script, "await gate/end"], { Type: "daemon", task });
  await site.hasReceived("1500 x");
  await site.withoutOrchestrator(async () => {
    door.open();
    await expect.poll(() => readdirSync(door.directory)).toContain("printed");
    expect(mebibytesIn(work)).toBeLessThan(62);
  });
  await site.hasReceived("66000 x");
  expect((await site.outlineOf(id)).slice(-2)).toEqual(["gap", upTo(66_000)]);
  door.open("end");
  expect(await resultOf((await site.ended(id, 1))[0])).toEqual([[upTo(66_000)], ["gap"]]);
});

test("a trigger's log goes on past 64 MiB", async () => {
  const site = await fleet();
  site.print("a", 1, 66_000);
  const id = await site.submit(["await gate/a", "cat gate/a", "rm gate/a", "warn done"], {
    Type: "daemon",
    Trigger: { Cron: "* * * * * *" },
  });
  await site.hasReceived("done");
  expect((await site.outlineOf(id)).slice(-3)).toEqual(["gap", upTo(66_000), "done"]);
});

/** Reads as a client does that is cut off after so many bytes of output. */
async function readResumably(api, id, places, bytesMax = Number.POSITIVE_INFINITY) {
  const reply = await api.fetch(`jobs/${id}/logs?format=resumable&from=${places}`);
  let [source, text] = ["", ""];
  for (const frame of new FrameDecoder().push(Buffer.from(await reply.arrayBuffer()))) {
    if (frame.type === SOURCE) source = String(frame.bytes);
    else if (text.length < bytesMax) {
      const bytes = frame.bytes.subarray(0, bytesMax - text.length);
      places.advance(source, { ...frame, bytes });
      text += bytes;
    }
  }
  return text;
}

test("a reader resumes at its place although older output has gone, or is told of the gap", async () => {
  const { cluster, uploads, ...site } = await fleet();
  site.print("a", 1, 6000);
  const id = await site.submit(["cat gate/a", FOREVER]);
  await site.hasReceived("6000 x");
  const [ahead, behind] = [new LogPlaces(), new LogPlaces()];
  const start = await readResumably(cluster.api, id, ahead, 4_500_001);
  await readResumably(cluster.api, id, behind, 1028);
  expect(ahead.sources).toHaveLength(1);

  const oldest = readdirSync(uploads).filter((name) => Number(name.split(".")[5]) < 3_000_000);
  await site.withoutOrchestrator(() => {
    for (const name of oldest) rmSync(join(uploads, name));
  });
  const { api } = cluster;
  const place = String(ahead);
  expect(outline(start + (await readResumably(api, id, ahead)))).toEqual(["1-6000"]);
  expect(outline(await readResumably(api, id, behind))).toEqual(["gap", upTo(6000)]);
  // An offset counts from a start that is gone, so nothing is skipped.
  expect(await site.outlineOf(id, "?offset=5000")).toEqual(["gap", upTo(6000)]);

  await site.stop(id);
  const rest = await readResumably(api, id, LogPlaces.parse(place));
  expect(outline(start + rest)).toEqual(["1-6000"]);
  expect(await site.outlineOf(id)).toEqual(["gap", upTo(6000)]);
});

test("bytes that a power cut has left wrong on the orchestrator are sent again", async () => {
  const { uploads, ...site } = await fleet();
  site.print("a", 1, 3000);
  const id = await site.submit(["cat gate/a", FOREVER]);
  await site.hasReceived("3000 x");
  await site.withoutOrchestrator(() =>
    writeFileSync(join(uploads, readdirSync(uploads)[0]), Buffer.alloc(5000)),
  );
  await site.stop(id);
  expect(await site.outlineOf(id)).toEqual(["1-3000"]);
});

test("a segment that has gone from the node's disk is a gap, and holds up nothing", async () => {
  const { door, work, ...site } = await fleet();
  site.print("a", 1, 4000);
  const id = await site.submit(["warn up", "await gate/go", "cat gate/a", FOREVER]);
  await site.hasReceived("up");
  await site.withoutOrchestrator(async () => {
    door.open();
    await expect.poll(() => mebibytesIn(work)).toBeGreaterThan(3.5);
    const third = readdirSync(work, { recursive: true }).find((name) => /\/2\d{6}$/.test(name));
    rmSync(join(work, third));
  });
  await site.hasReceived("4000 x");
  await site.stop(id);
  expect(await site.outlineOf(id)).toEqual(["up", expect.stringMatching(/^1-/), "gap", upTo(4000)]);
});

test("a service that keeps restarting during an outage keeps one log's worth on its node", async () => {
  const { cluster, door, work, ...site } = await fleet();
  site.print("a", 1, 35_000);
  const id = await site.submit(["warn up", "await gate/go", "rm gate/go", "cat gate/a"]);
  await site.hasReceived("up");
  await site.withoutOrchestrator(async () => {
    for (const _run of [1, 2]) {
      door.open();
      await expect.poll(() => readdirSync(door.directory)).not.toContain("go");
    }
    const isEnded = (name) => name.includes("unsent");
    await expect.poll(() => readdirSync(work, { recursive: true }).filter(isEnded)).toHaveLength(2);
    await expect.poll(() => mebibytesIn(work)).toBeLessThan(62);
  });
  const results = await Promise.all((await site.ended(id, 2)).map(resultOf));
  expect(results).toContainEqual([["1-35000"], ["up"]]);
  expect(results).toContainEqual([[upTo(35_000)], ["up", "gap"]]);
});

test("a log that retention has shortened keeps its last whole lines behind a gap", async () => {
  const lines = Array.from({ length: 100 }, (_, index) => `${`${index + 1} `.padEnd(1023, "x")}\n`);
  const log = encodeFrame({ type: STDOUT, bytes: Buffer.from(lines.join("")) });
  const output = await shortenedOutput({ exitCode: 3, blob: "gone" }, [log]);
  const textOf = async (stream) =>
    (await collect(bytesOf([Buffer.from(output.head, "base64")], stream))).join("");
  const [stdout, stderr] = [await textOf(STDOUT), await textOf(STDERR)];
  expect([outline(stdout), stderr]).toEqual([["86-100"], `${GAP}\n`]);
  expect(output).toEqual({
    exitCode: 3,
    head: output.head,
    stdoutBytes: stdout.length,
    stderrBytes: stderr.length,
  });
});

describe.skipIf(!canMount())("a full disk on the node", () => {
  const onDisk = (disk) => fleet({ directory: disk.directory, diskBytes: 2 ** 30 });

  test.for([
    ["a service", {}],
    ["a trigger", { Type: "daemon", Trigger: { Cron: "* * * * * *" } }],
  ])(
    "costs %s only a marked gap, and its log goes to disk again once there is space",
    async ([, job]) => {
      const disk = smallDisk(48);
      const { cluster, door, work, ...site } = await onDisk(disk);
      site.print("a", 1, 8000);
      site.print("b", 8001, 14_000);
      const steps = ["a", "b"].flatMap((name) => [
        `await gate/go-${name}`,
        `cat gate/${name}`,
        `write gate/printed-${name} x`,
      ]);
      const id = await site.submit(["warn up", ...steps, FOREVER], job);
      await site.hasReceived("up");
      const prints = (name) => {
        door.open(`go-${name}`);
        return expect.poll(() => readdirSync(door.directory)).toContain(`printed-${name}`);
      };
      await site.withoutOrchestrator(async () => {
        disk.fill();
        await prints("a");
        disk.empty();
        await prints("b");
        await expect.poll(() => mebibytesIn(work)).toBeGreaterThan(5);
      });
      await site.hasReceived("14000 x");
      const log = await site.outlineOf(id);
      expect([log[0], ...log.slice(-2)]).toEqual(["up", "gap", upTo(14_000)]);
      expect(Number.parseInt(log.at(-1), 10)).toBeLessThan(8000);
      expect(await cluster.api.executions(id)).toMatchObject([
        { Run: 1, ComputeState: { Name: "Running" } },
      ]);
    },
  );

  test("costs nothing while the link is up, not even a service's last line", async () => {
    const disk = smallDisk(48);
    const { cluster, door, ...site } = await onDisk(disk);
    const names = ["a", "b", "c", "d"];
    for (const [index, name] of names.entries())
      site.print(name, index * 900 + 1, index * 900 + 900);
    const steps = names.flatMap((name) => [`await gate/go-${name}`, `cat gate/${name}`]);
    const id = await site.submit(["warn up", ...steps, "rm gate/go-a", "warn crashed", "exit 1"]);
    await site.hasReceived("up");
    const [{ ID }] = await cluster.api.executions(id);
    disk.fill();
    for (const [index, name] of names.entries()) {
      if (index > 0) await site.hasReceived(`${index * 900} x`);
      door.open(`go-${name}`);
    }
    const first = async () => (await cluster.api.executions(id)).find((each) => each.ID === ID);
    await expect.poll(first).toMatchObject({ RunOutput: { ExitCode: 1 } });
    expect(await site.outlineOf(id, `?execution_id=${ID}`)).toEqual(["up", "1-3600", "crashed"]);
  });
});

test("a shortened log keeps each task's output apart, and how the tasks ended", async () => {
  const line = (task, text) =>
    encodeFrame({ type: frameTypeOf(STDOUT, task), bytes: Buffer.from(text) });
  const tasks = [{ name: "main", state: "Stopped" }];
  const log = [line(0, "old\n".repeat(10_000)), line(2, "side\n"), line(0, "main\n")];
  const output = await shortenedOutput({ tasks }, log);
  const textOf = async (task) => {
    const frames = [];
    for await (const some of framesIn([Buffer.from(output.head, "base64")], task))
      frames.push(...some);
    return joinStream(frames, STDOUT).toString();
  };
  expect(await textOf(0)).toMatch(/^(old\n)+main\n$/);
  expect([await textOf(2), output.tasks]).toEqual(["side\n", tasks]);
});
