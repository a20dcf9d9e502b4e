import { once } from "node:events";
import { createServer as createHttpsServer, request } from "node:https";
import { buffer } from "node:stream/consumers";
import { connect, createServer } from "node:tls";
import * as mqttPacket from "mqtt-packet";
import { onTestFinished } from "vitest";
import { recordedBody } from "./stage.ts";

/** Listens on loopback until the test ends, and gives the port. */
export async function listening(server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

export const serverTlsOf = ({ ca, server }) => ({
  ...server,
  ca: ca.cert,
  requestCert: true,
  rejectUnauthorized: false,
});

/** Stands between a real agent and a real orchestrator, with the keys of both, and notes what passes. */
export async function wiretap({ keys, nodeKey }, { httpsPort, mqttPort }) {
  const tap = { entries: [], lost: [], isLosing: false };
  const note = (entry) => (tap.isLosing ? tap.lost : tap.entries).push(entry);
  const upstreamFor = (socket, port) => {
    const cert = socket.getPeerX509Certificate()?.toString();
    const { servername } = socket;
    return { host: "127.0.0.1", port, ca: keys.ca.cert, servername, cert, key: cert && nodeKey };
  };

  let exchanges = 0;
  const https = createHttpsServer(serverTlsOf(keys), async (incoming, outgoing) => {
    const { method, url: path, headers, socket } = incoming;
    const tls = upstreamFor(socket, httpsPort);
    const body = await buffer(incoming);
    const exchange = ++exchanges;
    const { servername, cert } = tls;
    const sent = { servername, showsCertificate: !!cert, method, path, range: headers.range };
    tap.entries.push({ exchange, request: { ...sent, ...recordedBody(body, method === "POST") } });
    const forwarded = request({ ...tls, method, path, headers, agent: false }).end(body);
    const [reply] = await once(forwarded, "response");
    const bytes = await buffer(reply);
    const isJson = reply.headers["content-type"]?.includes("json");
    const response = { status: reply.statusCode, ...recordedBody(bytes, isJson) };
    tap.entries.push({ exchange, response });
    outgoing.writeHead(reply.statusCode, reply.headers).end(bytes);
  });

  const broker = createServer(serverTlsOf(keys), (agent) => {
    const orchestrator = connect(upstreamFor(agent, mqttPort));
    let [opening, saidGoodbye] = [undefined, false];
    const relay = (from, to, onPacket) => {
      const parser = mqttPacket.parser().on("packet", (packet) => {
        onPacket(packet);
        if (!tap.isLosing) to.write(mqttPacket.generate(packet));
      });
      from.on("data", (bytes) => parser.parse(bytes)).on("error", () => {});
      from.on("close", () => to.end());
    };
    relay(agent, orchestrator, (packet) => {
      const { cmd, topic, payload, qos, retain } = packet;
      if (cmd === "connect") opening = packet;
      if (cmd === "disconnect") saidGoodbye = true;
      if (cmd === "publish") note({ topic, qos, retain, up: JSON.parse(payload) });
      if (cmd !== "subscribe") return;
      const { clientId, protocolVersion, clean, keepalive, will } = opening;
      note({
        connect: { servername: agent.servername, clientId, protocolVersion, clean, keepalive },
        will: { ...will, payload: JSON.parse(will.payload) },
        subscribe: packet.subscriptions[0].topic,
      });
    });
    relay(orchestrator, agent, ({ cmd, topic, payload }) => {
      if (cmd === "publish") note({ topic, down: JSON.parse(payload) });
    });
    agent.on("close", () => opening && note({ close: saidGoodbye ? "goodbye" : "cut" }));
    tap.cut = () => agent.destroy();
    tap.repeat = (entry) => {
      note(entry);
      const { topic, up } = entry;
      orchestrator.write(
        mqttPacket.generate({ cmd: "publish", topic, payload: JSON.stringify(up) }),
      );
    };
  });

  tap.addresses = {
    httpsUrls: [`https://127.0.0.1:${await listening(https)}`],
    brokerUrl: `mqtts://127.0.0.1:${await listening(broker)}`,
  };
  return tap;
}
