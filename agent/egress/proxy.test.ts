import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { Outbound } from "../../core/remote/outbound.ts";
import { scratch } from "../../test/support/environment.ts";
import { webServer } from "../../test/support/servers.ts";
import { AddressPolicy } from "./address-policy.ts";
import { Gate } from "./gate.ts";
import { serveProxy } from "./proxy.ts";

/** A site on loopback, and a proxy whose rules may name its port as PORT. */
async function setUp(rules, { Type = "HTTP", allowed = ["127.0.0.1", "::1"], outbound } = {}) {
  const site = await webServer((request, response) =>
    text(request).then((body) => response.end(`got ${body}`)),
  );
  const fill = (template) => template.replaceAll("PORT", new URL(site.url).port);
  const announced = [];
  const announce = (line) => announced.push(line);
  const gate = new Gate(
    { Type, Domains: rules.map(fill) },
    new AddressPolicy(allowed),
    announce,
    undefined,
    outbound,
  );
  const path = join(scratch(), "s");
  const proxy = await serveProxy(path, gate);
  onTestFinished(() => proxy.close());
  const ask = (request) => {
    const socket = connect(path);
    socket.write(fill(request));
    return text(socket);
  };
  return { site, gate, proxy, announced, ask, fill, path };
}

const GET = "GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n";

test("a request and a tunnel reach a listed host, under its checked name, and are counted", async () => {
  const { site, gate, proxy, ask, fill } = await setUp(["127.0.0.1:PORT"]);
  const head = "Host: other.example\r\nProxy-Authorization: x\r\nContent-Length: 2";
  expect(await ask(`POST http://127.0.0.1:PORT/a?b HTTP/1.1\r\n${head}\r\n\r\nhi`)).toMatch(
    /^HTTP\/1.1 200.*got hi$/s,
  );
  expect(site.seen).toEqual([
    {
      method: "POST",
      url: "/a?b",
      headers: { host: fill("127.0.0.1:PORT"), connection: "close", "content-length": "2" },
    },
  ]);
  const tunnelled = await ask(`CONNECT 127.0.0.1:PORT HTTP/1.1\r\n\r\n${GET}`);
  expect(tunnelled).toMatch(/^HTTP\/1.1 200 OK\r\n\r\nHTTP\/1.1 200/);
  await proxy.close();
  const [line] = gate.receipt.hosts;
  expect(line).toMatchObject({ host: fill("127.0.0.1:PORT"), connections: 2, denials: 0 });
  expect([line.sentBytes > GET.length, line.receivedBytes > tunnelled.length]).toEqual([
    true,
    true,
  ]);
});

test.for([
  [["a.example:PORT"], "GET http://127.0.0.1:PORT/", 'add "127.0.0.1:PORT" to Network.Domains'],
  [["a.example:PORT"], "GET http://a.example:PORT@127.0.0.1:PORT/", 'add "127.0.0.1:PORT"'],
  [["a.example:PORT"], "CONNECT a.example@127.0.0.1:PORT", "is not a host"],
  [["a.example:PORT"], "CONNECT 2130706433:PORT", 'add "127.0.0.1:PORT"'],
  [["a.example:PORT"], "CONNECT [::ffff:7f00:1]:PORT", 'add "127.0.0.1:PORT"'],
  [["127.0.0.1"], "CONNECT 127.0.0.1:PORT", 'add "127.0.0.1:PORT"'],
  [
    ["localhost:PORT"],
    "GET http://LOCALHOST.:PORT/",
    'it is at 127.0.0.1, which is not public: add "127.0.0.1:PORT"',
  ],
])("with the rules %j, %s is denied", async ([rules, line, remedy]) => {
  const { site, ask, fill } = await setUp(rules);
  const reply = await ask(`${line} HTTP/1.1\r\nHost: a.example\r\n\r\n${GET}`);
  expect(reply).toMatch(/^HTTP\/1.1 403/);
  expect(reply).toContain(fill(remedy));
  expect(site.seen).toEqual([]);
});

test.for(["HTTP", "Full"])(
  "under %s the agent too must allow an address that is not public",
  async (Type) => {
    const { site, ask } = await setUp(["127.0.0.1:PORT"], { Type, allowed: [] });
    expect(await ask(`CONNECT 127.0.0.1:PORT HTTP/1.1\r\n\r\n${GET}`)).toContain(
      "give the agent --allow-address 127.0.0.1",
    );
    expect(site.seen).toEqual([]);
  },
);

test.for([
  "GET /relative HTTP/1.1",
  "GET ftp://a.example/ HTTP/1.1",
  "CONNECT a.example HTTP/1.1",
  "x".repeat(40_000),
])("the malformed request %# is refused", async (line) => {
  const { ask } = await setUp([]);
  expect(await ask(`${line}\r\n\r\n`)).toMatch(/^HTTP\/1.1 400/);
});

test("a receipt and its announcements are bounded", async () => {
  const { gate, announced, ask } = await setUp([]);
  // Denied by name, so nothing is looked up.
  for (let index = 0; index < 70; index++)
    await ask(`CONNECT h${index}.invalid:443 HTTP/1.1\r\n\r\n`);
  expect([gate.receipt.hosts.length, gate.receipt.unlisted.denials, announced.length]).toEqual([
    64, 6, 5,
  ]);
});

test("connections that the server resets no longer count against the limit", async () => {
  const rude = createServer((socket) => socket.once("data", () => socket.resetAndDestroy()));
  await once(rude.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void rude.close());
  const target = `127.0.0.1:${rude.address().port}`;
  const { ask, path } = await setUp([target, "127.0.0.1:PORT"]);
  for (let count = 0; count < 520; count++) {
    const socket = connect({ path, allowHalfOpen: true }).on("error", () => {});
    socket.resume().write(`CONNECT ${target} HTTP/1.1\r\n\r\nhello`);
    await once(socket, "end");
    await new Promise((resolve) => socket.once("close", resolve).end("goodbye"));
  }
  expect(await ask("GET http://127.0.0.1:PORT/ HTTP/1.1\r\n\r\n")).toMatch(/^HTTP\/1.1 200/);
});

test("behind a site's proxy, only what the gate admits is tunnelled, with the site's password", async () => {
  const asked = [];
  const upstream = createServer((socket) =>
    socket.once("data", (head) => {
      asked.push(String(head));
      socket.end("HTTP/1.1 200 OK\r\n\r\nfrom afar");
    }),
  );
  await once(upstream.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void upstream.close());
  const outbound = new Outbound({
    secure: `http://a:b@127.0.0.1:${upstream.address().port}`,
    bypass: [],
  });
  const { ask } = await setUp(["192.0.2.7", "192.0.2.8"], { allowed: ["192.0.2.7"], outbound });
  expect(await ask("CONNECT 192.0.2.7:443 HTTP/1.1\r\n\r\n")).toBe(
    "HTTP/1.1 200 OK\r\n\r\nfrom afar",
  );
  for (const host of ["192.0.2.8", "192.0.2.9"])
    expect(await ask(`CONNECT ${host}:443 HTTP/1.1\r\n\r\n`)).toMatch(/^HTTP\/1.1 403/);
  expect(asked).toEqual([
    expect.stringMatching(/^CONNECT 192.0.2.7:443 .*proxy-authorization: Basic YTpi/is),
  ]);
});
