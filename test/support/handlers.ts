import { expect } from "vitest";
import { clusterOf } from "./cluster.ts";
import { siteBroker } from "./mosquitto.ts";

export function handlerJob(Code, { Trigger, task, engine = "javascript", ...job } = {}) {
  const Publisher = { Type: "mqtt", Params: { Topic: "out" } };
  return {
    Name: "stream",
    Type: "daemon",
    Trigger: Trigger ?? { MQTT: { Topic: "in/#" } },
    Tasks: [{ Name: "main", Engine: { Type: engine, Params: { Code } }, Publisher, ...task }],
    ...job,
  };
}

/** One node with a real Mosquitto as its site's broker. */
export async function streamSite(settings, agentOptions) {
  const site = await siteBroker();
  const agent = {
    name: "pi",
    siteBrokerUrl: site.url,
    allowedTopics: ["in/#", "out/#:rw"],
    ...agentOptions,
  };
  const cluster = await clusterOf({ pi: agent }, settings);
  const { api } = cluster;
  const subscriptions = () => site.process.stderr.match(/ in\/\S+\n/g)?.length ?? 0;
  return {
    site,
    cluster,
    api,
    subscriptions,
    restart: () => cluster.restart(cluster.devices.at(-1), agent),
    async start(job) {
      const before = subscriptions();
      await api.submit(job);
      await expect.poll(subscriptions).toBeGreaterThan(before);
    },
    send: (...payloads) => Promise.all(payloads.map((payload) => site.publish("in/a", payload))),
    emits: (...payloads) =>
      expect.poll(() => site.on("out").map(([, payload]) => payload)).toEqual(payloads),
    failed: async () =>
      (await api.get("jobs/stream/trigger/failed?node=pi")).Items.map(({ Text, Reason }) => [
        Text,
        Reason,
      ]),
  };
}
