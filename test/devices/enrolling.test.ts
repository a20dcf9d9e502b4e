import { appendFileSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readSerial } from "../../agent/fingerprint/board.ts";
import { SystemFiles } from "../../agent/fingerprint/system-files.ts";
import { filesIn } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { dunlin } from "../support/processes.ts";

function systemWith(files) {
  const root = scratch();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return root;
}

const piWith = (serial) => ({
  systemRoot: systemWith({ "sys/firmware/devicetree/base/serial-number": `${serial}\0` }),
});

test.for([
  ["by the agent", (text) => text, false],
  [
    "by the unit's step as root, from a file that Windows saved",
    (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"),
    true,
  ],
])("a card enrols from its boot file, whose token is erased %s", async ([, save, isMoved]) => {
  const cluster = await clusterOf({});
  const token = await cluster.joinToken({
    usesMax: 400,
    approves: true,
    labels: { batch: "march", site: "by-token" },
  });
  const [dataDir, boot] = [scratch(), scratch()];
  const [bootFile, config] = [join(boot, "dunlin.yaml"), join(scratch(), "agent.yaml")];
  writeFileSync(
    config,
    `data-dir: ${dataDir}\nboot-file: ${bootFile}\nname: image\nlabel: {image: v3}\n`,
  );
  writeFileSync(
    bootFile,
    save(
      `# Oslo\njoin: ${token.slice(0, 70)}\n  ${token.slice(70)}\nname: card\nlabels:\n  site: own\n  floor: 2\n`,
    ),
  );
  const { ino, size } = statSync(bootFile);
  const start = (...words) => dunlin(["agent", ...words], { env: { DUNLIN_CONFIG: config } });
  const holdsToken = (directory) =>
    JSON.stringify(filesIn(directory)).replaceAll("\\u0000", "").includes(token.slice(-32));

  if (isMoved) {
    // The second boot comes before the link does.
    for (const _ of [1, 2]) expect(await start("first-boot").done).toMatchObject({ code: 0 });
    expect([holdsToken(boot), holdsToken(dataDir)]).toEqual([false, true]);
  }
  const agent = start();
  await agent.prints(/Agent card is connected/);
  await agent.kill();
  expect([holdsToken(boot), holdsToken(dataDir)]).toEqual([false, false]);
  expect(statSync(bootFile)).toMatchObject({ ino, size });
  appendFileSync(bootFile, save("lable: x=y\ncpu: many\n").slice(isMoved ? 2 : 0));
  await start().prints(/Agent card is connected/);
  expect((await cluster.api.get("nodes/card")).Node.Info.Notices).toEqual([
    expect.stringContaining("lable: is not a setting"),
    expect.stringContaining('cpu: "many" is not valid'),
  ]);
  expect((await cluster.api.get("nodes/card")).Node.Info.Labels).toMatchObject({
    image: "v3",
    floor: "2",
    batch: "march",
    site: "by-token",
  });
});

test("a token that is refused stays in the boot file", async () => {
  const cluster = await clusterOf({});
  const { Token, ID } = await cluster.api.ok("POST", "join-tokens");
  await cluster.api.ok("DELETE", `join-tokens/${ID}`);
  const bootFile = join(scratch(), "dunlin.yaml");
  writeFileSync(bootFile, `join: ${Token}`);
  expect(
    (await dunlin(["agent", "--data-dir", scratch(), "--boot-file", bootFile]).done).stderr,
  ).toContain("has been revoked");
  expect(readFileSync(bootFile, "utf8")).toContain(Token);
});

test.for([
  [{ "proc/cpuinfo": "Hardware\t: BCM2835\nSerial\t\t: 00000000a1b2c3d4\n" }, "00000000a1b2c3d4"],
  [{ "sys/class/dmi/id/product_serial": "PF-12 AB\n" }, "PF12AB"],
  [
    {
      "sys/class/dmi/id/product_serial": "To Be Filled By O.E.M.",
      "sys/class/net/br0/address": "02:00:00:00:00:01",
      "sys/class/net/br0/addr_assign_type": "0",
      "sys/class/net/eth0/address": "b8:27:eb:01:02:03",
      "sys/class/net/eth0/addr_assign_type": "0",
      "sys/class/net/eth0/device": "",
    },
    "b827eb010203",
  ],
  [{ "proc/cpuinfo": "Serial\t\t: 0000000000000000\n" }, undefined],
])("the serial number in %j is %s", async ([files, serial]) => {
  expect(await readSerial(new SystemFiles(systemWith(files)))).toBe(serial);
});

test("devices from one image are named by serial, approved by selector, and labelled from a spreadsheet", async () => {
  const cluster = await clusterOf({ old: {} });
  const cwd = scratch();
  const cli = (words) =>
    dunlin(words.split(" "), { cwd, env: { DUNLIN_API: cluster.api.url } }).done;
  const token = (await cli("join-token --uses 400 --label batch=march")).stdout;
  for (const serial of ["00000000a1b2", "10000000c3d4", "0000000000e5"])
    await cluster.startAgent({ name: "pi-{serial}", joinToken: () => token, ...piWith(serial) });
  await cluster.api.changeNode("pi-0000000000e5", "reject");
  expect((await cli("node approve -s batch=march")).stdout).toBe(
    "Approved pi-00000000a1b2.\nApproved pi-10000000c3d4.\n",
  );
  expect(await cli("node approve -s batch=march")).toMatchObject({
    stderr: expect.stringContaining("No pending node matches"),
  });
  expect((await cli("node label -s batch=march ring=2")).stdout.match(/ring=2/g)).toHaveLength(3);

  const labelsOf = async (name) => (await cluster.api.get(`nodes/${name}`)).Node.Info.Labels;
  const sheet =
    'Serial Number;site;note\r\nA1B2;Tromsø;"north; by the ""quay"""\r\n10000000c3d4;Oslo;\r\n;;\r\n';
  writeFileSync(join(cwd, "bad.csv"), `${sheet}ffff;Bergen;\r\n`);
  expect((await cli("node label --csv bad.csv")).stderr).toMatch(
    /1 row for no node: "ffff" \(line 5\).*Nothing has been changed/s,
  );
  expect(await labelsOf("pi-00000000a1b2")).not.toHaveProperty("site");
  writeFileSync(join(cwd, "bad.csv"), sheet, "latin1");
  expect((await cli("node label --csv bad.csv")).stderr).toMatch(
    /bad.csv: .*Windows-1252 \(line 2, column 11\).*Nothing has been changed/s,
  );
  writeFileSync(join(cwd, "good.csv"), sheet);
  expect(await cli("node label --csv good.csv")).toMatchObject({ code: 0 });
  expect(await labelsOf("pi-00000000a1b2")).toMatchObject({
    batch: "march",
    ring: "2",
    site: "Tromsø",
    note: 'north; by the "quay"',
  });
  expect(await labelsOf("pi-10000000c3d4")).not.toHaveProperty("note");
  expect(await labelsOf("old")).not.toHaveProperty("ring");
});
