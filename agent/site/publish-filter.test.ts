import { PassThrough } from "node:stream";
import fc from "fast-check";
import { generate } from "mqtt-packet";
import { expect, test } from "vitest";
import { PublishFilter } from "./publish-filter.ts";

const LIMIT = 1000;

function filterOf(isVersion5) {
  const socket = new PassThrough();
  const deliveries = [];
  const onDelivery = (delivery) => deliveries.push(delivery);
  const filter = new PublishFilter(socket, { isVersion5, payloadBytesMax: LIMIT, onDelivery });
  return { filter, deliveries, feed: (bytes) => socket.emit("data", bytes) };
}

test("messages are taken out and the other packets pass, wherever the stream is cut", () => {
  const message = fc.record({
    topic: fc.constantFrom("a", "sensors/æøå", "x".repeat(65_535)),
    size: fc.constantFrom(0, 1, 127, LIMIT, LIMIT + 1, 400_000),
    qos: fc.constantFrom(0, 1),
    retain: fc.boolean(),
  });
  const cuts = fc.array(fc.constantFrom(1, 2, 3, 100, 65_536), { minLength: 1 });
  fc.assert(
    fc.property(
      fc.array(message, { maxLength: 5 }),
      fc.boolean(),
      cuts,
      (messages, isV5, sizes) => {
        const options = { protocolVersion: isV5 ? 5 : 4 };
        const ping = generate({ cmd: "pingresp" });
        const properties = { contentType: "text/plain" };
        const stream = Buffer.concat(
          messages.flatMap(({ size, ...rest }) => {
            const payload = Buffer.alloc(size, 7);
            return [
              generate({ cmd: "publish", messageId: 9, payload, properties, ...rest }, options),
              ping,
            ];
          }),
        );
        const { filter, deliveries, feed } = filterOf(isV5);
        const steps = [...sizes, 50_000];
        for (let at = 0, turn = 0; at < stream.length; turn++) {
          const size = steps[turn % steps.length];
          feed(stream.subarray(at, at + size));
          at += size;
        }
        expect(deliveries).toEqual(
          messages.map(({ topic, size, qos, retain }) => ({
            topic,
            payload: size > LIMIT ? undefined : Buffer.alloc(size, 7),
            bytes: size,
            isRetained: retain,
            acknowledge: qos ? expect.any(Function) : undefined,
          })),
        );
        expect(filter.read() ?? Buffer.alloc(0)).toEqual(Buffer.concat(messages.map(() => ping)));
      },
    ),
  );
});

test.for([
  ["a length of five bytes", [0x30, 0xff, 0xff, 0xff, 0xff, 1]],
  ["a topic that is longer than its packet", [0x30, 3, 0, 9, 97]],
  ["a packet with no topic", [0x30, 0]],
])("%s ends the connection, and delivers nothing", ([, bytes]) => {
  const { filter, deliveries, feed } = filterOf(false);
  filter.on("error", () => {});
  feed(Buffer.from(bytes));
  expect([filter.destroyed, deliveries]).toEqual([true, []]);
});
