import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { mqttDialer } from "../../core/protocol/mqtt-transport.ts";
import { downTopic, EVERY_UP_TOPIC, ORCHESTRATOR_ID } from "../../core/protocol/topics.ts";
import { openAuthority } from "../../orchestrator/fleet/authority.ts";
import { createBroker } from "../../orchestrator/fleet/broker.ts";
import { Peers } from "../../orchestrator/fleet/peers.ts";
import { scratch } from "../support/environment.ts";

test("the broker delivers through a flood of messages for nodes that have left", async () => {
  const authority = await openAuthority(scratch(), systemClock);
  const broker = await createBroker(authority, new Peers(), () => true);
  await once(broker.server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => broker.close().then(() => broker.server.close()));
  const heard = [];
  const open = (dial, subscription) =>
    new Promise((resolve, onClose) => {
      const onMessage = ({ payload }) => heard.push(payload);
      const connection = dial({
        subscription,
        onMessage,
        onClose,
        onOpen: () => resolve(connection),
      });
    });

  const credentials = await authority.issueToOrchestrator();
  const brokerUrl = `mqtts://127.0.0.1:${broker.server.address().port}`;
  const topic = downTopic(ORCHESTRATOR_ID);
  await open(
    mqttDialer(ORCHESTRATOR_ID, () => ({ brokerUrl, credentials })),
    topic,
  );
  const hub = await open(broker.dial, EVERY_UP_TOPIC);

  const sent = Array.from({ length: 200 }, (_, n) => String(n));
  for (const payload of sent.slice(0, -1)) hub.publish(topic, payload);
  for (let n = 0; n < 20_000; n++) hub.publish(downTopic(`gone-${n}`), "x");
  hub.publish(topic, sent.at(-1));
  await expect.poll(() => heard, { timeout: 20_000 }).toEqual(sent);
});
