import { randomUUID } from "node:crypto";
import { connect as connectTcp, isIP, type Socket } from "node:net";
import { unescape as decodePercents } from "node:querystring";
import type { Duplex } from "node:stream";
import { connect as connectTls, type SecureContext } from "node:tls";
import { type IClientOptions, MqttClient } from "mqtt";
import { messageOf } from "../../core/base/errors.ts";
import { bareHost } from "../../core/base/hosts.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { VersionChoice } from "./version-choice.ts";

export const RETRY_MS = 1000;

export interface Site {
  url: string;
  /** The CAs that are trusted beside the public ones. */
  trust?: { secureContext?: SecureContext };
}

export interface DialOptions extends Pick<IClientOptions, "clean" | "properties"> {
  /** Connections with the same key have the same client ID. Without one, the ID is random. */
  clientKey?: string;
  /** Puts a stream between each connection's socket and MQTT.js. */
  wrap?(socket: Socket, isVersion5: boolean): Duplex;
}

/** Connects to the site's broker, and reconnects until the client is ended. */
export function dialSite(
  { url, trust }: Site,
  { clientKey = randomUUID(), wrap, ...options }: DialOptions = {},
): MqttClient {
  // Given the URL, MQTT.js would throw at a lone %, and give every connection the ID in its query.
  const { protocol, hostname, port, username, password } = new URL(url);
  const host = bareHost(hostname);
  const choice = new VersionChoice();

  const open = (client: MqttClient): Duplex => {
    const version = choice.next();
    client.options.protocolVersion = version;
    const onConnect = (): void => {
      choice.onReached();
      // Without this, Nagle's algorithm and delayed ACKs add 44 ms to a small message.
      socket.setNoDelay(true);
    };
    const servername = isIP(host) ? undefined : host;
    const socket =
      protocol === "mqtts:"
        ? connectTls({ ...trust, host, port: Number(port || 8883), servername }, onConnect)
        : connectTcp({ host, port: Number(port || 1883) }, onConnect);
    return wrap?.(socket, version === 5) ?? socket;
  };
  const client = new MqttClient(open, {
    username: username || password ? decodePercents(username) : undefined,
    password: password ? decodePercents(password) : undefined,
    // A broker is only required to accept IDs of up to 23 letters and digits.
    clientId: `dunlin${sha256(clientKey).slice(0, 17)}`,
    reconnectPeriod: RETRY_MS,
    reconnectOnConnackError: true,
    resubscribe: false,
    writeCache: false,
    ...options,
  });
  return client
    .on("connect", () => void (choice.onAccepted() || client.stream.end()))
    .on("error", ({ code }: Error & { code?: unknown }) => {
      if (typeof code === "number") choice.onRefused(code);
    });
}

/** Reports the cause each time that a connection to the site's broker ends or can't be made. */
export function whenOutOfReach(client: MqttClient, onProblem: (problem: string) => void): Closable {
  let cause: string | undefined;
  const onClose = (): void =>
    onProblem(`the site's broker is out of reach: ${cause || "the connection closed"}`);
  client.on("error", (error) => {
    cause = messageOf(error);
  });
  client.on("connect", () => {
    cause = undefined;
  });
  client.on("close", onClose);
  return { close: () => void client.off("close", onClose) };
}
