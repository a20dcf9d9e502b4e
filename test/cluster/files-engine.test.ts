import { randomBytes } from "node:crypto";
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/client.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { failureOf, form } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";

const jobOf = (Files, more, task) => ({
  Name: "config",
  Type: "daemon",
  Tasks: [{ Name: "config", Engine: { Type: "files", Params: { Files } }, ...task }],
  ...more,
});
const once = (Files, task) => jobOf(Files, { Name: undefined, Type: "batch" }, task);
const textOf = (path) => (existsSync(path) ? readFileSync(path, "utf8") : undefined);
const modeOf = (path) => (statSync(path).mode & 0o777).toString(8);

async function device(labels = { site: "oslo" }) {
  const root = scratch();
  // The checks for drift are hurried, but not the agent's wait for its first runner, which is as long.
  let checkMs = 10_000;
  const after = (ms, ring) => systemClock.after(ms === 10_000 ? checkMs : ms, ring);
  const clock = { ...systemClock, after };
  const options = { allowedPaths: [`${root}:rw`], labels, clock };
  const cluster = await clusterOf({ pi: options });
  checkMs = 50;
  return { cluster, api: cluster.api, options, at: (name) => join(root, name), root };
}

test("a node that joins later gets a large file and a template, with a secret that others can't read", async () => {
  const root = scratch();
  const cluster = await clusterOf({});
  const { api } = cluster;
  await api.ok("PUT", "secrets/db", "s3cret&<");
  const model = randomBytes(3_000_000);
  const Files = [
    { File: "app.conf", To: join(root, "app/app.conf"), Template: true },
    { File: "model.bin", To: join(root, "app/models/model.bin") },
    { Content: "#!/bin/sh\n{{ kept }}", To: join(root, "run.sh"), Mode: "0755" },
    { File: "empty", To: join(root, "empty") },
  ];
  const body = form([["job", JSON.stringify(jobOf(Files, {}, { Env: { KEY: "secret:db" } }))]]);
  body.append("file", new File(["{{ node.name }} {{ labels.site }} {{ env.KEY }}"], "app.conf"));
  body.append("file", new File([model], "model.bin"));
  body.append("file", new File([], "empty"));
  await api.submit(body);
  await cluster.addAgent({ name: "late", labels: { site: "oslo" }, allowedPaths: [`${root}:rw`] });
  await expect.poll(() => api.logs("config")).toContain("empty");
  const paths = Files.map(({ To }) => To);
  expect([0, 2, 3].map((n) => textOf(paths[n]))).toEqual([
    "late oslo s3cret&<",
    "#!/bin/sh\n{{ kept }}",
    "",
  ]);
  expect(readFileSync(paths[1]).equals(model)).toBe(true);
  expect(paths.map(modeOf)).toEqual(["600", "644", "755", "644"]);
  expect(readdirSync(join(root, "app"))).toEqual(["app.conf", "models"]);
});

test("drift is repaired and reported, and a file that is right is left alone", async () => {
  const { cluster, api, options, at } = await device();
  const [path, stale] = [at("a.conf"), at("stale")];
  await api.submit(
    jobOf([
      { Content: "right", To: path, Mode: "0640" },
      { Absent: true, To: stale },
    ]),
  );
  await expect.poll(() => textOf(path)).toBe("right");
  for (const [change, report] of [
    [() => writeFileSync(path, "wrong"), "had been changed"],
    [() => rmSync(path), "had been deleted"],
    [() => chmodSync(path, 0o666), "had the mode 0666"],
    [() => writeFileSync(stale, ""), "had appeared"],
  ]) {
    change();
    await expect.poll(() => api.logs("config")).toContain(report);
    expect([textOf(path), modeOf(path), existsSync(stale)]).toEqual(["right", "640", false]);
  }
  await expect
    .poll(async () => JSON.stringify(await api.get("jobs/config/history")))
    .toContain("which had been deleted (2 times so far)");

  const { ino } = statSync(path);
  await cluster.nodes.pi.close();
  await cluster.server.close();
  writeFileSync(stale, "");
  await cluster.startAgent({ directory: cluster.nodes.pi.directory, ...options });
  await expect.poll(() => existsSync(stale)).toBe(false);
  expect(statSync(path).ino).toBe(ino);
});

test("a reader sees the old file or the new one, never a part", async () => {
  const { api, at } = await device();
  const versions = ["a", "b"].map((letter) => letter.repeat(5_000_000));
  writeFileSync(at("big"), versions[0]);
  const body = form([["job", JSON.stringify(once([{ File: "big", To: at("big") }]))]]);
  body.append("file", new File([versions[1]], "big"));
  const seen = new Set();
  const reading = setInterval(() => seen.add(versions.indexOf(textOf(at("big")))), 1);
  await api.run(body).finally(() => clearInterval(reading));
  seen.add(versions.indexOf(textOf(at("big"))));
  expect([...seen]).toEqual([0, 1]);
});

test("a version that needs a missing label writes nothing, and is reverted", async () => {
  const { api, at } = await device();
  const version = (first, second) =>
    jobOf(
      [
        { Content: first, To: at("first") },
        { Content: second, To: at("second"), Template: true },
      ],
      { Update: { HealthyAfter: "200ms" } },
    );
  await api.submit(version("1", "{{ labels.site }}"));
  await expect.poll(() => textOf(at("second"))).toBe("oslo");
  const { ino } = statSync(at("first"));
  await api.submit(version("2", "{{ labels.floor }}"));
  await expect
    .poll(async () => (await api.get("jobs/config/rollout")).Reverted)
    .toContain('needs the label "floor"');
  expect([textOf(at("first")), statSync(at("first")).ino]).toEqual(["1", ino]);

  await api.submit(version("3", "at {{ labels.site }}"));
  await expect.poll(() => textOf(at("second"))).toBe("at oslo");
  await api.ok("PUT", "nodes/pi/labels", { Set: { site: "bergen" } });
  await expect.poll(() => textOf(at("second"))).toBe("at bergen");
});

test("no file changes if one of them can't be written", async () => {
  const { api, at, root } = await device();
  writeFileSync(at("first"), "old");
  mkdirSync(at("second"));
  const Files = ["first", "second"].map((name) => ({ Content: "new", To: at(name) }));
  expect(failureOf(await api.run(once(Files))).Message).toMatch(/second can't be written/);
  expect([textOf(at("first")), readdirSync(root)]).toEqual(["old", ["first", "second"]]);
});

test("links are followed only within the allowed paths, and a file keeps its mode", async () => {
  const { api, at } = await device();
  const outside = join(scratch(), "outside");
  for (const path of [outside, at("target")]) writeFileSync(path, "old", { mode: 0o700 });
  symlinkSync(outside, at("out"));
  symlinkSync(at("target"), at("in"));
  const refused = await api.run(once([{ Content: "new", To: at("out") }]));
  expect(failureOf(refused).Message).toContain("does not allow writing to");
  await api.run(once([{ Content: "new", To: at("in") }]));
  expect([textOf(outside), textOf(at("target")), modeOf(at("target"))]).toEqual([
    "old",
    "new",
    "700",
  ]);
  expect(lstatSync(at("in")).isSymbolicLink()).toBe(true);
  await api.run(once([{ Absent: true, To: at("in") }]));
  expect([existsSync(at("in")), textOf(at("target"))]).toEqual([false, "new"]);
});

test("a second job can't keep the same file", async () => {
  const { api, at } = await device();
  const id = await api.submit(jobOf([{ Content: "first", To: at("a") }]));
  await expect.poll(() => textOf(at("a"))).toBe("first");
  const second = await api.run(once([{ Content: "second", To: at("a") }]));
  expect([failureOf(second).Message, textOf(at("a"))]).toEqual([
    expect.stringContaining(id),
    "first",
  ]);
});

test("the copies of one job on a node share its files", async () => {
  const { api, at } = await device();
  const Files = [{ Content: "shared", To: at("a") }];
  const files = {
    Name: "files",
    Lifecycle: "sidecar",
    Engine: { Type: "files", Params: { Files } },
  };
  const Code = "await new Promise((resolve) => setTimeout(resolve, 1000))";
  const main = { Name: "main", Engine: { Type: "javascript", Params: { Code } } };
  const id = await api.submit({ Type: "batch", Count: 2, Tasks: [main, files] });
  await expect
    .poll(async () => (await api.get(`jobs/${id}`)).Job.State.StateType)
    .toBe("Completed");
  expect(JSON.stringify(await api.get(`jobs/${id}/history`))).not.toContain("kept in place");
  expect(textOf(at("a"))).toBe("shared");
});

test("nothing changes if two paths lead to one file, or if an absent file is a directory", async () => {
  const { api, at } = await device();
  writeFileSync(at("a"), "old");
  symlinkSync(at("a"), at("link"));
  mkdirSync(at("directory"));
  for (const [second, message] of [
    [{ Content: "other", To: at("link") }, "are the same file"],
    [{ Absent: true, To: at("directory") }, "it is a directory"],
  ]) {
    const job = await api.run(once([{ Content: "new", To: at("a") }, second]));
    expect([failureOf(job).Message, textOf(at("a"))]).toEqual([
      expect.stringContaining(message),
      "old",
    ]);
  }
});

test.for([
  [{ Content: "a", To: "a.conf" }, "not the full path"],
  [{ Content: "a", To: "/etc/app/" }, "not the full path"],
  [{ Content: "a", To: "/etc/../a" }, "not the full path"],
  [{ Content: "a", To: "/a", Mode: 420 }, "is not a mode"],
  [{ Content: "a", To: "/a", Mode: "4755" }, "is not a mode"],
  [{ To: "/a" }, "exactly one of"],
  [{ File: "missing.conf", To: "/a" }, "missing.conf"],
  [{ Content: "{{ node.name", To: "/a", Template: true }, "Unclosed tag on line 1"],
  [{ Content: "{{ env.KEY }}", To: "/a", Template: true }, "which has no value"],
  [
    { File: { Source: { Type: "inline", Params: { URL: "data:application/gzip," } } }, To: "/a" },
    "is a directory",
  ],
])("%j is refused at submission", async ([file, message]) => {
  const { api } = await clusterOf({});
  const { status, body } = await api.call("POST", "jobs", jobOf([file]));
  expect([status, JSON.stringify(body)]).toEqual([400, expect.stringContaining(message)]);
});

test("a template is checked however it is uploaded, and in a dry run of apply", async () => {
  const { api } = await clusterOf({});
  const job = jobOf([
    { File: "a.conf", To: "/a", Template: true },
    { File: "model", To: "/model" },
  ]);
  for (const [lines, modelBytes, message] of [
    [10_000, 1, '"node.nmae" on line 10001'],
    [100_000, 2_000_000, '"node.nmae" on line 100001'],
    [300_000, 1, "larger than 256"],
  ]) {
    const [template, model] = [`${"\n".repeat(lines)}{{ node.nmae }}`, Buffer.alloc(modelBytes)];
    const body = form([["job", JSON.stringify(job)]]);
    body.append("file", new File([template], "a.conf"));
    body.append("file", new File([model], "model"));
    expect((await api.call("POST", "jobs/apply?dry_run=true", body)).body.Message).toContain(
      message,
    );
    const uploads = new Map([
      ["a.conf", Buffer.from(template)],
      ["model", model],
    ]);
    await expect(new DunlinClient(api.url).submit(job, uploads)).rejects.toThrow(message);
  }
});
