import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fromRoot, scratch } from "../support/environment.ts";
import { canMakeHosts } from "../support/hosts.ts";
import { blocksOf, linesOf } from "../support/manual.ts";
import { CLI } from "../support/processes.ts";
import { siteOf } from "../support/site.ts";

/** What the commands must print, by their start. `npm test` is what runs this. */
const PRINTS = {
  "npm start -- --advertise": /dunlin agent --join/,
  "npm start": /pump-bar .*stays up/s,
  curl: /^pump-bar: 24 readings/m,
  "dunlin run wasm-examples/scripts": /^Hello, fleet!$/m,
  "dunlin job run": /^pump-bar +24 /m,
  "dunlin job list": /Completed/,
  "dunlin query": /^freezer-celsius +-1\d/m,
  "dunlin agent": /is connected/,
  "dunlin run grep": /: \/in\/app.log:ERROR disk\n/,
};

test.runIf(canMakeHosts())("the README's commands work as they are written", async () => {
  const [bin, data, logs] = [scratch(), scratch(), scratch()];
  // As `npm link` does, which would also build again under the other tests.
  symlinkSync(CLI, join(bin, "dunlin"));
  mkdirSync(join(logs, "app"));
  writeFileSync(join(logs, "app/app.log"), "started\nERROR disk\n");
  const env = {
    HOME: scratch(),
    PATH: `${bin}:${process.env.PATH}`,
    npm_config_update_notifier: "false",
  };
  const { laptop, devices } = siteOf(["device"], { env });

  const lines = blocksOf("README.md")
    .filter(({ language }) => language === "sh")
    .flatMap(({ text }) => linesOf(text))
    .filter((line) => !line.startsWith("npm test"));
  const seen = new Set();
  for (const line of lines) {
    const start = Object.keys(PRINTS).find((each) => line.startsWith(each));
    expect(start, line).toBeDefined();
    seen.add(start);
    if (line.startsWith("npm start")) {
      laptop.cutPower();
      // Each namespace has its own mounts, so the checkout's own fleet is left alone.
      const ownData = `mkdir -p ${fromRoot(".dunlin")} && mount --bind ${data} ${fromRoot(".dunlin")}`;
      await laptop.start(`${ownData} && ${line}`).prints(PRINTS[start]);
    } else if (line.includes("# on the device")) {
      const token = (await laptop.start("dunlin join-token").done).stdout.trim();
      const command = `mount --bind ${logs} /var/log && ${line.replace("TOKEN", token)}`;
      await devices[0].start(command).prints(PRINTS[start]);
    } else {
      expect(await laptop.start(line).done, line).toMatchObject({
        code: 0,
        stdout: expect.stringMatching(PRINTS[start]),
      });
    }
  }
  expect([...seen].sort()).toEqual(Object.keys(PRINTS).sort());
});
