import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { packArchive } from "../../core/platform/archive.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { OWN_PLATFORM } from "../../core/platform/runtime.ts";
import { signManifest } from "../../core/protocol/bundle-signatures.ts";
import { newKeyPair } from "../../core/protocol/keys.ts";
import { createCa } from "../../orchestrator/access/certificates.ts";
import { platform, scratch } from "../../test/support/environment.ts";
import { runnerCommand } from "../../test/support/sandbox.ts";
import { Trials } from "./trials.ts";
import { Upgrader } from "./upgrader.ts";

const ca = await createCa();
const program = await buffer(
  packArchive([{ name: "bin/dunlin", content: { size: 1, read: () => [Buffer.from("#")] } }]),
);
const runtime = gzipSync("node");
const partOf = (bytes) => ({ sha256: sha256(bytes), size: bytes.length });
const manifest = JSON.stringify({
  version: "2",
  platform: OWN_PLATFORM,
  program: partOf(program),
  runtime: partOf(runtime),
});
const bundle = { manifest, signatures: [signManifest(manifest, ca.key)] };
const orderOf = (id, more) => ({
  id,
  change: { bundle },
  healthyAfterMs: 0,
  deadlineMs: 60_000,
  mayStart: false,
  ...more,
});

/** A device whose link is supplied by the test, so that the test can inject faults. */
async function deviceAt(directory, { slot = "installed", serve = (bytes) => bytes, runner } = {}) {
  const trials = await Trials.open({ ...platform, directory, slot });
  await trials.recover();
  const downloadFrom = async (_, { path, sha256: digest }) =>
    writeFileSync(path, serve([program, runtime].find((bytes) => sha256(bytes) === digest)));
  const link = {
    blobs: { downloadFrom },
    https: { json: async () => ({}) },
    isLinked: () => true,
    answers: async () => true,
  };
  const upgrader = new Upgrader({
    ...platform,
    ...link,
    directory,
    trials,
    signers: ["fleet"],
    ca: ca.cert,
    runnerCommand: runner ?? (await runnerCommand()),
    isBusy: () => false,
  });
  onTestFinished(() => upgrader.close());
  const versions = join(directory, "versions");
  return {
    trials,
    upgrader,
    versions,
    slots: () =>
      existsSync(versions) ? readdirSync(versions).filter((name) => /^\d/.test(name)) : [],
    answers(order, stage, reason = "") {
      upgrader.follow(order);
      return expect
        .poll(() => ({ reason: "", ...JSON.parse(JSON.stringify(upgrader.progressOf(order))) }))
        .toMatchObject({ stage, reason: expect.stringContaining(reason) });
    },
  };
}

test("nothing is unpacked for a changed manifest, a stranger's key, wrong bytes, or an ID that is a path", async () => {
  const device = await deviceAt(scratch(), { serve: () => "wrong" });
  const changed = { ...bundle, manifest: manifest.replace('"2"', '"3"') };
  const strangers = { manifest, signatures: [signManifest(manifest, newKeyPair().key)] };
  await device.answers(
    orderOf("1-a", { change: { bundle: changed } }),
    "refused",
    "signed by fleet",
  );
  await device.answers(
    orderOf("2-a", { change: { bundle: strangers } }),
    "refused",
    "signed by fleet",
  );
  await device.answers(orderOf("../../elsewhere"), "refused", "can't read the order");
  await device.answers(orderOf("3-a"), "failed", "does not have the signed digest");
  expect(device.slots()).toEqual([]);
});

test("an order that is withdrawn leaves no version behind", async () => {
  const device = await deviceAt(scratch());
  await device.answers(orderOf("1-a"), "ready");
  await device.answers(orderOf("2-a"), "ready");
  expect(device.slots()).toEqual(["2-a"]);
  device.upgrader.follow(undefined);
  await expect.poll(device.slots).toEqual([]);
});

test("a version that connects but can't run a module is rolled back", async () => {
  const directory = scratch();
  const order = orderOf("1-a", { mayStart: true, deadlineMs: 500 });
  const old = await deviceAt(directory);
  await old.answers(order, "trying");
  renameSync(join(old.versions, "next"), join(old.versions, "trial"));

  const tried = await deviceAt(directory, { slot: "1-a", runner: [join(directory, "missing")] });
  tried.upgrader.start();
  await tried.answers(order, "failed", "could not run a Wasm module");
  expect(await tried.trials.slots.current()).toBeUndefined();
});

test("a version that has passed is never reported as failed, nor replaced by its own order", async () => {
  const directory = scratch();
  const old = await deviceAt(directory);
  await old.answers(orderOf("1-a", { mayStart: true }), "trying");
  renameSync(join(old.versions, "next"), join(old.versions, "trial"));

  const tried = await deviceAt(directory, { slot: "1-a" });
  const record = join(directory, "upgrades.json");
  rmSync(record);
  mkdirSync(record);
  tried.upgrader.start();
  await expect.poll(() => tried.trials.slots.current()).toBe("1-a");
  await new Promise((resolve) => setTimeout(resolve, 50));
  rmSync(record, { recursive: true });
  await tried.answers(orderOf("1-a"), "done");

  for (const path of [record, `${record}.copy`]) rmSync(path);
  const forgetful = await deviceAt(directory, { slot: "1-a", serve: () => expect.unreachable() });
  await forgetful.answers(orderOf("1-a"), "done");
  expect(forgetful.slots()).toEqual(["1-a"]);
});
