import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { afterAll, expect } from "vitest";
import { serveProxy } from "../../agent/egress/proxy.ts";
import { nameOf } from "../../agent/sources/url.ts";
import { scratch } from "../support/environment.ts";
import { chunking, joined, mistyped, property, soup } from "../support/properties.ts";

// This gate dials nothing. It fails with what it was asked for, which the proxy sends back.
const gate = { connect: (host, port) => Promise.reject(new Error(`asked ${host} ${port}`)) };
const socketPath = join(scratch(), "s");
const proxy = await serveProxy(socketPath, gate);
afterAll(() => proxy.close());

function ask(line, cut = (whole) => [whole]) {
  const socket = connect(socketPath);
  for (const chunk of cut(Buffer.from(`${line}\r\nHost: other.example\r\n\r\n`)))
    socket.write(chunk);
  return text(socket);
}

const request = fc
  .tuple(
    fc.constantFrom("a.example", "192.0.2.1", "[2001:db8::1]"),
    fc.integer({ min: 1, max: 65_535 }),
    fc.boolean(),
  )
  .map(([host, port, isTunnel]) => ({
    line: `${isTunnel ? `CONNECT ${host}:${port}` : `GET http://b.example@${host}:${port}/@c.example`} HTTP/1.1`,
    asked: `asked ${host} ${port}.`,
  }));

property(
  "the proxy asks its gate for the request's target, however it is cut",
  [request, chunking],
  async ({ line, asked }, cut) => expect(await ask(line, cut)).toContain(asked),
  1,
);

property(
  "a mistyped request is refused, or reaches the gate with a port",
  [mistyped(request.map(({ line }) => line))],
  async (line) => expect(await ask(line)).toMatch(/^HTTP\/1.1 (400 |502 .*asked .+ \d{1,5}\.\n$)/s),
  2,
);

const nameAfterRedirect = (disposition) =>
  nameOf(
    { url: new URL("https://b.example/"), headers: { "content-disposition": disposition } },
    new URL("https://a.example/"),
  );

property(
  "a download's encoded name reads back",
  [joined(fc.constant("f"), soup(..."a .;%\"'é😀"))],
  (name) =>
    expect(
      nameAfterRedirect(`attachment; filename="x"; filename*=UTF-8''${encodeURIComponent(name)}`),
    ).toBe(name),
);

const offered = joined(
  fc.constantFrom("filename=", 'filename="', "filename*=utf-8''"),
  soup(...'a../\\"; %', "%2f", "%00", "%2e", "n".repeat(200)),
);

property("whatever a server offers, a download gets one plain name", [offered], (disposition) => {
  const name = nameAfterRedirect(disposition);
  expect(name).toMatch(/^(?!\.\.?$)[^/\\\0]+$/);
  expect(Buffer.byteLength(name)).toBeLessThanOrEqual(255);
});
