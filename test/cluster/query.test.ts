import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/index.ts";
import { NODE_TABLES } from "../../core/model/task/engines/sql.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { spoolOf } from "../support/spool.ts";

const data = spoolOf({
  "a.csv": "id,value\n007,1\n008,-2.5\n",
  "torn/b.csv": "id,value\n1,2\n3,4,5\n6,7\n",
});
const Tables = { t: join(data, "*.csv") };
const counting = (limit) =>
  `WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT ${limit})`;
const ENDLESS = `${counting(-1)} SELECT count(*) AS n FROM c`;

const ask = ({ api }, fields, query = "") => api.call("POST", `/api/v1/query${query}`, fields);
const answerTo = ({ api }, fields) => api.ok("POST", "/api/v1/query", fields);
const latestJob = async ({ api }) =>
  (await api.get("jobs")).Items.sort((a, b) => b.CreateTime - a.CreateTime)[0];

describe("on two nodes", () => {
  const cluster = useCluster(
    { name: "a", labels: { site: "oslo" }, allowedPaths: [data] },
    { name: "b", labels: { site: "bergen" }, allowedPaths: [data] },
  );

  test("without a merge, the answer is each node's rows, and its job expires", async () => {
    const reply = await answerTo(cluster, { Query: "SELECT *, _file AS node FROM t", Tables });
    const file = join(data, "a.csv");
    expect(reply).toMatchObject({
      Columns: ["node", "id", "value", "node"],
      Rows: ["a", "b"].flatMap((node) => [
        [node, "007", 1, file],
        [node, "008", -2.5, file],
      ]),
      Answered: ["a", "b"],
      Missing: [],
      Unreadable: { Count: 0 },
    });
    const { Job } = await cluster.api.get(`jobs/${reply.JobID}`);
    expect(Job).toMatchObject({ Type: "ops", TTLAfterFinished: "15m" });
    const files = () => readdirSync(join(cluster.directory, "queries"));
    await expect.poll(files).toEqual(["cache"]);
  });

  test("a merge sees the labels, and a selector or a name chooses the nodes", async () => {
    const Query = "SELECT sum(value) AS total FROM t";
    const Merge = "SELECT group_concat(labels ->> 'site'), sum(total) FROM results";
    const rowsOf = async (more) =>
      (await answerTo(cluster, { Query, Tables, Merge, ...more })).Rows;
    expect(await rowsOf({})).toEqual([["oslo,bergen", -3]]);
    expect(await rowsOf({ Selector: "site=oslo" })).toEqual([["oslo", -1.5]]);
    expect(await rowsOf({ Nodes: ["b"] })).toEqual([["bergen", -1.5]]);
    expect(await rowsOf({ Merge: "SELECT * FROM results WHERE 0" })).toEqual([]);
    expect((await ask(cluster, { Query, Tables, Selector: "site=mars" })).status).toBe(404);
  });

  test("values that JSON can't hold survive the merge", async () => {
    const Query = "SELECT 9007199254740993, 9e999, x'00ff', NULL, 'a' || char(10) || ']'";
    expect((await answerTo(cluster, { Query, Nodes: ["a"] })).Rows).toEqual([
      ["a", { Integer: "9007199254740993" }, { Real: "Infinity" }, { Blob: "AP8=" }, null, "a\n]"],
    ]);
  });

  test("unreadable rows are counted, with their node, file and line", async () => {
    const File = join(data, "torn/b.csv");
    const reply = await answerTo(cluster, { Query: "SELECT count(*) FROM t", Tables: { t: File } });
    expect(reply.Unreadable).toMatchObject({
      Count: 2,
      Examples: ["a", "b"].map((Node) => ({ Node, File, Line: 3 })),
    });
  });

  test("many rows arrive whole, and too many are an error", async () => {
    const Query = `${counting(40_000)} SELECT n, printf('%.50c', 'x') FROM c`;
    const { Rows } = await answerTo(cluster, { Query });
    expect([Rows.length, Rows.at(-1)]).toEqual([80_000, ["b", 40_000, "x".repeat(50)]]);

    const few = { Query: `${counting(10)} SELECT n FROM c` };
    expect((await answerTo(cluster, { ...few, MaxRows: 20 })).Rows).toHaveLength(20);
    for (const [MaxRows, Message] of [
      [19, /^All nodes together: .*19 rows/],
      [9, /^Query, on a, b: .*9 rows/],
    ])
      expect(await ask(cluster, { ...few, MaxRows })).toMatchObject({
        status: 413,
        body: { Message: expect.stringMatching(Message) },
      });
  });

  test.for([
    [{ Query: "SELEC 1" }, /^Query: .*syntax error/, false],
    [{ Merge: "SELECT sum(n FROM results" }, /^Merge: .*syntax error/, false],
    [{ Tables: { t: "data.csv" } }, /^Tables\.t: .* is not an absolute path/, false],
    [{ Tables: { t: "/a/../b" } }, /^Tables\.t: .* contains "\.\."/, false],
    [{ Query: "SELECT valeu FROM t" }, /^Query, on a, b: [^\n]*no such column: valeu/i, true],
    [{ Merge: "SELECT m FROM results" }, /^Merge: .*no such column: m/i, true],
  ])("the mistake in %j gets one message", async ([mistake, message, asksNodes]) => {
    const before = await latestJob(cluster);
    const { status, body } = await ask(cluster, { Query: "SELECT 1 AS n", Tables, ...mistake });
    expect([status, body.Message]).toEqual([400, expect.stringMatching(message)]);
    expect((await latestJob(cluster))?.ID !== before?.ID).toBe(asksNodes);
  });

  test("a wrong column in the merge stops a long query", async () => {
    const onlyOslo = counting(
      "(SELECT iif(value = 'oslo', 1, -1) FROM node_labels WHERE key = 'site')",
    );
    const Query = `${onlyOslo} SELECT count(*) AS n FROM c`;
    const { body } = await ask(cluster, { Query, Merge: "SELECT m FROM results" });
    expect(body.Message).toMatch(/^Merge: .*no such column: m/i);
    expect((await latestJob(cluster)).State.StateType).toBe("Stopped");
  });

  test("a client that goes away stops its query", async () => {
    const leaving = new AbortController();
    const asking = new DunlinClient(cluster.api.url).query({ Query: ENDLESS }, leaving);
    const state = () => expect.poll(async () => (await latestJob(cluster)).State.StateType);
    await state().toBe("Running");
    leaving.abort(new Error("left"));
    await expect(asking).rejects.toThrow("left");
    await state().toBe("Stopped");
  });

  test("a merge has a memory limit, and sees nothing of the orchestrator's machine", async () => {
    const merged = (Merge) => ask(cluster, { Query: "SELECT 1", Nodes: ["a"], Merge });
    const hungry = `${counting(1000)} SELECT length(group_concat(printf('%.1000000c', 'x'))) FROM c`;
    expect(await merged(hungry)).toMatchObject({ status: 413, body: { Message: /memory/ } });
    for (const table of NODE_TABLES)
      expect(await merged(`SELECT * FROM ${table}`)).toMatchObject({ status: 400 });
  });

  test("a query needs the role submit in its namespace", async () => {
    const statusWith = async (grant, query) => {
      const { Token } = await cluster.api.ok("POST", "tokens", { Name: "t", ...grant });
      return (await ask({ api: cluster.api.with(Token) }, { Query: "SELECT 1" }, query)).status;
    };
    const team = { Role: "submit", Namespaces: ["team"] };
    expect(await statusWith({ Role: "read" })).toBe(403);
    expect(await statusWith(team)).toBe(403);
    expect(await statusWith(team, "?namespace=team")).toBe(200);
  });
});

test("the answer says which nodes are missing and why, and can wait for one", async () => {
  const allowed = { allowedPaths: [data] };
  const cluster = await clusterOf({
    good: allowed,
    off: allowed,
    strict: { allowedPaths: [join(data, "torn")] },
  });
  await cluster.nodes.off.close();
  await expect.poll(() => cluster.api.nodeRegistry()).toMatchObject({ off: "DISCONNECTED" });
  const request = { Query: "SELECT count(*) FROM t", Tables };
  expect(await answerTo(cluster, request)).toMatchObject({
    Rows: [["good", 2]],
    Answered: ["good"],
    Missing: [
      { Node: "off", Reason: "is disconnected" },
      { Node: "strict", Reason: expect.stringContaining(`--allow-path ${data}`) },
    ],
  });

  const reasonFor = async (fields) => {
    const reply = await answerTo(cluster, { ...request, Nodes: ["good"], ...fields });
    expect(reply).toMatchObject({ Columns: [], Rows: [], Answered: [] });
    return reply.Missing[0].Reason;
  };
  expect(await reasonFor({ Tables: { t: join(data, "no.csv") } })).toMatch(/^has no .*no\.csv/);
  expect(await reasonFor({ Tables: { t: join(data, "*.tsv") } })).toMatch(/no file/i);
  expect(await reasonFor({ Query: ENDLESS, Timeout: "1s" })).toBe("timed out after 1s");

  const waiting = answerTo(cluster, { ...request, Nodes: ["off"], QueueTimeout: "5m" });
  await expect.poll(async () => (await latestJob(cluster)).State.StateType).toBe("Queued");
  await cluster.addAgent({ name: "off", directory: cluster.nodes.off.directory, ...allowed });
  expect(await waiting).toMatchObject({ Rows: [["off", 2]], Missing: [] });
});

test("a query gives up on a node that is full, and on one that loses its link", async () => {
  const cluster = await clusterOf({ full: { executionsMax: 1 }, lost: {} });
  const { api, nodes } = cluster;
  const sleeper = wasmJob(SHELL, ["sleep 9999999"], { Type: "ops", Nodes: ["full"] });
  await api.reaches(await api.submit(sleeper), "Running");
  const asking = answerTo(cluster, { Query: ENDLESS });
  const state = () => expect.poll(() => latestJob(cluster));
  await state().toMatchObject({ Labels: { query: "true" }, State: { StateType: "Running" } });
  await nodes.lost.close();
  expect((await asking).Missing).toEqual([
    { Node: "full", Reason: "is at its limit of 1 executions" },
    { Node: "lost", Reason: "was disconnected while it ran the query" },
  ]);
  await state().toMatchObject({ State: { StateType: "Stopped" } });
});
