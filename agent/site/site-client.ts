import { randomUUID } from "node:crypto";
import { connect as connectTcp, isIP, type Socket } from "node:net";
import { unescape as decodePercents } from "node:querystring";
import type { Duplex } from "node:stream";
import { connect as connectTls, type SecureContext } from "node:tls";
import { type IClientOptions, MqttClient } from "mqtt";
import { messageOf } from "../../core/base/errors.ts";
import { brokerAddressOf } from "../../core/model/net/broker-url.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { type Endpoint, type ReadyEvent, whenReady } from "./endpoint.ts";
import { VersionChoice } from "./version-choice.ts";

export const RETRY_MS = 1000;
const STALL_MS = 30_000;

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
  site: Site,
  { clientKey, wrap, ...options }: DialOptions = {},
): MqttClient {
  const choice = new VersionChoice();
  const open = (client: MqttClient): Duplex => {
    const version = choice.next();
    client.options.protocolVersion = version;
    const { socket, readyEvent } = connectTo(site);
    socket.once(readyEvent, () => choice.onReached());
    return wrap?.(socket, version === 5) ?? socket;
  };
  const client = new MqttClient(open, {
    ...loginOf(site),
    clientId: clientIdFor(clientKey),
    reconnectPeriod: RETRY_MS,
    reconnectOnConnackError: true,
    resubscribe: false,
    writeCache: false,
    ...options,
  });
  followChoice(client, choice, () => client.stream.end());
  return client;
}

export function siteEndpoint(site: Site): Endpoint {
  return {
    name: "the site's broker",
    login: loginOf(site),
    isNear: true,
    stallMs: STALL_MS,
    open(signal) {
      const { socket, readyEvent } = connectTo(site);
      const giveUp = setTimeout(() => socket.destroy(new Error("it does not answer")), STALL_MS);
      return whenReady(socket, readyEvent, signal).finally(() => clearTimeout(giveUp));
    },
    retryMs: () => RETRY_MS,
  };
}

/** A broker is only required to accept IDs of up to 23 letters and digits. */
export function clientIdFor(clientKey: string = randomUUID()): string {
  return `dunlin${sha256(clientKey).slice(0, 17)}`;
}

/** Tells the choice how the broker answers. `end` ends a connection that should use MQTT 5. */
export function followChoice(client: MqttClient, choice: VersionChoice, end: () => void): void {
  client
    .on("connect", () => void (choice.onAccepted() || end()))
    .on("error", ({ code }: Error & { code?: unknown }) => {
      if (typeof code === "number") choice.onRefused(code);
    });
}

/** Given the URL, MQTT.js would throw at a lone %, and give every connection the ID in its query. */
function loginOf({ url }: Site): Endpoint["login"] {
  const { username, password } = new URL(url);
  return {
    username: username || password ? decodePercents(username) : undefined,
    password: password ? decodePercents(password) : undefined,
  };
}

function connectTo({ url, trust }: Site): { socket: Socket; readyEvent: ReadyEvent } {
  const { host, port, isSecure } = brokerAddressOf(url);
  const servername = isIP(host) ? undefined : host;
  const socket = isSecure
    ? connectTls({ ...trust, host, port, servername })
    : connectTcp({ host, port });
  const readyEvent = isSecure ? "secureConnect" : "connect";
  // Without this, Nagle's algorithm and delayed ACKs add 44 ms to a small message.
  socket.once(readyEvent, () => socket.setNoDelay(true));
  return { socket, readyEvent };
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
