import { once } from "node:events";
import { createServer } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP server on loopback, which may go on writing after its client has ended. */
export async function tcpServer(onSocket) {
  const sockets = new Set();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
    onSocket(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { address: `127.0.0.1:${server.address().port}`, sockets };
}

export const echoServer = () => tcpServer((socket) => socket.pipe(socket));

/** A service that answers each request with its node's name. */
export const namingService = (more) => ({
  Name: "web",
  Type: "service",
  Tasks: [
    {
      Name: "web",
      Engine: {
        Type: "javascript",
        Params: {
          Code: "export default { fetch: () => new Response(process.env.DUNLIN_NODE_ID) }",
        },
      },
      Network: { Ports: [{ Name: "http", HostNetwork: "127.0.0.1" }] },
    },
  ],
  ...more,
});
