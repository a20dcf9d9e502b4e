import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fromRoot } from "../support/environment.ts";
import { CONVERSATIONS } from "./conversations.ts";
import {
  agentSettingsFor,
  DATA_DIRECTORY,
  directoryWithKeys,
  GUESTS_DIRECTORY,
  JOIN_SECRET,
  orchestratorFor,
  userOf,
} from "./stage.ts";
import { wiretap } from "./wiretap.ts";

const sample = process.env.WRITE_PROTOCOL;

test.runIf(sample).for(Object.keys(CONVERSATIONS))("records %s", async (name) => {
  const target = fromRoot("test/stored", sample, `${name}.json`);
  expect(existsSync(target), "A sample is never written again").toBe(false);
  const conversation = CONVERSATIONS[name];
  const home = await directoryWithKeys();
  const cluster = await orchestratorFor(conversation, home.directory);
  const tap = await wiretap(home, cluster.server.ports);
  const token = await cluster.joinToken();
  const settings = {
    ...(await agentSettingsFor(conversation, home.directory)),
    addresses: tap.addresses,
    joinToken: () => token,
  };
  let agent = await cluster.addAgent(settings);

  const until = (matches, entries = tap.entries) =>
    expect.poll(() => entries.some(matches)).toBe(true);
  await until(({ up }) => up?.type === "heartbeat");
  const real = {
    directory: home.directory,
    until,
    stop: () => agent.close(),
    startAnother: (directory) => cluster.startAgent({ ...settings, directory }),
    repeatFirst(type, changes) {
      const entry = tap.entries.find(({ up }) => up?.type === type);
      tap.repeat({ ...entry, up: { ...entry.up, ...changes } });
    },
    async restart(meanwhile) {
      await agent.close();
      await expect.poll(() => tap.entries.at(-1).close).toBeDefined();
      await meanwhile?.();
      agent = await cluster.addAgent(settings);
    },
    async loseLinkUntil(matches) {
      tap.isLosing = true;
      await until(matches, tap.lost);
      tap.isLosing = false;
      tap.cut();
    },
    /** No launcher runs here, so a new version is never started and the agent goes back. */
    async followUpgrade() {
      const restart = await settings.upgrades.trials.nextRestart();
      await real.restart(async () => {
        if (restart === "process")
          Object.assign(settings, await agentSettingsFor(conversation, home.directory));
      });
    },
  };
  await conversation.run({
    ...userOf(cluster.api, (user, send) => {
      tap.entries.push({ user });
      return send();
    }),
    device: (action) => action(real),
    guests: fromRoot("test/guests"),
  });

  const text = `[\n${tap.entries.map((entry) => JSON.stringify(entry)).join(",\n")}\n]\n`;
  mkdirSync(join(target, ".."), { recursive: true });
  writeFileSync(
    target,
    text
      .replaceAll(token.slice(-32), JOIN_SECRET)
      .replaceAll(home.directory, DATA_DIRECTORY)
      .replaceAll(fromRoot("test/guests"), GUESTS_DIRECTORY)
      .replace(/"(serial|bootId)":"[^"]*"/g, '"$1":"sample"'),
  );
});
