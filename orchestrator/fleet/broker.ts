import { createServer, type Server, type TLSSocket } from "node:tls";
import { Aedes, type AedesPublishPacket, type AuthenticateError } from "aedes";
import { UP_MESSAGE_BYTES_MAX } from "../../core/protocol/messages.ts";
import { downTopic, senderOf } from "../../core/protocol/topics.ts";
import type { Dial } from "../../core/protocol/transport.ts";
import type { Authority } from "./authority.ts";
import { peerKeyId } from "./peer.ts";

const HANDSHAKE_MS_MAX = 30_000;
const NOT_AUTHORIZED = 5;

export interface Broker {
  server: Server;
  /** Connects from within this process, with the right to every topic. */
  dial: Dial;
  close(): Promise<void>;
}

/** An MQTT broker on which a member of the fleet can touch only its own topics. */
export async function createBroker(
  authority: Authority,
  isMember: (keyId: string) => boolean,
): Promise<Broker> {
  const aedes = await Aedes.createBroker({
    maxClientsIdLength: 64,
    // The client's ID must be its certificate's, so from here on it can be trusted.
    authenticate(client, _username, _password, done) {
      if (peerKeyId(client.conn as TLSSocket) === client.id && isMember(client.id))
        done(null, true);
      else {
        const error = Object.assign(new Error("not a member"), { returnCode: NOT_AUTHORIZED });
        done(error as AuthenticateError, false);
      }
    },
    authorizePublish(client, { topic, payload }, done) {
      const isOwn = client !== null && senderOf(topic) === client.id;
      done(isOwn && payload.length <= UP_MESSAGE_BYTES_MAX ? null : new Error("not allowed"));
    },
    authorizeSubscribe(client, subscription, done) {
      done(null, subscription.topic === downTopic(client.id) ? subscription : null);
    },
  });

  const tls = {
    ...authority.serverTls,
    rejectUnauthorized: true,
    handshakeTimeout: HANDSHAKE_MS_MAX,
  };
  const server = createServer(tls, (socket) => {
    // Without this, Nagle's algorithm and delayed ACKs add 44 ms to a small message.
    socket.setNoDelay(true);
    aedes.handle(socket);
  });
  server.on("tlsClientError", (_error, socket) => socket.destroy());

  return {
    server,
    dial: inProcessDialer(aedes),
    close: () => new Promise((resolve) => aedes.close(resolve)),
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
      publish(topic, payload, options) {
        const retain = options?.retain ?? false;
        aedes.publish({ cmd: "publish", topic, payload, qos: 0, dup: false, retain }, () => {});
      },
      close: () => new Promise((resolve) => aedes.unsubscribe(subscription, deliver, resolve)),
    };
  };
}
