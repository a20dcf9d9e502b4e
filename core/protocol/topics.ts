/** Every MQTT topic. A node is named by its key's ID, and may touch only its own four. */

export type Channel =
  /** Up, retained: what the node is and offers. */
  | "info"
  /** Up: heartbeats, and the last will. */
  | "presence"
  /** Up: the outbox. */
  | "reports";

const UP = /^dunlin\/([\w-]+)\/up\/(?:info|presence|reports)$/;

export const EVERY_UP_TOPIC = "dunlin/+/up/+";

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
