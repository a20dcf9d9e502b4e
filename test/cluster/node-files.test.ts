import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/client.ts";
import { clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";

async function device(options) {
  const [logs, app, closed] = [scratch(), scratch(), scratch()];
  writeFileSync(join(closed, "key"), "secret");
  const cluster = await clusterOf({ pi: { allowedPaths: [logs, `${app}:rw`], ...options } });
  return { api: cluster.api, client: new DunlinClient(cluster.api.url), logs, app, closed };
}

test("the allowed paths and a large directory are listed whole", async () => {
  const { client, logs, app } = await device();
  expect((await client.nodeFiles("pi")).Items.map(({ Path }) => Path)).toEqual([logs, app]);
  const names = Array.from({ length: 2100 }, (_, n) => `${n} æ&?.log`);
  for (const name of names) writeFileSync(join(logs, name), "abc", { mode: 0o640 });
  const listing = await client.nodeFiles("pi", logs);
  expect(listing.Items.map(({ Name }) => Name)).toEqual(names.toSorted());
  expect(listing).toMatchObject({ IsDirectory: true, IsWritable: false });
  expect(listing.Items[0]).toMatchObject({ Type: "file", Size: 3, Mode: "0640" });
  expect(await client.nodeFiles("pi", join(logs, names[7]))).toMatchObject({ IsDirectory: false });
  expect(await client.nodeFiles("pi", app)).toMatchObject({ IsWritable: true, Items: [] });
});

test("nothing outside the allowed paths is listed, read or written, by a link or by ..", async () => {
  const { client, logs, app, closed } = await device();
  symlinkSync(closed, join(app, "out"));
  for (const directory of [closed, join(app, "out"), `${app}/../${closed.split("/").at(-1)}`])
    for (const attempt of [
      () => client.nodeFiles("pi", directory),
      () => client.readNodeFile("pi", `${directory}/key`),
      () => client.readNodeFile("pi", `${directory}/missing`),
      () => client.writeNodeFile("pi", `${directory}/key`, Buffer.from("x")),
    ])
      await expect(attempt()).rejects.toMatchObject({ code: "Forbidden" });
  await expect(client.writeNodeFile("pi", join(logs, "a"), Buffer.from("x"))).rejects.toThrow(
    ":rw",
  );
  expect([readFileSync(join(closed, "key"), "utf8"), readdirSync(logs)]).toEqual(["secret", []]);
});

test("what is no file is refused with the reason, and a pipe does not hang", async () => {
  const { client, app } = await device();
  execFileSync("mkfifo", [join(app, "pipe")]);
  mkdirSync(join(app, "directory"));
  for (const [path, message] of [
    [join(app, "pipe"), "not a regular file"],
    [join(app, "directory"), "is a directory"],
    ["relative", "not a full path"],
  ]) {
    await expect(client.readNodeFile("pi", path)).rejects.toThrow(message);
    await expect(client.writeNodeFile("pi", path, Buffer.from("x"))).rejects.toThrow(message);
  }
  await expect(client.readNodeFile("pi", join(app, "no"))).rejects.toMatchObject({
    code: "NotFound",
  });
});

test("a file goes there and back, is audited, and needs an admin", async () => {
  const { api, client, app } = await device();
  for (const size of [0, 4096, 3_000_000]) {
    const [path, content] = [join(app, "new", String(size)), randomBytes(size)];
    await client.writeNodeFile("pi", path, content, { mode: 0o750 });
    expect(statSync(path).mode & 0o777).toBe(0o750);
    expect((await buffer(await client.readNodeFile("pi", path))).equals(content)).toBe(true);
  }
  const messages = (await api.get("audit")).Items.map(({ Message }) => Message);
  for (const way of ["to", "from"])
    expect(messages).toContain(`Asked to copy ${app}/new/0 ${way} pi`);
  const { Token } = await api.ok("POST", "tokens", { Name: "ci", Role: "submit" });
  for (const [method, route] of [
    ["GET", ""],
    ["GET", "/content"],
    ["PUT", "/content"],
  ])
    expect(
      (await api.with(Token).call(method, `nodes/pi/files${route}?path=${app}/new/0`)).status,
    ).toBe(403);
});

test("a download is resumed only while the file is unchanged", async () => {
  const { client, logs } = await device();
  const path = join(logs, "a");
  writeFileSync(path, `${"a".repeat(9000)}end`);
  const resume = {
    offset: 9000,
    tag: (await client.readNodeFile("pi", path)).resume().headers.etag,
  };
  expect(await text(await client.readNodeFile("pi", path, resume))).toBe("end");
  writeFileSync(path, "b".repeat(9004));
  expect(await text(await client.readNodeFile("pi", path, resume))).toHaveLength(9004);
});

test.runIf(process.platform === "linux")(
  "a file in /proc is read whole, though it claims no size",
  async () => {
    const { client } = await device({ allowedPaths: ["/proc/version"] });
    expect(await text(await client.readNodeFile("pi", "/proc/version"))).toBe(
      readFileSync("/proc/version", "utf8"),
    );
  },
);

test("an upload that is cut leaves the old file, and nothing beside it", async () => {
  const { client, app } = await device();
  const path = join(app, "a.conf");
  writeFileSync(path, "old");
  const body = new PassThrough();
  const writing = client.writeNodeFile("pi", path, body).catch((error) => error);
  body.write("half");
  await expect.poll(() => readdirSync(app)).toHaveLength(2);
  body.destroy(new Error("cut"));
  await writing;
  await expect.poll(() => readdirSync(app)).toEqual(["a.conf"]);
  expect(readFileSync(path, "utf8")).toBe("old");
});

test("an upload takes the place of one that has stalled", async () => {
  const { client, app } = await device();
  const path = join(app, "a.conf");
  const body = new PassThrough();
  const stalled = client.writeNodeFile("pi", path, body).catch((error) => error);
  body.write("half");
  await expect.poll(() => readdirSync(app)).toHaveLength(1);
  await client.writeNodeFile("pi", path, Buffer.from("new"));
  expect((await stalled).message).toContain("A newer copy");
  expect([readdirSync(app), readFileSync(path, "utf8")]).toEqual([["a.conf"], "new"]);
});

test.runIf(existsSync("/proc/self/pagemap"))(
  "a file in /proc that has no end is refused",
  async () => {
    const { client } = await device({ allowedPaths: ["/proc/self/pagemap"] });
    await expect(client.readNodeFile("pi", "/proc/self/pagemap")).rejects.toThrow("states no size");
  },
);

test("an owner's probe can't be bypassed", async () => {
  const { client, logs } = await device({ probeExec: "true" });
  await expect(client.nodeFiles("pi", logs)).rejects.toThrow("asks its owner's probe");
});
