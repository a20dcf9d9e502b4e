import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocketServer } from "ws";
import { dialTunnel, TUNNEL_OPTIONS, TunnelStream } from "./tunnel-stream.ts";

async function pair() {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0, ...TUNNEL_OPTIONS });
  await once(server, "listening");
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => {
    vi.useRealTimers();
    for (const socket of server.clients) socket.terminate();
    server.close();
  });
  const url = new URL(`ws://127.0.0.1:${server.address().port}`);
  const [[socket], dialled] = await Promise.all([
    once(server, "connection"),
    dialTunnel(url, { options: {} }),
  ]);
  return { socket, sender: new TunnelStream(socket), reader: dialled };
}

async function passMinutes(minutes) {
  for (let step = 0; step < minutes * 6; step++) {
    vi.advanceTimersByTime(10_000);
    await sleep(10);
  }
}

test("a reader that pauses for minutes still gets what the sender wrote before it closed", async () => {
  const { sender, reader } = await pair();
  const sent = randomBytes(1_000_000);
  reader.end();
  await once(sender.resume().end(sent), "close");
  await passMinutes(3);
  expect((await buffer(reader)).equals(sent)).toBe(true);
});

test("a tunnel that has failed lets go of a connection whose other end does not read", async () => {
  const { socket, sender } = await pair();
  await new Promise((resolve) => sender.write(randomBytes(1_000_000), resolve));
  sender.destroy();
  await passMinutes(1);
  expect(socket.readyState).toBe(socket.CLOSED);
});
