/** Every MQTT topic. A node is named by its key's ID, and may touch only its own four. */

export const CHANNELS = [
  // Up, retained: what the node is and offers.
  "info",
  // Up: heartbeats, and the last will.
  "presence",
  // Up: the outbox.
  "reports",
] as const;

export type Channel = (typeof CHANNELS)[number];

const UP = /^dunlin\/([\w-]+)\/up\/(?:info|presence|reports)$/;

export const EVERY_UP_TOPIC = "dunlin/+/up/+";

/** The orchestrator's client ID and the name in its certificate, on a broker that runs elsewhere. */
export const ORCHESTRATOR_ID = "orchestrator";

export function upTopic(keyId: string, channel: Channel): string {
  return `dunlin/${keyId}/up/${channel}`;
}

export function downTopic(keyId: string): string {
  return `dunlin/${keyId}/down`;
}

/** The key ID of the only node that may publish on a topic. */
export function senderOf(topic: string): string | undefined {
  return UP.exec(topic)?.[1];
}
