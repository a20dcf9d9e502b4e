import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { component, hasComponents } from "../support/components.ts";
import { runtimes } from "../support/environment.ts";
import { useSandbox } from "../support/sandbox.ts";
import { webServer } from "../support/servers.ts";

const hostOf = ({ url }) => new URL(url).host;
const only = (...sites) => ({ Type: "HTTP", Domains: sites.map(hostOf) });
const FULL = { Type: "Full" };

/** Answers in capitals, by TCP once the caller has said all, and by UDP. */
async function shouter() {
  const seen = [];
  const tcp = createServer({ allowHalfOpen: true }, (socket) => {
    seen.push("tcp");
    let said = "";
    socket.on("data", (chunk) => {
      said += chunk;
    });
    socket.on("end", () => socket.end(said.toUpperCase()));
  });
  const udp = createSocket("udp4", (bytes, { port, address }) => {
    seen.push("udp");
    udp.send(String(bytes).toUpperCase(), port, address);
  });
  await Promise.all([
    once(tcp.listen(0, "127.0.0.1"), "listening"),
    once(udp.bind(0, "127.0.0.1"), "listening"),
  ]);
  onTestFinished(() => void [tcp.close(), udp.close()]);
  const [tcpPort, udpPort] = [tcp.address().port, udp.address().port];
  return {
    seen,
    tcpPort,
    udpPort,
    byTcp: `
      const socket = createTcpSocket("ipv4");
      socket.startConnect(network, loopback(${tcpPort}));
      const [input, output] = awaiting(socket, () => socket.finishConnect());
      output.blockingWriteAndFlush(bytes("over tcp"));
      socket.shutdown("send");
      console.log(text(input.blockingRead(99n)), socket.remoteAddress().val.port);`,
    byUdp: `
      const socket = createUdpSocket("ipv4");
      socket.startBind(network, loopback(0));
      awaiting(socket, () => socket.finishBind());
      const [input, output] = socket.stream(loopback(${udpPort}));
      output.send([{ data: bytes("over udp") }]);
      input.subscribe().block();
      console.log(text(input.receive(1n)[0].data));`,
  };
}

const LOOK_UP = `
  const found = resolveAddresses(network, "localhost");
  console.log(awaiting(found, () => found.resolveNextAddress()).val.join("."));`;

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable || !hasComponents)("a component", () => {
    const { run } = useSandbox(runtime, { allowedAddresses: ["127.0.0.1"] });
    const script = (code, Network) => run(component("script"), [code], { task: { Network } });

    test("reaches a listed host with its method, headers and a large body, and leaves a receipt", async () => {
      const site = await webServer(async (request, response) =>
        response.writeHead(418, { "X-Tea": "hot" }).end((await text(request)).repeat(2)),
      );
      const { stdout, sealed } = await script(
        `const reply = await fetch("${site.url}/p?q=1", { method: "PUT", headers: { "x-a": "1" }, body: "x".repeat(3e6) });
        console.log(reply.status, reply.headers.get("x-tea"), (await reply.text()).length);`,
        only(site),
      );
      expect(stdout).toBe("418 hot 6000000\n");
      expect(site.seen).toMatchObject([
        { method: "PUT", url: "/p?q=1", headers: { host: hostOf(site), "x-a": "1" } },
      ]);
      expect(sealed.outcome.receipt.hosts).toEqual([
        { host: hostOf(site), connections: 1, denials: 0, sentBytes: 3e6, receivedBytes: 6e6 },
      ]);
    });

    test("has several requests and a timer under way at once", async () => {
      const held = [];
      const site = await webServer((request, response) => {
        held.push(() => response.end(request.url));
        if (held.length === 3) for (const answer of held) answer();
      });
      const code = `
        const get = async (path) => (await fetch("${site.url}" + path)).text();
        const late = new Promise((resolve) => setTimeout(() => resolve(get("/c")), 50));
        console.log((await Promise.all([get("/a"), get("/b"), late])).join(""));`;
      expect((await script(code, only(site))).stdout).toBe("/a/b/c\n");
    });

    test("is denied any other host, also after a redirect, and is told which rule to add", async () => {
      const other = await webServer(() => {});
      const site = await webServer((_request, response) =>
        response.writeHead(302, { location: other.url }).end(),
      );
      const followed = `await fetch((await fetch("${site.url}", { redirect: "manual" })).headers.get("location"))`;
      const hint = `The task was denied ${hostOf(other)}; add "${hostOf(other)}" to Network.Domains.`;
      for (const code of [`await fetch("${other.url}")`, followed])
        expect((await script(code, only(site))).failure.hint).toBe(hint);
      expect((await script(`await fetch("${other.url}")`)).failure.hint).toContain(
        "set Network to {Type: HTTP",
      );
      expect(other.seen).toEqual([]);
    });

    test("does not take a body that was cut for a whole one", async () => {
      const site = await webServer((_request, response) =>
        response.write("half", () => response.destroy()),
      );
      const { stdout, failure } = await script(
        `console.log(await (await fetch("${site.url}")).text())`,
        only(site),
      );
      expect([stdout.includes("half"), failure?.type]).toEqual([
        false,
        expect.stringMatching(/NonZeroExit|TaskError/),
      ]);
    });

    test("has raw sockets with Full, to addresses that the agent allows", async () => {
      const { byTcp, byUdp, tcpPort, udpPort } = await shouter();
      const { stdout, sealed } = await script(`{${byTcp}} {${byUdp}} {${LOOK_UP}}`, FULL);
      expect(stdout).toBe(`OVER TCP ${tcpPort}\nOVER UDP\n127.0.0.1\n`);
      expect(sealed.outcome.receipt.hosts).toMatchObject(
        [tcpPort, udpPort].map((port) => ({
          host: `127.0.0.1:${port}`,
          sentBytes: 8,
          receivedBytes: 8,
        })),
      );
      const closed = await webServer(() => {}, "127.0.0.2");
      const elsewhere = (code) =>
        code.replace(
          /loopback\([1-9]\d*\)/,
          `{ tag: "ipv4", val: { address: [127, 0, 0, 2], port: ${new URL(closed.url).port} } }`,
        );
      for (const code of [byTcp, byUdp])
        expect(await script(elsewhere(code), FULL)).toMatchObject({
          stdout: "access-denied\n",
          failure: { hint: expect.stringContaining("--allow-address 127.0.0.2") },
        });
    });

    test("has no raw socket and no look-up otherwise, not even to a listed host", async () => {
      const { byTcp, byUdp, tcpPort, udpPort, seen } = await shouter();
      const listed = {
        Type: "HTTP",
        Domains: ["localhost", `127.0.0.1:${tcpPort}`, `127.0.0.1:${udpPort}`],
      };
      for (const Network of [listed, { Type: "None" }])
        for (const code of [byTcp, byUdp, LOOK_UP])
          expect(await script(code, Network)).toMatchObject({
            stdout: "access-denied\n",
            failure: { hint: expect.stringContaining("set Network.Type to Full") },
          });
      expect(seen).toEqual([]);
    });
  });
});
