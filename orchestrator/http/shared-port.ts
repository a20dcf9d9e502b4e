import { createServer, type Server, type Socket } from "node:net";
import { BROKER_NAME } from "../../core/protocol/enrolment.ts";

const RECORD = { handshake: 0x16, headerBytes: 5, lengthAt: 3 };

export type SocketHandler = (socket: Socket) => void;

/** Serves MQTT and HTTPS on one port. A client's first TLS record names the server that it wants. */
export function createSharedPort(handlers: {
  broker: SocketHandler;
  https: SocketHandler;
}): Server {
  return createServer({ noDelay: true }, (socket) => {
    let head = Buffer.alloc(0);
    const onData = (chunk: Buffer): void => {
      head = Buffer.concat([head, chunk]);
      if (!hasFirstRecord(head)) return;
      socket.off("data", onData).pause().unshift(head);
      (head.includes(BROKER_NAME) ? handlers.broker : handlers.https)(socket);
    };
    socket.on("data", onData).on("error", () => socket.destroy());
  });
}

/** Data that is not TLS counts as complete, so that the HTTPS server refuses it at once. */
function hasFirstRecord(head: Buffer): boolean {
  if (head[0] !== RECORD.handshake) return true;
  return (
    head.length >= RECORD.headerBytes &&
    head.length >= RECORD.headerBytes + head.readUInt16BE(RECORD.lengthAt)
  );
}
