import type { Socket } from "node:net";
import { connect, type TLSSocket } from "node:tls";
import { MqttClient } from "mqtt";
import { messageOf } from "../base/errors.ts";
import { bareHost } from "../base/hosts.ts";
import type { Destination } from "../model/net/domains.ts";
import { BROKER_NAME } from "./enrolment.ts";
import type { TlsCredentials } from "./keys.ts";
import type { Connection, Dial, DialOptions } from "./transport.ts";

const KEEPALIVE_SECONDS = 90;
const CONNECT_MS_MAX = 30_000;
const CLOSE_MS_MAX = 1000;

export interface BrokerAccess {
  brokerUrl: string;
  credentials: TlsCredentials;
  /** Returns nothing if the broker is to be dialled directly. */
  tunnelTo?(destination: Destination, signal: AbortSignal): Promise<Socket> | undefined;
}

/** Dials a broker with MQTT 3.1.1 over mutual TLS. Each dial uses the current address and credentials. */
export function mqttDialer(clientId: string, current: () => BrokerAccess): Dial {
  return (options) => {
    const { brokerUrl, credentials, tunnelTo } = current();
    const { hostname, port } = new URL(brokerUrl);
    const destination = { host: bareHost(hostname), port: Number(port) };
    const over = (socket?: Socket): Connection =>
      startMqtt(
        connect({ ...credentials, ...destination, socket, servername: BROKER_NAME }),
        clientId,
        options,
      );
    const closing = new AbortController();
    const tunnel = tunnelTo?.(destination, closing.signal);
    if (!tunnel) return over();

    let connection: Connection | undefined;
    tunnel
      .then((socket) => {
        if (closing.signal.aborted) socket.destroy();
        else connection = over(socket);
      })
      .catch((error: unknown) => closing.signal.aborted || options.onClose(messageOf(error)));
    return {
      publish: (...message) => connection?.publish(...message),
      close: async () => (connection ? connection.close() : closing.abort()),
    };
  };
}

function startMqtt(
  socket: TLSSocket,
  clientId: string,
  { subscription, will, onOpen, onMessage, onClose }: DialOptions,
): Connection {
  // Without this, Nagle's algorithm and delayed ACKs add 44 ms to a small message.
  socket.once("secureConnect", () => socket.setNoDelay(true));

  // QoS 0 on a clean session: the outbox and the desired set repair any loss end to end.
  const client = new MqttClient(() => socket, {
    clientId,
    protocolVersion: 4,
    clean: true,
    keepalive: KEEPALIVE_SECONDS,
    connectTimeout: CONNECT_MS_MAX,
    reconnectPeriod: 0,
    queueQoSZero: false,
    writeCache: false,
    will: will && { ...will, payload: Buffer.from(will.payload), qos: 1, retain: false },
  });

  let isClosed = false;
  const fail = (reason: string): void => {
    if (isClosed) return;
    isClosed = true;
    client.end(true);
    onClose(reason);
  };
  socket.on("error", (error) => fail(messageOf(error)));
  client.on("error", (error) => fail(messageOf(error)));
  client.on("close", () => fail("the connection closed"));
  client.on("connect", () => {
    client.subscribe(subscription, (error) => {
      // A closed connection would have been reported already, so this error is a refusal.
      if (error) fail(`the broker refuses a subscription to ${subscription}`);
      // MQTT.js delays DISCONNECT until SUBACK arrives, so `close` may have been called meanwhile.
      else if (!isClosed) onOpen();
    });
  });
  client.on("message", (topic, payload, { retain }) => {
    if (!isClosed) onMessage({ topic, payload: payload.toString(), retained: retain });
  });

  return {
    publish(topic, payload, options) {
      if (!isClosed && client.connected) client.publish(topic, payload, options);
    },
    async close() {
      if (isClosed) return;
      isClosed = true;
      // On a dead link, DISCONNECT would never finish.
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, CLOSE_MS_MAX);
        client.end(!client.connected, () => {
          clearTimeout(timer);
          resolve();
        });
      });
      socket.destroy();
    },
  };
}
