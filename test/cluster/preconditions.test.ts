import { expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/index.ts";
import { useCluster } from "../support/cluster.ts";
import { HELLO, wasmJob } from "../support/guests.ts";

const cluster = useCluster();
const job = (Name, word) => wasmJob(HELLO, [word], { Name, Type: "daemon" });
const post = (query, body) => cluster.api.call("POST", `jobs?${query}`, body);

test("of many submissions that expect the same version, exactly one is stored", async () => {
  for (const version of [0, 1]) {
    const words = Array.from({ length: 8 }, (_, index) => `${version}-${index}`);
    const replies = await Promise.all(
      words.map((word) => post(`expected_version=${version}`, job("raced", word))),
    );
    const statuses = replies.map(({ status }) => status);
    expect(statuses.toSorted()).toEqual([200, ...Array(7).fill(409)]);
    const { Job } = await cluster.api.get("jobs/raced");
    expect(Job.Version).toBe(version + 1);
    expect(Job.Tasks[0].Engine.Params.Parameters).toEqual([words[statuses.indexOf(200)]]);
  }
});

test("a missing job and another job of the name fail the precondition, and validation says what would pass", async () => {
  expect((await post("expected_version=1", job("named", "a"))).body.Message).toMatch(/no job/);
  await cluster.api.submit(job("named", "a"));
  const other = await post("expected_version=1&expected_job_id=j-removed", job("named", "b"));
  expect(other).toMatchObject({ status: 409, body: { Message: '"named" now names another job' } });
  const { ID, Version } = (await cluster.api.ok("POST", "jobs/validate", job("named", "b")))
    .Replaces;
  const reply = await post(`expected_version=${Version}&expected_job_id=${ID}`, job("named", "b"));
  expect(reply.body).toMatchObject({ JobID: ID, JobVersion: 2 });
});

test("a repeated request gets its first reply, although its own version has outdated the precondition", async () => {
  const client = new DunlinClient(cluster.api.url);
  const submit = (idempotencyKey) =>
    client.submit(job("repeated", "a"), [], { idempotencyKey, expectedVersion: 0 });
  const first = await submit("one");
  expect(await submit("one")).toEqual(first);
  await expect(submit("two")).rejects.toThrow("already exists");
});
