import { once } from "node:events";
import { connectAsync } from "mqtt";
import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { deferred } from "../../core/platform/promises.ts";
import { BROKER_NAME } from "../../core/protocol/enrolment.ts";
import { mqttDialer } from "../../core/protocol/mqtt-transport.ts";
import { downTopic, EVERY_UP_TOPIC, ORCHESTRATOR_ID, upTopic } from "../../core/protocol/topics.ts";
import { openAuthority } from "../../orchestrator/access/authority.ts";
import { createBroker } from "../../orchestrator/gateway/broker.ts";
import { Peers } from "../../orchestrator/gateway/peers.ts";
import { scratch } from "../support/environment.ts";

const DOWN = downTopic(ORCHESTRATOR_ID);
const PRESENCE = upTopic(ORCHESTRATOR_ID, "presence");

/** The embedded broker, and ways to dial it as a member. */
async function embeddedBroker() {
  const authority = await openAuthority(scratch(), systemClock);
  const broker = await createBroker(authority, new Peers(), () => true);
  await once(broker.server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => broker.close().then(() => broker.server.close()));
  const credentials = await authority.issueToOrchestrator();
  const brokerUrl = `mqtts://127.0.0.1:${broker.server.address().port}`;
  const heard = [];
  const open = (dial, subscription, will) =>
    new Promise((resolve, onClose) => {
      const connection = dial({
        subscription,
        will,
        onMessage: ({ payload }) => heard.push(payload),
        onClose,
        onOpen: () => resolve(connection),
      });
    });
  const tls = { ...credentials, servername: BROKER_NAME };
  return {
    broker,
    heard,
    open,
    member: mqttDialer(ORCHESTRATOR_ID, () => ({ brokerUrl, credentials })),
    otherClient: (options) =>
      connectAsync(brokerUrl, {
        ...tls,
        clientId: ORCHESTRATOR_ID,
        reconnectPeriod: 0,
        ...options,
      }),
  };
}

test("the broker delivers through a flood of messages for nodes that have left", async () => {
  const { broker, heard, open, member } = await embeddedBroker();
  await open(member, DOWN);
  const hub = await open(broker.dial, EVERY_UP_TOPIC);

  const sent = Array.from({ length: 200 }, (_, n) => String(n));
  for (const payload of sent.slice(0, -1)) hub.publish(DOWN, payload);
  for (let n = 0; n < 20_000; n++) hub.publish(downTopic(`gone-${n}`), "x");
  hub.publish(DOWN, sent.at(-1));
  await expect.poll(() => heard, { timeout: 20_000 }).toEqual(sent);
});

test("a will goes out when its connection is lost, and not when the wall clock jumps", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const { broker, heard, open, otherClient } = await embeddedBroker();
  await open(broker.dial, EVERY_UP_TOPIC);
  const node = await otherClient({ keepalive: 0, will: { topic: PRESENCE, payload: "will" } });

  // Aedes sweeps up wills every four minutes.
  let wallMs = Date.now();
  const now = vi.spyOn(Date, "now").mockImplementation(() => (wallMs += 3_600_000));
  vi.advanceTimersByTime(240_000);
  now.mockRestore();
  vi.useRealTimers();

  await node.publishAsync(PRESENCE, "alive", { qos: 1 });
  await expect.poll(() => heard).toEqual(["alive"]);
  node.stream.destroy();
  await expect.poll(() => heard).toEqual(["alive", "will"]);
});

test("the broker stores nothing for a member: no session, and no message at QoS 2", async () => {
  const { otherClient } = await embeddedBroker();
  await expect(otherClient({ clean: false })).rejects.toThrow("Not authorized");

  const node = await otherClient();
  const closed = new Promise((resolve) => node.on("close", () => resolve("closed")));
  const taken = node.publishAsync(PRESENCE, "x", { qos: 2 }).then(() => "taken");
  expect(await Promise.race([closed, taken])).toBe("closed");
});

test("a subscription that is refused ends the connection, and is named", async () => {
  const { open, member } = await embeddedBroker();
  await expect(open(member, EVERY_UP_TOPIC)).rejects.toBe(
    `the broker refuses a subscription to ${EVERY_UP_TOPIC}`,
  );
});

test("a connection that is closed while it subscribes never opens", async () => {
  const { broker, member } = await embeddedBroker();
  const [events, closed] = [[], deferred()];
  const connection = member({
    subscription: DOWN,
    onOpen: () => events.push("open"),
    onMessage: () => {},
    onClose: () => events.push("close"),
  });
  const [socket] = await once(broker.server, "secureConnection");
  socket.on("data", (bytes) => bytes.includes(DOWN) && closed.resolve(connection.close()));
  await closed.promise;
  expect(events).toEqual([]);
});
