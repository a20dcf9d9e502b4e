import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { canBundle } from "../support/bundles.ts";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { canMakeHosts } from "../support/hosts.ts";
import { blocksOf, linesOf } from "../support/manual.ts";
import { hasMosquitto } from "../support/mosquitto.ts";
import { INSTALL_MS, npm, USERS_PATH } from "../support/npm.ts";
import { AWS_VARIABLES, hasMinio, MINIO_VARIABLES } from "../support/services.ts";
import { asPi, LAPTOP_ADDRESS, siteOf } from "../support/site.ts";

const LOGS = { "pi-2": "ERROR disk is full\n", "pi-4": "error: no route\n" };
/** A reader types these again until the fleet has caught up. */
const LOOKS = /^dunlin (node list|job (nodes|describe))/;
const EXIT_CODES = [[/^dunlin rollout status/, 1]];
/** As long as a node must be quiet to be asked for a bid, and not just given the job. */
const REBOOT_MS = 6000;

const canRun =
  canMakeHosts() &&
  canBundle() &&
  hasMinio() &&
  hasMosquitto() &&
  available("mosquitto-clients", outputOf("which", "mosquitto_pub")) &&
  available("systemd's tools", outputOf("systemd-sysusers", "--version"));

function stepsIn(text) {
  const steps = [];
  for (const line of linesOf(text)) {
    const [, place, command] = /^([\w-]+)\$ (.*)/.exec(line) ?? [];
    if (command) steps.push({ place, command, shown: [] });
    else steps.at(-1).shown.push(line);
  }
  return steps;
}

/** The lines of the page that the output lacks. `…` stands for anything. */
function missingFrom({ stdout, stderr }, shown) {
  const patternOf = (line) =>
    line
      .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
      .replaceAll("…", ".*")
      .replace(/ +/g, " +");
  return shown.filter((line) => !new RegExp(`^${patternOf(line)}$`, "m").test(stdout + stderr));
}

async function startMinio(laptop) {
  const address = `${LAPTOP_ADDRESS}:9000`;
  const env = { ...MINIO_VARIABLES, HOME: scratch() };
  laptop.start(`minio server ${scratch()} --address ${address}`, { env });
  const signed = '--aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"';
  const emptyBody = `-H "x-amz-content-sha256: $(sha256sum </dev/null | cut -c-64)"`;
  const makeBucket = `curl -fsS ${signed} ${emptyBody} -X PUT http://${address}/readings`;
  await expect
    .poll(() => laptop.start(makeBucket).done, { interval: 500 })
    .toMatchObject({ code: 0 });
}

test.runIf(canRun)("the tutorial works as it is written", { timeout: INSTALL_MS }, async () => {
  const [home, prefix] = [scratch(), scratch()];
  await npm(fromRoot(), "pack", "--ignore-scripts", "--pack-destination", home);
  const env = {
    ...AWS_VARIABLES,
    HOME: home,
    PATH: `${prefix}/bin:${USERS_PATH}`,
    npm_config_prefix: prefix,
    npm_config_update_notifier: "false",
  };
  const { laptop, devices } = siteOf(["pi-1", "pi-2", "pi-3", "pi-4", "pi-5"], { cwd: home, env });
  const pis = devices.map(asPi);
  for (const { name, write } of pis) write("/var/log/app/app.log", `started\n${LOGS[name] ?? ""}`);
  await startMinio(laptop);
  let installer = "";

  async function type(machine, { command, shown }) {
    // The site has no way to the registry.
    if (command.startsWith("npm install"))
      return npm(home, ...command.split(" ").slice(1), "--prefix", prefix);
    if (command === "sudo reboot") {
      machine.cutPower();
      return sleep(REBOOT_MS).then(machine.boot);
    }
    // Without a URL, the bundle gets the Node that runs here.
    const line = command
      .replace(/^curl … --join dunlin1.…/, installer)
      .replace(/ https:\S+gz$/, "");
    if (line.endsWith("&")) return machine.start(line);
    if (line.startsWith("dunlin up")) {
      const server = machine.start(line);
      return expect.poll(() => missingFrom(server, shown)).toEqual([]);
    }
    const attempt = async () => {
      const result = await machine.start(line).done;
      if (line.includes("--installer")) installer = result.stdout.trim();
      return { line, ...result, missing: missingFrom(result, shown) };
    };
    const code = EXIT_CODES.find(([pattern]) => pattern.test(line))?.[1] ?? 0;
    let outcome = await attempt();
    for (let tries = 60; LOOKS.test(line) && outcome.missing.length > 0 && tries > 0; tries--)
      outcome = await sleep(1000).then(attempt);
    expect(outcome, JSON.stringify(outcome, null, 2)).toMatchObject({ code, missing: [] });
    if (command.startsWith("curl")) await machine.boot();
  }

  for (const { before, language, text } of blocksOf("docs/start/tutorial.md")) {
    const [, deed, name] = /<!-- (plug|unplug) (\S+) -->/.exec(before) ?? [];
    if (deed) pis.find((pi) => pi.name === name)[deed]();
    if (language === "yaml")
      writeFileSync(join(home, /Save this as `(.*?)`/.exec(before)[1]), text);
    for (const step of language === "console" ? stepsIn(text) : []) {
      const { place } = step;
      const machines =
        place === "laptop" ? [laptop] : pis.filter((pi) => pi.name.startsWith(place));
      expect(machines).not.toEqual([]);
      await Promise.all(machines.map((machine) => type(machine, step)));
    }
  }
  // As a reader who forgets the sudo.
  expect((await pis[0].start("sudo -u 1000 dunlin doctor").done).stderr).toContain(
    "Hint: Run `sudo -u dunlin dunlin doctor`",
  );
});
