import { createPublicKey, X509Certificate } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { formatJoinToken } from "../../core/protocol/join-token.ts";
import { keyIdOf } from "../../core/protocol/keys.ts";
import { decodeUp } from "../../core/protocol/up-schema.ts";
import { openAuthority } from "../../orchestrator/access/authority.ts";
import { Cluster } from "../support/cluster.ts";
import { fromRoot, platform } from "../support/environment.ts";
import { CONVERSATIONS } from "./conversations.ts";
import { ReleasedAgent } from "./released-agent.ts";
import { ReleasedOrchestrator } from "./released-orchestrator.ts";
import {
  agentSettingsFor,
  directoryWithKeys,
  GUESTS_DIRECTORY,
  JOIN_SECRET,
  orchestratorFor,
  userOf,
} from "./stage.ts";

/** Each holds the traffic of a released version, whose agents are in the field. */
const SAMPLES = readdirSync(fromRoot("test/stored")).filter((name) => name.startsWith("protocol-"));

describe.for(SAMPLES)("the traffic of %s", (sample) => {
  const names = readdirSync(fromRoot("test/stored", sample)).map((file) => file.slice(0, -5));
  const read = (name) => JSON.parse(readFileSync(fromRoot("test/stored", sample, `${name}.json`)));
  const everything = names.flatMap(read);
  const typesOf = (messages) => [...new Set(messages.flatMap((each) => each?.type ?? []))].sort();

  test("holds no private key, no token and no path of the machine that recorded it", () => {
    expect(JSON.stringify(everything)).not.toMatch(
      /PRIVATE KEY|dunlin1\.|dunlin_|\/tmp\/|\/home\//,
    );
  });

  test("holds every kind of message and of report", () => {
    expect(typesOf(everything.map(({ up }) => up)).join(" ")).toBe(
      "findings heartbeat hello log offline opinion present reports",
    );
    expect(typesOf(everything.map(({ down }) => down)).join(" ")).toBe(
      "check-up desired dismissed inquiry log-query resync roll-call superseded",
    );
    expect(typesOf(everything.flatMap(({ up }) => up?.reports ?? [])).join(" ")).toBe(
      "bid declined finished fired healthy held listening notice publishing restarted started",
    );
  });

  test("is read whole: the orchestrator drops no field of what the agent sent", () => {
    const messages = everything.flatMap(({ up, will }) => up ?? will?.payload ?? []);
    for (const message of messages.filter(({ v }) => v === 1))
      expect(decodeUp(JSON.stringify(message))).toMatchObject(message);
  });

  test.for(names)("today's orchestrator serves the released agent: %s", async (name) => {
    const conversation = CONVERSATIONS[name];
    const { directory, keys, nodeKey } = await directoryWithKeys();
    const cluster = await orchestratorFor(conversation, directory);
    const token = await cluster.joinToken();
    // A released agent reads no other form.
    expect(token).toMatch(/^dunlin1\.[\w-]+\.[\w-]{43}\.[\w-]{32}$/);
    const agent = new ReleasedAgent({
      ports: cluster.server.ports,
      ca: keys.ca.cert,
      nodeKey,
      joinSecret: token.slice(-32),
    });
    await Promise.all([
      agent.play(read(name)),
      conversation.run({
        ...userOf(cluster.api, (request, send) => agent.inTurn(request, send)),
        device: async () => {},
        guests: GUESTS_DIRECTORY,
      }),
    ]);
  });

  const followed = names.filter((name) => CONVERSATIONS[name].replaysToAgent);
  test.for(followed)("today's agent follows the released orchestrator: %s", async (name) => {
    const entries = read(name);
    const { directory, keys, nodeKey } = await directoryWithKeys();
    const authority = await openAuthority(join(directory, "orchestrator"), platform.clock);
    const orchestrator = new ReleasedOrchestrator(entries);
    const url = await orchestrator.listen(keys, await authority.certify(createPublicKey(nodeKey)));

    const recordedCa = new X509Certificate(entries.find((each) => each.response).response.json.ca);
    const signers = [keyIdOf(recordedCa.publicKey)];
    const { caFingerprint } = authority;
    const agent = await new Cluster().startAgent({
      ...(await agentSettingsFor(CONVERSATIONS[name], directory, signers)),
      joinToken: () => formatJoinToken({ url, caFingerprint, secret: JOIN_SECRET }),
    });
    onTestFinished(() => agent.close());
    await orchestrator.play();
  });
});
