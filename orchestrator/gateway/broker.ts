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
  /** Absent for a broker that runs elsewhere. */
  server?: Server;
  /** Connects with the right to every node's topics. */
  dial: Dial;
  close(): Promise<void>;
}

/** An MQTT broker on which a member of the fleet can touch only its own topics. */
export async function createBroker(
  authority: Authority,
  peers: Peers,
  isMember: (keyId: string) => boolean,
): Promise<Broker> {
  // Aedes would gather a packet of up to 256 MiB before anyone could refuse it.
  const bytesSincePublish = new WeakMap<object, number>();
  const aedes = await Aedes.createBroker({
    // With a limit, a few stalled clients hold up all, and a long queue overflows the stack as it drains.
    concurrency: 0,
    authenticate(client, _username, _password, done) {
      // The client's ID must be its certificate's, so from here on it can be trusted.
      const isKnown = peers.identify(client.conn as TLSSocket) === client.id && isMember(client.id);
      // With a lasting session Aedes stores refused subscriptions too, and queues messages for them.
      done(null, isKnown && client.clean);
    },
    authorizePublish(client, packet, done) {
      const { topic, payload, qos } = packet;
      // Its one reader is never away, and Aedes would search all that it retains at each subscription.
      packet.retain = false;
      if (client) bytesSincePublish.set(client.conn, 0);
      const isOwn = client !== null && senderOf(topic) === client.id;
      // At QoS 2, Aedes would keep up to 1,000 messages of each client until it releases them.
      done(
        isOwn && qos < 2 && payload.length <= UP_MESSAGE_BYTES_MAX
          ? null
          : new Error("not allowed"),
      );
    },
    // Done at once, Aedes would read on from within its parser, which garbles a stream that has more.
    published: (_packet, _client, done) => queueMicrotask(done),
    authorizeSubscribe(client, subscription, done) {
      done(null, subscription.topic === downTopic(client.id) ? subscription : null);
    },
  });

  // A client holds its own will. The stored copy is for a cluster's other brokers, and after a jump
  // of the wall clock Aedes takes itself for a dead one of those, and sends the wills of the living.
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

/** A broker that was set up with the files of `dunlin broker-config`. */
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
