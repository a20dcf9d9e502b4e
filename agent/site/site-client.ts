import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { unescape as decodePercents } from "node:querystring";
import { connect, type MqttClient } from "mqtt";
import { bareHost } from "../../core/model/hosts.ts";

export const RETRY_MS = 1000;

/** Dials the site's broker on a clean session, and again for as long as it is not ended. */
export function dialSite(url: string): MqttClient {
  // Given the URL, MQTT.js would throw at a lone %, and give every connection the ID in its query.
  const { protocol, hostname, port, username, password } = new URL(url);
  const client = connect({
    protocol: protocol === "mqtts:" ? "mqtts" : "mqtt",
    host: bareHost(hostname),
    port: port ? Number(port) : undefined,
    username: username || password ? decodePercents(username) : undefined,
    password: password ? decodePercents(password) : undefined,
    // A broker need only take up to 23 letters and digits.
    clientId: `dunlin${randomBytes(8).toString("hex")}`,
    reconnectPeriod: RETRY_MS,
    reconnectOnConnackError: true,
    resubscribe: false,
    writeCache: false,
  });
  // Without this, Nagle's algorithm and delayed ACKs add 44 ms to a small message.
  return client.on("connect", () => (client.stream as Socket).setNoDelay?.(true));
}
