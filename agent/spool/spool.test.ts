import { closeSync, openSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { failure } from "../../core/base/failure.ts";
import { GiB, KiB } from "../../core/base/units.ts";
import { movableClock } from "../../test/support/environment.ts";
import { fill, photos, spoolOf } from "../../test/support/spool.ts";
import { Spool } from "./spool.ts";
import { PART_FILES_MAX } from "./spool-files.ts";

const HOUR_MS = 3_600_000;
const TIMEOUT = failure("ExecutionTimeout", "Too slow", "");
const namesOf = (files) => files.map(({ path }) => basename(path));

/** Runs parts as a daemon's firing does. `task` returns a failure, or the files that it takes. */
function drainerOf(root, limits = {}) {
  const clock = movableClock();
  const spool = new Spool(clock);
  const whole = { diskBytes: GiB, freeBytes: 10 * GiB, readsAsAgent: true, ...limits };
  async function slot(task = (part) => part.files) {
    const parts = [];
    for (let goesOn = true; goesOn; ) {
      const part = await spool.nextPart([root], whole);
      expect(parts.push(part)).toBeLessThan(100);
      const taken = task(part);
      if (!Array.isArray(taken)) goesOn = spool.noteFailure(part, taken, HOUR_MS);
      else {
        goesOn = spool.noteSuccess(part, new Set(taken.map(({ path }) => path)));
        for (const { path } of taken) rmSync(path);
      }
    }
    return parts;
  }
  return { spool, clock, limits: whole, slot };
}

test("a spool that fits is given whole", async () => {
  const { slot } = drainerOf(spoolOf({ a: "1", "b/c": "2" }));
  expect(await slot()).toMatchObject([{ isWhole: true, hasMore: false, files: [{}, {}] }]);
});

test.for([
  ["the task's disk", { diskBytes: 100 * KiB }],
  ["a third of the node's free space", { freeBytes: 290 * KiB }],
])("each part fits %s", async ([, limits]) => {
  const root = spoolOf(photos(7, 30 * KiB));
  const parts = await drainerOf(root, limits).slot();
  expect(parts.map(({ files }) => files.length)).toEqual([3, 3, 1]);
  expect(readdirSync(root)).toEqual([]);
});

test("a part has no more files than one run can delete", async () => {
  const root = spoolOf();
  for (let index = 0; index <= PART_FILES_MAX; index++) writeFileSync(join(root, `${index}`), "");
  const parts = await drainerOf(root).slot();
  expect(parts.map(({ files }) => files.length)).toEqual([PART_FILES_MAX, 1]);
});

test("parts shrink until they fit the time limit, and grow again once runs succeed", async () => {
  const root = spoolOf(photos(16));
  const { slot } = drainerOf(root);
  await slot(({ files }) => (files.length > 4 ? TIMEOUT : files));
  expect(readdirSync(root)).toEqual([]);
  for (let night = 0; night < 4; night++) await slot();
  fill(root, photos(16));
  expect(await slot()).toHaveLength(1);
});

test("a file that breaks a limit alone is named, holds up no other, and is tried again later", async () => {
  const root = spoolOf(photos(9));
  const { slot, clock } = drainerOf(root);
  const task = ({ files }) => (namesOf(files).includes("03.jpg") ? TIMEOUT : files);
  await slot(task);
  expect(readdirSync(root)).toEqual(["03.jpg"]);
  expect(await slot(task)).toMatchObject([
    {
      files: [],
      isWhole: false,
      left: [{ reason: { text: expect.stringContaining("Too slow") } }],
    },
  ]);
  clock.skip(24 * HOUR_MS);
  await slot();
  expect(readdirSync(root)).toEqual([]);
});

test("a file that filled the node's disk is tried again as soon as there is space", async () => {
  const root = spoolOf({ video: "x".repeat(100) });
  const { slot, limits } = drainerOf(root, { freeBytes: 150 });
  await slot(() => failure("DiskFull", "Full", ""));
  expect((await slot())[0].files).toEqual([]);
  limits.freeBytes = 250;
  expect(namesOf((await slot())[0].files)).toEqual(["video"]);
});

test("a task that always breaks its limit ends its firing", async () => {
  const parts = await drainerOf(spoolOf(photos(64))).slot(() => TIMEOUT);
  expect(parts.filter(({ files }) => files.length === 1)).toHaveLength(3);
});

test("files that the task leaves out hold up no others, and then take no space", async () => {
  const root = spoolOf({ ...photos(6, 30 * KiB), "z.csv": "1" });
  const { slot } = drainerOf(root, { diskBytes: 100 * KiB });
  const onlyCsv = ({ files }) => files.filter(({ path }) => path.endsWith(".csv"));
  await slot(onlyCsv);
  expect(readdirSync(root)).toEqual(Object.keys(photos(6)));
  expect(await slot(onlyCsv)).toMatchObject([{ isWhole: true, files: [] }]);
});

test("a task that copies its files to other paths is not run for ever", async () => {
  const { slot } = drainerOf(spoolOf(photos(6, 30 * KiB)), { diskBytes: 100 * KiB });
  const parts = await slot(({ isWhole }) => (isWhole ? failure("DiskLimit", "Too much", "") : []));
  expect(parts.filter(({ isWhole }) => !isWhole).flatMap(({ files }) => namesOf(files))).toEqual(
    Object.keys(photos(6)),
  );
});

test.runIf(process.platform === "linux")(
  "a published file is left out until it can be deleted, and a name that is not UTF-8 is reported",
  async () => {
    const root = spoolOf({ "app.log": "1" });
    writeFileSync(Buffer.concat([Buffer.from(`${root}/`), Buffer.of(0xff)]), "");
    const { spool, slot } = drainerOf(root);
    const path = join(root, "app.log");
    const logger = openSync(path, "a");
    spool.noteUndeleted([{ ...statSync(path), path, reason: { text: "" }, isUnchanged: true }]);
    const [{ files, left }] = await slot();
    closeSync(logger);
    rmSync(Buffer.concat([Buffer.from(`${root}/`), Buffer.of(0xff)]));
    expect(files).toEqual([]);
    expect(left.map(({ reason }) => reason.text)).toEqual([
      "a program is still writing",
      "the agent can't read the content or the name",
    ]);
    expect(namesOf((await slot())[0].files)).toEqual(["app.log"]);
  },
);
