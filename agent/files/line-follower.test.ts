import fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { MiB } from "../../core/base/units.ts";
import { scratch } from "../../test/support/environment.ts";
import { following, hasLogrotate, rotator } from "../../test/support/followed-files.ts";

const STYLES = [
  "create",
  "create compress",
  "create compress delaycompress",
  "copytruncate",
  "copytruncate compress",
];
const CASES = STYLES.flatMap((style) => ["*.log", "app.log*"].map((path) => ({ style, path })));

describe.skipIf(!hasLogrotate())("with logrotate", () => {
  test.for(CASES)("$style and $path, each line arrives once and in order", async (each) => {
    const log = following(each.path);
    const rotate = rotator(log.at("app.log"), ...each.style.split(" "));
    const rotateThrice = async (count) => {
      for (let turn = 0; turn < 3; turn++) {
        log.write(count);
        await rotate();
      }
      log.write(count);
    };
    await log.start();
    await rotateThrice(50);
    await log.catchesUp();
    await log.stop();
    await rotateThrice(200);
    await log.start();
    await log.catchesUp();
    await rotateThrice(3);
    await log.passes(6000);
    await log.catchesUp();
    expect(new Set(log.messages.map(([topic]) => topic))).toEqual(new Set([log.at("app.log")]));
    expect([log.problems(), log.warnings()]).toEqual([[], ""]);
  });

  test.for(["create compress", "copytruncate compress"])(
    "%s, a full queue stops the reading and loses nothing",
    async (style) => {
      const log = following("*.log", { Trigger: { QueueSize: "16KiB" } });
      const rotate = rotator(log.at("app.log"), ...style.split(" "));
      log.isTaking = false;
      await log.start();
      for (let turn = 0; turn < 3; turn++) {
        log.write(300);
        await expect.poll(log.warnings).toContain("is full, so it has stopped reading");
        await rotate();
      }
      expect(log.queues.bytes).toBeLessThan(16 * 1024);
      log.isTaking = true;
      log.take();
      await log.catchesUp();
      await expect.poll(log.warnings).toBe("");
      expect(log.stats.dropped).toBe(0);
    },
  );

  test("dated names are followed, and logs that were rotated before the job are not read", async () => {
    const log = following("app.log");
    fs.writeFileSync(log.at("app.log-20200101.gz"), gzipSync("ancient\n"));
    fs.writeFileSync(log.at("app.log.1"), "old\n");
    log.write(2);
    await log.start();
    await log.catchesUp();
    await log.stop();
    log.write(2);
    await rotator(log.at("app.log"), "create", "dateext", "compress")();
    log.write(2);
    await log.start();
    await log.catchesUp();
  });
});

test.for(["app.log.1", "elsewhere", "deleted"])(
  "a writer is followed after its file is %s",
  async (name) => {
    const log = await following("*.log").start();
    const writer = fs.openSync(log.at("app.log"), "a");
    log.write(1, writer);
    await log.catchesUp();
    if (name === "deleted") fs.rmSync(log.at("app.log"));
    else fs.renameSync(log.at("app.log"), log.at(name));
    log.write(1);
    await log.catchesUp();
    await log.passes(6000);
    log.write(1, writer);
    await log.catchesUp();
    fs.closeSync(writer);
  },
);

test("a log that is first seen halfway through its rotation keeps its path, and is read once", async () => {
  const log = await following("app.log*").start();
  log.write(3);
  fs.renameSync(log.at("app.log"), log.at("app.log.1"));
  await log.catchesUp();
  fs.writeFileSync(log.at("app.log.2.gz"), gzipSync(fs.readFileSync(log.at("app.log.1"))));
  fs.rmSync(log.at("app.log.1"));
  log.write(3);
  await log.passes(6000);
  expect(log.messages).toEqual(log.written.map((text) => [log.at("app.log"), text]));
});

test("rotated logs with the same time are read by their numbers, whichever is found first", async () => {
  const log = following("*.log", { Trigger: { QueueSize: "16KiB" } });
  log.isTaking = false;
  await log.start();
  log.write(1000);
  await expect.poll(log.warnings).toContain("is full");
  for (const name of ["app.log.1", "app.log.2"]) {
    fs.writeFileSync(log.at(name), `${name}\n`);
    fs.utimesSync(log.at(name), 1000, 1000);
    await log.passes(3000);
  }
  log.isTaking = true;
  log.take();
  const rotated = () => log.texts().filter((text) => text.startsWith("app"));
  await expect.poll(rotated).toEqual(["app.log.2", "app.log.1"]);
});

test("a log that logrotate moves out of its way is read", async () => {
  const log = await following("*.log").start();
  await log.stop();
  log.write(2, log.at("app.log-2027010412.backup"));
  await log.start();
  log.write(2);
  await log.catchesUp();
});

test("a file that is rewritten with the same inode and a long common start is read again", async () => {
  const log = following("app.log");
  const banner = "#".repeat(2000);
  fs.writeFileSync(log.at("app.log"), `${banner}\nfirst\n`);
  await log.start();
  await log.gives([banner, "first"]);
  await log.stop();
  fs.writeFileSync(log.at("app.log"), `${banner}\nsecond\n`);
  await log.start();
  await log.gives([banner, "first", banner, "second"]);
  await expect.poll(log.problems).toEqual([expect.stringContaining("lines may be lost")]);
});

test("a file that is replaced by a longer copy, as rsync does, is continued", async () => {
  const log = await following("*.log").start();
  log.write(3);
  await log.catchesUp();
  fs.copyFileSync(log.at("app.log"), log.at(".new"));
  log.write(3, log.at(".new"));
  fs.renameSync(log.at(".new"), log.at("app.log"));
  await log.catchesUp();
});

test("the zeros from a writer that keeps its offset after a truncation are skipped", async () => {
  const log = await following("*.log").start();
  const writer = fs.openSync(log.at("app.log"), "w");
  log.write(20_000, writer);
  await log.catchesUp();
  fs.truncateSync(log.at("app.log"));
  log.write(2, writer);
  await log.catchesUp();
  fs.closeSync(writer);
});

test("half a line waits for its end, or for the file's rotation", async () => {
  const log = await following("*.log").start();
  fs.appendFileSync(log.at("app.log"), "one\ntw");
  await log.passes(6000);
  await log.gives(["one"]);
  await log.stop();
  fs.appendFileSync(log.at("app.log"), "o\nthree");
  await log.start();
  await log.gives(["one", "two"]);
  fs.renameSync(log.at("app.log"), log.at("app.log.1"));
  await log.gives(["one", "two", "three"]);
});

const LINES = "\uFEFFå\u0a41\u4100\r\n\r\n😀\n";
test.for([
  ["UTF-8", Buffer.from(LINES)],
  ["UTF-16LE", Buffer.from(LINES, "utf16le")],
  ["UTF-16BE", Buffer.from(LINES, "utf16le").swap16()],
])("%s with a byte-order mark and CRLF reads cleanly, a byte at a time", async ([, bytes]) => {
  const log = await following("*.log").start();
  for (const byte of bytes) {
    fs.appendFileSync(log.at("app.log"), Buffer.of(byte));
    await log.passes(50);
  }
  await log.gives(["å\u0a41\u4100", "", "😀"]);
});

test("a line of 1 MiB or more is counted as dropped", async () => {
  const log = await following("*.log").start();
  const lines = [MiB - 1, MiB, 1, 3 * MiB, 2].map((length) => "x".repeat(length));
  fs.writeFileSync(log.at("app.log"), `${lines.join("\r\n")}\n`);
  await expect.poll(() => log.texts().map(({ length }) => length)).toEqual([MiB - 1, 1, 2]);
  expect(log.stats.dropped).toBe(2);
  expect(log.problems()[0]).toContain(`The line at byte ${MiB + 1} has`);
});

test("From: end skips the complete lines that exist, and reads later files whole", async () => {
  const log = following("*.log", { From: "end" });
  fs.writeFileSync(log.at("app.log"), `${"old\n".repeat(30_000)}ha`);
  await log.start();
  fs.appendFileSync(log.at("app.log"), "lf\n");
  await log.gives(["half"]);
  await log.stop();
  fs.writeFileSync(log.at("later.log"), "later\n");
  await log.start();
  await log.gives(["half", "later"]);
});

test("directories may appear later, and one that is missing for a time is not read again", async () => {
  const log = await following("logs/**/*.log").start();
  expect(log.warnings()).toBe(`${log.at("logs")} does not exist yet`);
  fs.mkdirSync(log.at("logs/a/b"), { recursive: true });
  log.write(2, log.at("logs/a/b/app.log"));
  await log.catchesUp();
  await log.stop();
  fs.renameSync(log.at("logs"), log.at("unmounted"));
  await log.start();
  await log.passes(7000);
  fs.renameSync(log.at("unmounted"), log.at("logs"));
  log.write(2, log.at("logs/a/b/app.log"));
  await log.catchesUp();
  expect(log.warnings()).toBe("");
});

test("a link is followed once, and only within the allowed paths", async () => {
  const log = following("*.log");
  const outside = join(scratch(), "private");
  fs.writeFileSync(outside, "private\n");
  fs.symlinkSync(outside, log.at("out.log"));
  log.write(2, log.at("target"));
  for (const name of ["a.log", "b.log"]) fs.symlinkSync(log.at("target"), log.at(name));
  await log.start();
  log.write(2, log.at("target"));
  await log.catchesUp();
  expect(log.warnings()).toContain("out.log can't be read (it leads outside");
});

test("lines that are truncated away while the queue is full are reported", async () => {
  const log = following("*.log", { Trigger: { QueueSize: "16KiB" } });
  log.isTaking = false;
  await log.start();
  log.write(1000);
  await expect.poll(log.warnings).toContain("is full");
  fs.truncateSync(log.at("app.log"));
  await expect.poll(log.problems).toEqual([expect.stringMatching(/At least .* were removed/)]);
  expect(log.stats.dropped).toBe(1);
});

test("drop-oldest keeps reading, and counts what it drops", async () => {
  const log = following("*.log", { Trigger: { QueueSize: "16KiB", Overflow: "drop-oldest" } });
  log.isTaking = false;
  await log.start();
  log.write(1000);
  await expect.poll(() => log.stats.dropped + log.queues.input.totals.messages).toBe(1000);
  log.isTaking = true;
  log.take();
  await log.gives(log.written.slice(log.stats.dropped));
});

test("an idle follower writes nothing, and a commit holds only the log that grew", async () => {
  const log = following("*.log");
  for (let n = 0; n < 200; n++) log.write(1, log.at(`${n}.log`));
  await log.start();
  await expect.poll(() => log.messages.length).toBe(200);
  await log.queues.commit();
  log.commits.length = 0;
  await log.passes(5000);
  expect(log.commits).toEqual([]);
  log.write(1, log.at("7.log"));
  await expect
    .poll(() => log.commits.flat().filter((key) => key.includes("files/")))
    .toHaveLength(1);
});
