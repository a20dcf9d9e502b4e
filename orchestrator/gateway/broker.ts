import { createServer, type Server, type TLSSocket } from "node:tls";
import { Aedes, type AedesPublishPacket } from "aedes";
import { PACKET_BYTES_MAX, UP_MESSAGE_BYTES_MAX } from "../../core/protocol/messages.ts";
import { downTopic, ORCHESTRATOR_ID, senderOf } from "../../core/protocol/topics.ts";
import type { Dial } from "../../core/protocol/transport.ts";
import type { Authority } from "../access/authority.ts";
import type { Peers } from "./peers.ts";

const HANDSHAKE_MS_MAX = 30_000;

interface WillStore {
  putWill(): Promise<void>;
}

export interface Broker {
  /** Absent for an external broker. */
  server?: Server;
  /** Connects with access to every node's topics. */
  dial: Dial;
  close(): Promise<void>;
}

/** An MQTT broker on which each member of the fleet can use only its own topics. */
export async function createBroker(
  authority: Authority,
  peers: Peers,
  isMember: (keyId: string) => boolean,
): Promise<Broker> {
  // Aedes would buffer a packet of up to 256 MiB before any hook could refuse it.
  const bytesSincePublish = new WeakMap<object, number>();
  const aedes = await Aedes.createBroker({
    // With a limit, a few stalled clients block all others, and a long queue overflows the stack as it drains.
    concurrency: 0,
    authenticate(client, _username, _password, done) {
      // The client's ID must match its certificate, so the other hooks can trust the ID.
      const isKnown = peers.identify(client.conn as TLSSocket) === client.id && isMember(client.id);
      // With a persistent session, Aedes also stores refused subscriptions and queues messages for them.
      done(null, isKnown && client.clean);
    },
    authorizePublish(client, packet, done) {
      const { topic, payload, qos } = packet;
      // The only subscriber is always connected, and Aedes would scan all retained messages at each subscription.
      packet.retain = false;
      if (client) bytesSincePublish.set(client.conn, 0);
      const isOwn = client !== null && senderOf(topic) === client.id;
      // At QoS 2, Aedes would keep up to 1,000 messages of each client until it releases them.
      const isAllowed = isOwn && qos < 2 && payload.length <= UP_MESSAGE_BYTES_MAX;
      done(isAllowed ? null : new Error("not allowed"));
    },
    // If `done` ran at once, Aedes would re-enter its parser and garble any data that follows.
    published: (_packet, _client, done) => queueMicrotask(done),
    authorizeSubscribe(client, subscription, done) {
      done(null, subscription.topic === downTopic(client.id) ? subscription : null);
    },
  });

  // Each client object holds its own will. The stored copy is only for other brokers in a cluster.
  // After a jump of the wall clock, Aedes treats itself as a dead broker and sends the wills of
  // connected clients.
  (aedes as Aedes & { persistence: WillStore }).persistence.putWill = async () => {};

  const tls = {
    ...authority.serverTls,
    rejectUnauthorized: true,
    handshakeTimeout: HANDSHAKE_MS_MAX,
  };
  const server = createServer(tls, (socket) => {
    // Without this, Nagle's algorithm and delayed ACKs add 44 ms to a small message.
    socket.setNoDelay(true);
    aedes.handle(socket);
    socket.on("data", ({ length }: Buffer) => {
      const bytes = (bytesSincePublish.get(socket) ?? 0) + length;
      bytesSincePublish.set(socket, bytes);
      if (bytes > PACKET_BYTES_MAX) socket.destroy();
    });
  });
  server.on("tlsClientError", (_error, socket) => socket.destroy());

  return {
    server,
    dial: inProcessDialer(aedes),
    close: () => new Promise((resolve) => aedes.close(resolve)),
  };
}

/** Uses an external broker that was set up with the files of `dunlin broker-config`. */
export async function useBrokerAt(brokerUrl: string, authority: Authority): Promise<Broker> {
  const { mqttDialer } = await import("../../core/protocol/mqtt-transport.ts");
  const credentials = await authority.issueToOrchestrator();
  return {
    dial: mqttDialer(ORCHESTRATOR_ID, () => ({ brokerUrl, credentials })),
    close: async () => {},
  };
}

function inProcessDialer(aedes: Aedes): Dial {
  return ({ subscription, onOpen, onMessage }) => {
    const deliver = ({ topic, payload }: AedesPublishPacket, done: () => void): void => {
      onMessage({ topic, payload: payload.toString(), retained: false });
      done();
    };
    aedes.subscribe(subscription, deliver, onOpen);
    return {
      publish(topic, payload) {
        aedes.publish(
          { cmd: "publish", topic, payload, qos: 0, dup: false, retain: false },
          () => {},
        );
      },
      close: () => new Promise((resolve) => aedes.unsubscribe(subscription, deliver, resolve)),
    };
  };
}
