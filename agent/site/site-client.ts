import { randomBytes } from "node:crypto";
import { connect as connectTcp, isIP, type Socket } from "node:net";
import { unescape as decodePercents } from "node:querystring";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { type IClientOptions, MqttClient } from "mqtt";
import { bareHost } from "../../core/model/hosts.ts";

export const RETRY_MS = 1000;

/** The codes of MQTT 5 begin here. */
const FIRST_VERSION_5_CODE = 0x80;
const UNSUPPORTED_VERSION = 0x84;

/**
 * Dials the site's broker, and again for as long as the client is not ended. It speaks MQTT 5, in
 * which a broker sends a whole burst without waiting and says when it refuses a message. With a
 * broker that does not answer that, it speaks 3.1.1.
 */
export function dialSite(
  url: string,
  options: IClientOptions = {},
  wrap: (socket: Socket, isVersion5: boolean) => Duplex = (socket) => socket,
): MqttClient {
  // Given the URL, MQTT.js would throw at a lone %, and give every connection the ID in its query.
  const { protocol, hostname, port, username, password } = new URL(url);
  const host = bareHost(hostname);
  let isUnanswered = false;

  const open = ({ options }: MqttClient): Duplex => {
    if (isUnanswered) options.protocolVersion = options.protocolVersion === 5 ? 4 : 5;
    isUnanswered = false;
    const onConnect = (): void => {
      isUnanswered = true;
      // Without this, Nagle's algorithm and delayed ACKs add 44 ms to a small message.
      socket.setNoDelay(true);
    };
    const servername = isIP(host) ? undefined : host;
    const socket =
      protocol === "mqtts:"
        ? connectTls({ host, port: Number(port || 8883), servername }, onConnect)
        : connectTcp({ host, port: Number(port || 1883) }, onConnect);
    return wrap(socket, options.protocolVersion === 5);
  };
  const client = new MqttClient(open, {
    protocolVersion: 5,
    username: username || password ? decodePercents(username) : undefined,
    password: password ? decodePercents(password) : undefined,
    // A broker need only take up to 23 letters and digits.
    clientId: `dunlin${randomBytes(8).toString("hex")}`,
    reconnectPeriod: RETRY_MS,
    reconnectOnConnackError: true,
    resubscribe: false,
    writeCache: false,
    ...options,
  });
  client.on("connect", () => {
    isUnanswered = false;
  });
  return client.on("error", (error) => {
    const code = Number((error as { code?: unknown }).code);
    if (code >= FIRST_VERSION_5_CODE && code !== UNSUPPORTED_VERSION) isUnanswered = false;
  });
}
