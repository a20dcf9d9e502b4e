import {
  cpSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readEnrolment } from "../../agent/doctor/enrolment.ts";
import { readIdentityFiles, repairIdentityFiles } from "../../agent/link/identity-files.ts";
import { readRecord, repairRecord, writeRecord } from "../../agent/upgrades/record.ts";
import { boardWith } from "../support/board.ts";
import { clusterOf } from "../support/cluster.ts";
import { notingLogger, scratch } from "../support/environment.ts";

const FILES = ["node.key", "membership.json"];
const COPIES = FILES.map((name) => `${name}.copy`);
const NO_TOKEN = { joinToken: () => undefined };

const pathOf = (device, name) => join(device.directory, "agent", name);
const textsOf = (device, names = [...FILES, ...COPIES]) =>
  names.map((name) => readFileSync(pathOf(device, name), "utf8"));
const edit = (change) => (path) => writeFileSync(path, change(readFileSync(path, "utf8")));
const flipAt = (text, at) =>
  text.slice(0, at) + (text[at] === "A" ? "B" : "A") + text.slice(at + 1);

const DAMAGES = {
  emptied: edit(() => ""),
  truncated: edit((text) => text.slice(0, text.length / 2)),
  "zero-filled": edit((text) => Buffer.alloc(text.length)),
  overwritten: edit((text) => Buffer.alloc(text.length, 0xa7)),
  // Both still parse: this hits the key's private half, and the signature of the certificate.
  "changed in one character": edit((text) =>
    flipAt(text, text.startsWith("{") ? text.lastIndexOf("-----END") - 24 : 85),
  ),
  missing: (path) => rmSync(path),
};

async function stoppedDevice(options = {}) {
  const cluster = await clusterOf({ pi: options });
  await cluster.nodes.pi.close();
  return { cluster, pi: cluster.nodes.pi, before: textsOf(cluster.nodes.pi) };
}

test("a file is restored from its copy, and a copy from its file, whatever the damage", async () => {
  const { pi, before } = await stoppedDevice();
  const directory = pathOf(pi, "");
  for (const [kind, damage] of Object.entries(DAMAGES))
    for (const names of [FILES, COPIES, [FILES[0], COPIES[1]], [COPIES[0], FILES[1]]]) {
      for (const name of names) damage(pathOf(pi, name));
      expect(await readEnrolment(directory)).toMatchObject({ state: "joined", key: before[0] });
      await repairIdentityFiles(directory, await readIdentityFiles(directory), notingLogger());
      expect(textsOf(pi), `${names} ${kind}`).toEqual(before);
    }
});

test("a device with damaged files rejoins without a token and warns, and one without copies gets them", async () => {
  const { cluster, pi, before } = await stoppedDevice();
  for (const [names, damage, warnings] of [
    [FILES, DAMAGES.emptied, 2],
    [FILES, DAMAGES.missing, 2],
    [COPIES, DAMAGES.missing, 0],
  ]) {
    for (const name of names) damage(pathOf(pi, name));
    const logger = notingLogger();
    await (await cluster.restart(pi, { ...NO_TOKEN, logger })).close();
    expect(textsOf(pi)).toEqual(before);
    expect(logger.text().match(/its copy/g) ?? []).toHaveLength(warnings);
    for (const name of names) expect(statSync(pathOf(pi, name)).mode & 0o077).toBe(0);
  }
  expect(Object.keys(await cluster.api.nodeRegistry())).toEqual(["pi"]);
});

test("a start with sound files writes none of them", async () => {
  const { cluster, pi } = await stoppedDevice();
  const stamps = () => [...FILES, ...COPIES].map((name) => statSync(pathOf(pi, name)).ctimeMs);
  const before = stamps();
  await cluster.restart(pi, NO_TOKEN);
  expect(stamps()).toEqual(before);
});

test("a file that is newer than its copy, after an edit or a power cut, is the one that stays", async () => {
  const { cluster, pi } = await stoppedDevice();
  edit((text) => text.replace("{", '{"standbyUrls":["https://127.0.0.1:1"],'))(
    pathOf(pi, FILES[1]),
  );
  const edited = textsOf(pi, FILES);
  await cluster.restart(pi, NO_TOKEN);
  expect(textsOf(pi)).toEqual([...edited, ...edited]);
});

test.for([FILES[1], COPIES[1]])(
  "a garbled serial number in %s does not make the device a clone",
  async (name) => {
    const systemRoot = boardWith("10000000a");
    const { cluster, pi, before } = await stoppedDevice({ systemRoot });
    edit((text) => JSON.stringify({ ...JSON.parse(text), board: "garbled" }))(pathOf(pi, name));
    await cluster.restart(pi, { ...NO_TOKEN, systemRoot });
    expect(textsOf(pi)).toEqual(before);
  },
);

test("a device goes on from the copy when the file can be neither read nor replaced", async () => {
  const { cluster, pi } = await stoppedDevice();
  rmSync(pathOf(pi, FILES[0]));
  mkdirSync(pathOf(pi, FILES[0]));
  expect((await cluster.restart(pi, NO_TOKEN)).name).toBe("pi");
});

test("deleting both files and giving a token makes a new node", async () => {
  const { cluster, pi, before } = await stoppedDevice();
  for (const name of FILES) rmSync(pathOf(pi, name));
  await cluster.restart(pi, { name: "new" });
  expect(Object.keys(await cluster.api.nodeRegistry())).toEqual(["new", "pi"]);
  for (const text of textsOf(pi)) expect(before).not.toContain(text);
});

test.for([
  ["with a damaged key", (clone) => DAMAGES.emptied(pathOf(clone, "node.key"))],
  [
    "that lost power as it was marked",
    (clone) => renameSync(pathOf(clone, "node.key"), pathOf(clone, "origin.key")),
  ],
])("a cloned card %s keeps nothing of the original's key", async ([, change]) => {
  const { cluster, pi, before } = await stoppedDevice({ systemRoot: boardWith("10000000a") });
  const clone = { directory: scratch() };
  cpSync(pi.directory, clone.directory, { recursive: true });
  change(clone);
  const { name } = await cluster.startAgent({
    ...clone,
    ...NO_TOKEN,
    systemRoot: boardWith("10000000b"),
  });
  expect(await cluster.api.nodeRegistry()).toMatchObject({ [name]: "PENDING" });
  for (const text of textsOf(clone)) expect(before).not.toContain(text);
});

test("copies of an earlier identity never replace the present one", async () => {
  const cluster = await clusterOf({ old: {}, pi: {} });
  const { old, pi } = cluster.nodes;
  await pi.close();
  const [key] = textsOf(pi);
  for (const name of COPIES) cpSync(pathOf(old, name), pathOf(pi, name));
  DAMAGES.emptied(pathOf(pi, "membership.json"));
  await expect(cluster.restart(pi, NO_TOKEN)).rejects.toThrow("comes back as the same node");
  expect((await cluster.restart(pi)).name).toBe("pi");
  expect(textsOf(pi, ["node.key", "node.key.copy"])).toEqual([key, key]);
});

test.for(["emptied", "truncated", "zero-filled", "overwritten", "missing"])(
  "the address that the orchestrator has set outlasts a record that is %s",
  async (damage) => {
    const [directory, logger] = [scratch(), notingLogger()];
    const record = { settings: { orchestrator: ["https://hub.example.com"] } };
    await writeRecord(directory, record);
    DAMAGES[damage](join(directory, "upgrades.json"));
    expect(await readRecord(directory)).toEqual(record);
    await repairRecord(directory, logger);
    expect(JSON.parse(readFileSync(join(directory, "upgrades.json"), "utf8"))).toEqual(record);
    expect(logger.text()).toContain("restored from its copy");
  },
);
