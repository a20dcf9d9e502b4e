import { join } from "node:path";
import { expect, test } from "vitest";
import { keys } from "../../agent/store/layout.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { failureOf, gate, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { notingLogger } from "../support/environment.ts";
import { onNode, publishingJob, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { webServer } from "../support/servers.ts";

const LOOPBACK = { allowedAddresses: ["127.0.0.0/8"] };
const printing = (Env, job) =>
  wasmJob(
    SHELL,
    Object.keys(Env).map((name) => `env ${name}`),
    { task: { Env }, ...job },
  );
const download = (URL, job) =>
  readingJob(
    "urlDownload",
    { URL, Credentials: { Authorization: "secret:login" } },
    ["echo got it"],
    job,
  );

test("a secret is listed without its value, and belongs to one namespace", async () => {
  const { api } = await clusterOf({ pi: {} });
  await api.ok("PUT", "secrets/key", "first");
  expect(await api.ok("PUT", "secrets/key", "first")).toMatchObject({ Version: 1 });
  await api.ok("PUT", "secrets/key", "second");
  await api.ok("PUT", "secrets/other?namespace=vision", "third");
  const { Token } = await api.ok("POST", "tokens", {
    Name: "ann",
    Role: "submit",
    Namespaces: ["vision"],
  });
  const ann = api.with(Token);

  expect((await api.get("secrets")).Items).toEqual([
    {
      Name: "key",
      Namespace: "default",
      Version: 2,
      SetAt: expect.any(String),
      SetBy: "local",
      ExposedTo: [],
    },
    expect.objectContaining({ Name: "other", Namespace: "vision" }),
  ]);
  expect((await ann.get("secrets")).Items).toMatchObject([{ Name: "other" }]);
  for (const method of ["PUT", "DELETE"])
    expect((await ann.call(method, "secrets/key", "x")).status).toBe(403);
  const borrowing = await ann.call(
    "POST",
    "jobs",
    printing({ A: "secret:key" }, { Namespace: "vision" }),
  );
  expect(borrowing.body).toMatchObject({
    Code: "ValidationError",
    Hint: expect.stringContaining("dunlin secret set key --namespace vision"),
  });

  await api.ok("DELETE", "secrets/key");
  expect((await api.call("DELETE", "secrets/key")).status).toBe(404);
  expect((await api.get("audit")).Items.at(-1).Message).toBe("Deleted the secret default/key");
});

test("a value reads the same however its file was saved, and a bad one is refused", async () => {
  const server = await webServer((_, response) => response.end("data"));
  const { api } = await clusterOf({ pi: LOOPBACK });
  const saved = [
    "Bearer x",
    "Bearer x\n",
    "\ufeffBearer x\r\n",
    Buffer.from("\ufeffBearer x\r\n", "utf16le"),
    Buffer.from("\ufeffBearer x\r\n", "utf16le").swap16(),
  ];
  for (const body of saved)
    expect(await api.ok("PUT", "secrets/login", body)).toMatchObject({ Version: 1 });
  expect(stdoutOf(await api.run(download(server.url)))).toBe("got it\n");
  expect(server.seen.map(({ headers }) => headers.authorization)).toEqual(["Bearer x"]);

  for (const [path, body, status] of [
    ["login", "", 400],
    ["login", "a\0b", 400],
    ["login", Buffer.from([0xc3, 0x28]), 400],
    ["login", "x".repeat(16 * 1024 + 1), 413],
    ["a%2Fb", "x", 400],
  ])
    expect((await api.call("PUT", `secrets/${path}`, body)).status).toBe(status);
  expect((await api.get("secrets")).Items).toMatchObject([{ Name: "login", Version: 1 }]);
});

test("a credential that is written into a job is refused, and not repeated", async () => {
  const { api } = await clusterOf({});
  const job = readingJob(
    "s3",
    { Bucket: "logs", Credentials: { AccessKeyID: "id", SecretAccessKey: "hunter2" } },
    [],
  );
  const { status, body } = await api.call("POST", "jobs", job);
  expect([status, body.Hint]).toEqual([400, expect.stringContaining("secret:NAME")]);
  expect(JSON.stringify(body)).not.toContain("hunter2");
});

test("only the node that won gets it, and revoking that node says to rotate it", async () => {
  const server = await webServer((_, response) => response.end("data"));
  const { api } = await clusterOf({ a: LOOPBACK, b: LOOPBACK });
  for (const name of ["login", "rotated", "unused"])
    await api.ok("PUT", `secrets/${name}`, `value of ${name}`);
  const executions = (await api.run(download(server.url))).Executions.Items;
  const [winner, loser] = [true, false].map(
    (ran) => executions.find(({ Run }) => Run > 0 === ran).NodeID,
  );
  await api.run(printing({ A: "secret:rotated" }, onNode(winner)));
  await api.ok("PUT", "secrets/rotated", "another");

  expect(await api.changeNode(loser, "revoke")).toMatchObject({
    SecretsToRotate: [],
    Warnings: [],
  });
  expect(await api.changeNode(winner, "revoke")).toMatchObject({
    SecretsToRotate: ["default/login"],
    Warnings: [expect.stringContaining("default/login")],
  });
  const exposures = async () => (await api.get("secrets")).Items.map(({ ExposedTo }) => ExposedTo);
  expect(await exposures()).toEqual([[winner], [], []]);
  await api.ok("PUT", "secrets/login", "another");
  expect(await exposures()).toEqual([[], [], []]);
});

test("a job whose secret was deleted while it waited fails, and says which", async () => {
  const cluster = await clusterOf({});
  await cluster.api.ok("PUT", "secrets/key", "value");
  const job = printing({ A: "secret:key" });
  job.Tasks[0].Timeouts = { QueueTimeout: 100 };
  const id = await cluster.api.submit(job);
  await cluster.api.ok("DELETE", "secrets/key");
  await cluster.addAgent();
  expect(failureOf(await cluster.api.wait(id)).Message).toContain('no secret "key"');
});

test("a service starts with its secret after a reboot with no link, and with a new value after a rerun", async () => {
  const door = gate();
  const agent = { allowedPaths: [`${door.directory}:rw`] };
  const cluster = await clusterOf({ pi: agent });
  const { api, nodes } = cluster;
  const task = { ...door.task, Env: { TOKEN: "secret:key" } };
  await api.ok("PUT", "secrets/key", "first");
  const id = await api.submit(
    wasmJob(SHELL, ["keep gate/seen TOKEN", "sleep 999999"], { Type: "daemon", task }),
  );
  await expect.poll(door.files).toEqual({ seen: "first\n" });
  await api.ok("PUT", "secrets/key", "second");
  await api.ok("PUT", `jobs/${id}/rerun`);
  await expect.poll(door.files).toEqual({ seen: "first\nsecond\n" });

  await cluster.server.close();
  await nodes.pi.close();
  await cluster.startAgent({ ...agent, directory: nodes.pi.directory });
  await expect.poll(door.files).toEqual({ seen: "first\nsecond\nsecond\n" });
});

test("a reboot takes up a changed value, and a deleted one does not come back without a link", async () => {
  const door = gate();
  const agent = { allowedPaths: [`${door.directory}:rw`] };
  const cluster = await clusterOf({ pi: agent });
  const { api, nodes } = cluster;
  const task = { ...door.task, Env: { TOKEN: "secret:key" } };
  await api.ok("PUT", "secrets/key", "first");
  const id = await api.submit(
    wasmJob(SHELL, ["keep gate/seen TOKEN", "sleep 999999"], { Type: "daemon", task }),
  );
  await expect.poll(door.files).toEqual({ seen: "first\n" });
  await api.ok("PUT", "secrets/key", "second");
  const rebooted = await cluster.restart(nodes.pi, agent);
  await expect.poll(door.files).toEqual({ seen: "first\nsecond\n" });

  await api.ok("DELETE", "secrets/key");
  const last = await cluster.restart(rebooted, agent);
  await expect
    .poll(async () => JSON.stringify(await api.executions(id)))
    .toContain("has no secret");
  await last.close();
  const store = await openLevelStore(join(last.directory, "agent", "store"));
  expect(await store.list({ prefix: keys.secrets() }).finally(() => store.close())).toEqual([]);
});

test.for([
  ["a source", (params) => readingJob("s3", { ...params, Key: "in*" }, [])],
  ["a publisher", (params) => publishingJob("s3", { ...params, Key: "out" }, ["write out/a b"])],
])("a secret that a server quotes to %s is in no warning, failure or log", async ([, jobWith]) => {
  let status = 503;
  const server = await webServer((request, response) => {
    const [, id] = /Credential=([^/]+)/.exec(request.headers.authorization);
    request.resume();
    response
      .writeHead(status)
      .end(`<Error><Code>No</Code><Message>Who is ${id}?</Message></Error>`);
  });
  const logger = notingLogger();
  const { api } = await clusterOf({ pi: { ...LOOPBACK, logger } });
  await api.ok("PUT", "secrets/key", "hunter2");
  const Credentials = { AccessKeyID: "secret:key", SecretAccessKey: "secret:key" };
  const id = await api.submit(jobWith({ Bucket: "logs", Endpoint: server.url, Credentials }));
  await expect
    .poll(async () => (await api.get(`jobs/${id}`)).Job.Warnings)
    .toEqual([expect.stringContaining("Who is ***?")]);
  status = 403;
  const ended = await api.wait(id);
  expect(failureOf(ended).Message).toContain("Who is ***?");
  const told = [ended, await api.get(`jobs/${id}/history`), logger.text()];
  expect(JSON.stringify(told)).not.toContain("hunter2");
});

test("env: reads only the variables that the node's owner has listed", async () => {
  const { api } = await clusterOf({ a: { hostVariables: { SITE: "oslo" } }, b: {} });
  expect(stdoutOf(await api.run(printing({ A: "env:SITE" })))).toBe("oslo\n");
  for (const name of ["PATH", "constructor"])
    expect(failureOf(await api.run(printing({ A: `env:${name}` }))).Message).toContain(
      `--allow-env ${name}`,
    );
});
