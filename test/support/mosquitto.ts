import { spawnSync } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { connectAsync } from "mqtt";
import { expect, onTestFinished } from "vitest";
import { available, scratch } from "./environment.ts";
import { dunlin, fixedPort, launch } from "./processes.ts";

// Debian puts it where an ordinary user's PATH does not reach.
const MOSQUITTO = existsSync("/usr/sbin/mosquitto") ? "/usr/sbin/mosquitto" : "mosquitto";

export const hasMosquitto = () => available("Mosquitto", !spawnSync(MOSQUITTO, ["-h"]).error);

/** A real Mosquitto on loopback, with the files that Dunlin writes for the fleet in `dataDir`. */
export async function mosquittoFor(dataDir, settings = []) {
  const [directory, port] = [scratch(), await fixedPort()];
  const flags = ["--data-dir", dataDir, "--port", String(port), "--bind", "127.0.0.1"];
  expect(await dunlin(["broker-config", directory, ...flags]).done).toMatchObject({ code: 0 });
  const path = join(directory, "mosquitto.conf");
  // Started by root, it would otherwise become a user who can't read a test's directory.
  appendFileSync(path, [`user ${userInfo().username}`, ...settings, ""].join("\n"));
  const broker = {
    directory,
    port,
    url: `mqtts://127.0.0.1:${port}`,
    async start() {
      broker.process = launch([MOSQUITTO, "-c", path]);
      await broker.process.prints(/mosquitto version \S+ running/);
    },
    kill: () => broker.process.kill(),
    /** Starts it again with a way in for the test, and answers with the messages that then pass. */
    async overhear() {
      const [heard, side, acl] = [[], await fixedPort(), join(directory, "acl")];
      await broker.kill();
      appendFileSync(path, `listener ${side} 127.0.0.1\nallow_anonymous true\n`);
      writeFileSync(acl, `topic read #\n${readFileSync(acl)}`);
      await broker.start();
      await hearAll(`mqtt://127.0.0.1:${side}`, heard);
      return heard;
    },
  };
  await broker.start();
  return broker;
}

/** A plain Mosquitto, such as a site has for its sensors, and a client that notes all that passes. */
export async function siteBroker(settings = "") {
  const [path, port] = [join(scratch(), "mosquitto.conf"), await fixedPort()];
  writeFileSync(
    path,
    `listener ${port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 100000\nlog_type information\nlog_type subscribe\nlog_type unsubscribe\nlog_type notice\n${settings}\n`,
  );
  const site = {
    url: `mqtt://127.0.0.1:${port}`,
    heard: [],
    async start() {
      site.process = launch([MOSQUITTO, "-c", path]);
      await site.process.prints(/mosquitto version \S+ running/);
      const client = await hearAll(site.url, site.heard);
      site.unsubscribe = () => client.unsubscribeAsync("#");
      site.publish = (topic, payload, options) =>
        client.publishAsync(topic, payload, { qos: 1, ...options });
    },
    on: (prefix) => site.heard.filter(([topic]) => topic.startsWith(prefix)),
  };
  await site.start();
  return site;
}

async function hearAll(url, heard) {
  const client = await connectAsync(url, { reconnectPeriod: 0 });
  onTestFinished(() => client.endAsync(true));
  client
    .on("error", () => {})
    .on("message", (topic, payload) => heard.push([topic, String(payload)]));
  await client.subscribeAsync("#", { qos: 1 });
  return client;
}
