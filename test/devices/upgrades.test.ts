import { createPublicKey } from "node:crypto";
import { existsSync, readdirSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { keyIdOf, newKeyPair } from "../../core/protocol/keys.ts";
import { gate, stdoutOf } from "../support/api.ts";
import { addBundle, canBundle, deviceAt, ownRuntime, runInstaller } from "../support/bundles.ts";
import { Cluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, onNode, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";

describe.runIf(canBundle())("upgrading agents", () => {
  let cluster: Cluster;
  let api: Cluster["api"];
  let home: string;
  beforeAll(async () => {
    cluster = await Cluster.start();
    api = cluster.api;
    home = join(scratch(), "dunlin");
    for (const version of ["1.0.0", "2.0.0"]) await addBundle(api, version);
  });
  afterAll(() => cluster.close());

  const cli = (words) => dunlin(words.split(" "), { env: { DUNLIN_API: api.url } }).done;
  const nodeOf = async (name) => (await api.get(`nodes/${name}`)).Node;
  const versionOf = async (name) => {
    const { Connection, Info } = await nodeOf(name);
    return Connection === "CONNECTED" ? Info.BacalhauVersion.GitVersion : Connection;
  };
  async function enrolled(name, settings = { "allow-upgrade": true }) {
    if (!existsSync(home)) {
      const unpacked = await runInstaller(api, ["--unpack-to", home], { version: "1.0.0" });
      expect(unpacked).toMatchObject({ code: 0 });
    }
    const label = { name, test: name.replace(/-.*/, "") };
    const device = deviceAt(home, { name, label, join: await cluster.joinToken(), ...settings });
    await device.program.prints(/is connected/);
    return device;
  }
  const begin = async (fields) =>
    (await api.ok("POST", "upgrades", { HealthyAfter: "0s", Deadline: "1m", ...fields })).ID;
  const statesIn = async (id) =>
    Object.fromEntries(
      (await api.get(`upgrades/${id}`)).Items.map(({ NodeID, State, Reason }) => [
        NodeID,
        `${State} ${Reason}`.trim(),
      ]),
    );
  const reaches = (id, states) => expect.poll(() => statesIn(id)).toEqual(states);

  test("a bundle goes to the canary and then on, passes over who may not take it, and waits for who is off", async () => {
    const names = ["good-a", "good-b", "good-off"];
    const [a, , off] = await Promise.all([
      await enrolled("good-a"),
      enrolled("good-b"),
      enrolled("good-off"),
      enrolled("good-0-shut", {}),
    ]);
    await off.cutPower();
    await expect.poll(() => versionOf("good-off")).toBe("DISCONNECTED");
    const service = await api.submit(
      wasmJob(SHELL, ["sleep 9999999"], { Type: "service", ...onNode("good-a") }),
    );
    await api.reaches(service, "Running");

    const run = await cli("node upgrade -s test=good --to 2.0.0 --healthy-after 1s");
    expect(run).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(
        /waits for nodes.*skipped +good-0-shut: does not allow upgrades.*2 +done +good-a, good-b.*1 +offline +good-off/s,
      ),
    });
    const [first, second] = await Promise.all(["good-a", "good-b"].map(nodeOf));
    expect(first.LastDisconnection).toMatchObject({ How: "upgrading", Rebooted: false });
    expect(second.LastDisconnection.At > first.LastDisconnection.BackAt).toBe(true);
    expect(stdoutOf(await api.run(wasmJob(HELLO, ["two"], onNode("good-a"))))).toBe(
      "Hello, two!\n",
    );
    await expect
      .poll(async () =>
        (await api.executions(service)).filter((each) => each.ComputeState.Name === "Running"),
      )
      .toHaveLength(1);
    await api.ok("DELETE", `jobs/${service}`);
    // Its Node is the same, so only the program was fetched.
    expect((await nodeOf("good-a")).Vitals.TrafficBytes).toBeLessThan(5 * 2 ** 20);

    off.boot();
    await expect.poll(async () => (await api.get("upgrades/1")).State).toBe("Completed");
    await a.cutPower();
    await a.boot().program.prints(/is connected/);
    expect(await Promise.all([...names, "good-0-shut"].map(versionOf))).toEqual([
      "v2.0.0",
      "v2.0.0",
      "v2.0.0",
      "v1.0.0",
    ]);

    await reaches(await begin({ Version: "1.0.0", Nodes: ["good-a"] }), { "good-a": "Done" });
    const slots = () => readdirSync(a.versions).filter((name) => /^\d|downloads/.test(name));
    await expect.poll(slots).toEqual([readlinkSync(join(a.versions, "current"))]);
    expect(await a.program.kill("SIGTERM")).toMatchObject({ code: 0 });
    await expect
      .poll(() => nodeOf("good-a"))
      .toMatchObject({ LastDisconnection: { How: "stopped" } });
  });

  test("a version that crashes, hangs or can't reconnect stops at the canary, which goes back by itself", async () => {
    const [, spared] = await Promise.all([await enrolled("bad-a"), enrolled("bad-b")]);
    const faults = [
      ["exit 3", "the new version ended with status 3"],
      ["exec sleep 9999", "the new version hung, or was killed"],
      ["export DUNLIN_BROKER=mqtts://127.0.0.1:1", "after 3s it "],
    ];
    for (const [index, [prelude, why]] of faults.entries()) {
      await addBundle(api, `3.0.${index}`, { prelude });
      const id = await begin({ Selector: "test=bad", Deadline: "3s" });
      await reaches(id, {
        "bad-a": expect.stringContaining(`Failed went back, since ${why}`),
        "bad-b": "Waiting",
      });
      expect(await versionOf("bad-a")).toBe("v1.0.0");
      const status = await cli(`upgrade status ${id} --watch`);
      expect(status).toMatchObject({
        code: 1,
        stdout: expect.stringContaining("is paused, because bad-a went back"),
      });
      await api.ok("PUT", `upgrades/${id}`, { Action: "abort" });
    }
    expect(existsSync(spared.versions)).toBe(false);
    expect((await cli("node logs bad-a")).stdout).toMatch(
      /No link to the orchestrator.*ECONNREFUSED/,
    );
  });

  test("a power cut in the trial leaves the old version, and a damaged version falls back to the installed one", async () => {
    const device = await enrolled("power");
    const cut = await begin({ Version: "2.0.0", Nodes: ["power"], HealthyAfter: "1h" });
    await expect.poll(() => versionOf("power")).toBe("v2.0.0");
    await device.cutPower();
    device.boot();
    await reaches(cut, {
      power: "Failed went back, since it lost power or was restarted during the trial",
    });
    expect(await versionOf("power")).toBe("v1.0.0");

    await reaches(await begin({ Version: "2.0.0", Nodes: ["power"] }), { power: "Done" });
    await device.cutPower();
    const program = join(device.versions, "current/dist/bin/dunlin.js");
    // First it hangs, until the power is cycled. Then it ends at once, with no error.
    writeFileSync(program, "console.log('hangs'); setInterval(() => {}, 1000)");
    await device.boot().program.prints(/hangs/);
    await device.cutPower();
    writeFileSync(program, "");
    await device.boot().program.prints(/is connected/);
    expect(await versionOf("power")).toBe("v1.0.0");
    expect((await nodeOf("power")).Info.Notices).toEqual([
      expect.stringContaining("runs the installed version"),
    ]);
  });

  test("a device that loses power at any step ends on one whole version, and says which", async () => {
    const device = await enrolled("steps");
    const has = (path) => () => existsSync(join(device.versions, path));
    const isUnpacking = () => readdirSync(device.versions).some((name) => /^\d/.test(name));
    const currentSlot = () => has("current")() && readlinkSync(join(device.versions, "current"));
    let slotBefore: unknown;
    for (const [step, ...conditions] of [
      ["the download", has("downloads")],
      ["unpacking", has("."), isUnpacking],
      ["the handover", has("next")],
      ["the start of the trial", has("trial")],
      ["passing", () => currentSlot() !== slotBefore],
    ]) {
      slotBefore = currentSlot();
      const from = await versionOf("steps");
      const Version = from === "v1.0.0" ? "2.0.0" : "1.0.0";
      const id = await begin({ Version, Nodes: ["steps"] });
      const isOver = async () => (await api.get(`upgrades/${id}`)).State !== "Running";
      await expect
        .poll(async () => conditions.every((holds) => holds()) || isOver(), { interval: 1 })
        .toBe(true);
      await device.cutPower();
      await device.boot().program.prints(/is connected/);
      await expect.poll(isOver).toBe(true);
      const isDone = (await statesIn(id)).steps === "Done";
      expect(await versionOf("steps"), step).toBe(isDone ? `v${Version}` : from);
    }
  });

  test("an owner's key bars the fleet's own bundles, a new Node is fetched, and a run under way is let finish", async () => {
    const { key } = newKeyPair();
    const signer = keyIdOf(createPublicKey(key));
    const held = gate();
    const device = await enrolled("strict", {
      "allow-upgrade": signer,
      "allow-path": `${held.directory}:rw`,
    });
    await reaches(await begin({ Version: "2.0.0", Nodes: ["strict"] }), {
      strict: `Skipped takes only bundles that are signed by ${signer}`,
    });

    const usual = await ownRuntime();
    const runtime = { ...usual, packed: Buffer.concat([usual.packed, gzipSync("more")]) };
    await addBundle(api, "4.0.0", { key, runtime });
    const job = await api.submit(
      wasmJob(SHELL, ["await gate/go", "echo whole"], { task: held.task, ...onNode("strict") }),
    );
    await api.reaches(job, "Running");
    const id = await begin({ Nodes: ["strict"] });
    await reaches(id, { strict: "Trying" });
    expect((await api.call("DELETE", "bundles/4.0.0")).status).toBe(409);
    expect((await api.get("nodes/strict/doctor")).Items).not.toEqual([]);
    held.open();
    await reaches(id, { strict: "Done" });
    expect((await api.wait(job)).Executions.Items).toMatchObject([
      { Run: 1, RunOutput: { Stdout: "whole\n" } },
    ]);
    expect(statSync(join(device.versions, "current/runtime/node")).size).toBe(
      statSync(process.execPath).size + 4,
    );
  });
});
