import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, movableClock, scratch } from "../support/environment.ts";
import { addKeys, repliesOf, storedIn } from "./fleet.ts";

/** `backup-N` is a released version's backup of the stores of `format-N`, unpacked and without its keys. */
const SAMPLES = readdirSync(fromRoot("test/stored")).filter((name) => name.startsWith("backup-"));

const storesOf = (sample) => fromRoot("test/stored", sample.replace("backup", "format"));
const repliesIn = (sample) => JSON.parse(readFileSync(join(storesOf(sample), "replies.json")));

/** It shows a time soon after the stores were written, so that no token has expired and no slot has passed. */
function clockFor(sample) {
  const clock = movableClock();
  clock.skip(Date.parse(repliesIn(sample).audit.Items[0].Time) + 60_000 - Date.now());
  return clock;
}

test.for(SAMPLES)("%s is restored whole", async (sample) => {
  const [withKeys, unpacked] = [scratch(), scratch()];
  await addKeys(withKeys);
  const { ca, server, rootSecret } = JSON.parse(
    readFileSync(join(withKeys, "orchestrator/keys.json")),
  );
  cpSync(fromRoot("test/stored", sample), unpacked, { recursive: true });
  writeFileSync(join(unpacked, "keys.json"), JSON.stringify({ ca, server, rootSecret }));
  const parts = ["keys.json", "pages", "blobs", "dunlin-backup.json"];
  const archive = execFileSync("tar", ["-czf", "-", "-C", unpacked, ...parts]);

  const { api } = await clusterOf({}, { clock: clockFor(sample) });
  await api.ok("POST", "restore", archive);
  await expect.poll(() => api.logs("result")).toBe("hello\n");
  // The backup and the restore have each added to the audit log.
  const { audit, ...before } = storedIn(repliesIn(sample));
  // A restore also passes over the slots that a job which runs at most once may have used since.
  const { Job: nightly } = before["jobs/nightly?include=executions,history"];
  Object.assign(nightly, { Revision: expect.any(Number), ModifyTime: expect.any(Number) });
  const after = await repliesOf(api);
  expect(after).toMatchObject(before);
  expect(after.audit.Items).toEqual(expect.arrayContaining(audit.Items));
});

const wanted = process.env.WRITE_BACKUP;

test.runIf(wanted)("writes a new sample of a backup", async () => {
  const target = fromRoot("test/stored", wanted);
  expect(existsSync(target), "A sample is never written again").toBe(false);
  const directory = scratch();
  cpSync(storesOf(wanted), directory, { recursive: true });
  await addKeys(directory);
  const settings = { directory: join(directory, "orchestrator"), clock: clockFor(wanted) };
  const { api } = await clusterOf({}, settings);
  const input = Buffer.from(await (await api.fetch("backup", { method: "POST" })).arrayBuffer());
  mkdirSync(target);
  execFileSync("tar", ["-xzf", "-", "-C", target, "--exclude", "keys.json"], { input });
});
